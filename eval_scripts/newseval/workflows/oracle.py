"""Daily Oracle's steps `generate`, `clean` and `eval`, and the paper's analyses, `sweep` and `trends`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .. import tables
from ..benchmarks.daily_oracle.benchmark import build, files_of_jobs
from ..benchmarks.daily_oracle.drafts import Draft, clean, read_drafts, write_drafts
from ..benchmarks.daily_oracle.files import export_predictions, read_job_file
from ..benchmarks.daily_oracle.generation import CONFIG, STAGES, Generation
from ..benchmarks.daily_oracle.questions import CLOSED, GOLD, OPEN, check_range
from ..benchmarks.daily_oracle.retrieval import retrieve
from ..benchmarks.daily_oracle.scoring import decline, format_change, format_slope, overall_decline, slopes
from ..benchmarks.daily_oracle.topics import days_from
from ..config import Settings
from ..core.answer import Answering
from ..core.benchmark import Benchmark, Options
from ..core.score import evaluate, find_runs, score
from ..messages import Faults, UserError, count, notice
from ..models.base import Model, ModelSpec
from ..paths import command
from ..report.blocks import format_table
from ..runs.folder import Run
from ..runs.runner import Policy
from .pipeline import show_plan
from .remedies import CommandLine, guarded
from .reporting import FinalReport, ReportOptions
from .scoring import show_scores


@dataclass(frozen=True)
class Generator:
    """The model that writes questions, as `flag` names it. If unnamed, the config has one for each call."""

    spec: ModelSpec
    flag: str
    typed: CommandLine

    def specs(self, settings: Settings, news: Path, named: Sequence[Model] = ()) -> dict[str, ModelSpec]:
        """By call. The user's own news goes to a default only where one of the `named` models is served."""
        specs = {}
        for stage in STAGES:
            keys = (*CONFIG, "models", stage.name)
            spec = replace(self.spec, name=self.spec.name or settings.read(str, *keys))
            if not self.spec.name and not settings.is_starter(news):
                spec = guarded(spec, keys, self.flag, named, self.typed, settings)
            specs[stage.name] = spec
        return specs


@dataclass(frozen=True)
class Forecaster:
    """A model under test, and how it is asked."""

    spec: ModelSpec
    run: Run
    policy: Policy
    dry_run: bool

    def answering(self, benchmark: Benchmark) -> Answering:
        return Answering(benchmark, self.spec, self.run, self.policy)

    def ask(self, step: Answering, title: str) -> bool:
        """False if running again could finish more."""
        if self.dry_run:
            show_plan(step, self.run, title)
        return self.dry_run or step.run()


def generate(generation: Generation, drafts: list[Draft], folder: Path, dry_run: bool) -> int:
    if dry_run:
        generation.rehearse(drafts)
        return 0
    generation.run(drafts)
    print(*write_drafts(folder, drafts), sep="\n")
    return 1 if any(draft.status == "unfinished" for draft in drafts) else 0


def write_questions(
    settings: Settings, source: Path, folder: Path, start: date, end: date, seed: int
) -> None:
    """The `clean` step, on the drafts that `generate` left in `source`."""
    days, drafts = days_from(start, end), read_drafts(source, start, end)
    again = f"`{command('oracle')} generate`"
    waiting = sum(draft.status == "unfinished" for draft in drafts)
    if waiting == len(drafts):
        raise UserError(
            f"{source} holds no questions of these days. Give the --output_path of a finished {again}."
        )
    if missing := set(days) - {draft.article.date for draft in drafts}:
        notice(f"Nothing was generated for {count(len(missing), 'day')} (the first: {min(missing)}).")
    if waiting:
        notice(f"Left out {count(waiting, 'unfinished article')}. Run {again} again for their questions.")
    cleaned = clean(settings, drafts, seed)
    print(cleaned, *cleaned.write(folder, f"{start}_{end}").values(), sep="\n")


def forecast(benchmark: Benchmark, forecaster: Forecaster, predictions: Path | None) -> int:
    """The `eval` step. The folder `predictions` gets the original's result files."""
    if predictions and predictions.is_file():
        raise UserError(f"--output_path {predictions} is a file. Name a folder for the predictions.")
    step = forecaster.answering(benchmark)
    finished = forecaster.ask(step, benchmark.title)
    if forecaster.dry_run:
        return 0
    show_scores(*score(benchmark, forecaster.run))
    if predictions:
        for source, path in zip(files_of_jobs(benchmark), step.paths, strict=False):
            if answers := read_job_file(path):
                print(f"Predictions: {export_predictions(forecaster.run, source, answers, predictions)}")
    return 0 if finished else 1


def sweep(
    benchmark: Benchmark,
    forecaster: Forecaster,
    news: Path,
    cutoffs: Sequence[date],
    folder: Path,
    report: ReportOptions,
) -> int:
    """Ask in every setting, and open book under each cutoff. `folder` gets the retrieved news."""
    final = FinalReport(benchmark.settings, report, [forecaster.run])
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        curves = _curves(benchmark, news, cutoffs, Path(scratch) if forecaster.dry_run else folder)
        # Every file is retrieved and checked before the first call.
        steps = {title: forecaster.answering(curve) for title, curve in curves}
        finished = [forecaster.ask(step, title) for title, step in steps.items()]
    if forecaster.dry_run:
        return 0
    show_scores(*score(benchmark, forecaster.run))
    code = final.write()
    return code if all(finished) else 1


def _curves(
    benchmark: Benchmark, news: Path, cutoffs: Sequence[date], folder: Path
) -> Iterator[tuple[str, Benchmark]]:
    settings, options = benchmark.settings, benchmark.options
    sources = files_of_jobs(benchmark)
    yield CLOSED, benchmark
    try:
        gold = build(settings, replace(options, eval_setting=GOLD), sources)
        gold.load()
        yield GOLD, gold
    except UserError as error:
        notice(f"There is no {GOLD} curve. {error}")
    for cutoff in sorted(set(cutoffs)):
        sides = (
            retrieve(news, source, folder, cutoff, dynamic=dynamic, date_order=options.date_order)
            for source in sources
            for dynamic in (True, False)
        )
        files = [path for path in sides if path.stat().st_size]
        open_book = replace(options, eval_setting=OPEN, cutoff_date=cutoff)
        yield f"{OPEN} to {cutoff}", build(settings, open_book, files)


# By metric and then by model, the accuracy in each month.
Histories = dict[str, dict[str, dict[str, float]]]


def trends(settings: Settings, table: Path | None, start: date, end: date, cutoff: str | None) -> None:
    """Of the models in a table, or else of the runs. `cutoff` replaces each run's knowledge cutoff."""
    check_range(start, end)
    first, last = str(start)[:7], str(end)[:7]
    content: dict[str, Any] = {}
    histories, cutoffs = (_read_histories(table), {}) if table else _run_histories(settings)
    for metric, by_model in histories.items():
        curves, figures, rows = [], {}, []
        for model, history in by_model.items():
            monthly = {month: value for month, value in history.items() if first <= month <= last}
            change, fitted = decline(monthly), slopes(monthly, cutoff or cutoffs.get(model))
            curves.append(monthly)
            figures[model] = {"decline": change, "slopes": fitted}
            cells = [format_change(change), *map(format_slope, fitted.values())]
            rows.append([model, *(cell or "-" for cell in cells)])
        overall = overall_decline(curves)
        content[metric] = {"overall": overall, "models": figures}
        header = [metric, "First month to last", "Points a month: before the cutoff", "From it", "All months"]
        print("", *format_table(header, rows), sep="\n")
        if overall and overall["change"] is not None:
            print(f"Overall, from {overall['from']} to {overall['to']}: {format_change(overall['change'])}")
        else:
            print("There is no overall decline, which takes two months that every model has.")
    path = settings.output / "daily-oracle_trends.json"
    tables.write_json(path, {"format_version": 1, "headlines": content})
    print(f"\nTrends: {path}")


def _run_histories(settings: Settings) -> tuple[Histories, dict[str, str | None]]:
    """With each run's knowledge cutoff."""
    benchmark, cutoffs = build(settings, Options()), {}
    found: Histories = defaultdict(dict)
    for run in find_runs(benchmark, None):
        scores = evaluate(benchmark, run).scores
        cutoffs[run.name] = scores.content["knowledge_cutoff"]
        for metric in scores.metrics:
            found[metric.key][run.name] = {month: mean.value for month, mean in metric.by("month").items()}
    return found, cutoffs


def _read_histories(path: Path) -> Histories:
    found: Histories = defaultdict(dict)
    faults = Faults(path)
    columns = {"model": (), "month": (), "accuracy": (), "question_type": ("type",)}
    for row in tables.read_rows(path, columns, required=("model", "month", "accuracy")):
        model, month, _, kind = (tables.text(row.values.get(name)).strip() for name in columns)
        try:
            accuracy = tables.number(row.values["accuracy"])
        except ValueError:
            accuracy = None
        monthly = found[tables.label(kind) or "accuracy"].setdefault(model, {})
        if not (parts := re.match(r"(\d{4})[-/](1[0-2]|0?[1-9])(?!\d)", month)):
            faults.add(row.place, f"the month is {month!r}; write it as YYYY-MM")
        elif accuracy is None or not 0 <= accuracy <= 1:
            faults.add(row.place, "the accuracy must be a fraction from 0 to 1")
        elif monthly.setdefault(f"{parts[1]}-{int(parts[2]):02}", accuracy) != accuracy:
            faults.add(row.place, f"{model} already has another accuracy in that month; keep one")
    faults.raise_if_any()
    return found
