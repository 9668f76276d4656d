"""How large a loss the evidence leaves open, and how many items would close it."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf, sqrt
from statistics import NormalDist

from .._sequential import nominal_level
from ..comparisons import Comparison, _test
from ..paired import LEVEL, Difference, clear_gap

_normal = NormalDist().inv_cdf
_POWER = _normal(0.8)


@dataclass(frozen=True)
class Loss:
    """A run against another on one headline, with the run's own unscored items at the lowest score."""

    comparison: Comparison
    difference: Difference
    unscored: int
    bound: float
    """The largest loss that a one-sided 95% bound leaves open. Below zero, a gain is certain."""
    margin: float

    @property
    def ruled_out(self) -> bool:
        return self.bound <= self.margin

    @property
    def further_items(self) -> float:
        """To rule out a loss above the margin four times in five, if the gap stays as it is."""
        gap, scale = self.difference, self.comparison.a.headline.scale
        room = gap.value + self.margin
        if room <= 0:
            return inf
        spread = _normal(1 - LEVEL) * sqrt(gap.variance + (scale.high - scale.low) * room)
        return 0 if self.ruled_out else _further(gap, ((spread + _POWER * sqrt(gap.variance)) / room) ** 2)


def possible_loss(comparison: Comparison, margin: float) -> Loss:
    """Of `comparison.a`."""
    ours, theirs, scale = comparison.a, comparison.b, comparison.a.headline.scale
    unscored = [key for key in theirs.scored if key in ours.records and key not in ours.scored]
    gap = comparison.difference
    if unscored:
        gaps = (
            (key, ours.scored.get(key, scale.low) - score)
            for key, score in theirs.scored.items()
            if key in ours.records
        )
        gap = _test(ours, gaps) or gap
    early = any(each.entry.evaluation.stopped_early for each in (ours, theirs))
    return Loss(comparison, gap, len(unscored), loss_bound(gap, scale.high - scale.low, early), margin)


def loss_bound(gap: Difference, span: float, sequential: bool = False) -> float:
    """Wilson's idea, for any scale: take the spread that the gaps would have if the loss were real.

    The spread that was seen is too small just when a worse run was lucky. A further loss of `m` can add
    up to `span * m` to the variance, as it does when a few more units fail outright.
    """
    from scipy.special import stdtrit

    level = nominal_level(2 * LEVEL, gap.units) / 2 if sequential else LEVEL
    ratio = float(stdtrit(max(gap.units - 1, 1), 1 - level)) ** 2 / gap.units
    half = ratio * span / 2
    return min(half + sqrt(half**2 + ratio * gap.variance) - gap.value, span)


def items_to_clear(comparison: Comparison, tests: int) -> float:
    """The further items at which this gap would be clear four times in five, among so many tests."""
    gap = comparison.difference
    if not gap.value:
        return inf
    level = LEVEL / tests
    if any(each.entry.evaluation.sequential for each in (comparison.a, comparison.b)):
        level = nominal_level(level, max(gap.units, 100))
    z = _normal(1 - level / 2)
    # The second term is for the two items that the paired test adds.
    units = (z + _POWER) ** 2 * gap.variance / gap.value**2 + 2 * z * clear_gap(
        comparison.a.headline.scale
    ) / abs(gap.value)
    return _further(gap, units)


def _further(gap: Difference, units: float) -> float:
    return max(units / gap.units - 1, 0.1) * gap.items
