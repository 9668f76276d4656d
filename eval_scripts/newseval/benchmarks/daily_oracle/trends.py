"""Accuracy over time, as the paper measures it. A month is written YYYY-MM."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import sqrt
from statistics import fmean, linear_regression
from typing import Any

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


def _change(first: float, last: float) -> float | None:
    """In percent of `first`, so that a decline is negative."""
    return 100 * (last / first - 1) if first else None


def _decline(monthly: Mapping[str, float]) -> float | None:
    return _change(monthly[min(monthly)], monthly[max(monthly)]) if len(monthly) > 1 else None


def _overall_decline(models: Sequence[Mapping[str, float]]) -> dict[str, Any] | None:
    """The paper's: the models' mean in the last month that they all have, against that in the first."""
    shared = sorted(set.intersection(*map(set, models))) if models else []
    if len(shared) < 2:
        return None
    first, last = (fmean(each[month] for each in models) for month in (shared[0], shared[-1]))
    return {"change": _change(first, last), "from": shared[0], "to": shared[-1], "models": len(models)}


def _slopes(monthly: Mapping[str, float], cutoff: str | None) -> dict[str, dict[str, Any] | None]:
    """The least-squares change a month before the cutoff's month, from it on, and over all months."""
    before = {month: value for month, value in monthly.items() if cutoff and month < cutoff}
    after = {month: value for month, value in monthly.items() if cutoff and month >= cutoff}
    return {"pre_cutoff": _slope(before), "post_cutoff": _slope(after), "average": _slope(monthly)}


def _slope(monthly: Mapping[str, float]) -> dict[str, Any] | None:
    """Two months give a slope, and a third its 95% t interval."""
    if len(monthly) < 2:
        return None
    months, values = [_number(month) - _number(min(monthly)) for month in monthly], [*monthly.values()]
    slope, intercept = linear_regression(months, values)
    interval, freedom, middle = None, len(months) - 2, fmean(months)
    if freedom:
        from scipy.special import stdtrit

        residual = sum((y - intercept - slope * x) ** 2 for x, y in zip(months, values, strict=True))
        spread = sum((x - middle) ** 2 for x in months)
        margin = float(stdtrit(freedom, 0.975)) * sqrt(residual / freedom / spread)
        interval = [slope - margin, slope + margin]
    return {"slope": slope, "interval": interval, "months": len(months)}


def _shown_slope(found: Mapping[str, Any] | None) -> str | None:
    """In percentage points a month."""
    if found is None:
        return None
    ends = " to ".join(f"{100 * end:+.2f}" for end in found["interval"] or ())
    return f"{100 * found['slope']:+.2f}" + (f" ({ends})" if ends else "")


def _shown_change(percent: float | None) -> str | None:
    return None if percent is None else f"{percent:+.2f}%"


def _number(month: str) -> int:
    return int(month[:4]) * 12 + int(month[5:7])
