"""Answer, judge, score and report in one go, for one or more models and benchmarks."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import UserError
from . import _decision, flags, report

if TYPE_CHECKING:
    from ..models.base import ModelSpec
    from ..settings import Settings


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model_name",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="names from the config, hub ids or folders, or ids served at --base_url",
    )
    flags.add_local_model(parser)
    flags.add_endpoint(parser)
    flags.add_benchmark(parser, several=True)
    flags.add_answering(parser)
    flags.add_judge(parser)
    parser.add_argument("--gpt_eval", action="store_true", help="changes nothing: this script always judges")
    parser.add_argument(
        "--until_clear",
        action="store_true",
        help="ask in growing rounds, and stop paying for a model once another clearly beats it",
    )
    flags.add_asking(parser)
    flags.add_engine(parser)
    report.add_report_flags(parser)


def run(args: Namespace, settings: Settings) -> int:
    from ..benchmarks.task._opening import open_named
    from ..steps._pipeline import Pipeline
    from . import choices
    from ._until_clear import ask_in_rounds
    from .tables import show_scores

    criteria, in_rounds = _decision.criteria(args), vars(args).get("until_clear")
    names = list(dict.fromkeys(args.benchmark))
    if args.data_path and len(names) > 1:
        raise UserError("--data_path names one benchmark's items. Run the benchmarks one by one.")
    benchmarks = [open_named(name, settings, choices.options(args)) for name in names]
    if len({each.name.lower() for each in benchmarks}) < len(benchmarks):
        raise UserError(f"Two tasks among {', '.join(names)} have one name. Rename one.")
    policy, judge = choices.policy(args), choices.judge_spec(args, settings)
    # --base_model belongs to the adapter under test.
    judge = replace(judge, engine=replace(judge.engine, base_model=None))

    models = _models(args, settings)
    if in_rounds and len(models) < 2:
        raise UserError("--until_clear chooses among models. Give two or more to --model_name.")
    if in_rounds and args.fresh:
        raise UserError("--until_clear builds on saved answers. Drop --fresh, and move the old runs away.")

    # Everything is planned first, so that a judge's missing key is found before a model answers.
    work = []
    for name, spec in models.items():
        for benchmark in benchmarks:
            each = choices.run_of(args, settings, name, benchmark.name)
            pipeline = Pipeline(benchmark, spec, judge, each, policy)
            for doing, usage in pipeline.plan(check=not args.dry_run).items():
                if args.dry_run:
                    print(f"{each.name}: {doing} {benchmark.title} with {usage.model.id} needs {usage}.")
            work.append(pipeline)
    if criteria.by or criteria.require:
        criteria.check(headline for each in work for headline in each.headlines())
    write_report = report._exit_code_after(args, settings, [each.run for each in work])
    if args.dry_run:
        return 0

    answered = (each for each in work if each.ask())
    if in_rounds:
        contests = ([each for each in work if each.benchmark is benchmark] for benchmark in benchmarks)
        answered = (each for contest in contests for each in ask_in_rounds(contest, criteria))
    for pipeline in answered:
        show_scores(*pipeline.score())
    code = write_report()
    return code if all(each.finished for each in work) else 1


def _models(args: Namespace, settings: Settings) -> dict[str, ModelSpec]:
    """By the name of its run, each model to evaluate."""
    from .choices import _check_apart, default_model, model_spec

    names = list(dict.fromkeys(args.model_name or []))
    _check_apart(args, names, "Run them apart, each with a --run_name.")
    if args.model_path:
        return {names[0] if names else args.model_path: model_spec(args, args.model_path, "local")}
    names = names or [
        default_model(settings, "default_api_model" if args.base_url else "default_local_model")
    ]
    return {name: model_spec(args, name) for name in names}
