"""The difference between two runs on the same items, and the correction for many comparisons."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import fsum, sqrt

from ..stats import Cell, Scale, units
from ._sequential import anytime_p, nominal_level

LEVEL = 0.05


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


def clear_gap(scale: Scale) -> float:
    """The gap at which two scores of one item plainly disagree."""
    return 1 if scale.binary else (scale.high - scale.low) / 4


def paired_difference(
    cells: Mapping[Cell, Sequence[float]],
    scale: Scale,
    weights: Mapping[Cell, float] | None = None,
    clusters: Mapping[Cell, Sequence[Hashable]] | None = None,
    sequential: bool = False,
) -> Difference | None:
    """From each cell's per-item differences, weighted as the headline weights its cells.

    Two runs agree on most items, so a plain t test on a short run sees little or no spread and
    claims too much. One more item won by each side mends that. For 0/1 scores in equal cells this
    is Bonett and Price's interval, with t in place of z. A cluster counts as one item, with its mean gap.
    `sequential` makes the interval and the p-value hold however often they were looked at on the way.
    """
    from scipy.special import stdtr, stdtrit

    cells = {cell: gaps for cell, gaps in cells.items() if gaps}
    if not cells:
        return None
    terms = []
    for unit in units(cells, weights, clusters):
        whole = fsum(weight for weight, _ in unit)
        terms.append((whole, unit[0][1] if len(unit) == 1 else fsum(w * gap for w, gap in unit) / whole))
    items = sum(map(len, cells.values()))
    value = round(fsum(weight * gap for weight, gap in terms), 12) + 0.0
    size = 1 / fsum(weight**2 for weight, _ in terms)
    freedom = max(size - 1, 1)
    variance = fsum((weight * (gap - value)) ** 2 for weight, gap in terms) * size**2 / freedom

    terms += [(1 / size, clear_gap(scale)), (1 / size, -clear_gap(scale))]
    total = 1 + 2 / size
    centre = value / total
    # The spread is taken around the overall mean, since a cell of one item has none of its own.
    error = sqrt(fsum((weight * (gap - centre)) ** 2 for weight, gap in terms)) / total
    margin = float(stdtrit(freedom, 1 - (nominal_level(LEVEL, size) if sequential else LEVEL) / 2)) * error
    span = scale.high - scale.low
    low, high = max(min(centre - margin, value), -span), min(max(centre + margin, value), span)
    p = 2 * float(stdtr(freedom, -abs(centre) / error))
    return Difference(
        value, low, high, anytime_p(p, size) if sequential else p, items, units=size, variance=variance
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false finding among them all stays within the level."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for step, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[place] = min(1.0, max(floor, p_values[place] * (len(p_values) - step)))
    return adjusted
