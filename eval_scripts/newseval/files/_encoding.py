"""Opening a user's file, and telling which encoding it is in."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from ..errors import UserError
from ..notices import notice_once

_CHUNK = 1 << 16
_CHUNKS_JUDGED = 4
_GB_MARK = "\ufeff".encode("gb18030")
# UTF-32 comes first, because its mark begins with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    _GB_MARK: "gb18030",
}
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


@contextmanager
def open_binary(path: Path | str) -> Iterator[BinaryIO]:
    """The file as a stream that can be rewound."""
    try:
        if Path(path).is_dir():
            raise UserError(f"{path} is a folder. Give the path of a file in it.")
        with open(path, "rb") as stream:
            yield stream if stream.seekable() else io.BytesIO(stream.read())
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise UserError(
            f"{path} cannot be read: {error.strerror or error}. Check the path and its permissions, "
            "and close any program that has it open."
        ) from None


@contextmanager
def decoded(path: Path | str, stream: BinaryIO) -> Iterator[TextIO]:
    """The stream as text, with its line ends unchanged. Byte-order marks are the caller's to drop."""
    encoding = _encoding(path, stream)
    stream.seek(0)
    with io.TextIOWrapper(stream, encoding, newline="") as source:
        try:
            yield source
        except UnicodeDecodeError:
            raise _damaged(path, stream, encoding) from None


def read_text(path: Path | str) -> str:
    """A whole text file, whatever its encoding, with nothing changed but a byte-order mark dropped."""
    with open_binary(path) as stream, decoded(path, stream) as source:
        return source.read().lstrip("\ufeff")


def _encoding(path: Path | str, stream: BinaryIO) -> str:
    stream.seek(0)
    head = stream.read(_CHUNK)
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    for signatures, what in _OTHER_FORMATS.items():
        if head.startswith(signatures):
            raise UserError(f"{path} is {what}.")
    if Path(path).suffix.lower() in (".pkl", ".pickle"):
        raise UserError(f"{path} is {_PICKLE}.")
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > 1 + len(head) // 200:
        if max(even, odd) > 2 * min(even, odd):
            return "utf-16-be" if even > odd else "utf-16-le"
        if even + odd > len(head) // 10:
            raise UserError(f"{path} is not a text file. Save it as UTF-8 text.")
    stream.seek(0)
    sample = _beyond_ascii(stream)
    if _decodes(sample, "utf-8"):
        return "utf-8"
    return _legacy_encoding(path, sample)


def _beyond_ascii(stream: BinaryIO) -> bytes:
    """The first stretches that can tell encodings apart, however far into the file they are."""
    chunks: list[bytes] = []
    while len(chunks) < _CHUNKS_JUDGED and (chunk := stream.read(_CHUNK)):
        # Ending at a line end keeps the last character whole.
        chunk += stream.readline()
        if not chunk.isascii():
            chunks.append(chunk)
    return b"".join(chunks)


def _decodes(sample: bytes, encoding: str) -> bool:
    try:
        sample.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True


def _legacy_encoding(path: Path | str, sample: bytes) -> str:
    """Nearly any bytes decode as GB18030, so the text has to look right as well.

    Where nothing fits the answer is UTF-8, and reading then stops at the first bad byte.
    """
    sample = sample[: 16 * _CHUNK]
    runs = re.findall(rb"[\x80-\xff]+", sample)
    high = sum(map(len, runs))
    as_utf8 = sample.decode("utf-8", "ignore")
    valid = len(re.sub("[\x00-\x7f]+", "", as_utf8).encode())
    everyday = "[\xa0-\xff\u2010-\u20ac\u3000-\u30ff\u4e00-\u9fff\uff01-\uff5e\U0001f300-\U0001faff]"
    likely = len("".join(re.findall(everyday, as_utf8)).encode())
    if valid >= 0.8 * high:
        return "utf-8"
    # The group holds the four-byte forms, and GB2312's punctuation, accents and commonest characters.
    characters = re.findall(
        rb"([\xa1-\xa3\xa8\xb0-\xd7][\xa1-\xfe]|[\x81-\x98][0-9][\x81-\xfe][0-9])|[\x81-\xfe].", sample, re.S
    )
    common = sum(map(bool, characters)) / max(len(characters), 1)
    # The more of it reads as UTF-8, the more is asked of it as Chinese. Short texts do both by chance.
    if (common >= 0.45 and likely < 0.3 * high) or (common >= 0.9 and high > 7 * len(runs)):
        return "gb18030"
    # Western text has its accents and curly quotes one at a time, among ASCII letters.
    if not likely and high <= 1.5 * len(runs) and _decodes(sample, "cp1252"):
        notice_once(
            f"{path} is not UTF-8, and was read as Windows-1252. If accents look wrong, save it as UTF-8."
        )
        return "cp1252"
    return "utf-8"


def _damaged(path: Path | str, stream: BinaryIO, encoding: str) -> UserError:
    stream.seek(0)
    decoder = codecs.getincrementaldecoder(encoding)()
    line = column = 1
    searching = True
    while searching:
        chunk = stream.read(_CHUNK)
        try:
            good, searching = decoder.decode(chunk, final=not chunk), bool(chunk)
        except UnicodeDecodeError as error:
            good, searching = error.object[: error.start].decode(encoding, "replace"), False
        line += good.count("\n")
        column = len(good) - good.rfind("\n") if "\n" in good else column + len(good)
    return UserError(
        f"{path}, line {line}, column {column}: this is not valid {encoding.upper()}. The file is damaged "
        "there, or is in an encoding that cannot be recognised. Retype that place, or save the file as UTF-8."
    )
