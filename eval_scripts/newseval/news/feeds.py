"""Stories from where they are published: an RSS, Atom or JSON feed, or a file on disk."""

from __future__ import annotations

import datetime
import io
import json
import re
from dataclasses import dataclass
from email.utils import parsedate_tz
from html.entities import html5
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import feedparser

from .. import tables
from ..messages import UserError
from ..tables import DateOrder, Row
from . import exports
from .markup import html_text, plain_text
from .web import Limits, decoded

_FIELDS = ("title", "text", "url", "source_domain", "id")

_PLAIN_ENTITY = re.compile(rb'<!ENTITY\s+\w+\s+"(&#\w+;|[^&%"]*)"\s*>')
_AMPERSAND = re.compile(rb"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?!#)(\w+;)?", re.DOTALL)
_END = re.compile(rb"</(?:\w+:)?(?:rss|feed|RDF)\s*>", re.IGNORECASE)

# feedparser would take a picture's caption for the story's text or title.
_CAPTION = re.compile(r"(</?media:)(?:description|title)\b")
# The day in a date that has a foreign month or zone, as in `Di, 05 Mär 2024 09:00 MEZ`.
_DAY = re.compile(r"\d{4}-\d\d-\d\d|(\d\d?)\.? ([^\W\d_]+|\d\d?月)\.? (\d{4})")
_ZONE = re.compile(r"\d:\d\d(?::[\d.]+)? ?([-+]\d\d:?\d\d|Z|GMT|UTC|[ECMP][SD]T)\b")


@dataclass
class Story:
    """An article as its source gave it. `id` is the source's own name for it, if any."""

    date: datetime.date | None
    title: str
    text: str
    url: str = ""
    source_domain: str = ""
    id: str = ""
    utc_offset: int | None = None
    """In seconds, where its date states a zone."""


def _domain(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def read_feed(document: str, url: str, limits: Limits, order: DateOrder | None) -> list[Story]:
    """The stories in an RSS, Atom or JSON document. A file has no `url`."""
    if document.lstrip().startswith(("{", "[")):
        return _read_json(document, order)
    data = _CAPTION.sub(r"\1caption", document.lstrip()).encode("utf-8", "replace")
    _check_entities(data, limits)
    parsed = feedparser.parse(
        io.BytesIO(_AMPERSAND.sub(_mended, data)),
        response_headers={"content-type": "application/xml; charset=utf-8", "content-location": url},
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    if not parsed.get("version"):
        raise UserError("this is no RSS or Atom feed, but perhaps an error page. Check the address.")
    # The lenient parser would give half of the last article, and the archive would keep that for good.
    if parsed.bozo and not _END.search(data):
        raise UserError("the feed breaks off before its end. Try again later.")
    home = _domain(url) or _domain(parsed.feed.get("link", ""))
    dates = [
        (f"entry {number}", next((entry[name] for name in ("published", "updated") if name in entry), ""))
        for number, entry in enumerate(parsed.entries, 1)
    ]
    stories = []
    days = tables.readable_dates("the feed", dates, order)
    for entry, day, (_, written) in zip(parsed.entries, days, dates, strict=True):
        link, name = entry.get("link", ""), entry.get("id", "")
        bodies = [*entry.get("content", ()), entry.get("summary_detail")]
        text = max(map(_entry_text, bodies), key=len)
        title = " ".join(_entry_text(entry.get("title_detail")).split())
        # An id such as "1234" means something on one site alone.
        name = name if not name or "://" in name else f"{home} {name}"
        day = day or _foreign_day(written)
        stories.append(Story(day, title, text, link, _domain(link) or home, name, _utc_offset(written)))
    return stories


def _foreign_day(written: str) -> datetime.date | None:
    """The day as written, whatever the language and the zone. Only a year, a month and a day will do."""
    if not (found := _DAY.search(written[:100])):
        return None
    import dateparser

    day, month, year = found.groups()
    spelled = f"{year}年{month}{day}日" if month and "月" in month else found[0]
    read = dateparser.parse(spelled, settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"]})
    return read.date() if read else None


def _utc_offset(written: str) -> int | None:
    zone = _ZONE.search(written[:100])
    parsed = zone and parsedate_tz(f"1 Jan 2000 00:00 {zone[1].replace(':', '')}")
    return parsed[9] if parsed else None


def _check_entities(data: bytes, limits: Limits) -> None:
    values = _PLAIN_ENTITY.findall(data)
    if data.count(b"<!ENTITY") > len(values):
        raise UserError("the feed declares XML entities that could expand without limit, so it is not read.")
    limits.check_size(max(map(len, values), default=0) * data.count(b"&"), "with its XML entities, the feed")


def _mended(match: re.Match[bytes]) -> bytes:
    """HTML's entities and a bare & are the usual breaches of XML, and the lenient parser garbles both."""
    name = (match[1] or b"").decode()
    if match[0] == b"&":
        return b"&amp;"
    return b"".join(b"&#%d;" % ord(character) for character in html5[name]) if name in html5 else match[0]


def _entry_text(detail: Any) -> str:
    if not detail:
        return ""
    is_html = "html" in detail.get("type", "")
    return plain_text(html_text(detail["value"]) if is_html else detail["value"]).strip()


def _read_json(document: str, order: DateOrder | None) -> list[Story]:
    try:
        value = json.loads(document)
    except (ValueError, RecursionError):
        raise UserError("the feed is broken or cut-off JSON. Try again later.") from None
    records = exports.json_records(value) if value != [] else []
    if records is None:
        raise UserError("this is JSON, but no feed that is known. Check the address.")
    rows = (Row(f"item {n}", record) for n, record in enumerate(records, 1) if isinstance(record, dict))
    return _stories("the feed", [*exports.published("the feed", rows)], order)


def read_file(path: Path, base: Path, limits: Limits, order: DateOrder | None) -> list[Story]:
    """The stories in a feed, a table, an export or a document. `base` is the folder that holds it."""
    if not exports.is_feed(path):
        return _stories(path, exports.file_articles(path, base), order)
    try:
        limits.check_size(path.stat().st_size, "the file")
        return read_feed(decoded(path.read_bytes(), str(path)), "", limits, order)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _stories(source: Path | str, rows: list[Row], order: DateOrder | None) -> list[Story]:
    days = tables.readable_dates(source, [(row.place, row.values.get("date")) for row in rows], order)
    stories = []
    for row, day in zip(rows, days, strict=True):
        title, text, url, domain, name = (tables.text(row.values.get(field)) for field in _FIELDS)
        # A row's number names nothing outside its own file, as a URI or a document's path does.
        is_name = "://" in name or name.startswith("urn:") or name.endswith(f"/{Path(source).name}")
        offset = _utc_offset(tables.text(row.values.get("date")))
        stories.append(Story(day, title, text, url, domain or _domain(url), name if is_name else "", offset))
    return stories
