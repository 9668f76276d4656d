"""Compare runs, and write output/report.html, report.json and report.xlsx. It calls no model."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ..errors import UserError
from ..notices import notice
from ..paths import command

if TYPE_CHECKING:
    from ..benchmarks.base import Benchmark
    from ..report.findings import Findings
    from ..runs import Run
    from ..settings import Settings


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        metavar="RUN",
        help="runs by name, folder or result file; default: all under output/",
    )
    add_report_flags(parser)
    parser.add_argument(
        "--judge", metavar="NAME", help="use this judge's verdicts; default: each run's latest"
    )


def add_report_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("report").add_argument
    add(
        "--baseline",
        metavar="RUN",
        help="say for each headline whether the others are better or worse than this",
    )
    add(
        "--lang",
        # zh-CN and en_US are as good as zh and en.
        type=lambda name: name.lower().replace("_", "-").partition("-")[0],
        choices=["en", "zh"],
        default="en",
        help="the report's language; default: en",
    )


def run(args: Namespace, settings: Settings) -> int:
    from ..report.entries import every_run, named_runs
    from ..steps.judge import judge_label

    benchmarks = _benchmarks(settings, [*args.models, args.baseline])
    baseline = named_runs(benchmarks, args.baseline) if args.baseline else []
    runs = [each for name in args.models for each in named_runs(benchmarks, name)] or every_run(benchmarks)
    findings = _report(
        benchmarks, runs, baseline, args.lang, args.judge and judge_label(args.judge, settings)
    )
    # A damaged run that merely lies under output/ must not fail every later report.
    return 2 if args.models and any(each.part != "old_ratings" for each in findings.skipped) else 0


def report_after(args: Namespace, settings: Settings, planned: Sequence[Run]) -> Callable[[], bool]:
    """For a command that is about to make runs: checks --baseline now, before anything is paid.

    The function that it gives reports on those runs and all under output/, and says whether that worked.
    """
    from ..report.entries import every_run, future_baseline

    targets = [args.baseline, *(str(each.folder) for each in planned)]
    baseline = (
        future_baseline(_benchmarks(settings, targets), args.baseline, planned) if args.baseline else []
    )

    def finish() -> bool:
        try:
            benchmarks = _benchmarks(settings, targets)
            _report(benchmarks, [*every_run(benchmarks), *planned], baseline, args.lang)
        except UserError as error:
            notice(f"Error: {error}\nThe scores are saved. `{command('report')}` makes the report from them.")
            return False
        return True

    return finish


def _benchmarks(settings: Settings, targets: Sequence[str | None]) -> list[Benchmark]:
    """With no options, so that each run is scored whole."""
    from ..benchmarks.base import Options
    from ..benchmarks.task._opening import stored_benchmarks

    return stored_benchmarks(settings, Options(), targets)


def _report(
    benchmarks: Sequence[Benchmark],
    runs: Sequence[Run],
    baseline: Sequence[Run],
    lang: str,
    judge: str | None = None,
) -> Findings:
    """Print the report and write its files."""
    from ..report.findings import compare_runs
    from ..report.wording import Wording
    from ..report.write import write_report
    from .report_tables import show_findings

    findings, say = compare_runs(benchmarks, runs, baseline, judge), Wording(lang)
    for each in findings.skipped:
        notice(f"Warning: {say.skipped(each)} {each.error}")
    # The files come first, since printing ends the command when it is piped into `head`.
    paths = write_report(findings, benchmarks[0].settings.output, say)
    show_findings(findings, say)
    print("", *(say("written", path=path) for path in paths), sep="\n")
    return findings
