"""A news file as dated articles, without repeats, and in an order that its rows' order does not change."""

from __future__ import annotations

import datetime
import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .. import tables
from ..messages import UserError, count, notice, notice_once
from ..tables import DateOrder

COLUMNS = {
    "date": (
        "date_publish",
        "publish_date",
        "published",
        "published_at",
        "publication_date",
        "pub_date",
        "publish_time",
        "datetime",
        "日期",
        "发布日期",
        "发布时间",
        "时间",
    ),
    "title": ("headline", "标题"),
    "text": ("maintext", "body", "content", "article", "正文", "内容"),
    "url": ("link", "链接", "网址"),
    "source_domain": ("domain", "source", "来源"),
}

ALL_DAYS = (date.min, date.max)

_COLLECTED = re.compile(rb'\{"date": ?"(\d{4}-\d\d-\d\d)"')
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d(?!\d)", re.ASCII)
_MONTH = re.compile(r"\s*(\d{4})[-/.年](0?[1-9]|1[0-2])(?!\d)")
_VISIBLE = re.compile(r"[^\s\u200b\ufeff]")


@dataclass(frozen=True, slots=True)
class Article:
    """One dated article, with its text as in the file. A column that the file lacks is empty."""

    date: datetime.date  # a bare `date` would resolve to this very slot
    title: str
    text: str
    url: str
    source_domain: str

    def row(self) -> dict[str, str]:
        """The article under the names in `COLUMNS`, with its date as YYYY-MM-DD."""
        return {name: str(getattr(self, name)) for name in COLUMNS}


class NewsReader:
    """Streams a news file without keeping its texts. Exhaust `rows()`, then ask for `order()`.

    A bad date is an error where its row may be from the `needed` days, and elsewhere a notice.
    Where `path` is a copy of the lines that another file has gained, `added_to` names that file.
    """

    def __init__(
        self,
        path: Path,
        date_order: DateOrder | None = None,
        *,
        needed: tuple[date, date] | None = ALL_DAYS,
        added_to: Path | None = None,
    ) -> None:
        self._path, self._needed = path, needed
        self._name = f"The new lines of {added_to}" if added_to else str(path)
        self._date_order = date_order
        self._dates: list[tuple[str, Any]] = []
        self._ranks: list[tuple[bytes, int, str, str, str]] = []
        self._empty = 0

    def rows(self) -> Iterator[dict[str, Any]]:
        """An `Article`'s fields. The date is still a raw cell, because reading it takes the whole column."""
        for row in tables.iter_rows(self._path, COLUMNS, required=("date", "text")):
            cell = row.values.get
            text = tables.text(cell("text"))
            if not _VISIBLE.search(text):
                self._empty += 1
                continue
            title, url, domain = (tables.text(cell(name)) for name in ("title", "url", "source_domain"))
            self._dates.append((row.place, cell("date")))
            # Of repeats, the fullest row is kept, and then the first by its values, never by its place.
            self._ranks.append((digest(text), (title, url, domain).count(""), title, url, domain))
            yield {"date": cell("date"), "title": title, "text": text, "url": url, "source_domain": domain}

    def order(self) -> list[tuple[date, int]]:
        """Each article's date and row number, oldest first. The order of the rows has no effect."""
        if not self._ranks:
            raise UserError(f"{self._path} has no article: `text` is empty in every row. Give another file.")
        days = _days(self._path, self._dates, self._date_order, self._needed)
        dated = [(day, self._ranks[number], number) for number, day in enumerate(days) if day]
        kept: list[tuple[date, int]] = []
        last = None
        for day, rank, number in sorted(dated):
            if (day, rank[0]) != last:
                kept.append((day, number))
                last = (day, rank[0])
        notice(
            f"{self._name}: {count(len(kept), 'article')} from {kept[0][0]} to {kept[-1][0]}; left out "
            f"{count(len(dated) - len(kept), 'repeat')} and {count(self._empty, 'row')} without text."
        )
        return kept


def _days(
    path: Path, cells: Sequence[tuple[str, Any]], order: DateOrder | None, needed: tuple[date, date] | None
) -> Sequence[date | None]:
    """Like `tables.read_dates`, but a bad date on a row outside the `needed` days gives None and a notice."""
    try:
        return tables.read_dates(path, cells, order)
    except UserError as error:
        faults = error
    start, end = needed or (date.max, date.min)
    try:
        days = tables.readable_dates(path, cells, order)
    except UserError:
        if order:
            raise
        # Some dates read two ways, which matters only if either reading is a needed day.
        day_first, month_first = (tables.readable_dates(path, cells, way) for way in ("dmy", "mdy"))
        readings = list(zip(day_first, month_first, strict=True))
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
        f"{tables.text(value)[:40]!r}). Write it as YYYY-MM-DD, so that retrieval can use the article."
    )
    return days


def _seem_within(values: Sequence[Any], days: Sequence[date | None], start: date, end: date) -> bool:
    """Whether a row without a day seems to lie from `start` to `end`, by its month and its neighbours."""
    outside = [False] * len(days)
    for rows in (range(len(days)), reversed(range(len(days)))):
        beside = False
        for row in rows:
            if day := days[row]:
                beside = not start <= day <= end
            outside[row] |= beside
    for row in (row for row, day in enumerate(days) if day is None and not outside[row]):
        month = _MONTH.match(tables.text(values[row]))
        if not month or start.isoformat()[:7] <= f"{month[1]}-{month[2]:0>2}" <= end.isoformat()[:7]:
            return True
    return False


def load_articles(
    path: Path, start: date = date.min, end: date = date.max, *, date_order: DateOrder | None = None
) -> list[Article]:
    """The articles from `start` to `end` inclusive, oldest first. A notice counts the rows left out."""
    return _held(NewsReader(path, date_order, needed=(start, end)), start, end)


def _held(reader: NewsReader, start: date, end: date) -> list[Article]:
    first, last = start.isoformat(), end.isoformat()
    held = {}
    for number, row in enumerate(reader.rows()):
        # An archive can be far larger than the days wanted, so let go of what is plainly outside them.
        plain = _ISO_DAY.match(cell) if isinstance(cell := row.pop("date"), str) else None
        if not plain or first <= plain[0] <= last:
            held[number] = row
    return [Article(day, **held[number]) for day, number in reader.order() if start <= day <= end]


def articles_on(path: Path, days: Collection[date], date_order: DateOrder | None) -> list[Article]:
    """The articles of these days. In an archive that `collect` wrote, no other line is parsed."""
    wanted, kept = {day.isoformat().encode() for day in days}, []
    with path.open("rb") as lines:
        for line in lines:
            if not (dated := _COLLECTED.match(line)):
                return load_articles(path, min(days), max(days), date_order=date_order)
            if dated[1] in wanted:
                kept.append(line)
    if not kept:
        return []
    with TemporaryDirectory() as scratch, suppress(UserError):
        part = Path(scratch, path.name)
        part.write_bytes(b"".join(kept))
        return _held(NewsReader(part, added_to=path), *ALL_DAYS)
    # The whole file's reader names a faulty line by its true place.
    return load_articles(path, min(days), max(days), date_order=date_order)


def digest(text: str) -> bytes:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).digest()
