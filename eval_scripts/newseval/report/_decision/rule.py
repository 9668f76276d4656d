"""The rule that picks one run of a benchmark, or none."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

from ..boards import Board
from ..comparisons import Comparison
from ..entries import Entry
from ..paired import holm
from .bounds import Loss, loss_bound, possible_loss
from .criteria import Criteria
from .requirements import Check, check_all, currencies, does_the_task, price

Pairs = dict[tuple[Entry, Entry], dict[str, Comparison]]
"""For two runs in either order, their comparison on each headline, seen from the first."""


def deciding(boards: Sequence[Board], entries: Sequence[Entry], criteria: Criteria) -> list[Board]:
    """The headlines that `--by` names, or else all that these runs have a score for but a screening one."""
    return [board for board in boards if criteria.names(board.headline)] or [
        board
        for board in boards
        if any(
            each.entry in entries and each.headline.estimate and not each.headline.screening
            for each in board.scores
        )
    ]


def corrected(comparisons: Iterable[Comparison]) -> Pairs:
    """With all of them as one family, so that the chance of any false lead stays within the level."""
    family = list(comparisons)
    pairs: Pairs = {}
    for each, p in zip(family, holm([each.difference.p for each in family]), strict=True):
        for score in (each.a, each.b):
            seen = replace(each, p=p).seen_from(score)
            pairs.setdefault((seen.a.entry, seen.b.entry), {})[score.headline.key] = seen
    return pairs


def comparisons_of(boards: Sequence[Board]) -> list[Comparison]:
    return [each for board in boards for ranking in board.rankings for each in ranking.comparisons]


def leads(comparison: Comparison) -> bool:
    """`a` is clearly better, and not because it refuses."""
    return comparison.winner is comparison.a and not comparison.rests_on_refusals


class Contest:
    """Each property is a step of the rule in docs/decide.md."""

    def __init__(self, entries: Sequence[Entry], boards: Sequence[Board], criteria: Criteria) -> None:
        self.criteria = criteria
        self.references = [each for each in entries if each._reference]
        runs = [each for each in entries if each not in self.references]
        self.checks = {each: [does_the_task(each), *check_all(each, runs, criteria.require)] for each in runs}
        self.candidates = [each for each in runs if not self.checked(each, "missed")]
        self.boards = deciding(boards, self.candidates, criteria)
        family = [
            each
            for each in comparisons_of(self.boards)
            if each.a.entry in self.candidates and each.b.entry in self.candidates
        ]
        self.tests, self.pairs = len(family), corrected(family)

    def checked(self, entry: Entry, outcome: str) -> list[Check]:
        return [each for each in self.checks[entry] if each.outcome == outcome]

    def between(self, a: Entry, b: Entry) -> list[Comparison]:
        return list(self.pairs.get((a, b), {}).values())

    def uncompared(self, a: Entry, b: Entry) -> list[Board]:
        """The headlines on which `b` has a score that `a` cannot be held against."""
        return [
            board
            for board in self.boards
            if board.standing(b) and board.headline.key not in self.pairs.get((a, b), {})
        ]

    def leads(self, a: Entry, b: Entry) -> list[Comparison]:
        """The surest first."""
        return sorted(filter(leads, self.between(a, b)), key=lambda each: each.difference.p)

    def far_behind(self, a: Entry, b: Entry) -> list[Comparison]:
        """Where `a` is clearly worse by more than the margin."""
        return [
            each
            for each in self.between(a, b)
            if loss_bound(-each.difference, each.a.headline.scale.high - each.a.headline.scale.low)
            < -self.criteria.margin(each.a.headline)
        ]

    def beats(self, a: Entry, b: Entry) -> bool:
        return bool(self.leads(a, b)) and not self.far_behind(a, b) and not self.uncompared(a, b)

    @cached_property
    def beaten_by(self) -> dict[Entry, list[Entry]]:
        """Runs that beat each other, by small leads on different headlines, are tied."""
        wins = {(a, b) for a, b in self.pairs if self.beats(a, b)}
        found = {
            b: [a for a in self.candidates if (a, b) in wins and (b, a) not in wins] for b in self.candidates
        }
        return {} if all(found.values()) else {entry: by for entry, by in found.items() if by}

    @cached_property
    def left(self) -> list[Entry]:
        return [each for each in self.candidates if each not in self.beaten_by]

    @cached_property
    def losses(self) -> dict[Entry, list[Loss]]:
        """Of each run that is left, against each of the others."""
        return {
            a: [
                possible_loss(each, self.criteria.margin(each.a.headline))
                for b in self.left
                for each in self.between(a, b)
            ]
            for a in self.left
        }

    @cached_property
    def safe(self) -> list[Entry]:
        """Those left that meet the requirements, and can be only a little worse than any of the others."""
        return [
            a
            for a in self.left
            if any(board.standing(a) for board in self.boards)
            and not self.checked(a, "open")
            and not any(self.uncompared(a, b) for b in self.left if b is not a)
            and all(each.ruled_out for each in self.losses[a])
        ]

    def burden(self, entry: Entry) -> float | None:
        """What `--prefer` wants least of."""
        return price(entry) if self.criteria.prefer == "cost" else entry.latency_median

    @cached_property
    def choice(self) -> Entry | None:
        if len(self.safe) < 2:
            return next(iter(self.safe), None)
        if None in map(self.burden, self.safe) or (
            self.criteria.prefer == "cost" and len(currencies(self.safe)) > 1
        ):
            return None
        return min(self.safe, key=lambda each: (self.burden(each), -self._mean_lead(each), each.name))

    def _mean_lead(self, entry: Entry) -> float:
        """Breaks a tie in price, as between two local models."""
        gaps = [(each.difference.value, each.comparison.a.headline.scale) for each in self.losses[entry]]
        return fmean(value / (scale.high - scale.low) for value, scale in gaps)

    @property
    def worth_asking(self) -> list[Entry]:
        """The candidates that no run which meets the requirements beats."""
        return [
            each
            for each in self.candidates
            if all(self.checked(other, "open") for other in self.beaten_by.get(each, ()))
        ]
