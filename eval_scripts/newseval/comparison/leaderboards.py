"""Paired tests between runs, and the leaderboard that they give for each metric."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from math import erfc, exp, fsum, log, sqrt
from statistics import NormalDist

from ..core.records import Metric
from ..stats import Cell, Estimate, Scale, t_critical, t_tail, units
from .runs import ItemKey, RunScore, RunSummary

LEVEL = 0.05

# The paired test


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float
    p: float
    """Below LEVEL exactly when the 95% interval leaves out zero."""
    items: int
    units: float = field(default=0, kw_only=True, compare=False)
    """The effective number of independent units: items, or clusters of them."""
    variance: float = field(default=0, kw_only=True, compare=False)
    """Of one unit's gap."""

    @property
    def interval(self) -> list[float]:
        return [self.low, self.high]

    def __neg__(self) -> Difference:
        return replace(self, value=0 - self.value, low=0 - self.high, high=0 - self.low)


def width(scale: Scale) -> float:
    return scale.high - scale.low


def clear_gap(scale: Scale) -> float:
    """The gap at which two scores of one item plainly disagree."""
    return 1 if scale.binary else width(scale) / 4


def paired_difference(
    cells: Mapping[Cell, Sequence[float]],
    scale: Scale,
    weights: Mapping[Cell, float] | None = None,
    clusters: Mapping[Cell, Sequence[Hashable]] | None = None,
    sequential: bool = False,
    from_labels: float = 0,
) -> Difference | None:
    """From each cell's per-item differences, weighted as the metric weights its cells.

    Two runs agree on most items, so a plain t test on a short run sees little or no spread and
    claims too much. One more item won by each side mends that. For 0/1 scores in equal cells this
    is Bonett and Price's interval, with t in place of z. A cluster counts as one item, with its mean gap.
    `sequential` makes the interval and the p-value hold however often they were looked at on the way.
    `from_labels` is the variance that corrections by editors' labels add.
    """
    cells = {cell: gaps for cell, gaps in cells.items() if gaps}
    if not cells:
        return None
    terms = [unit[0] if len(unit) == 1 else _as_one(unit) for unit in units(cells, weights, clusters)]
    items = sum(map(len, cells.values()))
    value = round(fsum(weight * gap for weight, gap in terms), 12) + 0.0
    size = 1 / fsum(weight**2 for weight, _ in terms)
    freedom = max(size - 1, 1)
    variance = fsum((weight * (gap - value)) ** 2 for weight, gap in terms) * size**2 / freedom
    variance += from_labels * size

    terms += [(1 / size, clear_gap(scale)), (1 / size, -clear_gap(scale))]
    total = 1 + 2 / size
    centre = value / total
    # The spread is taken around the overall mean, since a cell of one item has none of its own.
    error = sqrt(fsum((weight * (gap - centre)) ** 2 for weight, gap in terms) / total**2 + from_labels)
    margin = t_critical((nominal_level(LEVEL, size) if sequential else LEVEL) / 2, freedom) * error
    low = max(min(centre - margin, value), -width(scale))
    high = min(max(centre + margin, value), width(scale))
    p = 2 * t_tail(abs(centre) / error, freedom)
    p = anytime_p(p, size) if sequential else p
    return Difference(value, low, high, p, items, units=size, variance=variance)


def _as_one(cluster: Sequence[tuple[float, float]]) -> tuple[float, float]:
    whole = fsum(weight for weight, _ in cluster)
    return whole, fsum(weight * gap for weight, gap in cluster) / whole


# Sequential tests use Robbins's normal-mixture confidence sequence. It needs no plan of looks, so a run can
# be cut off, resumed or given more items, and keep its error rate. This is the mixture's variance, at which
# the boundary is lowest near 80 units, and within 8% of that from 20 to 1,000.
_MIXTURE = 0.1


def anytime_p(p: float, units: float) -> float:
    """From the two-sided p-value of a single look at this many units."""
    if p < 1e-300:
        return 0.0
    z, ratio = NormalDist().inv_cdf(p / 2), units * _MIXTURE
    return min(1.0, sqrt(1 + ratio) * exp(-(z**2) * ratio / (2 * (1 + ratio))))


def nominal_level(level: float, units: float) -> float:
    """The level of a single look at which `anytime_p` reaches `level`."""
    ratio = units * _MIXTURE
    return erfc(sqrt((1 + 1 / ratio) * (log(1 + ratio) - 2 * log(level)) / 2))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them all stays within the level."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for step, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[place] = min(1.0, max(floor, p_values[place] * (len(p_values) - step)))
    return adjusted


# Two runs on one metric


@dataclass(frozen=True)
class Comparison:
    """Every figure is `a` minus `b`."""

    a: RunScore
    b: RunScore
    difference: Difference
    p: float
    """Corrected for all the comparisons of its family, which as a rule is one ranking."""
    unscored: int
    """Items that both runs have, and that one of them has no score for."""
    bounds: tuple[float, float]
    """The difference if those items all went against `a`, and if they all went for it."""
    without_refusals: Difference | None
    """On the items that neither refused, where refusing is judged safe and a run does it often."""
    refuses_more: RunScore | None
    """In that case, the run that refused more of the shared items."""

    @property
    def metric(self) -> Metric:
        return self.a.metric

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
    def winner(self) -> RunScore | None:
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
        """The parts of the set-up in which the two runs differ."""
        return [name for name, value in self.a.setup.items() if value != self.b.setup.get(name, value)]

    @property
    def graded_apart(self) -> list[str]:
        """Those of them that belong to the grading."""
        return [part for part in self.differs if part in ("graders", "judge_prompts", "judge_decoding")]

    def seen_from(self, score: RunScore) -> Comparison:
        """The same comparison, with `score` as `a`."""
        if score is self.a:
            return self
        bounds = (0 - self.bounds[1], 0 - self.bounds[0])
        rest = -self.without_refusals if self.without_refusals else None
        return replace(
            self, a=self.b, b=self.a, difference=-self.difference, bounds=bounds, without_refusals=rest
        )

    def from_leader(self) -> Comparison:
        return self.seen_from(self.a if self.difference.value >= 0 else self.b)

    def changed(self, direction: int) -> list[ItemKey]:
        """The items on which `a` is plainly better than `b` (1), or plainly worse (-1)."""
        least = clear_gap(self.metric.scale)
        pairs = ((key, self.a.records[key].score, self.b.records[key].score) for key in _gaps(self.a, self.b))
        return [
            key for key, a, b in pairs if a is not None and b is not None and (a - b) * direction >= least
        ]


def compare(a: RunScore, b: RunScore) -> Comparison | None:
    """None where the two have no scored item in common."""
    gaps, scale = _gaps(a, b), a.metric.scale
    # A cell's weight may depend on which cells are present, and the shorter run has those of the pair.
    layout = min(a, b, key=lambda score: len(score.scored))
    sequential = a.run.evaluation.sequential or b.run.evaluation.sequential
    difference = difference_of(gaps, layout, sequential, label_variance(a, b))
    if difference is None:
        return None
    unscored = [key for key in a.records if key in b.records and key not in gaps]

    def filled(for_a: float, for_b: float) -> float:
        """The difference over all shared items, with these values in place of the missing scores."""
        more = {key: a.scored.get(key, for_a) - b.scored.get(key, for_b) for key in unscored}
        return ((more and difference_of(gaps | more, layout)) or difference).value

    bounds = filled(scale.low, scale.high), filled(scale.high, scale.low)
    rest = refuser = None
    if a.metric.judged and scale.binary and any(one.kind == "refusals" for one in a.caveats + b.caveats):
        refused = a.refused | b.refused
        attempted = {key: gap for key, gap in gaps.items() if key not in refused}
        rest = difference_of(attempted, layout, sequential, label_variance(a, b))
        surplus = len(a.refused & gaps.keys()) - len(b.refused & gaps.keys())
        refuser = a if surplus > 0 else b if surplus < 0 else None
    return Comparison(a, b, difference, difference.p, len(unscored), bounds, rest, refuser)


def _gaps(a: RunScore, b: RunScore) -> dict[ItemKey, float]:
    return {key: score - b.scored[key] for key, score in a.scored.items() if key in b.scored}


def label_variance(*scores: RunScore) -> float:
    return sum(score.metric.correction.variance for score in scores if score.metric.correction)


def difference_of(
    gaps: Mapping[ItemKey, float], layout: RunScore, sequential: bool = False, from_labels: float = 0
) -> Difference | None:
    """The paired test of these gaps, in the cells and clusters that `layout` gives their items."""
    cells, clusters = defaultdict(list), defaultdict(list)
    for key, gap in gaps.items():
        record = layout.records[key]
        cells[record.cell].append(gap)
        clusters[record.cell].append(record.cluster)
    metric = layout.metric
    return paired_difference(cells, metric.scale, metric.weights, clusters, sequential, from_labels)


def corrected(family: Sequence[Comparison]) -> list[Comparison]:
    """With Holm's correction, so that the chance of any false lead among them stays within the level."""
    adjusted = holm([comparison.difference.p for comparison in family])
    return [replace(comparison, p=p) for comparison, p in zip(family, adjusted, strict=True)]


# All runs on one metric

_RUNS_WITH_EVERY_PAIR = 20


@dataclass(frozen=True)
class Standing:
    score: RunScore
    estimate: Estimate
    best: int
    """One more than the number of runs that are shown to be better."""
    worst: int
    differs: list[str]
    """Where its set-up is not that of most runs in this ranking."""

    @property
    def rank(self) -> str:
        return str(self.best) if self.best == self.worst else f"{self.best}–{self.worst}"


@dataclass(frozen=True, eq=False)
class Ranking:
    """Runs under one judge, joined by the items that they share."""

    judge: str | None
    standings: list[Standing]
    comparisons: list[Comparison]

    def between(self, a: RunScore, b: RunScore) -> Comparison | None:
        return next((pair.seen_from(a) for pair in self.comparisons if {pair.a, pair.b} == {a, b}), None)

    @cached_property
    def contenders(self) -> list[RunScore]:
        """The first run, and those that it is not shown to be better than."""
        first = self.standings[0].score
        beaten = {pair.seen_from(first).b for pair in self.comparisons if pair.winner is first}
        return [standing.score for standing in self.standings if standing.score not in beaten]

    @property
    def main_comparisons(self) -> list[Comparison]:
        """All of them for a few runs. For many, each run against the first, the next and the baseline."""
        if len(self.standings) <= _RUNS_WITH_EVERY_PAIR:
            return self.comparisons
        places = {standing.score: place for place, standing in enumerate(self.standings)}
        return [
            pair
            for pair in self.comparisons
            if abs(places[pair.a] - places[pair.b]) == 1
            or any(not places[score] or score.run.baseline for score in (pair.a, pair.b))
        ]

    @property
    def same_items(self) -> bool:
        return len({frozenset(standing.score.records) for standing in self.standings}) == 1


@dataclass(frozen=True)
class Change:
    """A run against the baseline."""

    score: RunScore
    comparison: Comparison | None
    reason: str
    """The comparison's, or why there is none: `no_score`, `no_baseline`, `other_judge` or `no_items`."""

    @property
    def verdict(self) -> str:
        winner = self.comparison.winner if self.comparison else None
        return "cannot_tell" if winner is None else "better" if winner is self.score else "worse"


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """Everything about one metric. It has several rankings where some runs cannot be compared."""

    metric: Metric
    scores: list[RunScore]
    rankings: list[Ranking]
    changes: list[Change]
    repeats_items: bool
    """Its records are a part of an earlier metric's, as those of a half are of the total's."""

    @property
    def standings(self) -> list[Standing]:
        return [standing for ranking in self.rankings for standing in ranking.standings]

    @property
    def comparisons(self) -> list[Comparison]:
        return [pair for ranking in self.rankings for pair in ranking.comparisons]

    @property
    def unscored(self) -> list[RunScore]:
        return [score for score in self.scores if score.metric.estimate is None]

    @property
    def against_baseline(self) -> list[Change]:
        """The changes worth showing: none where the baseline has no score."""
        return self.changes if any(standing.score.run.baseline for standing in self.standings) else []

    def standing(self, run: RunSummary) -> Standing | None:
        return next((standing for standing in self.standings if standing.score.run is run), None)


def make_leaderboards(runs: Sequence[RunSummary], has_baseline: bool) -> list[Leaderboard]:
    """One for each metric of these runs of one benchmark. Those with no score yet come last."""
    boards, seen = [], set[int]()
    for key in dict.fromkeys(metric.key for run in runs for metric in run.evaluation.scores.metrics):
        scores = [run.scores[key] for run in runs if key in run.scores]
        if not scores:
            continue
        groups = _comparable([score for score in scores if score.metric.estimate])
        rankings = [_rank(group) for group in groups]
        changes = _changes(scores, rankings) if has_baseline else []
        records = {id(record) for score in scores for record in score.metric.uncorrected.records}
        boards.append(Leaderboard(scores[0].metric, scores, rankings, changes, records <= seen))
        seen |= records
    return sorted(boards, key=lambda board: not board.rankings)


def judge_key(score: RunScore) -> Hashable:
    # A local judge that was retrained into the same folder keeps its name, but not its identity.
    setup = score.run.evaluation.judge_setup(score.metric)
    identity = setup.get("identity") if setup and setup["usage"]["local"] else ""
    return score.judge and (score.judge.lower(), identity)


def _comparable(scores: list[RunScore]) -> list[list[RunScore]]:
    """The groups that are ranked apart, the largest first."""
    judges = {score: judge_key(score) for score in scores}
    # Empty answers get the lowest score without a call, which holds under any judge.
    usual = next((key for key, _ in Counter(judges.values()).most_common() if key), None)
    groups: list[tuple[Hashable, set[ItemKey], list[RunScore]]] = []
    for score in scores:
        judge, items = judges[score] or usual, set(score.scored)
        joined = [group for group in groups if group[0] == judge and not group[1].isdisjoint(items)]
        groups = [group for group in groups if not any(group is other for other in joined)]
        members = [member for group in joined for member in group[2]]
        groups.append((judge, items.union(*(group[1] for group in joined)), [*members, score]))
    return [group[2] for group in sorted(groups, key=lambda group: (-len(group[2]), -len(group[1])))]


def _rank(scores: list[RunScore]) -> Ranking:
    estimates = {score: score.metric.estimate for score in scores if score.metric.estimate}
    scores = sorted(scores, key=lambda score: (-estimates[score].value, score.name))
    comparisons = corrected([pair for a, b in combinations(scores, 2) if (pair := compare(a, b))])
    decided = [pair.seen_from(pair.winner) for pair in comparisons if pair.winner]
    wins, losses = Counter(pair.a for pair in decided), Counter(pair.b for pair in decided)
    settings = Counter(setting for score in scores for setting in score.setup.items())
    # The commonest value of each part of the set-up comes last, and so stays.
    usual = dict(setting for setting, _ in reversed(settings.most_common()))
    standings = []
    for score in scores:
        differs = [name for name, value in score.setup.items() if value != usual[name]]
        best, worst = 1 + losses[score], len(scores) - wins[score]
        standings.append(Standing(score, estimates[score], best, worst, differs))
    # By rank, not by score: a short run's score is over other items than a full run's.
    standings.sort(key=lambda standing: standing.best)
    return Ranking(next((score.judge for score in scores if score.judge), None), standings, comparisons)


def _changes(scores: list[RunScore], rankings: list[Ranking]) -> list[Change]:
    baseline = next((score for score in scores if score.run.baseline and score.metric.estimate), None)
    changes = []
    for score in (score for score in scores if not score.run.baseline):
        found = (ranking.between(score, baseline) for ranking in rankings) if baseline else ()
        if comparison := next(filter(None, found), None):
            reason = comparison.reason
        elif score.metric.estimate is None:
            reason = "no_score"
        elif baseline is None:
            reason = "no_baseline"
        else:
            reason = "no_items" if judge_key(score) == judge_key(baseline) else "other_judge"
        changes.append(Change(score, comparison, reason))
    return sorted(changes, key=lambda change: ("worse", "cannot_tell", "better").index(change.verdict))
