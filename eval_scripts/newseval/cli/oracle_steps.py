"""What `daily_oracle.py generate`, `clean`, `eval` and `run` do with their flags."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..benchmarks.daily_oracle.benchmark import DailyOracle
from ..benchmarks.daily_oracle.cleaning import clean
from ..benchmarks.daily_oracle.drafts import Draft, read_drafts, write_drafts
from ..benchmarks.daily_oracle.generation import Generation, choose_articles, days_from, default_models
from ..benchmarks.daily_oracle.series import Series
from ..errors import UserError
from ..journal import Journal
from ..models.base import ModelSpec
from ..notices import count, notice
from ..paths import command
from ..runner import Policy, Runner
from ..runs import Run
from ..settings import Settings
from ..spend import Usage
from ..steps.answer import Answering
from ..steps.score import score
from . import choices
from .answering import show_plan
from .flags import ORACLE_SETTINGS
from .tables import show_scores


def _generate(args: Namespace, settings: Settings) -> int:
    specs = {
        call: choices.model_spec(args, args.model_name or name)
        for call, name in default_models(settings).items()
    }
    generation = Generation(settings, specs, args.output_path, choices.policy(args), args.max_new_tokens)
    wanted = dict.fromkeys(args.article_selection, days_from(args.start_date, args.end_date))
    drafts = choose_articles(
        settings, args.input_path, args.output_path, wanted, seed=args.seed, date_order=args.date_order
    )
    if not drafts:
        raise UserError(f"{args.input_path} has no article for questions on these days. Choose other dates.")
    usages, _ = generation.plan(drafts, check=not args.dry_run)
    if args.dry_run:
        _show_usages(usages)
        return 0
    finished = generation.run(drafts)
    print(*write_drafts(args.output_path, drafts), sep="\n")
    return 0 if finished else 1


def _show_usages(usages: dict[str, Usage]) -> None:
    for call, usage in usages.items():
        print(f"Generating ({call}) with {usage.model.id} needs {usage}.")


def _clean(args: Namespace, settings: Settings) -> int:
    days = days_from(args.start_date, args.end_date)
    drafts = read_drafts(args.input_path, args.start_date, args.end_date)
    generate = f"`{command('oracle')} generate`"
    if all(draft.status == "unfinished" for draft in drafts):
        raise UserError(
            f"{args.input_path} holds no questions of these days. "
            f"Give the --output_path of a finished {generate}."
        )
    if missing := set(days) - {draft.article.date for draft in drafts}:
        notice(f"Nothing was generated for {count(len(missing), 'day')} (the first: {min(missing)}).")
    if waiting := sum(draft.status == "unfinished" for draft in drafts):
        notice(f"Left out {count(waiting, 'unfinished article')}. Run {generate} again for their questions.")
    cleaned = clean(settings, drafts, args.seed)
    print(cleaned, *cleaned.write(args.output_path, f"{args.start_date}_{args.end_date}").values(), sep="\n")
    return 0


def _forecaster(args: Namespace, settings: Settings) -> tuple[ModelSpec, Run]:
    name = args.model_name or args.model_path
    name = name or choices.default_model(
        settings, "default_api_model" if args.base_url else "default_local_model"
    )
    spec = choices.model_spec(args, args.model_path or name, "local" if args.model_path else "any")
    if (args.num_gpu or 1) > 1:
        spec = replace(spec, engine=replace(spec.engine, vllm=True, tensor_parallel_size=args.num_gpu))
    return spec, choices.run_of(args, settings, name, DailyOracle.name)


def _eval(args: Namespace, settings: Settings) -> int:
    benchmark = DailyOracle(settings, choices.options(args))
    spec, run = _forecaster(args, settings)
    if args.output_path and args.output_path.is_file():
        raise UserError(f"--output_path {args.output_path} is a file. Name a folder for the predictions.")
    answering = Answering(benchmark, spec, run, choices.policy(args))
    if args.dry_run:
        show_plan(answering, run, benchmark.title)
        return 0
    finished = answering.run()
    exported = benchmark.export(run, answering.paths, args.output_path) if args.output_path else []
    show_scores(*score(benchmark, run))
    for path in exported:
        print(f"Predictions: {path}")
    return 0 if finished else 1


def _run(args: Namespace, settings: Settings) -> int:
    folder = args.output_path or settings.dataset / "own_questions"
    policy, options = choices.policy(args), choices.options(args)
    spec, run = _forecaster(args, settings)
    if args.input_path.is_dir():
        raise UserError(f"{args.input_path} is a folder. Give the news file as --input_path.")
    # Made now, so that a wrong name for the model under test is found before any question is paid for.
    forecaster = Runner(spec, settings, Journal(run.folder, DailyOracle.name), policy)
    drafts, finished = _new_days(args, settings, folder, policy, forecaster)
    cleaned = clean(settings, drafts, args.seed or 0)
    if not args.dry_run:
        notice(str(cleaned))

    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        series = Series(
            cleaned, args.input_path, folder, Path(scratch) if args.dry_run else folder, options, args.fresh
        )
        for setting in dict.fromkeys(args.eval_settings or ORACLE_SETTINGS):
            if not (paths := series.files_for(setting)):
                notice(f"There is no question from {args.start_date} to {args.end_date}.")
                break
            benchmark = DailyOracle(settings, replace(options, eval_setting=setting), paths)
            answering = Answering(benchmark, spec, run, policy)
            if args.dry_run:
                show_plan(answering, run, setting)
            else:
                finished &= answering.run()
    if args.dry_run:
        return 0

    # The dates say which days to add. The scores cover all the days so far.
    whole = DailyOracle(settings, replace(options, start_date=None, end_date=None))
    if any(whole.run_name(path.name) for path in run.files().values()):
        show_scores(*score(whole, run))
    elif finished:
        raise UserError("There is nothing to score. Choose other dates, or another --generator with --fresh.")
    return 0 if finished else 1


def _new_days(
    args: Namespace, settings: Settings, folder: Path, policy: Policy, forecaster: Runner
) -> tuple[list[Draft], bool]:
    """Generate for the days that are not done. Gives the drafts of all days, and whether none is left."""
    saved, days = read_drafts(folder), days_from(args.start_date, args.end_date)
    begun = set() if args.fresh else {draft.day for draft in saved}
    asked = {(day, how) for day in days for how in args.article_selection}
    waiting = {draft.day for draft in saved if draft.status == "unfinished"} & begun & asked
    if done := {day for day, _ in (begun & asked) - waiting}:
        notice(f"{folder} has the questions of {len(done):,} of these {count(len(days), 'day')} already.")
    wanted = {how: [day for day in days if (day, how) not in begun] for how in args.article_selection}
    drafts = choose_articles(
        settings, args.input_path, folder, wanted, seed=args.seed or 0, date_order=args.date_order
    )
    # A day that was begun goes on with its articles, which the feed may have lost since.
    drafts += [Draft(draft.article, draft.selection) for draft in saved if draft.day in waiting]

    generation, finished = Generation(settings, _generators(args, settings), folder, policy), True
    if drafts and not args.dry_run:
        forecaster.check()
    try:
        usages, expected = generation.plan(drafts, check=not args.dry_run)
        if args.dry_run:
            _show_usages(usages)
            drafts = expected
        elif drafts:
            finished = generation.run(drafts)
    except UserError as error:
        flags = "--generator, --generator_base_url and --generator_api_key_env"
        raise type(error)(
            f"{error}\nThis was while writing questions, whose model is set by {flags}."
        ) from None
    if not args.dry_run:
        write_drafts(folder, drafts)
    renewed = {draft.day for draft in drafts}
    return [draft for draft in saved if draft.day not in renewed] + drafts, finished


def _generators(args: Namespace, settings: Settings) -> dict[str, ModelSpec]:
    """They share the engine's flags with the model under test, but not its endpoint, base or thinking."""
    spec = choices.model_spec(args, "")
    spec = replace(
        spec,
        base_url=args.generator_base_url or None,
        api_key_env=args.generator_api_key_env or None,
        thinking=False,
        engine=replace(spec.engine, base_model=None),
    )
    return {
        call: replace(spec, name=args.generator or name) for call, name in default_models(settings).items()
    }


STEPS = {"generate": _generate, "clean": _clean, "eval": _eval, "run": _run}
