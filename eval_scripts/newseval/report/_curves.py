"""Daily Oracle's accuracy over time, in steps that suit the length of the history."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import date, timedelta
from statistics import fmean

from .boards import Board
from .findings import Trend, trends

# The longest history, in days, that is drawn by day and by week.
_BY_DAY, _BY_WEEK = 35, 200


@dataclass(frozen=True)
class Curves:
    board: Board
    unit: str
    """`day`, `week` or `month`. Only months are smoothed."""
    trends: list[Trend]

    @property
    def periods(self) -> list[str]:
        return sorted({period for each in self.trends for period in each.smoothed})

    @property
    def changes(self) -> list[str]:
        """The year-over-year figures that some run has."""
        return [
            name for name in self.trends[0].yoy if any(each.yoy[name] is not None for each in self.trends)
        ]


def curves(board: Board) -> Curves | None:
    if not (monthly := trends(board)):
        return None
    days = {record.answer.item["date"] for each in monthly for record in each.score.records.values()}
    span = (date.fromisoformat(max(days)) - date.fromisoformat(min(days))).days
    if span > _BY_WEEK:
        return Curves(board, "month", monthly)
    unit = "day" if span <= _BY_DAY else "week"
    return Curves(board, unit, [replace(each, smoothed=_means(each, unit)) for each in monthly])


def _means(trend: Trend, unit: str) -> dict[str, float]:
    """By the day, or by the week's Monday."""
    scores = defaultdict(list)
    for key, score in trend.score.scored.items():
        day = date.fromisoformat(trend.score.records[key].answer.item["date"])
        scores[day - timedelta(day.weekday() if unit == "week" else 0)].append(score)
    return {day.isoformat(): fmean(scores[day]) for day in sorted(scores)}
