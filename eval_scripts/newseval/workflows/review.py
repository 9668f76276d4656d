"""`review.py`: editors label answers on a page or in a spreadsheet, and the report follows their labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..benchmarks.catalog import open_benchmark
from ..comparison.findings import compare_runs
from ..comparison.runs import every_run, named_runs
from ..config import Settings
from ..core.benchmark import Options
from ..core.judge import judge_label
from ..core.labels import VERDICT_FACET, mean_scores, read_labels
from ..judge_checks.sheets import FLAGGED_MARK, check_sheets, facet_row, import_sheets, write_sheet
from ..messages import UserError, count, notice
from ..paths import command
from ..report.wording import Wording
from ..review.queue import LIMIT, Card, Queue
from .check import FOLDER
from .reporting import ReportOptions, report_on


def open_queue(
    settings: Settings,
    options: ReportOptions,
    names: Sequence[str],
    task: str | None,
    judge: str | None,
    limit: int | None,
    flagged: bool,
) -> Queue:
    """For the named runs, or else all under `output/`. `task` is the benchmark, where the user names one."""
    benchmarks = [open_benchmark(task, settings, Options())] if task else options.benchmarks(settings, names)
    runs = [run for name in names for run in named_runs(benchmarks, name)] or every_run(benchmarks)
    present = [one for one in benchmarks if one.judged and any(run.benchmark == one.name for run in runs)]
    if not present:
        raise UserError(f"There is no run with written answers to label. Make one with `{command('run')}`.")
    benchmark = next((one for one in present if one.name == "newsroom"), present[0])
    if others := ", ".join(one.name for one in present if one is not benchmark):
        notice(f"This is for the {benchmark.name} runs. --benchmark takes those of {others}.")
    if not benchmark.graders:
        raise UserError(f"The rubric of {benchmark.name} is in its task's file. Add --benchmark FILE.py.")
    baseline = named_runs([benchmark], options.baseline) if options.baseline else []
    label = judge and judge_label(judge, settings)
    compare = partial(compare_runs, [benchmark], runs, baseline, label, criteria=options.criteria, named=runs)
    queue = Queue(compare, limit or LIMIT, flagged)
    Wording(options.lang).warn_of(queue.decide().skipped)
    if not queue.cards:
        which = "flagged answer" if flagged else "written answer on a metric that a person can grade"
        raise UserError(f"These {benchmark.title} runs have no {which}, so there is nothing to label.")
    return queue


def export_queue(queue: Queue, path: Path, size: int | None, lang: str) -> None:
    check_sheets(path, ())
    if not (cards := queue.waiting(size or LIMIT)):
        raise UserError("Every answer has a label already, so there is nothing to export.")
    say = Wording(lang)
    write_sheet(path, [row for card in cards for row in _rows(queue, card, say)])
    what = "ok, minor or serious" if cards[0].takes_verdict else "a whole number on the row's scale"
    print(f"{path}: {count(len(cards), 'answer')}. Fill in `verdict` with {what}.")
    print("Then give this command again, with --import in place of --export.")


def _rows(queue: Queue, card: Card, say: Wording) -> list[dict[str, Any]]:
    answer, rows = card.record.answer, []
    flags = (
        (say("quoted", text=answer.text[flag.start : flag.end]) + " " if flag.end else "") + say.reason(flag)
        for flag in card.record.flags
    )
    article = queue.benchmark.source_text(answer.item) or answer.prompt
    row: dict[str, Any] = {"id": card.id + FLAGGED_MARK * queue.flagged, "article": article}
    row |= {"answer": answer.text, "verdict": None, "note": None, "flagged": "\n".join(flags)}
    for name, grader in card.facets.items():
        told = facet_row(card.record, grader)
        plain = card.takes_verdict and name == VERDICT_FACET
        rows.append(row | {key: told[key] for key in ("facet", "reference", "rubric", "scale") if not plain})
    return rows


def import_labels(queue: Queue, sheets: Sequence[Path], editor: str | None) -> None:
    evaluations = [run.evaluation for run in queue.decide().runs]
    rates = {(card.id, name): rate for card in queue.cards.values() for name, rate in card.rates.items()}
    labels = import_sheets(evaluations, sheets, editor, rates)
    stored = mean_scores(label for one in evaluations for label in read_labels(one.run))
    if partly := sorted({key for key, _ in rates.keys() - stored.keys()} & {label.id for label in labels}):
        some = count(len(partly), "answer")
        notice(f"An answer counts once all its rows are filled. That leaves out {some}, such as {partly[0]}.")
    editors = ", ".join(dict.fromkeys(label.editor for label in labels))
    print(f"Saved {count(len(labels), 'label')} by {editors}.")


def report_after(
    queue: Queue, settings: Settings, options: ReportOptions, names: Sequence[str], judge: str | None
) -> int:
    """A day of a log gets a report of its own, and leaves the one on the models alone."""
    folder = queue.decide().runs[0].evaluation.run.folder.resolve()
    if not options.report_dir and folder.is_relative_to((settings.output / FOLDER).resolve()):
        options = replace(options, report_dir=str(folder / "review"))
    return report_on(settings, options, names, judge)
