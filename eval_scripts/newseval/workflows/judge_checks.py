"""Checks of a judge over several runs: `--pairwise`, `--test_judge`, and AlignBench's study of labels."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from ..core.benchmark import Benchmark
from ..core.records import Answer, describe_coverage
from ..core.score import NO_JUDGE, evaluate, find_runs
from ..judge_checks.pairs import PairingStep
from ..judge_checks.perturbations import Planting
from ..judge_checks.sheets import export_study_sheet, study
from ..messages import UserError, notice
from ..models import candidates
from ..models.base import ModelSpec
from ..report.blocks import TERMINAL, Section, format_table, render_terminal
from ..runs.folder import Run
from ..runs.runner import Policy
from .scoring import SHEET_SIZE, Sheets

_CONCLUSIONS = {"better": "better", "worse": "worse", "cannot_tell": "cannot tell", None: "no conclusion"}
_MEASURES = {
    "within_question": ("Pearson, within a question", "questions"),
    "over_models": ("Pearson, over the runs' means", "runs"),
    "pairs": ("Pairs in the same order, without ties", "pairs"),
}


def compare_pairs(
    benchmark: Benchmark,
    runs: Sequence[Run],
    against: str,
    judge: ModelSpec,
    policy: Policy,
    named: bool,
    dry_run: bool,
) -> int:
    """Compare each run with the one called `against`, and give the exit code. The user `named` the runs."""
    other, *more = find_runs(benchmark, against)
    if more:
        raise UserError(f"--pairwise {against} holds {len(more) + 1} runs. Name one run's result file.")
    runs = [run for run in runs if (run.folder.resolve(), run.name) != (other.folder.resolve(), other.name)]
    if not runs:
        raise UserError(f"{other.name} cannot be compared with itself. Name another run with --model_name.")
    steps, code = [], 0
    for run in runs:
        if run.imported and not named:
            notice(
                f"{run.name}: made by other scripts, so it is compared only when named, with --model_name."
            )
            continue
        try:
            steps.append(PairingStep(benchmark, judge, run, other, policy))
        except UserError as error:
            if len(runs) == 1:
                raise
            notice(f"Error: {error}")
            code = error.exit_code
            continue
        if dry_run or len(runs) > 1:
            usage = steps[-1].plan(check=not dry_run)
            plan = f"{run.name} against {other.name}: judging with {usage.model.id} needs {usage}."
            (print if dry_run else notice)(plan)
    for step in () if dry_run else steps:
        code = max(code, 0 if step.run() else 1)
        if step.saved:
            _show_pairs(benchmark, *step.saved)
    return code


def _show_pairs(benchmark: Benchmark, content: Mapping[str, Any], path: Path) -> None:
    def row(title: str, figures: Mapping[str, Any]) -> list[str]:
        rate = f"{figures['win_rate']:.3f}" if figures["items"] else "-"
        return [title, rate, _interval(figures), f"{figures['items']:,}", _CONCLUSIONS[figures["conclusion"]]]

    rows = [row("All", content)]
    for group, names in content["breakdowns"].items():
        rows += [row(f"{group}: {name}", figures) for name, figures in names.items()]
    print(f"\n{benchmark.title}: {content['run']} against {content['other']}\n")
    print(*format_table(["", "Win rate", "95% interval", "Pairs", f"{content['run']} is"], rows), sep="\n")
    lines = ["{wins:,} won, {ties:,} tied and {losses:,} lost; a tie counts as half".format(**content)]
    if content["order_consistency"] is not None:
        lines.append(f"both orders agree in {content['order_consistency']:.1%} of pairs")
    if content["longer_won"] is not None:
        lines.append(f"the longer answer won {content['longer_won']:.1%} of decided pairs")
    lines += describe_coverage(content["coverage"])
    for line in (*lines, *(f"! Warning: {warning['text']}" for warning in content["warnings"])):
        print(textwrap.fill(line, 110, initial_indent="    ", subsequent_indent="      "))
    print(f"\nSignature: {content['signature']}\nComparison: {path}")


def check_testable(benchmark: Benchmark, judge: ModelSpec) -> None:
    if benchmark.name != "newsroom":
        raise UserError("--test_judge is for --benchmark newsroom. Drop it, or try themis_eval.py --perturb.")
    if judge.name.lower() == NO_JUDGE or candidates(judge, benchmark.settings)[0].classifier:
        raise UserError("--test_judge needs a language model as the judge. Name one with --judge.")


def try_judge(
    benchmark: Benchmark,
    runs: Mapping[Run, list[Answer] | None],
    judge: ModelSpec,
    policy: Policy,
    dry_run: bool,
    show: bool = True,
) -> int:
    """`--test_judge`, on one of the runs, and give the exit code. A dry run plans for their given answers."""
    from ..comparison.findings import JudgeTest
    from ..comparison.runs import is_reference
    from ..report.details import catches
    from ..report.wording import Wording

    usages = {}
    for run in sorted(runs, key=lambda run: run.name):
        step = Planting(benchmark, judge, run, policy)
        step.expected = runs[run] if dry_run else None
        # Scoring has named a damaged run, and another may serve.
        with suppress(UserError) if len(runs) > 1 else nullcontext():
            usage = step.plan()
            if step.answers:
                usages[step] = usage
    if not usages:
        notice(
            f"The judge was not tested, since {judge.name} has passed no answer in which an error can be "
            "planted. Judge the answers with --gpt_eval, or name the --judge that did so."
        )
        return 0 if dry_run else 1
    # A test that is paid for is not made again on a run that was added since.
    step = max(usages, key=lambda step: (not is_reference(step.target), step.answers, step.path.exists()))
    if dry_run:
        usage, about = usages[step], "up to " * step.guessed
        print(f"{step.target.name}: testing the judge {usage.model.id} needs {about}{usage}.")
        return 0
    finished = step.run()
    if step.path.exists():
        if show:
            say = Wording("en")
            section = Section("", say("h.judge_tests"), TERMINAL, [catches(JudgeTest.read(step.path), say)])
            print(*render_terminal([section]), sep="\n")
        print(f"Judge test: {step.path}")
    return 0 if finished else 1


def study_labels(
    benchmark: Benchmark, runs: Sequence[Run], judge: str | None, sheets: Sheets, top: int | None
) -> None:
    """`top` is the highest label, where the user has named it."""
    if sheets.filled:
        judges, path = study(benchmark, runs, sheets.filled, top, judge)
        rows = []
        for name, measures in judges.items():
            for key, (title, unit) in _MEASURES.items():
                figures = measures[key]
                value = figures["undefined"] if figures["value"] is None else f"{figures['value']:.3f}"
                rows.append([name, title, value, _interval(figures), f"{figures[unit]:,} {unit}"])
        print("", *format_table(["Judge", "Against your labels", "", "95% interval", "Over"], rows), sep="\n")
        print(f"Agreement: {path}")
    if sheets.empty:
        evaluations = [evaluate(benchmark, run, judge) for run in runs]
        written = export_study_sheet(evaluations, sheets.empty, sheets.size or SHEET_SIZE, top)
        print(f"Label sheet: {sheets.empty}, {written} rows. Fill `score`, then pass --human_labels.")


def _interval(figures: Mapping[str, Any]) -> str:
    return "{:.3f} to {:.3f}".format(*figures["interval"]) if figures["interval"] else "-"
