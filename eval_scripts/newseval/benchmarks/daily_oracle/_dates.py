"""A column of news dates in which some may be unreadable."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, Literal

from ... import files
from ...errors import UserError
from ...notices import count, notice_once

_MONTH = re.compile(r"\s*(\d{4})[-/.年](0?[1-9]|1[0-2])(?!\d)")


def readable_days(
    path: Path | str, cells: Sequence[tuple[str, Any]], order: Literal["dmy", "mdy"] | None
) -> list[date | None]:
    """As `files.read_dates`, with None for what is no date. One that reads two ways is an error."""
    with suppress(UserError):
        return [*files.read_dates(path, cells, order)]
    distinct = {repr(value): (place, value) for place, value in cells}
    bad = {repr(value) for _, value in _unreadable([*distinct.values()])}
    days = iter(files.read_dates(path, [cell for cell in cells if repr(cell[1]) not in bad], order))
    return [None if repr(value) in bad else next(days) for _, value in cells]


def _unreadable(cells: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    for order in ("dmy", "mdy"):
        with suppress(UserError):
            files.read_dates("", cells, order)
            return []
    half = len(cells) // 2
    return _unreadable(cells[:half]) + _unreadable(cells[half:]) if half else cells


def needed_days(
    path: Path,
    cells: Sequence[tuple[str, Any]],
    order: Literal["dmy", "mdy"] | None,
    needed: tuple[date, date] | None,
) -> Sequence[date | None]:
    """As `files.read_dates`, with None and a notice for a bad date on a row outside the `needed` days."""
    try:
        return files.read_dates(path, cells, order)
    except UserError as error:
        faults = error
    start, end = needed or (date.max, date.min)
    try:
        days = readable_days(path, cells, order)
    except UserError:
        if order:
            raise
        readings = [*zip(readable_days(path, cells, "dmy"), readable_days(path, cells, "mdy"), strict=True)]
        if any(day and start <= day <= end for both in readings if both[0] != both[1] for day in both):
            raise faults from None
        days = [one if one == other else None for one, other in readings]
    bad = [cell for cell, day in zip(cells, days, strict=True) if day is None]
    # Where most dates are bad, the fault is the column's and not a row's.
    if not bad or 2 * len(bad) > len(cells) or _seem_within([value for _, value in cells], days, start, end):
        raise faults
    place, value = bad[0]
    notice_once(
        f"{path}: left out {count(len(bad), 'row')} whose date cannot be read (the first is {place}: "
        f"{files.text(value)[:40]!r}). Write it as YYYY-MM-DD, so that retrieval can use the article."
    )
    return days


def _seem_within(values: Sequence[Any], days: Sequence[date | None], start: date, end: date) -> list[int]:
    """The rows without a day that seem to lie from `start` to `end`, by their month and their neighbours."""
    outside = [False] * len(days)
    for rows in (range(len(days)), reversed(range(len(days)))):
        beside = False
        for row in rows:
            if day := days[row]:
                beside = not start <= day <= end
            outside[row] |= beside
    found = []
    for row in (row for row, day in enumerate(days) if day is None and not outside[row]):
        month = _MONTH.match(files.text(values[row]))
        if not month or start.isoformat()[:7] <= f"{month[1]}-{month[2]:0>2}" <= end.isoformat()[:7]:
            found.append(row)
    return found
