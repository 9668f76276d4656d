"""All that a report says, before it is given a language and a format."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from ..benchmarks.base import Benchmark
from ..benchmarks.themis.store import SCORE_SUFFIX, answers_digest, read_scores
from ..errors import UserError
from ..paths import command
from ..runs import Run
from .boards import Board, make_boards
from .breakdowns import Breakdown, make_breakdowns
from .entries import Entry, Score, Skipped, read_entries


class Reference(BaseModel, defer_build=True):
    """Published figures. They are shown apart, and take part in no test."""

    model: str
    source: str
    data: str
    judge: str
    scores: dict[str, float]


class Rating(BaseModel, defer_build=True):
    """A Themis judge's mean rating of a run's answers."""

    run: str
    aspect: str
    judge: str
    mean: float | None
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class Trend:
    """A run's Daily Oracle headline over time."""

    score: Score
    smoothed: dict[str, float]
    cutoff: str | None
    yoy: dict[str, float | None]


@dataclass(frozen=True)
class Section:
    """One benchmark's part of the report."""

    benchmark: Benchmark
    entries: list[Entry]
    boards: list[Board]
    breakdowns: list[Breakdown]
    references: list[Reference]
    ratings: list[Rating]
    agreement: dict[Entry, dict[str, Any]]
    """For the runs that have human labels."""


@dataclass(frozen=True)
class Findings:
    sections: list[Section]
    skipped: list[Skipped]

    @property
    def baseline(self) -> str | None:
        return next(
            (each.name for section in self.sections for each in section.entries if each.baseline), None
        )


def compare_runs(
    benchmarks: Sequence[Benchmark],
    runs: Sequence[Run],
    baseline: Sequence[Run] = (),
    judge: str | None = None,
) -> Findings:
    """Score the runs from their saved records, and compare them. It calls no model and writes nothing."""
    sections, skipped = [], []
    for benchmark in benchmarks:
        entries, damaged = read_entries(benchmark, runs, baseline, judge)
        skipped += damaged
        if entries:
            sections.append(_section(benchmark, entries, bool(baseline), skipped))
    if sections:
        return Findings(sections, skipped)
    if skipped:
        raise UserError(
            "\n".join(["No run can be read.", *(f"{each.name}: {each.error}" for each in skipped)])
        )
    raise UserError(f"There is no run in {benchmarks[0].settings.output}. Make one with `{command('run')}`.")


def _section(
    benchmark: Benchmark, entries: list[Entry], has_baseline: bool, skipped: list[Skipped]
) -> Section:
    boards, settings = make_boards(entries, has_baseline), benchmark.settings
    ranked = [
        each.score.entry for board in boards for ranking in board.rankings for each in ranking.standings
    ]
    order = list(dict.fromkeys([*ranked, *entries]))
    place = ("references", benchmark.name)
    ratings, agreement = [], {}
    for entry in entries:
        # Neither of these files is needed for the run's scores.
        try:
            ratings += _ratings(entry, skipped)
        except UserError as error:
            skipped.append(Skipped(benchmark.name, entry.name, "ratings", str(error)))
        try:
            if found := entry.evaluation.agreement:
                agreement[entry] = found
        except UserError as error:
            skipped.append(Skipped(benchmark.name, entry.name, "labels", str(error)))
    return Section(
        benchmark,
        order,
        boards,
        [each for board in boards for each in make_breakdowns(board, order)],
        settings.read(list[Reference], *place) if settings.get(*place) else [],
        sorted(ratings, key=lambda each: (each.aspect, each.judge, each.run)),
        agreement,
    )


def _ratings(entry: Entry, skipped: list[Skipped]) -> list[Rating]:
    run = entry.evaluation.run
    saved = [each for each in read_scores(run) if each["benchmark"] == run.benchmark]
    written = (
        record.answer
        for each in entry.scores.values()
        if each.headline.judged
        for record in each.headline.records
    )
    now = answers_digest(written) if saved else ""
    if stale := [each for each in saved if each.get("answers", now) != now]:
        advice = f"It has other answers since. Rate them with `{command('themis')} --run {run.folder.name}`."
        skipped.append(Skipped(run.benchmark, entry.name, "old_ratings", advice))
    try:
        return [Rating.model_validate(each | {"run": entry.name}) for each in saved if each not in stale]
    except ValidationError:
        raise UserError(f"{run.path(SCORE_SUFFIX)} is damaged. Remove it and rate again.") from None


def trends(board: Board) -> list[Trend]:
    """Empty for a headline whose items have no dates."""
    found = []
    for ranking in board.rankings:
        for standing in ranking.standings:
            content = standing.score.entry.evaluation.scores.content
            setting, _, kind = board.headline.key.rpartition("/")
            if setting and (figures := content[setting][kind]):
                found.append(
                    Trend(standing.score, figures["smoothed"], content["knowledge_cutoff"], figures["yoy"])
                )
    return found
