"""`calculateScore.py`: judge and score saved runs. Every command that shows scores does it as this one."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.benchmark import Benchmark
from ..core.judge import Judging
from ..core.records import Answer, Metric, coverage, describe_coverage
from ..core.score import Evaluation, evaluate, score
from ..core.step import run_together
from ..judge_checks.sheets import export_sheet, import_sheets
from ..messages import UserError, notice
from ..models.base import ModelSpec
from ..report.blocks import format_table
from ..runs.folder import Run
from ..runs.runner import Policy

SHEET_SIZE = 50
_WIDTH = 110


@dataclass(frozen=True)
class Sheets:
    """A run's label sheets: the filled ones to read, and an empty one of `size` answers a metric to write."""

    filled: Sequence[Path] | None = None
    empty: Path | None = None
    size: int | None = None


def plan_judging(
    benchmark: Benchmark,
    runs: Sequence[Run],
    table: Mapping[Run, list[Answer]],
    judge: ModelSpec,
    policy: Policy,
    named: bool,
    dry_run: bool,
) -> dict[Run, Judging]:
    """The runs to judge. Unless the user has `named` them, each is listed with its calls before any is paid.

    `table` has the answers of `--answers`, which are not saved yet.
    """
    steps = {}
    for run in runs:
        if run.imported and not (named or table):
            notice(
                f"{run.name}: made by other scripts, so it is judged only when named, with "
                f"--model_name_or_result_path {run.folder.name}."
            )
            continue
        try:
            answers = table.get(run) or benchmark.codec.read_answers(run)
        except UserError:
            if len(runs) == 1 or dry_run:
                raise
            continue  # scoring names the damage, and the other runs go on
        steps[run] = Judging(benchmark, judge, run, policy)
        if dry_run or not named:
            steps[run].expected = answers
            usage = steps[run].plan(check=not dry_run)
            (print if dry_run else notice)(f"{run.name}: judging with {usage.model.id} needs {usage}.")
    return steps


def score_runs(
    benchmark: Benchmark, runs: Sequence[Run], judge: str | None, steps: Mapping[Run, Judging], sheets: Sheets
) -> int:
    """Take each run's step, if it has one, and score it by this judge's verdicts. Give the exit code."""
    code = 0 if all(run_together([*steps.values()])) else 1
    for run in runs:
        try:
            if sheets.filled:
                import_sheets([evaluate(benchmark, run, judge)], sheets.filled)
            evaluation, path = score(benchmark, run, judge)
            show_scores(evaluation, path)
            if sheets.empty:
                rows = export_sheet(evaluation, sheets.empty, sheets.size or SHEET_SIZE)
                print(f"Label sheet: {sheets.empty}, {rows} rows. Fill `score`, then pass --human_labels.")
        except UserError as error:
            if len(runs) == 1:
                raise
            # One damaged run must not hide the others' scores.
            notice(f"Error: {error}")
            code = max(code, error.exit_code)
    return code


def show_scores(evaluation: Evaluation, path: Path) -> None:
    run, scores = evaluation.run, evaluation.scores
    header = ["", "Score", "Max", "95% interval", "Items scored"]
    lines = format_table(header, [_metric_row(metric) for metric in scores.metrics])
    name = evaluation.label(run.name) + ("" if run.name == run.folder.name else f", in {run.folder.name}")
    print(f"\n{evaluation.benchmark.title}: {name}\n", *lines[:2], sep="\n")
    for metric, line in zip(scores.metrics, lines[2:], strict=True):
        print(line)
        warnings = [f"! {caveat.text}" for caveat in scores.caveats if caveat.metric == metric.key]
        for remark in [*describe_coverage(coverage(metric.records)), *warnings, *(metric.note or ())[:1]]:
            print(textwrap.fill(remark, _WIDTH, initial_indent="    ", subsequent_indent="      "))
    for table in scores.tables:
        if table.rows:
            _show_table(table.header, table.rows)
    if evaluation.agreement:
        _show_agreement(evaluation.agreement)
    if any(record.status == "not_judged" for metric in scores.metrics for record in metric.records):
        print("\nSome answers have no verdict yet. --gpt_eval has a judge grade them.")
    print(f"\nSignature: {evaluation.signature}\nScores: {path}")


def _show_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    print("", *format_table(header, rows), sep="\n")


def _metric_row(metric: Metric) -> list[str]:
    estimate = metric.estimate
    return [
        metric.title if metric.title == metric.key else f"{metric.title} ({metric.key})",
        f"{estimate.value:.4f}" if estimate else "-",
        f"{metric.scale.high:g}",
        f"{estimate.low:.3f} to {estimate.high:.3f}" if estimate else "-",
        f"{estimate.items if estimate else 0:,} of {len(metric.records):,}",
    ]


def _show_agreement(agreement: dict[str, Any]) -> None:
    rows = []
    worst: list[tuple[str, dict[str, Any]]] = []
    for facet, found in agreement["facets"].items():
        figures = ["too few", "", ""]
        if not found["too_few"]:
            value = "undefined" if found["value"] is None else f"{found['value']:.2f}"
            measure = found["measure"].replace("_", " ")
            figures = [f"{found['exact']:.0%}", f"{measure} {value}", f"{found['bias']:+.2f}"]
        rows.append([facet, str(found["labels"]), *figures])
        # A metric's line repeats the cases of its facets.
        listed = [case for _, case in worst] if facet in agreement["headlines"] else []
        worst += [(facet, case) for case in found["worst"] if case not in listed]
    _show_table(["Judge against your labels", "Labels", "Same score", "Agreement", "Judge minus you"], rows)

    rows = []
    for metric, found in agreement["headlines"].items():
        figures = ["too few", ""]
        if not found["too_few"]:
            figures = [f"{found['corrected']:.4f}", "{:.3f} to {:.3f}".format(*found["interval"])]
        judge = "-" if found["judge"] is None else f"{found['judge']:.4f}"
        rows.append([metric, str(found["labels"]), judge, *figures])
    _show_table(["Corrected by your labels", "Answers", "Judge", "Corrected", "95% interval"], rows)

    worst.sort(key=lambda pair: -abs(pair[1]["judge"] - pair[1]["human"]))
    rows = [
        [facet, f"{case['judge']:g}", f"{case['human']:g}", case["id"], " ".join(case["answer"].split())[:20]]
        for facet, case in worst[:8]
    ]
    if rows:
        _show_table(["Worst disagreements", "Judge", "You", "Id", "Answer begins"], rows)
