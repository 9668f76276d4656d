"""Accuracy over time, as the paper measures it. A month is written YYYY-MM."""

from __future__ import annotations

from collections.abc import Mapping
from statistics import fmean

_WINDOW = 5
_BEFORE_CUTOFF = range(-24, 0)
_FROM_CUTOFF = range(7)


def trailing_mean(monthly: Mapping[str, float]) -> dict[str, float]:
    """For each month, the mean over those present among it and the four calendar months before it."""
    values = {_number(month): value for month, value in monthly.items()}
    return {
        month: fmean(values[past] for back in range(_WINDOW) if (past := _number(month) - back) in values)
        for month in sorted(monthly)
    }


def year_over_year(monthly: Mapping[str, float], cutoff: str | None) -> dict[str, float | None]:
    """The mean change from a year earlier, in percent: `pre_cutoff`, `post_cutoff` and `average`.

    A month has no change where the one a year before it is missing or zero. A mean of none is None.
    """
    values = {_number(month): value for month, value in monthly.items()}
    changes = {
        month: 100 * (value / values[month - 12] - 1)
        for month, value in values.items()
        if values.get(month - 12)
    }

    def near_cutoff(offsets: range) -> float | None:
        found = [change for month, change in changes.items() if cutoff and month - _number(cutoff) in offsets]
        return fmean(found) if found else None

    return {
        "pre_cutoff": near_cutoff(_BEFORE_CUTOFF),
        "post_cutoff": near_cutoff(_FROM_CUTOFF),
        "average": fmean(changes.values()) if changes else None,
    }


def _number(month: str) -> int:
    return int(month[:4]) * 12 + int(month[5:7])
