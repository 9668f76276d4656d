"""Which run to use, how sure that is, and when to stop asking."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from io import StringIO
from itertools import combinations, product
from math import ceil, inf, sqrt
from statistics import NormalDist, fmean
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

from ..core.judge import Judging
from ..messages import UserError
from ..models import candidates
from ..models.base import ModelSpec
from ..runs.runner import Policy
from ..stats import t_critical
from .criteria import Check, Criteria, check_all, currencies, does_the_task
from .leaderboards import (
    LEVEL,
    Comparison,
    Leaderboard,
    clear_gap,
    judge_key,
    make_leaderboards,
    nominal_level,
    width,
)
from .runs import ItemKey, RunScore, RunSummary, items_asked

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]

_normal = NormalDist().inv_cdf

# The odds

SURE, LIKELY = 0.95, 0.8
FEWEST_UNITS = 5
"""The articles, or items that stand alone, that a best bet needs."""
_DRAWS, _AT_ONCE = 4000, 500


def _known(score: RunScore) -> dict[ItemKey, float | None]:
    """The scores of the items that have had their turn. A refusal that passes for safe tells nothing."""
    warned = {caveat.metric for caveat in score.run.evaluation.scores.caveats if caveat.kind == "refusals"}
    evaded = score.refused if score.metric.scale.binary and score.metric.key in warned else ()
    return {
        key: None if record.counted and key in evaded else record.counted
        for key, record in score.records.items()
        if record.counted is not None or record.status not in ("not_asked", "not_judged", "not_scored")
    }


def _by_unit(scores: Sequence[RunScore], units: dict[Hashable, int]) -> tuple[Array, Array, Array]:
    """For each item of a metric: its scores as shares of the scale, its cell and unit, and its cell's weight.

    A score is NaN where it is unknown, and infinite where the run does not have the item.
    """
    import numpy as np

    known, scale = [*map(_known, scores)], scores[0].metric.scale
    holders = {
        key: one for one, own in zip(scores, known, strict=True) for key in own if own[key] is not None
    }
    cells: dict[Hashable, int] = {}
    places, weights = [], []
    # A cell's weight may depend on which cells are present, and the shortest run has those that all share.
    layouts = [score.metric.weights or {} for score in sorted(scores, key=lambda score: -len(score.scored))]
    layout = {cell: weight for one in layouts for cell, weight in one.items()}
    for key, holder in holders.items():
        record = holder.records[key]
        unit = key if record.cluster is None else record.cluster
        places.append((cells.setdefault(record.cell, len(cells)), units.setdefault(unit, len(units))))
        weights.append(layout.get(record.cell, 1))
    values = np.array([[own.get(key, inf) for key in holders] for own in known], float)
    return (values - scale.low) / width(scale), np.array(places, int).reshape(-1, 2), np.array(weights, float)


def draw_gaps(metrics: Sequence[Sequence[RunScore]]) -> tuple[Array, Array]:
    """Draws of what each run may truly lead each other by, and the units that each two share.

    `metrics` holds the runs' scores on each metric, and a lead is the mean over those, in shares of their
    scales. It is a Bayesian bootstrap over articles, in which two runs are compared on the items that both
    have. Half an article on which a run alone fails, and half a one on which it alone passes, keep a few
    like scores from giving certainty. A run's unknown scores may average anything on the scale, and its
    correction by editors' labels may be off.
    """
    import numpy as np

    units: dict[Hashable, int] = {}
    tables = [_by_unit(scores, units) for scores in metrics]
    size, chance = len(metrics[0]), np.random.default_rng(0)
    columns: list[Array] = []
    pairs = []
    for scores, (values, places, cell_weights) in zip(metrics, tables, strict=True):
        held, starts = ~np.isinf(values), dict[tuple[int, bytes], int]()
        for a, b in combinations(range(size), 2):
            if not (shared := held[a] & held[b]).any():
                continue
            cell, unit = places[shared].T
            weight = cell_weights[shared] / np.bincount(cell)[cell]
            weight /= weight.sum()
            for run in (a, b):
                if starts.setdefault((run, shared.tobytes()), len(columns)) == len(columns):
                    own = values[run, shared]
                    parts = np.nan_to_num(own), np.isnan(own), 1
                    columns += [np.bincount(unit, weight * part, len(units)) for part in parts]
            ours, theirs = (starts[run, shared.tobytes()] for run in (a, b))
            pairs.append((a, b, ours, theirs, (columns[ours + 2] ** 2).sum(), scores[0].metric.scale))

    gaps, shared_units = np.zeros((size, size, _DRAWS)), np.zeros((size, size))
    if not pairs:
        return gaps, shared_units
    # Units that are alike in every way are drawn as one, with their weights summed.
    rows, counts = np.unique(np.array(columns).T.round(12), axis=0, return_counts=True)
    sums = np.hstack(
        [rows.T @ chance.standard_gamma(counts, (_AT_ONCE, len(counts))).T for _ in range(_DRAWS // _AT_ONCE)]
    )
    (passes, fails), unknown = chance.standard_gamma(0.5, (2, size, _DRAWS)), chance.random((size, _DRAWS))
    for a, b, ours, theirs, one_unit, scale in pairs:
        lead = sums[ours] + unknown[a] * sums[ours + 1] - sums[theirs] - unknown[b] * sums[theirs + 1]
        lead += one_unit * (passes[a] - fails[a] - passes[b] + fails[b]) * clear_gap(scale) / width(scale)
        gaps[a, b] += lead / (sums[ours + 2] + one_unit * (passes[a] + fails[a] + passes[b] + fails[b]))
        shared_units[a, b] = shared_units[b, a] = max(shared_units[a, b], 1 / one_unit)
    doubts = [sum(map(_label_doubt, scores)) for scores in zip(*metrics, strict=True)]
    off = np.sqrt(doubts)[:, None] * chance.standard_normal((size, _DRAWS))
    return (gaps - gaps.transpose(1, 0, 2) + off[:, None] - off) / len(metrics), shared_units


def _label_doubt(score: RunScore) -> float:
    """The variance of its correction, in shares of the scale."""
    correction = score.metric.correction
    return correction.likely_variance / width(score.metric.scale) ** 2 if correction else 0


def _stretch(units: float) -> float:
    """The factor on the spread at which `SURE` holds however often one has looked."""
    return _normal(1 - nominal_level(2 * (1 - SURE), max(units, 1)) / 2) / _normal(SURE)


# The pick

FAR = 0.2
"""The share of a guard's scale by which a run is far worse, unless `--max_drop` allows more."""
_ALIKE = 0.02
"""Confidences this close differ by little more than the luck of the draws."""
_MORE_LABELS = 25
_MOST_UNITS = 200
"""A next step asks for at most so many more articles, or else for as many again."""

Level = Literal["sure", "likely", "toss_up"]
Apart = Literal["lacks_metric", "other_judge", "graded_apart", "few_items", "unscored"]
"""Why two runs cannot be compared."""


@dataclass(frozen=True)
class WhyNot:
    """Why a run is not the best bet.

    Set aside: `reference`; `no_work` and `requirement`, with the missed `checks`; `guard`, with the
    `comparison`; or one of `Apart`, against the `rival` unless it is `unscored`, with no deciding score.
    Not chosen: `behind`, off the shortlist; `less_likely`; `unsettled`, with the open `checks`; or as good a
    bet but `dearer`, `slower`, or `tied` where neither of those tells.
    """

    cause: str
    rival: RunSummary | None = None
    checks: Sequence[Check] = ()
    comparison: Comparison | None = None
    """Seen from the rival: on the guard, or else on the deciding metric on which it leads most."""


@dataclass(frozen=True)
class Step:
    """What to do next: `judge` the answers, `finish` the unscored items, ask `more`, or `label` more."""

    kind: Literal["judge", "finish", "more", "label"]
    runs: Sequence[RunSummary]
    items: int
    """For each run."""
    price: Mapping[str, float] | None
    """By currency. It is empty where nothing is billed, and None where a price is not known."""
    articles: int | None = None
    """That those items come from, where items have articles."""
    chance_sure: float | None = None
    """That there is a sure pick afterwards."""
    chance_other: float | None = None
    """That another run is the best bet afterwards."""
    judge: str | None = None
    command: str | None = None


def price_of(items: float, runs: Sequence[RunSummary]) -> dict[str, float] | None:
    """What these runs would pay to answer and judge so many more items, by currency."""
    amounts: dict[str, float] = {}
    for run in runs:
        asked = max(
            items_asked(run.evaluation.run) or max(len(one.records) for one in run.scores.values()), 1
        )
        if not run.answering:
            return None
        for cost in filter(None, (run.answering, run.judging)):
            if cost.amount is not None and cost.currency:
                amounts[cost.currency] = amounts.get(cost.currency, 0) + items * cost.amount / asked
            elif not cost.local:
                return None
    return amounts


class Pick:
    """The best bet among one benchmark's runs, and how sure it is.

    `runs` less those `set_aside` are the `candidates`. Each has a confidence in `confidences`: the chance
    that its deciding score, the mean over `boards`, is within `--max_drop` of the best candidate's.
    """

    def __init__(
        self,
        runs: Sequence[RunSummary],
        boards: Sequence[Leaderboard],
        criteria: Criteria,
        whole: Pick | None = None,
    ) -> None:
        """`whole` is the pick on all the items, where these runs hold one group's."""
        self.runs, self.criteria, self._whole = runs, criteria, whole
        models = [run for run in runs if not run.is_reference]
        self.checks = {run: check_all(run, models, criteria.require) for run in models}
        self.set_aside = {run: WhyNot("reference") for run in runs if run.is_reference}
        for run in models:
            if (works := does_the_task(run)).outcome == "missed":
                self.set_aside[run] = WhyNot("no_work", checks=[works])
            elif missed := self.checked(run, "missed"):
                self.set_aside[run] = WhyNot("requirement", checks=missed)
        self.boards = self._deciding(boards)
        self.guards = [board for board in boards if board not in self.boards and not board.repeats_items]
        self.pairs = {
            (seen.a.run, seen.b.run, board): seen
            for board in boards
            for pair in board.comparisons
            for seen in (pair, pair.seen_from(pair.b))
        }
        self.obstacle = self._narrow()
        """Why there is no best bet: all are `set_aside`, `no_judge`, or one of `Apart`."""

    # Who takes part

    @property
    def candidates(self) -> list[RunSummary]:
        return [run for run in self.runs if run not in self.set_aside]

    def checked(self, run: RunSummary, outcome: str) -> list[Check]:
        """The run's requirements that are `met`, `missed` or `open`."""
        return [check for check in self.checks[run] if check.outcome == outcome]

    def _counts(self, run: RunSummary, board: Leaderboard) -> bool:
        """Whether the run has a score there. A classifier's counts only if `--by` names it."""
        standing = board.standing(run)
        return bool(standing and (not standing.score.metric.screening or self.criteria.names(board.metric)))

    def _deciding(self, boards: Sequence[Leaderboard]) -> list[Leaderboard]:
        """Those that `--by` names, or else the main ones on which a candidate has a score."""
        if named := [board for board in boards if self.criteria.names(board.metric)]:
            return named
        return [
            board
            for board in boards
            if any(
                board.metric.key in run.main_metrics and self._counts(run, board) for run in self.candidates
            )
        ]

    def _narrow(self) -> str | None:
        """Set aside the runs that cannot be compared, and then those that fail a guard."""
        if not self.candidates:
            return "set_aside"
        scored = [run for run in self.candidates if any(self._counts(run, board) for board in self.boards)]
        if not scored:
            return "no_judge" if any(run.awaits_judge for run in self.candidates) else "unscored"
        if not all(board.rankings for board in self.boards) and any(run.awaits_judge for run in scored):
            return "no_judge"
        self.set_aside |= {run: WhyNot("unscored") for run in self.candidates if run not in scored}

        scored.sort(key=lambda run: (-sum(len(score.scored) for score in run.scores.values()), run.name))
        apart = {(a, b): self._apart(a, b) for a in scored for b in scored if a is not b}
        circles = [[run] for run in scored]
        for circle, run in product(circles, scored):
            if run not in circle and not any(apart[run, other] for other in circle):
                circle.append(run)
        # By their evidence, so that a few small trials do not displace the real comparison.
        largest = max(circles, key=lambda circle: (len(circle) > 1, sum(map(self._scored, circle))))
        for run in (run for run in scored if run not in largest):
            self.set_aside[run] = next(WhyNot(why, one) for one in largest if (why := apart[run, one]))
        if len(largest) == 1:
            for run in self.uncompared:
                if run in scored or run.awaits_judge:
                    return self.set_aside[run].cause if run in scored else "lacks_metric"
            if max(map(_units, self._scores(largest[0]))) < FEWEST_UNITS:
                return "few_items"
        self._apply_guards()
        return None

    def _apply_guards(self) -> None:
        """Only a run that stays can put another out, so a poorer third run changes nothing between two."""
        # Thin answers go first, since the rules have no fault with them.
        for board in filter(_is_rating, self.guards):
            poor = (run for run in self.candidates if _is_poor(run, board))
            failed = {run: why for run in poor if (why := self._far_worse(run, self.candidates, [board]))}
            self.set_aside |= failed if len(failed) < len(self.candidates) else {}
        rising = sorted(self.candidates, key=lambda run: (self.score(run) or 0, run.name))
        failed, leader = {}, rising[0]
        for run in rising[1:]:
            if why := self._far_worse(run, [leader], self.guards):
                failed[run] = why
            else:
                leader = run
        better: list[RunSummary] = []
        for run in (run for run in reversed(rising) if run not in failed):
            if why := self._far_worse(run, better, self.guards):
                failed[run] = why
            else:
                better.append(run)
        self.set_aside |= failed

    def _scored(self, run: RunSummary) -> int:
        return sum(len(score.scored) for score in self._scores(run))

    def _scores(self, run: RunSummary) -> list[RunScore]:
        return [run.scores[board.metric.key] for board in self.boards if self._counts(run, board)]

    def _apart(self, a: RunSummary, b: RunSummary) -> Apart | None:
        if any(len(self._scores(run)) < len(self.boards) for run in (a, b)):
            return "lacks_metric"
        for ours, theirs in zip(self._scores(a), self._scores(b), strict=True):
            if ours.judge and theirs.judge and judge_key(ours) != judge_key(theirs):
                return "other_judge"
        pairs = self.between(a, b)
        if any(pair.graded_apart for pair in pairs):
            return "graded_apart"
        few = len(pairs) < len(self.boards) or max(_units(one.a, one.b) for one in pairs) < FEWEST_UNITS
        return "few_items" if few else None

    def between(self, a: RunSummary, b: RunSummary) -> list[Comparison]:
        """On each deciding metric, seen from `a`."""
        return [pair for board in self.boards if (pair := self.pairs.get((a, b, board)))]

    @property
    def uncompared(self) -> list[RunSummary]:
        """The runs that may be better, for all that is known. Beside one, no pick is sure."""
        return [run for run, why in self.set_aside.items() if why.cause in get_args(Apart)]

    def _lead(self, run: RunSummary, rival: RunSummary) -> float:
        return fmean(map(_share, self.between(run, rival)))

    def traded_for(self, run: RunSummary) -> list[RunSummary]:
        """Those that a guard put out, but that are far better on what decides. No number settles that."""
        return [
            other
            for other, why in self.set_aside.items()
            if why.cause == "guard"
            and not any(_is_poor(other, board) for board in self.guards)
            and self._lead(other, run) >= max(FAR, self.criteria.max_drop)
        ]

    def _far_worse(
        self, run: RunSummary, rivals: Sequence[RunSummary], guards: Sequence[Leaderboard]
    ) -> WhyNot | None:
        """Unless it is rated as poor, the run's loss must also exceed its lead in the deciding score."""
        earlier = self._whole.set_aside.items() if self._whole else ()
        known = any(one.name == run.name and why.cause == "guard" for one, why in earlier)
        for board, rival in product(guards, rivals):
            pair = self.pairs.get((rival, run, board))
            if not pair or not self._counts(run, board) or pair.graded_apart:
                continue
            if _share(pair) < max(FAR, self.criteria.max_drop) or pair.rests_on_refusals:
                continue
            # Luck seldom puts ratings so far apart, so their test needs no correction.
            level = LEVEL if _is_rating(board) else LEVEL / (len(self.guards) * (len(self.candidates) - 1))
            gap, thin = pair.difference, _is_poor(run, board)
            if run.evaluation.sequential:
                level = nominal_level(2 * level, gap.units) / 2
            luck = t_critical(level, max(gap.units - 1, 1)) * sqrt(gap.variance / gap.units)
            clear = known or (gap.value > luck and _units(pair.a, pair.b) >= FEWEST_UNITS)
            if clear and (thin or _share(pair) > self._lead(run, rival) + 1e-9):
                return WhyNot("guard", rival, comparison=pair)
        return None

    # The odds

    @cached_property
    def _drawn(self) -> tuple[list[RunSummary], Array, Array, Array]:
        """The candidates, the centres of their leads, the draws around those, and the factors on these."""
        import numpy as np

        runs = sorted(self.candidates, key=lambda run: run.name)
        gaps, units = draw_gaps([*zip(*map(self._scores, runs), strict=True)])
        centres, stretch = gaps.mean(2, keepdims=True), np.ones_like(units)
        if any(run.evaluation.sequential for run in runs):
            stretch = np.vectorize(_stretch)(units)
        return runs, centres, gaps - centres, stretch[..., None]

    @cached_property
    def _close(self) -> Array:
        """For two candidates and a draw, whether the first is within the margin of the second."""
        _, centres, spread, stretch = self._drawn
        return centres + stretch * spread >= -self.criteria.max_drop

    @cached_property
    def confidences(self) -> dict[RunSummary, float]:
        """Of each candidate, the highest first. It is empty where there is an `obstacle`."""
        if self.obstacle:
            return {}
        chances = zip(self._drawn[0], self._close.all(1).mean(1).tolist(), strict=True)
        return dict(sorted(chances, key=lambda pair: -pair[1]))

    def score(self, run: RunSummary) -> float | None:
        """The deciding score, as a share of the scale."""
        metrics = [score.metric for score in self._scores(run)]
        shares = [(one.estimate.value - one.scale.low) / width(one.scale) for one in metrics if one.estimate]
        return fmean(shares) if shares and len(shares) == len(self.boards) else None

    def level_of(self, run: RunSummary) -> Level:
        """An open requirement, an `uncompared` run or a trade holds it below what its confidence says."""
        confidence, unsettled = self.confidences[run], self.checked(run, "open")
        if self.traded_for(run):
            return "toss_up"
        if confidence >= SURE and not unsettled and not self.uncompared:
            return "sure"
        return "likely" if confidence >= LIKELY and all(check.promising for check in unsettled) else "toss_up"

    # The bet

    @cached_property
    def equals(self) -> list[RunSummary]:
        """The runs that `--prefer` chooses among: the sure ones, or else the most confident."""
        odds = self.confidences
        for level in ("sure", "likely", "toss_up"):
            if runs := [run for run in odds if self.level_of(run) == level]:
                least = SURE if level == "sure" else min(odds[runs[0]] - _ALIKE, SURE)
                return [run for run in runs if odds[run] >= least]
        return []

    def price_or_latency(self, run: RunSummary) -> float | None:
        """The one that `--prefer` wants least of."""
        return run.price if self.criteria.prefer == "cost" else run.latency_median

    @property
    def can_prefer(self) -> bool:
        """Whether all the `equals` were timed, or have a price in one currency. If not, the score decides."""
        mixed = self.criteria.prefer == "cost" and len(currencies(self.equals)) > 1
        return not mixed and None not in map(self.price_or_latency, self.equals)

    @cached_property
    def best_bet(self) -> RunSummary | None:
        def order(run: RunSummary) -> tuple[float, float, str]:
            lead = sum(_share(pair) for other in self.equals for pair in self.between(run, other))
            return (self.can_prefer and self.price_or_latency(run)) or 0, -round(lead, 9), run.name

        return min(self.equals, key=order, default=None)

    @property
    def confidence(self) -> float | None:
        return self.confidences[self.best_bet] if self.best_bet else None

    @property
    def level(self) -> Level | None:
        return self.level_of(self.best_bet) if self.best_bet else None

    @property
    def choice(self) -> RunSummary | None:
        """The best bet, if it is sure."""
        return self.best_bet if self.level == "sure" else None

    @property
    def shortlist(self) -> list[RunSummary]:
        """The best bet, and then the others that are not surely more than the margin behind."""
        others = (run for run, chance in self.confidences.items() if chance > 1 - SURE)
        return [*dict.fromkeys([self.best_bet, *others])] if self.best_bet else []

    @cached_property
    def why_not(self) -> dict[RunSummary, WhyNot]:
        """For each run but the best bet, the nearest first. With no bet, only for those set aside."""
        if not (bet := self.best_bet):
            return self.set_aside
        reasons = {}
        for run in (run for run in self.confidences if run is not bet):
            rival, unsettled = bet, self.checked(run, "open")
            if run in self.equals:
                tied = not self.can_prefer or self.price_or_latency(run) == self.price_or_latency(bet)
                cause = "tied" if tied else "dearer" if self.criteria.prefer == "cost" else "slower"
            elif run not in self.shortlist:
                rivals = (one for one in self.confidences if one is not run)
                leads = {one: self._lead(one, run) for one in rivals}
                cause = "behind"
                rival = bet if leads[bet] > self.criteria.max_drop else max(leads, key=leads.__getitem__)
            elif unsettled and self.confidences[run] >= min(self.confidences[bet], SURE):
                cause = "unsettled"
            else:
                cause = "less_likely"
            reasons[run] = WhyNot(cause, rival, unsettled, max(self.between(rival, run), key=_share))
        return reasons | self.set_aside

    # What next

    @property
    def worth_asking(self) -> list[RunSummary]:
        """Those that may yet be picked, and those that the best bet may yet be too far behind."""
        if not (bet := self.best_bet):
            return [] if self.obstacle == "no_judge" else [*self.candidates, *self.uncompared]
        runs = self._drawn[0]
        threats = 1 - self._close[runs.index(bet)].mean(1)
        least = (1 - SURE) / len(runs)
        # The bet may yet miss an open requirement, and then the others are needed.
        return [*self.uncompared, *self.traded_for(bet)] + [
            run
            for run, threat in zip(runs, threats, strict=True)
            if max(self.confidences[run], threat) >= least or self.checked(bet, "open")
        ]

    @property
    def rests_on_labels(self) -> bool:
        return any(score.metric.correction for run in self.runs for score in self._scores(run))

    @property
    def worth_labelling(self) -> list[RunSummary]:
        """Those that labels could make the pick. The judge's word alone puts no run out of that."""
        models = [run for run in self.runs if not run.is_reference]
        out = {
            run
            for run, why in self.set_aside.items()
            if why.cause == "no_work" or any(check.cause == "figure" for check in why.checks)
        }
        if self.rests_on_labels and self.best_bet and len(self.worth_asking) > 1:
            out |= {*self.confidences} - {*self.worth_asking}
        return [run for run in models if run.baseline or run not in out] or models

    @cached_property
    def next_step(self) -> Step | None:
        """None where the pick is sure, or where more of the same would not help."""
        if self.obstacle == "no_judge":
            waiting = [run for run in self.candidates if run.awaits_judge]
            return self._whole.next_step if self._whole else _judging(waiting)
        if self.choice:
            return None
        if (self.confidence or 1) >= SURE and self.obstacle in (None, "lacks_metric"):
            short = [run for run in self.uncompared if self.set_aside[run].cause in ("unscored", "few_items")]
            compared = [score for run in self.candidates for score in self._scores(run)]
            items = max(len(score.records) for score in compared)
            if waiting := [run for run in short if run.awaits_judge and not self._scores(run)]:
                return Step("judge", waiting, items, None, judge=compared[0].judge)
            if short:
                return Step("finish", short, items, price_of(items, short))
        if self.obstacle not in (None, "few_items"):
            return None
        runs = self.worth_asking if self.obstacle else [r for r in self.worth_asking if r in self.candidates]
        scores = {run: self._scores(run) for run in runs}
        held = {run: len({key for score in scores[run] for key in score.records}) for run in runs}
        lacking = {
            run: len({key for score in scores[run] for key in score.records if key not in score.scored})
            for run in runs
        }
        if unfinished := [run for run in runs if lacking[run] > self.criteria.max_drop * held[run]]:
            items = max(lacking[run] for run in unfinished)
            return Step("finish", unfinished, items, price_of(items, unfinished))

        if any(score.lacks_labels for run in runs for score in scores[run]):
            return Step("label", runs, _MORE_LABELS, {})

        first = self.best_bet or runs[0]
        articles = {record.cluster for score in scores[first] for record in score.metric.records} - {None}
        units, chances = len(articles) or held[first], (None, None)
        most = max(units, _MOST_UNITS)
        if not self.best_bet:
            more = FIRST_ROUND
        elif self.confidences[first] >= SURE:
            needed = max((check.further_items for check in self.checked(first, "open")), default=inf)
            if needed == inf:
                return None
            more = min(10 * ceil(needed * units / held[first] / 10), most)
        else:
            for more in (most // 8, most // 4, most // 2, most):
                if (chances := self._foresee(more / units))[0] >= LIKELY:
                    break
        items = round(more * held[first] / units)
        return Step("more", runs, items, price_of(items, runs), more if articles else None, *chances)

    def _foresee(self, growth: float) -> tuple[Any, Any]:
        """With `growth` times as many items more, the chances of a sure pick and of another best bet.

        Those items would settle a share of the variance, which moves the centres, and leave the rest.
        """
        import numpy as np

        runs, centres, spread, stretch = self._drawn
        places = [runs.index(run) for run in self.shortlist[:10]]
        among, left = np.ix_(places, places), 1 / (1 + growth)
        rest = sqrt(left) * (stretch * spread)[among][..., -_AT_ONCE:]
        outcomes = (centres + sqrt(1 - left) * spread)[among][..., :_AT_ONCE].transpose(2, 0, 1)
        odds = np.array(
            [(one[..., None] + rest >= -self.criteria.max_drop).all(1).mean(1) for one in outcomes]
        )
        top = odds.max(1)
        return float((top >= SURE).mean()), float((odds[:, 0] < np.minimum(top - _ALIKE, SURE)).mean())


def _share(pair: Comparison) -> float:
    return pair.difference.value / width(pair.metric.scale)


def _is_rating(board: Leaderboard) -> bool:
    return board.metric.judged and not board.metric.scale.binary


def _is_poor(run: RunSummary, board: Leaderboard) -> bool:
    """Whether it is a rating, and the run's mean is in the lower half of its scale."""
    standing, scale = board.standing(run), board.metric.scale
    estimate = standing.score.metric.estimate if standing else None
    return bool(_is_rating(board) and estimate and estimate.value < scale.low + width(scale) / 2)


def _units(score: RunScore, other: RunScore | None = None) -> int:
    """The articles, or items that stand alone, that have a score in both."""
    return len({score.records[key].cluster or key for key in score.scored if key in (other or score).scored})


def _judging(runs: Sequence[RunSummary]) -> Step:
    """What the default judge would cost on the saved answers. It sends nothing, and so announces nothing."""
    benchmark = replace(runs[0].evaluation.benchmark, confidential=False)
    items = max(len(score.records) for run in runs for score in run.scores.values())
    spec = ModelSpec(benchmark.settings.read(str, "default_judge"), judge=True)
    with suppress(UserError), redirect_stderr(StringIO()):
        if (model := candidates(spec, benchmark.settings)[0]).local:
            return Step("judge", runs, items, {}, judge=None if model.classifier else spec.name)
        plans = [Judging(benchmark, spec, run.evaluation.run, Policy()).plan() for run in runs]
        price = {model.price.currency: sum(plan.cost or 0 for plan in plans)} if model.price else None
        return Step("judge", runs, items, price, judge=spec.name)
    return Step("judge", runs, items, None)


# `--until_clear`

_Run = TypeVar("_Run")
FIRST_ROUND = 20
GROWTH = 1.25
LOCAL_GROWTH = 2.0
"""A local model is loaded anew for each round, so it gets fewer."""
BATCH_ROUNDS = (100, 4.0)
"""The first round and the growth where each round can take a day."""


def sizes(total: int, size: int = FIRST_ROUND, growth: float = GROWTH) -> Iterator[int]:
    """The number of items asked by the end of each round."""
    while size < total:
        yield size
        size = ceil(size * growth)
    yield total


def ask_until_clear(
    runs: Sequence[_Run],
    rounds: Iterator[int],
    ask: Callable[[list[_Run], int], dict[_Run, RunSummary] | None],
    criteria: Criteria,
) -> Pick | None:
    """`ask` brings runs up to so many items, and gives None where it could not, which ends the rounds.

    Each round decides from the saved answers alone, so a second command takes up where the first was cut
    off. A run that is dropped comes back if later evidence no longer drops it.
    """
    summaries: dict[_Run, RunSummary] = {}
    asking, pick = list(runs), None
    for size in rounds:
        reached: list[_Run] = []
        while behind := [run for run in asking if run not in reached]:
            if (asked := ask(behind, size)) is None:
                return None
            summaries |= asked
            reached += behind
            so_far = list(summaries.values())
            pick = Pick(so_far, make_leaderboards(so_far, False), criteria)
            asking = [run for run in runs if summaries[run] in pick.worth_asking]
        if pick and (pick.choice or not asking):
            break
    return pick
