"""Tests that hold however often they are looked at: Robbins's normal-mixture confidence sequence.

It needs no plan of looks, so a run can be cut off, resumed or given more items, and keep its error rate.
"""

from __future__ import annotations

from math import erfc, exp, log, sqrt

# The mixture's variance. The boundary is then lowest near 80 units, and within 8% of that from 20 to 1,000.
_MIXTURE = 0.1


def anytime_p(p: float, units: float) -> float:
    """From the two-sided p-value of a single look at this many units."""
    from scipy.special import ndtri

    z, ratio = float(ndtri(p / 2)), units * _MIXTURE
    return min(1.0, sqrt(1 + ratio) * exp(-(z**2) * ratio / (2 * (1 + ratio))))


def nominal_level(level: float, units: float) -> float:
    """The level of a single look at which `anytime_p` reaches `level`."""
    ratio = units * _MIXTURE
    return erfc(sqrt((1 + 1 / ratio) * (log(1 + ratio) - 2 * log(level)) / 2))
