"""Each script's flags, and then the function that runs it. `themis` and `oracle` have files of their own.

A function's docstring heads its `--help`. It imports its workflow itself, so that `--help` is instant.
"""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from pathlib import Path
from shlex import quote
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from ..messages import Unfinished, UserError, count, notice
from ..paths import command
from . import flags
from .flags import adder, path

if TYPE_CHECKING:
    from ..config import Settings
    from ..core.benchmark import Benchmark
    from ..core.variants import Variant
    from ..models.base import ModelSpec
    from ..runs.folder import Run
    from ..workflows.check import Checker, DraftCheck


def infer_flags(parser: ArgumentParser) -> None:
    add = adder(parser)
    add("--model_name NAME", "a name from the config, or a hub id; with --model_path, the run's name")
    flags.add_local_model(parser)
    flags.add_benchmark(parser)
    flags.add_answering(parser)
    flags.add_asking(parser, api=False)
    flags.add_engine(parser)


def infer(args: Namespace, settings: Settings) -> int:
    """Answer a benchmark with a local model, on transformers or vLLM."""
    from . import choices

    model = args.model_path or args.model_name or choices.default_model(settings, "default_local_model")
    return _answer(args, settings, choices.model_spec(args, model, "local"), args.model_name or model)


def api_flags(parser: ArgumentParser) -> None:
    adder(parser)("--model_name NAME", "a name from the config, or any id with --base_url")
    flags.add_endpoint(parser)
    flags.add_benchmark(parser)
    flags.add_answering(parser)
    flags.add_asking(parser)


def api(args: Namespace, settings: Settings) -> int:
    """Answer a benchmark through a chat API, in threads."""
    from . import choices

    name = args.model_name or choices.default_model(settings, "default_api_model")
    return _answer(args, settings, choices.model_spec(args, name, "api"), name)


def _answer(args: Namespace, settings: Settings, spec: ModelSpec, name: str) -> int:
    from ..benchmarks.catalog import open_benchmark
    from ..core.answer import Answering
    from ..workflows.remedies import guarded
    from . import choices

    benchmark = open_benchmark(args.benchmark, settings, choices.options(args))
    # What lies under dataset/ by a paper's name is that paper's set.
    brought = args.data_path or benchmark.name not in ("newsbench", "alignbench", "daily-oracle")
    by_default = spec.kind == "api" and not args.model_name
    if by_default and brought and any(benchmark.is_own(job.data) for job in benchmark.jobs):
        spec = guarded(spec, ("default_api_model",), "model_name", [], args.typed, settings)
    run = choices.run_of(args, settings, name, benchmark.name)
    answering = Answering(benchmark, spec, run, choices.policy(args))
    if args.dry_run:
        from ..workflows.pipeline import show_plan

        show_plan(answering, run, benchmark.title)
        return 0
    finished = answering.run()
    for file in answering.paths:
        print(f"Answers: {file}")
    if not finished:
        return 1
    words = "" if benchmark.name == "newsbench" else f" --benchmark {quote(args.benchmark)}"
    words += f" --root {quote(str(args.root))}" if args.root else ""
    target = run.folder.name if run.folder.parent == settings.output else str(run.folder)
    words += f" --model_name_or_result_path {quote(target)}" + (" --gpt_eval" if benchmark.judged else "")
    notice(f"Next: {command('score')}{words}")
    return 0


def score_flags(parser: ArgumentParser) -> None:
    add = adder(parser)
    runs = "a run's name, its folder or a result file; default: every run under output/"
    add("--model_name_or_result_path --model_name --run_name RUN", runs, dest="target")
    add("--gpt_eval", "ask the judge for the verdicts that are missing")
    table = "score answers that were made elsewhere: a table with the items' columns and output"
    add("--answers FILE", table, path)
    flags.add_benchmark(parser)
    flags.add_judge(parser, "--max_new_tokens")
    add = adder(parser, "checking the judge")
    add("--export_labels FILE.xlsx", "write --limit (50) answers a metric to label", path)
    add("--label_scale", "AlignBench, several runs: the top label; default: 10", int, choices=[5, 10])
    add("--pairwise OTHER_RUN", "have the judge choose between this run's answers and another's")
    add("--human_labels FILE", "compare the judge with filled sheets", path, nargs="+")
    flags.add_asking(parser)
    flags.add_engine(parser)


def score(args: Namespace, settings: Settings) -> int:
    """Score saved answers, and with --gpt_eval have a judge grade them first."""
    from ..benchmarks.catalog import open_benchmark
    from ..core.answer import read_table, save_table
    from ..core.judge import verdicts_label
    from ..core.score import NO_JUDGE, find_runs
    from ..workflows.judge_checks import check_testable, compare_pairs, study_labels, try_judge
    from ..workflows.scoring import Sheets, plan_judging, score_runs
    from . import choices

    options = choices.options(args)
    if args.pairwise is not None:
        _check_pairwise_flags(args)
    if args.export_labels:
        options = replace(options, limit=None)  # here it is the size of the sheet
    benchmark = open_benchmark(args.benchmark, settings, options)
    if benchmark.name == "newsroom" and (args.articles or args.start_date or args.end_date):
        notice("--articles and the dates choose articles to answer. Scores cover all the saved answers.")
    if args.test_judge:
        check_testable(benchmark, choices.judge_spec(args, settings))
    table = read_table(benchmark, args.answers, args.target) if args.answers else {}
    runs = list(table) or find_runs(benchmark, args.target or None, adopting=True)
    if args.pairwise is not None:
        for run, answers in () if args.dry_run else table.items():
            save_table(benchmark, args.answers, run, answers)
        spec, policy = choices.judge_spec(args, settings), choices.policy(args)
        return compare_pairs(benchmark, runs, args.pairwise, spec, policy, bool(args.target), args.dry_run)

    studying = bool(args.export_labels or args.human_labels) and len(runs) > 1
    _check_score_flags(args, benchmark, runs, studying)
    judge = verdicts_label(args.judge, benchmark) if args.judge else None
    judging, policy = {}, choices.policy(args)
    if args.gpt_eval and benchmark.judged and (judge or "").lower() != NO_JUDGE:
        spec = choices.judge_spec(args, settings)
        judging = plan_judging(benchmark, runs, table, spec, policy, bool(args.target), args.dry_run)

    def test_judge() -> int:
        expected = {run: judging[run].expected if run in judging else None for run in runs}
        return try_judge(benchmark, expected, choices.judge_spec(args, settings), policy, args.dry_run)

    if args.dry_run:
        if args.test_judge:
            return test_judge()
        if not judging:
            print("0 calls: nothing would be sent to a judge.")
        return 0
    for run, answers in table.items():
        save_table(benchmark, args.answers, run, answers)
    sheets = Sheets(args.human_labels, args.export_labels, args.limit)
    code = score_runs(benchmark, runs, judge, judging, Sheets() if studying else sheets)
    if studying:
        study_labels(benchmark, runs, judge, sheets, args.label_scale)
    # The verdicts decide which answers the test takes, so it waits for them all.
    if args.test_judge and all(step.reached_all for step in judging.values()):
        return max(code, test_judge())
    return code


def _check_pairwise_flags(args: Namespace) -> None:
    from ..core.score import NO_JUDGE

    if not args.pairwise.strip():
        raise UserError("--pairwise is empty. Give the other run's name or folder.")
    if not args.gpt_eval or (args.judge or "").lower() == NO_JUDGE:
        raise UserError("--pairwise asks a judge. Add --gpt_eval, with a --judge other than none.")
    for flag in ("export_labels", "human_labels", "weighted", "test_judge"):
        if getattr(args, flag):
            raise UserError(f"--{flag} is for rated answers, and does not go with --pairwise. Leave one out.")


def _check_score_flags(args: Namespace, benchmark: Benchmark, runs: list[Run], studying: bool) -> None:
    """`studying` is labelling several runs at once."""
    from ..judge_checks.sheets import check_sheets

    if studying and benchmark.name != "alignbench":
        names = ", ".join(run.folder.name for run in runs)
        raise UserError(f"Labels belong to one run. Name it with --model_name_or_result_path: {names}.")
    if args.label_scale and not studying:
        raise UserError("--label_scale is for label sheets that cover several AlignBench runs. Drop it.")
    if args.weighted and not (args.gpt_eval or args.judge):
        raise UserError("--weighted is a way of judging. Add --gpt_eval, or name the --judge that did so.")
    check_sheets(args.export_labels, args.human_labels or ())
    if benchmark.options.limit and not args.gpt_eval:
        notice("--limit narrows what is judged. Scores always cover all the saved answers.")


def report_flags(parser: ArgumentParser) -> None:
    flags.add_runs(parser)
    flags.add_report(parser)
    add = adder(parser)
    add("--start_date YYYY-MM-DD", "the first day of Daily Oracle's questions", flags.day)
    add("--end_date YYYY-MM-DD", "the last day of Daily Oracle's questions", flags.day)
    add("--judge NAME", "use this judge's verdicts; default: each run's latest")


def report(args: Namespace, settings: Settings) -> int:
    """Compare runs, recommend one, and write output/report.html, .json and .xlsx. It calls no model."""
    from ..workflows.reporting import report_on
    from . import choices

    return report_on(settings, choices.report_options(args), args.models, args.judge)


def run_all_flags(parser: ArgumentParser) -> None:
    add = adder(parser)
    names = "names from the config, hub ids or folders, or ids served at --base_url"
    add("--model_name NAME", names, nargs="+", action="extend")
    flags.add_local_model(parser)
    flags.add_endpoint(parser)
    flags.add_benchmark(parser, several=True)
    flags.add_answering(parser)
    table = "a table of prompts and settings; each model runs under each row, as MODEL+NAME"
    add("--variants FILE", table, path)
    flags.add_judge(parser)
    add("--gpt_eval", "changes nothing: this script always judges")
    add("--until_clear", "ask in growing rounds, and stop at a sure pick")
    flags.add_asking(parser)
    flags.add_engine(parser)
    flags.add_report(parser)


def run_all(args: Namespace, settings: Settings) -> int:
    """Answer, judge, score and report in one go, for one or more models and benchmarks."""
    from ..benchmarks.catalog import open_benchmark
    from ..workflows.pipeline import Experiment
    from ..workflows.run_all import run_experiment
    from . import choices

    report_options = choices.report_options(args)
    names = list(dict.fromkeys(args.benchmark))
    if args.data_path and len(names) > 1:
        raise UserError("--data_path names one benchmark's items. Run the benchmarks one by one.")
    benchmarks = {name: open_benchmark(name, settings, choices.options(args)) for name in names}
    if len({benchmark.name.lower() for benchmark in benchmarks.values()}) < len(benchmarks):
        raise UserError(f"Two tasks among {', '.join(names)} have one name. Rename one.")
    models, variants = _under_variants(args, _models(args, settings), [*benchmarks.values()])
    if args.until_clear and len(models) < 2:
        raise UserError(
            "--until_clear chooses among models. Give two or more to --model_name, or --variants."
        )
    if args.until_clear and args.fresh:
        raise UserError("--until_clear builds on saved answers. Drop --fresh, and move the old runs away.")
    judge = choices.judge_spec(args, settings)
    experiment = Experiment(
        typed=args.typed,
        settings=settings,
        benchmarks=benchmarks,
        models=models,
        runs={
            (model, name): choices.run_of(args, settings, model, benchmark.name, model in variants)
            for model in models
            for name, benchmark in benchmarks.items()
        },
        # --base_model belongs to the adapter under test.
        judge=replace(judge, engine=replace(judge.engine, base_model=None)),
        judge_named=bool(args.judge),
        policy=choices.policy(args),
        until_clear=args.until_clear,
        test_judge=args.test_judge,
        variants=variants,
    )
    return run_experiment(experiment, report_options, args.dry_run)


def _models(args: Namespace, settings: Settings) -> dict[str, ModelSpec]:
    """By the name of its run, each model to evaluate."""
    from .choices import check_apart, default_model, model_spec

    names = list(dict.fromkeys(args.model_name or []))
    check_apart(args, names, "Run them apart, each with a --run_name.")
    if args.model_path:
        return {names[0] if names else args.model_path: model_spec(args, args.model_path, "local")}
    default = "default_api_model" if args.base_url else "default_local_model"
    return {name: model_spec(args, name) for name in names or [default_model(settings, default)]}


def _under_variants(
    args: Namespace, models: dict[str, ModelSpec], benchmarks: list[Benchmark]
) -> tuple[dict[str, ModelSpec], dict[str, Variant]]:
    """By the name of its run, each model under each variant. A reference model runs only once."""
    from ..core.variants import read_variants
    from ..runs.folder import folder_name

    if not args.variants:
        return models, {}
    if args.output_dir:
        raise UserError("--output_dir holds one run, and --variants makes several. Use --run_name or --root.")
    table, specs, variants = read_variants(args.variants, benchmarks), {}, {}
    for name, spec in models.items():
        if any(benchmark.has_own(spec) for benchmark in benchmarks):
            specs[name] = spec
            continue
        for variant in table:
            run = f"{folder_name(args.run_name or name)}+{variant.name}"
            specs[run], variants[run] = spec, variant
    if not variants:
        raise UserError("A reference model reads no prompt. Add another to --model_name, or drop --variants.")
    return specs, variants


def data_flags(parser: ArgumentParser) -> None:
    from ..official.catalogue import DEFAULT_SETS, SETS

    def set_name(typed: str) -> str:
        if flags.dashed(typed) not in SETS:
            raise ArgumentTypeError(f"{typed!r} is not one of {', '.join(SETS)}")
        return flags.dashed(typed)

    sets = f"any of {', '.join(SETS)}; default: {', '.join(DEFAULT_SETS)}"
    parser.add_argument("sets", nargs="*", type=set_name, metavar="SET", help=sets)
    add = adder(parser)
    add("--source URL|DIR", "a mirror, or a folder of your own clones; default: the publishers")
    add("--list", "show what is installed, and download nothing")
    add("--replace", "also replace files that differ; dataset/previous/ keeps yours")


def data(args: Namespace, settings: Settings) -> int:
    """Install the publishers' data and prompts, pinned and checked."""
    from ..official.catalogue import DEFAULT_SETS, SETS
    from ..official.install import Source, install

    if args.list:
        for name in dict.fromkeys(args.sets or SETS):
            _show_installed(name, settings)
        return 0
    source = Source(args.source)
    missing: dict[str, list[str]] = {}
    for name in dict.fromkeys(args.sets or DEFAULT_SETS):
        data_set = SETS[name]
        print(f"{name}: {data_set.about}\n  Terms: {data_set.terms}\n  Cite: {data_set.citation}", flush=True)
        for file in data_set.files:
            try:
                outcome = install(file, settings, source, args.replace)
            except UserError as error:
                outcome = "MISSING"
                missing.setdefault(str(error), []).append(file.path)
            print(f"  {file.target}: {outcome}", flush=True)
    if missing:
        causes = "".join(f"\n  {', '.join(files)}: {cause}" for cause, files in missing.items())
        raise Unfinished(f"{count(sum(map(len, missing.values())), 'file')} could not be installed.{causes}")
    print(f"Everything is in place under {settings.root}.")
    return 0


def _show_installed(name: str, settings: Settings) -> None:
    from ..official.catalogue import SETS
    from ..official.install import State, state_of

    states = {file.target: state_of(file, settings) for file in SETS[name].files}
    present = sum(state.in_place for state in states.values())
    summary = "installed" if present == len(states) else "partly installed" if present else "not installed"
    print(f"{name}: {summary}, {present} of {len(states)} files ({SETS[name].about})")
    if set(states.values()) != {State.ABSENT}:
        for target, state in states.items():
            print(f"  {target}: {state.value}")


def review_flags(parser: ArgumentParser) -> None:
    flags.add_runs(parser)
    add = adder(parser)
    add(
        "--benchmark NAME",
        "a benchmark or a task's FILE.py; default: the newsroom, or the only one",
        flags.benchmark,
    )
    add("--judge NAME", "show and correct this judge's verdicts; default: each run's latest")
    add("--limit N", "how many answers to label; default: 100", flags.positive)
    add("--flagged", "only the answers that the judge or a rule flagged")
    add = adder(parser, "page")
    add("--host ADDRESS", "where to listen; 0.0.0.0 opens it to colleagues; default: 127.0.0.1")
    add("--port N", "default: 8765, or a free one if that is taken", flags.number(int, 0, 65535))
    add = adder(parser, "spreadsheet")
    add("--export FILE", "write the next answers to an .xlsx or .csv file", path)
    add("--import FILE", "read filled sheets back", path, nargs="+", action="extend", dest="sheets")
    add("--editor NAME", "whose labels those are; default: each file's name")
    flags.add_report(parser, gate=False)


def review(args: Namespace, settings: Settings) -> int:
    """Have editors label answers, on a page or in a spreadsheet. Their labels correct the judge's scores."""
    from ..workflows.review import export_queue, import_labels, open_queue, report_after
    from .choices import report_options

    if args.editor and not args.sheets:
        raise UserError("--editor goes with --import. On the page, each editor types their name.")
    if args.export and args.sheets:
        raise UserError("--export and --import are two steps. Import first, and then export the next sheet.")
    if (args.export or args.sheets) and (args.host or args.port is not None):
        raise UserError("--host and --port are for the page. Drop them to use a spreadsheet.")
    options = report_options(args)
    if lacking := next((sheet for sheet in args.sheets or () if not sheet.is_file()), None):
        raise UserError(f"There is no file {lacking}. Check the path, and name runs before --import.")
    flagged = args.flagged and not args.sheets  # a sheet's ids say how it was drawn
    queue = open_queue(settings, options, args.models, args.benchmark, args.judge, args.limit, flagged)
    if args.export:
        export_queue(queue, args.export, args.limit, args.lang)
        return 0
    if args.sheets:
        import_labels(queue, args.sheets, args.editor)
    else:
        from ..review.server import serve

        with suppress(KeyboardInterrupt):
            serve(queue, args.host or "127.0.0.1", args.port, args.lang)
    return report_after(queue, settings, options, args.models, args.judge)


_CODES = {"clean": 0, "unchecked": 1, "serious": 3} | {"pass": 0, "undecided": 1, "fail": 3}
_FOR_A_LOG = ("run_name", "start_date", "timezone", "date_order", "gate", "require", "max_drop", "lang")
_MOST_PIPED = 50_000_000
"""Bytes, and far more than the longest text that is checked."""


def check_flags(parser: ArgumentParser) -> None:
    add = adder(parser, "one draft")
    add("--source FILE", "what it was written from; may be repeated", path, nargs="+", action="extend")
    add("--draft FILE", "the draft; - is standard input, here or as a --source", path)
    add = adder(parser, "a log")
    add("--log FILE", "a growing table of text and output; only its new rows are checked", path)
    add("--run_name NAME", "its folder under output/checks/; default: the file's name")
    add("--start_date YYYY-MM-DD", "leave earlier rows unchecked", flags.day)
    add(
        "--timezone ZONE",
        "where days begin, such as Asia/Shanghai; default: as each date is written",
        flags.zone,
    )
    flags.add_date_order(parser)
    add("--gate", "exit 3 if the newest day is clearly worse than those before, or misses a --require")
    add("--require RULE", 'such as "supported>=0.9"; may be repeated, and implies --gate', action="append")
    add("--max_drop SHARE", "the rise in errors that the gate accepts; default: 0.05", flags.share)
    add("--lang", "the report's language; default: en", flags.language, choices=["en", "zh"])
    adder(parser)("--json", "print the result as JSON")
    flags.add_judge(parser, scores=False)
    flags.add_asking(parser)
    flags.add_engine(parser)


def check(args: Namespace, settings: Settings) -> int:
    """Check one draft against its sources, or watch a log of production. Exits 3 on a serious error."""
    from ..workflows.check import Checker
    from . import choices

    for flag in (flag for flag, value in vars(args).items() if value):
        if flag.startswith("judge_") and not args.judge:
            raise UserError(f"--{flag} is for a judge. Name one with --judge, or drop it.")
        if flag in (("source", "draft") if args.log else _FOR_A_LOG):
            raise UserError(f"--{flag} {'does not go' if args.log else 'goes only'} with --log. Drop it.")
    judge = choices.judge_spec(args, settings) if args.judge else None
    checker = Checker(settings, judge, choices.policy(args), choices.options(args))
    return _check_log(args, checker) if args.log else _check_draft(args, checker)


def _check_log(args: Namespace, checker: Checker) -> int:
    from ..comparison.criteria import Criteria, Requirement
    from ..report.checks import printed
    from ..workflows.check_log import Dating, Log

    criteria = Criteria(require=[*map(Requirement.parse, args.require or ())])
    criteria = criteria if args.max_drop is None else replace(criteria, max_drop=args.max_drop)
    log = Log(checker, args.log, args.run_name, Dating(args.date_order, args.timezone, args.start_date))
    code, lang = 0, args.lang or "en"
    if args.dry_run:
        print("\n".join(log.plan() if checker.judge else ()) or "0 calls: nothing would be sent to a judge.")
    else:
        content = log.check(criteria if args.gate or args.require else None, lang)
        print(json.dumps(content) if args.json else printed(log.folder, content, lang))
        code = _CODES[content["gate"]["outcome"]] if "gate" in content else int(not content["finished"])
    if log.problem and code != _CODES["fail"]:
        raise log.problem
    if log.problem:
        notice(f"Error: {log.problem}")
    return code


def _check_draft(args: Namespace, checker: Checker) -> int:
    from ..workflows.check import check_draft, plan_draft

    if not (args.source and args.draft):
        raise UserError("Give --source FILE and --draft FILE, or else --log FILE.")
    given = [*args.source, args.draft]
    if given.count(Path("-")) > 1:
        raise UserError("Standard input can be only one of the texts. Give the others as files.")
    with TemporaryDirectory() if Path("-") in given else nullcontext("") as folder:
        # As a file, it is read in any encoding and format that a file is.
        piped = Path(folder, "standard input")
        if folder:
            piped.write_bytes(sys.stdin.buffer.read(_MOST_PIPED))
        *sources, draft = (piped if each == Path("-") else each for each in given)
        if args.dry_run:
            print(f"Checking the draft needs {plan_draft(checker, sources, draft)}.")
            return 0
        result = check_draft(checker, sources, draft)
    print(json.dumps(asdict(result)) if args.json else _described(result))
    return _CODES[result.outcome]


def _described(result: DraftCheck) -> str:
    lines = []
    for error in result.errors:
        title = f"{error.severity.capitalize()}, {error.kind}"
        title += " (by the rules)" if result.judge and error.found_by == "rules" else ""
        lines += [f"{title}: “{error.quote}”" if error.quote else title, f"  {error.reason}"]
        if error.evidence:
            lines.append(
                f"  {'Nearest in the source' if error.evidence_guessed else 'Source'}: “{error.evidence}”"
            )
    lines += [f"Left out: {each}" for each in result.missing]
    serious = sum(error.severity == "serious" for error in result.errors)
    found = count(serious, "serious error") if serious else "no serious error"
    if result.outcome == "unchecked":
        lines.append(f"Not checked: {result.note}.{'' if result.judge else ' Name a --judge.'}")
    else:
        lines.append(
            f"{f'The judge {result.judge}' if result.judge else 'The rules'} found {found}. {result.note}"
        )
    return "\n".join(lines).rstrip()


COMMANDS = {
    "infer": (infer_flags, infer),
    "api": (api_flags, api),
    "score": (score_flags, score),
    "report": (report_flags, report),
    "run": (run_all_flags, run_all),
    "data": (data_flags, data),
    "review": (review_flags, review),
    "check": (check_flags, check),
}
