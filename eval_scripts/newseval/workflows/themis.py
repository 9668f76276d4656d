"""The three jobs of `themis_eval.py`: rating sample files, rating a finished run, and testing the judge."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..benchmarks.catalog import stored_benchmarks
from ..benchmarks.themis import files
from ..benchmarks.themis.rating import (
    Method,
    Ratings,
    RatingStep,
    SampleSet,
    ThemisSample,
    answer_fields,
    prompts_for,
)
from ..config import Settings
from ..core.benchmark import Benchmark, Options
from ..core.codec import read_ratings
from ..core.judge import warn_same_model_family
from ..core.records import CAUSES, describe_coverage
from ..core.score import find_runs
from ..judge_checks.perturbations import Perturbations, aspect_of, verdict
from ..messages import UserError, count, notice
from ..models import candidates
from ..models.base import ModelSpec
from ..report.blocks import format_table
from ..runs.folder import Run, folder_name
from ..runs.runner import Policy


class Written(NamedTuple):
    """A run's written answers, as samples that have no aspect yet."""

    benchmark: Benchmark
    run: Run
    answers: SampleSet


def find_written(settings: Settings, target: str, limit: int | None) -> list[list[Written]]:
    """For each model that `--run` stands for, its runs of the benchmarks that have written answers."""
    found, errors = defaultdict(list), []
    for benchmark in stored_benchmarks(settings, Options(limit=limit), [target]):
        try:
            runs = find_runs(benchmark, target) if benchmark.name != "daily-oracle" else []
        except UserError as error:
            errors.append(str(error))
            continue
        for run in runs:
            found[run.folder, run.name.lower()].append(_written(benchmark, run))
    if not found:
        raise UserError(
            "\n".join(errors) or "Daily Oracle has no written answers to rate. Name another --run."
        )
    for parts in found.values():
        run = Run(parts[0].run.folder, parts[0].run.name, "themis")
        if not any(part.answers.samples for part in parts):
            raise UserError(f"{run.folder} holds no written answer to rate. Answer some writing items.")
        # Damaged files are found before anything is paid for.
        files.sources(run)
        read_ratings(run)
    return [*found.values()]


def _written(benchmark: Benchmark, run: Run) -> Written:
    question, fields = benchmark.with_saved_options(run).question, answer_fields(benchmark.settings)
    answers = [answer for answer in benchmark.codec.read_answers(run) if question(answer) is not None]
    wanted, samples = set(benchmark.within_limit([answer.item for answer in answers])), []
    for place, answer in enumerate(answers):
        texts = {"source": question(answer), "target": answer.text}
        samples.append(ThemisSample(fields | texts, answer=answer, wanted=place in wanted))
    return Written(benchmark, run, SampleSet(f"{benchmark.name} answers of {run.name}", samples))


def brings_new_texts(settings: Settings, samples: Path | None, written: list[Written], endpoint: str) -> bool:
    """Whether the texts are the user's own, and were not answered at this endpoint."""
    if samples:
        installed = samples.resolve().is_relative_to((settings.dataset / "themis").resolve())
        return not (installed or settings.is_starter(samples))
    return any(part.run.imported for part in written) or any(
        part.benchmark.is_own(job["data"]) and job["endpoint"] != endpoint
        for part in written
        for job in part.run.manifest["jobs"].values()
    )


@dataclass
class Rater:
    """A judge at work. Each job gives False if running it again could finish more."""

    name: str
    """As the user gave it. It names the default folder."""
    spec: ModelSpec
    settings: Settings
    method: Method
    policy: Policy
    dry_run: bool

    def __post_init__(self) -> None:
        self.seed = self.method.sampling.seed or 0
        self.model = model = candidates(self.spec, self.settings)[0]
        if model.classifier and self.method.weighted:
            raise UserError(
                f"{model.id} is a classifier, whose score is a probability already. Drop --weighted."
            )
        prompts_for(self.settings, model.id, model.local)  # a fault is found before any folder is made
        if model.classifier:
            notice(
                f"{model.id} is a classifier. Whatever the aspect, it rates how well the "
                "source supports a text."
            )

    def rate_files(self, sets: Mapping[Path, SampleSet], folder: Path | None, correlate: bool) -> bool:
        run, weighted = self._results(folder), self.method.weighted

        def write(all_ratings: list[Ratings]) -> None:
            names, saved = files.unique_names([*sets], files.sources(run)), []
            for source, ratings in zip(sets, all_ratings, strict=True):
                correlation = _correlation(ratings, self.seed) if correlate else None
                path = files.write_evaluation(run, names[source], source, ratings, correlation)
                saved.append((names[source], ratings, correlation, path))
            overall = files.write_overall(run, weighted)
            for name, ratings, correlation, path in saved:
                _show_ratings(name, ratings, correlation)
                print(f"Ratings: {path}")
            if overall and correlate:
                if table := files.write_paper_table(run, self.settings, weighted):
                    _show_paper_table(all_ratings[0].judge, table)
                print(f"\nCorrelations: {overall}")

        return self._rate(run, [*sets.values()], write)

    def rate_answers(self, parts: Sequence[Written], aspects: Sequence[str]) -> bool:
        """One model's answers to each benchmark, on each aspect."""
        run, subjects, sets = Run(parts[0].run.folder, parts[0].run.name, "themis"), [], []
        for benchmark, answered, answers in parts:
            warn_same_model_family(self.model.id, answered, self.settings)
            for aspect in dict.fromkeys(aspects) if answers.samples else ():
                subjects.append((benchmark, aspect))
                sets.append(SampleSet(answers.title, _on_aspects(answers.samples, [aspect])))

        def write(all_ratings: list[Ratings]) -> None:
            for (benchmark, aspect), ratings in zip(subjects, all_ratings, strict=True):
                path = files.write_score(run, benchmark.name, aspect, ratings)
            for (benchmark, aspect), ratings in zip(subjects, all_ratings, strict=True):
                _show_ratings(f"{benchmark.title}: {run.name}\n{aspect}", ratings)
            print(f"\nScores: {path}")

        return self._rate(run, sets, write)

    def perturb(self, sets: Sequence[SampleSet], folder: Path | None, aspects: Sequence[str]) -> bool:
        """Without `aspects`, a file's samples keep their own, and a run's answers get the config's."""
        usual = self.settings.read(list[str], "themis", "perturbation_aspects")
        texts = [sample for _, samples in sets for sample in samples if sample.wanted]
        if self.model.classifier:
            aspects = [next((name for name in usual if aspect_of(name) == "faithfulness"), "Faithfulness")]
        if aspects or any(text.answer for text in texts):
            texts = _on_aspects(texts, aspects or usual)
        test = Perturbations(texts, self.seed)
        if not (samples := test.samples()):
            raise UserError("Every text is empty, so there is nothing to damage. Name other texts.")
        title = f"perturbed {sets[0].title if len(sets) == 1 else 'texts'}, seed {self.seed}"
        run = self._results(folder)

        def write(all_ratings: list[Ratings]) -> None:
            [ratings] = all_ratings
            rows = test.rows({rated.sample.id: rated.score for rated in ratings.rated})
            path = files.write_perturbations(run, rows, verdict(rows), ratings)
            _show_perturbations(rows, ratings)
            print(f"Perturbations: {path}")

        return self._rate(run, [SampleSet(title, samples)], write)

    def _results(self, folder: Path | None) -> Run:
        folder = folder or Run.named(self.settings.output, folder_name(self.name), "themis").folder / "themis"
        if folder.is_file():
            raise UserError(f"{folder} is a file. Name a folder as --output_dir.")
        return Run(folder.absolute(), "", "themis")

    def _rate(self, run: Run, sets: list[SampleSet], write: Callable[[list[Ratings]], None]) -> bool:
        step = RatingStep(self.method, self.spec, self.settings, run, self.policy, sets, write)
        if not self.dry_run:
            return step.run()
        usage = step.plan()
        print(f"{run.name and f'{run.name}: '}Rating with {usage.model.id} needs {usage}.")
        return True


def _on_aspects(samples: Sequence[ThemisSample], aspects: Sequence[str]) -> list[ThemisSample]:
    return [sample.with_fields(aspect=aspect) for aspect in aspects for sample in samples]


def _correlation(ratings: Ratings, seed: int) -> dict[str, Any]:
    from ..benchmarks.themis.correlation import Point, correlate

    points = [
        Point(rated.score, rated.sample.human, rated.sample.system, rated.sample.segment)
        for rated in ratings.rated
        if rated.score is not None and rated.sample.human is not None
    ]
    first = ratings.rated[0].sample
    return correlate(points, by_item=bool(first.segment), by_system=bool(first.system), seed=seed)


def _show_ratings(title: str, ratings: Ratings, correlation: dict[str, Any] | None = None) -> None:
    mean, interval, counts = (ratings.summary[name] for name in ("mean", "interval", "coverage"))
    figure = f"{mean:.3f} of 5 (95% interval {interval[0]:.3f} to {interval[1]:.3f})" if interval else "none"
    print(f"\n{title}\nMean rating: {figure}; {counts['scored']:,} of {counts['items']:,} rated")
    for remark in describe_coverage(counts):
        print(f"    {remark}")
    replies = counts["replies"]
    if replies["rated"] < replies["asked"] and any(len(rated.outputs) > 1 for rated in ratings.rated):
        causes = (f"{replies[cause]:,} {words}" for cause, words in CAUSES.items() if cause in replies)
        print(f"    left out of {replies['asked']:,} outputs: {'; '.join(causes)}")
    if correlation:
        _show_correlation(correlation)
    print(f"Signature: {ratings.summary['signature']}")


def _show_correlation(correlation: dict[str, Any]) -> None:
    from ..benchmarks.themis.correlation import LEVELS, METHODS

    def cell(name: str) -> str:
        value, interval = correlation[name], correlation["intervals"][name]
        bounds = " ({:.3f} to {:.3f})".format(*interval) if interval else ""
        return "-" if value is None else f"{value:.3f}{bounds}"

    rows, reasons = [], []
    for prefix, (title, unit) in LEVELS.items():
        if unit in correlation["counts"]:
            names = [prefix + method for method in METHODS]
            rows.append([title, *map(cell, names), f"{correlation['counts'][unit]:,} {unit}"])
            for name in names:
                for key, lack in ((name, "undefined"), (f"{name} interval", "no interval")):
                    if reason := correlation["undefined"].get(key):
                        reasons.append(f"    {title}, {lack}: {reason}")
    print(*format_table(["With people", *METHODS, "Over"], rows), *dict.fromkeys(reasons), sep="\n")


def _show_paper_table(judge: str, table: dict[str, Any]) -> None:
    published, rows = {f"{name} (the paper)": row for name, row in table["references"].items()}, []
    for name, row in {judge: table, **published}.items():
        values = [*map(row["sets"].get, table["sets"]), row["mean"]]
        rows.append([name, *("-" if value is None else f"{value:.3f}" for value in values)])
    sets = [f"{name} ({count(number, 'file')})" for name, number in table["files"].items()]
    print("", *format_table(["Spearman with people", *sets, "Mean"], rows), sep="\n")


def _show_perturbations(rows: list[dict[str, Any]], ratings: Ratings) -> None:
    cells = []
    for row in rows:
        aspect, drop, interval = row["aspect"], "-", "-"
        aspect = textwrap.shorten(aspect, 30, placeholder="…") if " " in aspect else aspect[:30]
        if row["items"]:
            drop, interval = f"{row['drop']:+.2f}", "{:+.2f} to {:+.2f}".format(*row["interval"])
        damage, finding = row["damage"].replace("_", " "), row["finding"].replace("_", " ")
        cells.append([aspect, damage, f"{row['items']:,}", drop, interval, finding])
    table = format_table(["Rated on", "Damage", "Items", "Drop", "95% interval", "Finding"], cells)
    print("", *table, *(f"    {line}" for line in describe_coverage(ratings.summary["coverage"])), sep="\n")
    print(f"\nVerdict on {ratings.judge}:", *(f"  {line}" for line in verdict(rows)), sep="\n")
    print(f"\nSignature: {ratings.summary['signature']}")
