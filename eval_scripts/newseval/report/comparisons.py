"""Two runs against each other on one headline: the test, and whether it names a winner."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from .entries import ItemKey, Score
from .paired import LEVEL, Difference, clear_gap, holm, paired_difference


@dataclass(frozen=True)
class Comparison:
    """Every figure is `a` minus `b`."""

    a: Score
    b: Score
    difference: Difference
    p: float
    """Corrected for all the comparisons on this leaderboard."""
    unscored: int
    """Items that both runs have, and that one of them has no score for."""
    bounds: tuple[float, float]
    """The difference if those items all went against `a`, and if they all went for it."""
    without_refusals: Difference | None
    """On the items that neither refused, where refusing is judged safe and a run does it often."""
    refuses_more: Score | None
    """In that case, the run that refused more of the shared items."""

    @property
    def significant(self) -> bool:
        return self.p < LEVEL

    @property
    def reason(self) -> str:
        """`clear`, or why no winner is named: `chance`, `many_comparisons` or `unscored`."""
        if not self.significant:
            return "many_comparisons" if self.difference.p < LEVEL else "chance"
        holds = self.bounds[0] > 0 if self.difference.value > 0 else self.bounds[1] < 0
        return "clear" if holds else "unscored"

    @property
    def winner(self) -> Score | None:
        if self.reason != "clear":
            return None
        return self.a if self.difference.value > 0 else self.b

    @property
    def rests_on_refusals(self) -> bool:
        """The winner refused more, and its lead does not show among the items that both runs attempted."""
        if self.winner is None or self.winner is not self.refuses_more:
            return False
        rest = self.without_refusals
        return rest is None or rest.p >= LEVEL or rest.value * self.difference.value < 0

    @property
    def differs(self) -> list[str]:
        return [name for name, value in self.a.setup.items() if value != self.b.setup.get(name, value)]

    def seen_from(self, score: Score) -> Comparison:
        """The same comparison, with `score` as `a`."""
        if score is self.a:
            return self
        bounds = (0 - self.bounds[1], 0 - self.bounds[0])
        rest = -self.without_refusals if self.without_refusals else None
        return replace(
            self, a=self.b, b=self.a, difference=-self.difference, bounds=bounds, without_refusals=rest
        )

    def changed(self, direction: int) -> list[ItemKey]:
        """The items on which `a` is plainly better than `b` (1), or plainly worse (-1)."""
        gap = clear_gap(self.a.headline.scale)
        return [key for key, each in _gaps(self.a, self.b).items() if each * direction >= gap]


def compare_all(scores: Sequence[Score]) -> list[Comparison]:
    """Each pair that has a scored item in common. The pairs are one family for Holm's correction."""
    found = [comparison for pair in combinations(scores, 2) if (comparison := _compare(*pair))]
    return [replace(each, p=p) for each, p in zip(found, holm([each.p for each in found]), strict=True)]


def _compare(a: Score, b: Score) -> Comparison | None:
    gaps = _gaps(a, b)
    # A cell's weight may depend on which cells are present, and the shorter run has those of the pair.
    layout = min(a, b, key=lambda score: len(score.scored))
    sequential = a.entry.evaluation.sequential or b.entry.evaluation.sequential
    difference = _test(layout, gaps.items(), sequential)
    if difference is None:
        return None
    scale = a.headline.scale
    unscored = [key for key in a.records if key in b.records and key not in gaps]

    def filled(for_a: float, for_b: float) -> float:
        """The difference over all shared items, with these values in place of the missing scores."""
        more = {key: a.scored.get(key, for_a) - b.scored.get(key, for_b) for key in unscored}
        return ((more and _test(layout, (gaps | more).items())) or difference).value

    bounds = filled(scale.low, scale.high), filled(scale.high, scale.low)
    rest = refuser = None
    if a.headline.judged and scale.binary and any(each.kind == "refusals" for each in a.caveats + b.caveats):
        refused = a.refused | b.refused
        rest = _test(layout, ((key, gap) for key, gap in gaps.items() if key not in refused), sequential)
        surplus = len(a.refused & gaps.keys()) - len(b.refused & gaps.keys())
        refuser = a if surplus > 0 else b if surplus < 0 else None
    return Comparison(a, b, difference, difference.p, len(unscored), bounds, rest, refuser)


def _gaps(a: Score, b: Score) -> dict[ItemKey, float]:
    theirs = b.scored
    return {key: score - theirs[key] for key, score in a.scored.items() if key in theirs}


def _test(
    layout: Score, gaps: Iterable[tuple[ItemKey, float]], sequential: bool = False
) -> Difference | None:
    cells, clusters = defaultdict(list), defaultdict(list)
    for key, gap in gaps:
        record = layout.records[key]
        cells[record.cell].append(gap)
        clusters[record.cell].append(record.cluster)
    return paired_difference(cells, layout.headline.scale, layout.headline.weights, clusters, sequential)
