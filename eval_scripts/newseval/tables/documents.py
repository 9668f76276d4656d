"""Opening a user's file within the size limits, and reading it as text or as JSON.

No message quotes the file's content, since a config may hold keys.
"""

from __future__ import annotations

import codecs
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO

from ..messages import Faults, UserError, notice_once

MB = 10**6
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 10_000_000
"""In one cell, and in one line of CSV or JSON Lines."""

# The group is a byte that is no part of a Chinese character. The last byte may be half of one.
_CHINESE_OR_STRAY = re.compile(
    rb"\xa1[\xa1-\xfe]|(?:[\xa1-\xfe]{2}){2,}|(?<![a-z])[\xa1-\xfe]{2}|([\x80-\xff])(?!\Z)"
)
# The encodings that are read, by their codecs and by the names that users know.
_ENCODINGS = {
    "big5hkscs": "Big5",
    "ascii": "UTF-8",
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8",
    "utf-16": "UTF-16",
    "utf-16-le": "UTF-16-LE",
    "utf-16-be": "UTF-16-BE",
    "utf-32": "UTF-32",
    "gb18030": "GB18030 (GBK)",
    "cp1252": "Windows-1252",
}
_DECLARATION = re.compile(r"<(?:\?xml|meta)\s[^<>]*", re.IGNORECASE)
_CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE | re.ASCII)
# Browsers read each as its superset, so pages use characters that the named one lacks.
_SUPERSETS = {
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
_DETECTED_BYTES = 2 * MB
_SPLIT = "Split it, or keep only what is needed"
_PICKLE = "a Python pickle, which is never opened because it can run code; export it as JSON Lines or CSV"
_OTHER_FORMATS = {
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"(lp0\n", b"(dp0\n"): _PICKLE,
    (b"\xd0\xcf\x11\xe0\xa1\xb1",): "a legacy .xls or password-protected Office file; save it as .xlsx "
    "without a password",
    (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a"): "compressed; "
    "unpack it first",
    (b"PK\x03\x04",): "a workbook or a zip archive, not a text file; save it as UTF-8 text",
    (b"PAR1\x15", b"ARROW1\x00"): "a Parquet or Arrow file; export it as JSON Lines or CSV",
    (b"%PDF-", b"{\\rtf"): "a formatted document; save its contents as plain UTF-8 text",
    (b"version https://git-lfs",): "only a Git LFS pointer; fetch the real file with `git lfs pull`",
}

# The decoder raises RecursionError for deep nesting, and a bare ValueError for a huge integer.
_UNREADABLE = (ValueError, RecursionError)
# Files that were joined end to end have byte-order marks in the middle, and DOS tools end with Ctrl-Z.
_PADDING = " \t\r\n\ufeff\x1a"
# JSON that was copied from a chat comes inside a Markdown fence.
_GAP = re.compile(f"(?:[{_PADDING}]+|```[A-Za-z]*)*")


class Limits(NamedTuple):
    """How much a file may hold. docs/own-data.md states these figures."""

    size: float
    """Bytes of a file that is read as a stream."""
    whole: float
    """Bytes of what is parsed in one piece: a JSON document, or an unpacked workbook."""
    rows: float
    cells: float
    characters: int = MAX_CHARACTERS

    def check_rows(self, path: Path | str, rows: int, cells: int) -> None:
        if rows > self.rows or cells > self.cells:
            raise UserError(
                f"{path} is too large: the limit for this kind of file is {self.rows:,} rows and "
                f"{self.cells:,} cells. {_SPLIT}."
            )


HELD = Limits(size=200 * MB, whole=200 * MB, rows=500_000, cells=10_000_000)
STREAMED = Limits(size=20_000 * MB, whole=500 * MB, rows=5_000_000, cells=500_000_000)
# What newseval wrote, it must be able to open.
OWN = Limits(size=2**63, whole=2**63, rows=2**63, cells=2**63, characters=2**31 - 2)


def check_size(path: Path | str, size: int, limit: float, kind: str, remedy: str) -> None:
    if size > limit:
        raise UserError(f"{path} is too large: the limit for {kind} is {limit / MB:,.0f} MB. {remedy}.")


@contextmanager
def open_binary(path: Path | str, limits: Limits) -> Iterator[BinaryIO]:
    """The file as a stream that can be rewound."""
    try:
        if Path(path).is_dir():
            raise UserError(f"{path} is a folder. Give the path of a file in it.")
        with open(path, "rb") as stream:
            if os.path.isfile(path):
                check_size(path, size_of(stream), limits.size, "this kind of file", _SPLIT)
                yield stream
            else:
                data = stream.read(int(HELD.whole) + 1)
                check_size(path, len(data), HELD.whole, "a pipe", "Save it as a file")
                yield io.BytesIO(data)
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Check the path.") from None
    except MemoryError:
        raise UserError(f"{path} is too large for the memory that is free. {_SPLIT}.") from None
    except OSError as error:
        raise UserError(
            f"{path} cannot be read: {error.strerror or error}. Check the path and its permissions, "
            "and close any program that has it open."
        ) from None


def size_of(stream: BinaryIO) -> int:
    """The size in bytes. The stream is left at its start."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return size


@contextmanager
def decoded(path: Path | str, stream: BinaryIO, own: bool) -> Iterator[TextIO]:
    """The stream as text, decoded strictly and with its line ends unchanged.

    The caller drops any byte-order mark that is left.
    """
    stream.seek(0)
    encoding = "utf-8" if own else _encoding(path, stream.read(_DETECTED_BYTES + 1))
    stream.seek(0)
    with io.TextIOWrapper(stream, encoding, newline="") as source:
        try:
            yield source
        except UnicodeDecodeError:
            raise _undecodable(path, source) from None


def _encoding(path: Path | str, head: bytes) -> str:
    """The codec for a file that starts with `head`. A notice names it where it is a guess."""
    import chardet

    for signatures, what in _OTHER_FORMATS.items():
        if head.startswith(signatures):
            raise UserError(f"{path} is {what}.")
    if Path(path).suffix.lower() in (".pkl", ".pickle"):
        raise UserError(f"{path} is {_PICKLE}.")
    # chardet takes English with a little GBK for Windows-1252 or Big5, whose bytes do not all pair up so.
    paired = head.isascii() or not any(match[1] for match in _CHINESE_OR_STRAY.finditer(head))
    encoding = chardet.detect(
        head,
        max_bytes=_DETECTED_BYTES,
        include_encodings=[name for name in _ENCODINGS if not (paired and name in ("cp1252", "big5hkscs"))],
        no_match_encoding="gb18030" if paired else None,
        compat_names=False,
    )["encoding"]
    # XML and HTML state their encoding, and still do once an editor has saved them in Unicode.
    is_markup = head.lstrip().startswith(b"<")
    if is_markup and not str(encoding).startswith("utf") and (stated := stated_encodings(head)):
        return stated[0]
    # A large file may be ASCII only at its start. Where nothing fits, decoding as UTF-8 locates the fault.
    if encoding is None or encoding == "ascii":
        return "utf-8"
    if encoding not in ("utf-8", "utf-8-sig", "utf-16", "utf-32"):
        notice_once(
            f"{path} was read as {_ENCODINGS[encoding]}. If its text looks wrong, save it as UTF-8 with a "
            'byte-order mark, which Excel calls "CSV UTF-8".'
        )
    return encoding


def stated_encodings(markup: bytes, content_type: str = "") -> list[str]:
    """The codecs that a header and the markup name, but for Unicode and ASCII, which show in the bytes."""
    found, declarations = [], _DECLARATION.findall(markup[:4096].decode("latin-1"))
    for label in _CHARSET.findall(" ".join([content_type, *declarations])):
        with suppress(LookupError, ValueError):
            codec = codecs.lookup(label).name
            if not codec.startswith(("utf", "ascii")) and b"<".decode(codec, "replace") == "<":
                found.append(_SUPERSETS.get(codec, codec))
    return found


def _undecodable(path: Path | str, source: io.TextIOWrapper) -> UserError:
    """The error for text that does not decode, with the line of the first bad byte."""
    source.seek(0)
    source.reconfigure(errors="replace", newline=None)
    line, found = 1, ""
    while not found and (piece := source.read(MB)):
        before, found, _ = piece.partition("\ufffd")
        line += before.count("\n")
    name = _ENCODINGS.get(source.encoding, source.encoding)
    return UserError(
        f"{path}, line {line}, is not {name}, and the file cannot be read as text: "
        "it is damaged, mixes encodings, or is in one that newseval does not read. Open it in an editor, and "
        "save the file as UTF-8."
    )


def read_text(path: Path | str, *, own: bool = False) -> str:
    """A whole text file, with nothing changed but a byte-order mark dropped.

    `own` marks a file that newseval wrote or ships: it is plain UTF-8, and may be of any size.
    """
    with open_binary(path, OWN if own else HELD) as stream, decoded(path, stream, own) as source:
        return source.read().lstrip("\ufeff")


def bounded_lines(path: Path | str, source: TextIO, limit: int) -> Iterator[str]:
    """The lines from the top of the file. One that is too long is refused before all of it is read."""
    source.seek(0)
    for n, line in enumerate(iter(partial(source.readline, limit + 1), ""), 1):
        if len(line) > limit:
            raise UserError(
                f"{path}, line {n} is too long: the limit for a line or a cell is {limit:,} characters. "
                "Shorten it, or remove it."
            )
        yield line


def opening(source: TextIO) -> str:
    """How the file's content begins. The stream is left at its start."""
    source.seek(0)
    head = source.read(4096)
    source.seek(0)
    return head[_skip(head, 0) :]


class _RepeatedName(ValueError):
    """An object has one name twice. The json module would keep the last value, and say nothing."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        for name, value in pairs:
            is_comment = name.lstrip("_").startswith(("comment", "//", "#"))
            if value is not result[name] and value != result[name] and not is_comment:
                raise _RepeatedName(name)
    return result


_STRICT = json.JSONDecoder(object_pairs_hook=_object)
# A tab or line break typed inside a string can mean only one thing.
_LENIENT = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def read_json(path: Path | str, *, own: bool = False) -> Any:
    """One JSON document. `own` is as for `read_text`."""
    content = read_text(path, own=own)
    documents = json_values(path, content)
    if not documents:
        raise UserError(f"{path} is empty. It should hold JSON.")
    if len(documents) > 1:
        where = _position(content, documents[1][0])
        raise UserError(f"{path}, {where}: a second JSON value starts here. Merge the two, or remove one.")
    return documents[0][1]


def is_json_lines(source: TextIO, longest: int) -> bool:
    """The shape of the first lines decides, so that a broken first record is one fault among others."""
    if opening(source).startswith("["):
        return False
    pieces = iter(partial(source.readline, longest), "")
    lines = filter(None, (line.rstrip(_PADDING).lstrip("\ufeff") for line in pieces if line[:3] != "```"))
    first = next(lines, "").lstrip()
    if first.endswith(("[", "{")):
        return False
    rest = list(islice(lines, 3))
    return bool(rest) and (
        (first.startswith("{") and first.endswith("}") and rest[-1] != "}")
        or any(line.startswith("{") and line.endswith(("}", "},")) for line in rest)
    )


def json_lines(lines: Iterable[str], faults: Faults) -> Iterator[tuple[str, Any]]:
    """The value on each line, with its place. A broken line is added to `faults`."""
    for n, line in enumerate(lines, 1):
        try:
            value = _STRICT.decode(line)
        except _UNREADABLE:
            line = line.lstrip("\ufeff").rstrip(_PADDING).removesuffix(",")
            if not line[_skip(line, 0) :].strip():
                continue
            try:
                value = _LENIENT.decode(line)
            except _UNREADABLE as error:
                offset = _offset(error, line, 0)
                column = "" if offset is None else f" (column {offset + 1})"
                faults.add(f"line {n}{column}", _problem(error))
                continue
        yield f"line {n}", value


def json_values(path: Path | str, content: str) -> list[tuple[int, Any]]:
    """Every top-level value, with the offset at which it starts."""
    documents = []
    start = _skip(content, 0)
    while start < len(content):
        try:
            try:
                value, end = _STRICT.raw_decode(content, start)
            except json.JSONDecodeError as first:
                try:
                    value, end = _LENIENT.raw_decode(content, start)
                except json.JSONDecodeError:
                    # The strict reading stops on the very line where a quote is missing.
                    raise first from None
        except _UNREADABLE as error:
            offset = _offset(error, content, start)
            where = "" if offset is None else f", {_position(content, offset)}"
            raise UserError(f"{path}{where}: {_problem(error)}.") from None
        documents.append((start, value))
        start = _skip(content, end)
    return documents


def _skip(content: str, start: int) -> int:
    gap = _GAP.match(content, start)
    return gap.end() if gap else start


def _offset(error: Exception, content: str, start: int) -> int | None:
    """Where in `content` the error lies, if that can be told."""
    if isinstance(error, json.JSONDecodeError):
        return error.pos
    if isinstance(error, _RepeatedName):
        # For each object that is open, whether it has had the name.
        seen: list[bool] = []
        for token in re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")\s*(:?)|[{}]').finditer(content, start):
            if token[0] == "{":
                seen.append(False)
            elif token[0] == "}":
                seen.pop()
            elif token[2] and _LENIENT.decode(token[1]) == error.args[0]:
                if seen[-1]:
                    return token.start()
                seen[-1] = True
    return None


def _position(content: str, offset: int) -> str:
    line, column = content.count("\n", 0, offset) + 1, offset - content.rfind("\n", 0, offset)
    return f"line {line}, column {column}"


def _problem(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply; keep it within 200 levels"
    if isinstance(error, _RepeatedName):
        return "this name appears twice in one object, with different values; remove or rename one"
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON; {_remedy(error)}"
    return "a number has too many digits; put it in double quotes"


def _remedy(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if "escape" in error.msg:
        return "write a backslash as \\\\, or use / in a path"
    if "control character" in error.msg:
        return "close the double quotes, or write a line break inside text as \\n"
    if "Unterminated" in error.msg or not after.strip():
        return "it ends too early, so restore the rest or close the open quotes and brackets"
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("}", "]"))):
        return "remove the comma before the closing bracket"
    if after.startswith(("//", "/*", "#")):
        return "remove the comment, which JSON does not allow"
    if after.startswith(tuple("'‘’“”＂")):
        return 'use straight double quotes (") around names and text'
    if after.startswith(tuple("，：｛｝［］【】\u3000\u00a0")):
        return "retype this full-width mark or special space in plain ASCII"
    if after.startswith(("True", "False", "None")):
        return "write true, false and null in place of True, False and None"
    if after.startswith("<") and not before:
        return "this looks like a web page, so download the raw file instead"
    if "',' delimiter" in error.msg:
        return 'add the missing comma or bracket, or write a quote inside text as \\"'
    if "':' delimiter" in error.msg:
        return "add a colon after the name"
    if "Extra data" in error.msg:
        return "put one object on each line, and nothing after it"
    return "put names and text in double quotes, and check that the brackets match"
