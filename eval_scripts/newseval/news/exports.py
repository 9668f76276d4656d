"""The one way in for articles: a table, a CMS's or an agency's export, a document, or a folder of them.

Each format is mapped to `date`, `title`, `text`, `url` and `id`. `left_out` says why an item does not count.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path
from typing import Any

from .. import tables
from ..messages import UserError, count, notice_once
from ..tables import Row
from ..tables.documents import MB, STREAMED, check_size, decoded, open_binary, opening, size_of
from ..tables.rows import Columns as KnownColumns
from . import articles, markup
from .markup import html_text, plain_text

_TABLES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson")
_DOCUMENTS = (".txt", ".md", ".markdown", ".html", ".htm", ".docx")
_XML = (".xml", ".wxr", ".rss", ".atom", ".rdf")
SUFFIXES = (*_TABLES, *_DOCUMENTS, *_XML)

_IN_EXPORTS = {"date": ["post_date"], "title": ["post_title"], "text": ["post_content", "body_html", "html"]}
COLUMNS = {name: (*others, *_IN_EXPORTS.get(name, ())) for name, others in articles.COLUMNS.items()}
_STATUS = {"status": ("post_status", "状态"), "post_type": ()}
# In a table, `status` and `post_type` may mean anything, so only these values leave a row out.
_UNPUBLISHED = {"draft", "autodraft", "pending", "future", "scheduled", "private", "trash", "草稿", "未发布"}
_UNPUBLISHED |= {"unpublished", "withheld", "canceled", "embargoed", "passwordprotected"}
_NO_POSTS = {"page", "attachment", "revision", "navmenuitem"}
_TEXT_KEYS = {"text", *articles.COLUMNS["text"]}
# What a user may have added to each post of a JSON export.
_ANSWERED = ("output", "model", "task", "limit", "target_language", "desk", "section", "category")
_DEEPEST = 6  # Ghost's posts lie at db[0].data.posts[0]
_DATE_IN_NAME = re.compile(r"(?<!\d)(?:19|20)\d\d([-_./]?)[01]\d\1[0-3]\d(?!\d)")
_XML_FORMAT = re.compile(rb"<(wp):(?:wxr_version|post_type|status)>|[<:]news(?:Message|Item)\s[^>]*xmlns")
# XML forbids these, and WordPress exports them where they were pasted into a post.
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

Columns = Mapping[str, Sequence[str]]
Record = dict[str, Any]


def iter_articles(
    path: Path | tables.Given, columns: Columns = COLUMNS, required: Sequence[str] = ("text",)
) -> Iterator[Row]:
    """The published articles, with `title` and `text` free of markup. A notice counts the others."""
    if isinstance(path, tables.Given) or _is_table(path, columns):
        rows = _table_rows(path, columns, required)
    elif not path.is_dir():
        rows = _file_rows(path, columns, required)
    elif files := files_in(path):
        rows = (
            Row(f"{file.relative_to(path)}, {row.place}", row.values)
            for file in files
            for row in _file_rows(file, columns, required, path)
        )
    else:
        raise UserError(f"{path} holds no file of articles. Add one, or give another folder.")
    if not (yield from published(path, rows)):
        raise UserError(f"{path} has no published article. Give another file.")


def file_articles(path: Path, folder: Path) -> list[Row]:
    """The published articles in one of a folder's files, of which there may be none."""
    return list(published(path, _file_rows(path, COLUMNS, ("text",), folder)))


def read_document(path: Path) -> str:
    """The plain text of a file that holds one story, published or not, with its headline first."""
    if path.suffix.lower() in (*_TABLES, *_XML):
        rows = list(_file_rows(path, COLUMNS, ("text",)))
        rows = [row for row in rows if not _why_left_out(row.values)] or rows
        if len(rows) != 1:
            raise UserError(f"{path} holds {count(len(rows), 'article')}. Give a file with one.")
        if "output" in rows[0].values:
            raise UserError(f"{path} has both a text and an output. Give it as a --log, or as two files.")
        title, text = (plain_text(tables.text(rows[0].values.get(name))) for name in ("title", "text"))
    else:
        title, text, *_ = markup.read_file(path)
    if not text.strip():
        raise UserError(f"{path} has no text. Give another file.")
    return text if title in text else f"{title}\n{text}"


def files_in(folder: Path) -> list[Path]:
    """Those that are read, without hidden files and Word's lock files. A notice counts the others."""
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    ]
    if others := [path for path in found if path.suffix.lower() not in SUFFIXES]:
        notice_once(
            f"{folder}: left out {count(len(others), 'file')} (the first: {others[0].name}). "
            f"Only {' '.join(SUFFIXES)} are read."
        )
    return [path for path in found if path.suffix.lower() in SUFFIXES]


def is_feed(path: Path) -> bool:
    """Whether a file is of no format here, and so may be RSS or Atom."""
    return path.suffix.lower() not in (*_TABLES, *_DOCUMENTS) and not _xml_item(path)


def _is_table(path: Path, columns: Columns) -> bool:
    """A table may have any name, and Excel saves one as .txt."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return not (path.suffix.lower() in (*_DOCUMENTS, *_XML) or path.is_dir() or _xml_item(path))
    with open_binary(path, STREAMED) as stream, decoded(path, stream, own=False) as source:
        head = opening(source)
    if re.match(r'\[?\s*\{\s*"|.*\S\t', head):
        return True
    known = KnownColumns(columns, ("text",), json_records)
    for number, line in enumerate(head.splitlines()):
        cells = [cell.strip('" ') for cell in re.split("[\t,;|，；]", line)]
        has_text, named = known.fit(cells)
        # A story may speak of "mind, body, and soul", or have the subheading "Content".
        is_prose = re.search("[,;] |[。！？]", line) or (number and len(cells) == 1)
        if has_text and (named > 1 or not is_prose):
            return True
    return False


def _table_rows(path: Path | str, columns: Columns, required: Sequence[str]) -> Iterator[Row]:
    held = "output" in required
    return tables.iter_rows(path, {**_STATUS, **columns}, required=required, held=held, unpack=json_records)


def _file_rows(
    path: Path, columns: Columns, required: Sequence[str], folder: Path | None = None
) -> Iterator[Row]:
    if path.suffix.lower() in _TABLES:
        yield from _table_rows(path, columns, required)
    elif "output" in required:
        raise UserError(f"{path} has no column output. Give a table with the articles and their answers.")
    elif path.suffix.lower() in _DOCUMENTS:
        title, text, date, url = markup.read_file(path)
        first, _, rest = text.partition("\n")
        folder = folder or path.parent
        name = f"{folder.resolve().name}/{path.relative_to(folder).as_posix()}"
        date = date or (in_name[0] if (in_name := _DATE_IN_NAME.search(name)) else "")
        text = rest.strip() if rest and first.strip() == title else text
        yield Row("its date", {"date": date, "title": title, "text": text, "url": url, "id": name})
    else:
        yield from (Row(f"item {n}", record) for n, record in enumerate(_xml_records(path), 1))


def published(path: Path | str, rows: Iterable[Row]) -> Generator[Row, None, int]:
    """Gives their number at the end."""
    left_out: Counter[str] = Counter()
    kept = 0
    for row in rows:
        if why := _why_left_out(row.values):
            left_out[why] += 1
            continue
        for name in row.values.keys() & {"title", "text"}:
            row.values[name] = plain_text(tables.text(row.values[name]))
        kept += 1
        yield row
    if left_out:
        kinds = ", ".join(f"{why}: {number:,}" for why, number in left_out.most_common(10))
        notice_once(
            f"{path}: only published posts count. Left out {count(left_out.total(), 'item')} ({kinds})."
        )
    return kept


def _why_left_out(record: Record) -> str:
    """A row with an answer is there to be graded, published or not."""
    if "output" in record:
        return ""
    kind, status = record.get("post_type"), record.get("status")
    if kind and tables.label(kind) in _NO_POSTS:
        return str(kind)
    return record.get("left_out") or (str(status) if status and tables.label(status) in _UNPUBLISHED else "")


def _unless(found: Any, *fitting: str) -> str:
    """A type or a status that leaves an item out. An item that states none is in."""
    return "" if not found or tables.label(found) in fitting else str(found)


def _embargo(until: Any) -> str:
    return "embargoed" * (str(until or "")[:10] > datetime.now(timezone.utc).date().isoformat())


def json_records(value: Any, depth: int = 0) -> list[Record] | None:
    """The articles in a JSON value from WordPress, Ghost, ninjs or JSON Feed. None for any other."""
    if isinstance(value, list) and depth < _DEEPEST:
        found = [json_records(each, depth + 1) for each in value]
        parts = ([each] if records is None else records for each, records in zip(value, found, strict=True))
        return [*chain(*parts)] if any(found) else None
    if not isinstance(value, dict) or "text" in value or depth > _DEEPEST:
        return None
    keys = {key.lower(): cell for key, cell in value.items()}
    if isinstance(keys.get("content"), dict) and keys["content"].keys() & {"rendered", "raw"}:
        record = _wordpress_post(keys)
    elif keys.keys() & _TEXT_KEYS:
        return None
    elif keys.keys() & {"content_html", "content_text"}:
        record = _json_feed_item(keys)
    elif keys.keys() & {"mobiledoc", "lexical", "plaintext"} or keys.keys() >= {"html", "slug"}:
        record = _ghost_post(keys)
    elif keys.keys() & {"bodies", "body_text", "body_html", "body_xhtml", "versioncreated", "pubstatus"}:
        record = _ninjs_item(keys)
    else:
        inner = (json_records(keys.get(name), depth + 1) for name in ("db", "data", "posts", "items"))
        return next(filter(None, inner), [] if keys.get("items") == [] else None)
    own = {key: cell for key, cell in keys.items() if key in _ANSWERED and not isinstance(cell, dict | list)}
    return [own | record]


def _wordpress_post(post: Record) -> Record:
    title, content, name = (
        _first(part, "rendered", "raw") if isinstance(part, dict) else part
        for part in map(post.get, ("title", "content", "guid"))
    )
    locked = "password" * bool(post["content"].get("protected"))
    why = _unless(post.get("type"), "post") or _unless(post.get("status"), "publish") or locked
    return _record(post.get("date"), title, _html(content), post.get("link"), name, why)


def _wxr_item(item: Any) -> Record:
    def cell(name: str) -> str:
        return (item.findtext(name) or "").strip()

    content = _html(cell("{http://purl.org/rss/1.0/modules/content/}encoded"))
    locked = "password" * bool(cell("{*}post_password"))
    why = _unless(cell("{*}post_type"), "post") or _unless(cell("{*}status"), "publish") or locked
    date = cell("{*}post_date") or cell("pubDate")
    record = _record(date, cell("title"), content, cell("link"), cell("guid"), why)
    return record | {"category": cell("category[@domain='category']")}


def _ghost_post(post: Record) -> Record:
    text = _html(post.get("html")) or _paragraphs(post.get("plaintext"))
    kind = "page" if post.get("page") else post.get("type")
    why = _unless(kind, "post") or _unless(post.get("status"), "published")
    return _record(post.get("published_at"), post.get("title"), text, post.get("url"), post.get("uuid"), why)


def _json_feed_item(item: Record) -> Record:
    text = _html(item.get("content_html")) or _paragraphs(item.get("content_text"))
    date = _first(item, "date_published", "date_modified")
    return _record(date, item.get("title"), text, item.get("url"), item.get("id"), "")


def _ninjs_item(item: Record) -> Record:
    """Version 1 has `headline` and `body_html`. Later ones have lists, with a role for each entry."""

    def values(name: str) -> list[str]:
        listed = item[name] if isinstance(item.get(name), list) else []
        entries = (each for each in listed if isinstance(each, dict))
        main_first = sorted(entries, key=lambda each: each.get("role") != "main")
        return [tables.text(each.get("value")) for each in main_first]

    bodies = [*values("bodies"), tables.text(_first(item, "body_html", "body_xhtml", "body_text"))]
    # Of an item's renditions, one with markup knows where its paragraphs end.
    text = _paragraphs(max(bodies, key=lambda body: ("</" in body, len(body))))
    title = next(iter(values("headlines")), _first(item, "headline", "title"))
    date = _first(item, "firstcreated", "contentcreated", "versioncreated", "date")
    why = _unless(item.get("type"), "text", "composite") or _unless(item.get("pubstatus"), "usable")
    why = why or _embargo(item.get("embargoed"))
    return _record(date, title, text, item.get("url"), _first(item, "uri", "guid"), why)


def _newsml_item(item: Any) -> Record:
    from lxml import etree

    # Agencies differ in their prefixes and namespaces.
    for element in item.iter(etree.Element):
        element.tag = etree.QName(element).localname

    def cell(*places: str) -> str:
        return next(filter(None, (item.xpath(f"string({place})").strip() for place in places)), "")

    bodies = (item.find(f"contentSet/inlineXML{place}") for place in ("//body.content", "//body", ""))
    if (body := next((each for each in bodies if each is not None), None)) is None:
        text = _paragraphs(cell("contentSet/inlineData"))
    else:
        text = html_text(etree.tostring(body, encoding="unicode", method="html"))
    kind, status = (cell(f"itemMeta/{name}/@qcode").rpartition(":")[2] for name in ("itemClass", "pubStatus"))
    why = _unless(kind, "text") or _unless(status, "usable") or _embargo(cell("itemMeta/embargoed"))
    date = cell("itemMeta/firstCreated", "contentMeta/contentCreated", "itemMeta/versionCreated")
    title = cell("contentMeta/headline", ".//hl1", "itemMeta/title")
    return _record(date, title, text, "", item.get("guid"), why)


def _record(date: Any, title: Any, text: str, url: Any, name: Any, left_out: str) -> Record:
    cells = {"title": " ".join(tables.text(title).split()), "url": tables.text(url), "id": tables.text(name)}
    return {"date": date, "text": text, "left_out": left_out} | cells


def _first(record: Record, *names: str) -> Any:
    return next(filter(None, map(record.get, names)), None)


def _html(cell: Any) -> str:
    return html_text(tables.text(cell))


def _paragraphs(cell: Any) -> str:
    """Text in the form that HTML gets, so that the format of an export makes no difference."""
    return "\n".join(filter(None, map(str.strip, plain_text(tables.text(cell)).splitlines())))


def _xml_item(path: Path) -> str | None:
    """The tag of an article, if the file is an XML export. A plain feed may declare WordPress's names too."""
    if not path.is_file():
        return None
    with open_binary(path, STREAMED) as stream:
        head = stream.read(1 << 16).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    found = head.startswith(b"<") and _XML_FORMAT.search(head)
    return ("item" if found[1] else "{*}newsItem") if found else None


def _xml_records(path: Path) -> Iterator[Record]:
    """Each item is let go of once it is read."""
    from lxml import etree

    tag = _xml_item(path)
    with open_binary(path, STREAMED) as stream:
        check_size(path, size_of(stream), STREAMED.whole, "an export", "Export it in parts")
        with decoded(path, stream, own=False) as source:
            # Plugins often print blank lines above the declaration, which XML forbids too.
            piece, size, tags = re.sub(r"^\ufeff|<\?xml [^>]*>", "", source.read(MB)), 0, 0
            if "<!ENTITY" in piece.partition("<![CDATA[")[0]:
                raise UserError(f"{path} declares XML entities, which can expand without limit. Remove them.")
            if not tag:
                raise UserError(
                    f"{path} is neither a WordPress export nor NewsML-G2. If it is RSS or Atom, "
                    "give it to `collect --feed` first. Save a spreadsheet as .xlsx."
                )
            # A site's list of tags can be longer than any article.
            ends = (tag, "{*}term", "{*}tag") if tag == "item" else tag
            parser = etree.XMLPullParser(tag=ends, resolve_entities=False)
            try:
                while piece:
                    markup.check_size(path, size := size + len(piece), tags := tags + piece.count("<"))
                    parser.feed(_CONTROLS.sub(" ", piece).encode())
                    for _, element in parser.read_events():
                        if not element.tag.endswith(("}term", "}tag")):
                            yield _wxr_item(element) if tag == "item" else _newsml_item(element)
                        element.clear()
                        size = tags = 0
                    piece = source.read(MB)
                parser.close()
            except etree.XMLSyntaxError as error:
                where = f"{path}, line {error.lineno}"
                raise UserError(f"{where}: the XML is broken or cut off. Export it again.") from None
