"""Writing JSON, CSV and xlsx, so that a reader sees the old file or the new one, and never a part."""

from __future__ import annotations

import csv
import datetime
import errno
import io
import json
import math
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..messages import UserError
from .cells import guarded, text

_COMPACT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_ROWS_MEASURED = 200
_CELL_LIMIT = 32_767
_ROW_LIMIT = 1_048_576
_CUT = " … [cut: too long for a spreadsheet cell]"
# A workbook stores a character that XML cannot hold as _x000D_, and a literal "_x" as _x005F_x.
_NEEDS_ESCAPE = "[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})"


@contextmanager
def atomic(path: Path | str) -> Iterator[Path]:
    """Yields a temporary file that takes the place of `path` if the block ends without an error."""
    # Write through a link, rather than replace it.
    target = Path(os.path.realpath(path))
    # It lacks the target's suffix, so a search for *.json never meets a file that is still being written.
    temporary = target.parent / f".{target.stem[:40]}.{os.urandom(4).hex()}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise UserError(f"{path} cannot be written: it is a folder or a device. Give a file's path.")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
        yield temporary
        with open(temporary, "rb+") as written:
            os.fsync(written.fileno())
        # Some network drives have no permissions to set.
        with suppress(OSError):
            temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        os.replace(temporary, target)
    except OSError as error:
        # Network errors are OSErrors too, but they are the caller's to explain.
        if isinstance(error, ConnectionError | TimeoutError) or (
            error.errno is None and type(error) is not OSError
        ):
            raise
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space, and run the command again."
        else:
            remedy = "Check that its folder is one you may write to, and that no program has the file open."
        raise UserError(f"{path} cannot be written: {error.strerror or error}. {remedy}") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_bytes(path: Path | str, data: bytes) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(data)


def write_json(path: Path | str, data: Any) -> None:
    write_bytes(path, document_bytes(data))


def document_bytes(data: Any) -> bytes:
    """Indented JSON in UTF-8. NaN and infinity, which are not JSON, raise ValueError."""
    return _encoded(json.dumps(data, ensure_ascii=False, allow_nan=False, indent=2) + "\n")


def json_bytes(data: Any) -> bytes:
    """One compact line, without its line end. NaN and infinity raise ValueError."""
    return _encoded(_COMPACT.encode(data))


def jsonl_bytes(rows: Iterable[Any]) -> bytes:
    return b"".join([json_bytes(row) + b"\n" for row in rows])


def _encoded(document: str) -> bytes:
    # UTF-8 cannot hold a lone surrogate; Python's escape for one is also JSON's.
    return document.encode("utf-8", "backslashreplace")


def csv_bytes(rows: Iterable[Mapping[str, Any]], columns: Sequence[str]) -> bytes:
    """The given columns of each row, under a header. Lists and objects are written as JSON."""
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_csv_cell, columns))
    writer.writerows([_csv_cell(row.get(name)) for name in columns] for row in rows)
    content = buffer.getvalue()
    # Without a byte-order mark, Excel shows Chinese as garbage.
    return content.encode("ascii" if content.isascii() else "utf-8-sig")


def _csv_cell(value: Any) -> str:
    """UTF-8 cannot hold a lone surrogate, and pandas cuts a cell short at a NUL."""
    return guarded(re.sub("[\x00\ud800-\udfff]", "\ufffd", text(value)))


def write_xlsx(
    path: Path | str,
    sheets: Mapping[str, Sequence[Sequence[Any]]],
    *,
    widths: Mapping[str, float] | None = None,
) -> None:
    """A workbook whose sheets each begin with a header row. Every string is stored as text."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, NamedStyle
    from openpyxl.utils import get_column_letter

    book = Workbook()
    if sheets:
        book.remove(book.worksheets[0])
    # A cell takes a style by its name several times as fast as it takes a font or an alignment.
    for name in ("Header", "Body"):
        font = Font(name="Calibri", size=11, bold=name == "Header")
        book.add_named_style(NamedStyle(name, font, alignment=Alignment(wrap_text=True, vertical="top")))
    for title, rows in sheets.items():
        if len(rows) > _ROW_LIMIT:
            raise UserError(
                f"{path} cannot be written: a sheet holds at most {_ROW_LIMIT:,} rows. Use fewer."
            )
        sheet = book.create_sheet(_sheet_title(title, book.sheetnames))
        sheet.freeze_panes = "A2"
        for r, row in enumerate(rows, 1):
            for c, value in enumerate(row, 1):
                cell = sheet.cell(r, c)
                cell.style, cell.value = "Header" if r == 1 else "Body", _xlsx_cell(value)
                if isinstance(cell.value, str):
                    cell.data_type = "s"
                    if cell.value.startswith(("=", "+", "-", "@")):
                        # This keeps it text even after the user edits the cell.
                        cell.quotePrefix = True
                if r == 1:
                    width = (widths or {}).get(text(value)) or _column_width(rows, c - 1)
                    sheet.column_dimensions[get_column_letter(c)].width = width
    write_bytes(path, _xlsx_bytes(book))


def _xlsx_bytes(book: Any) -> bytes:
    """Save in memory. openpyxl would use temporary files, and print a traceback if their disk is full."""
    from zipfile import ZIP_DEFLATED, ZipFile

    from openpyxl.worksheet._writer import WorksheetWriter
    from openpyxl.writer.excel import ExcelWriter

    class Writer(ExcelWriter):
        def write_worksheet(self, ws: Any) -> None:
            sheet: Any = WorksheetWriter(ws, io.BytesIO())
            sheet.write()
            ws._drawing, ws._rels = None, sheet._rels  # noqa: SLF001
            archive.writestr(ws.path[1:], sheet.read())
            self.manifest.append(ws)

    buffer = io.BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        Writer(book, archive).write_data()
    return buffer.getvalue()


def _sheet_title(wanted: str, taken: Sequence[str]) -> str:
    """Excel allows 31 characters, bars some, and ignores case."""
    base = title = re.sub("[][\\\\/:*?\x00-\x1f\ud800-\udfff]", "-", wanted)[:31].strip("'") or "Sheet"
    n = 1
    while title.lower() in map(str.lower, taken):
        n += 1
        title = f"{base[:25]} ({n})"
    return title


def _column_width(rows: Sequence[Sequence[Any]], column: int) -> float:
    cells = [text(row[column])[:60] for row in rows[:_ROWS_MEASURED] if column < len(row)]
    # A Chinese character is twice as wide as a letter, and takes two bytes in GB18030.
    return min(60, max(8, *(len(cell.encode("gb18030", "replace")) + 2 for cell in cells)))


def _xlsx_cell(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None)
    # A spreadsheet keeps 15 digits, so a longer id is stored as text.
    if isinstance(value, datetime.date) or (isinstance(value, int) and abs(value) < 10**15):
        return value
    whole = re.sub("[\ud800-\udfff]", "\ufffd", text(value))
    keep, stored = len(whole), _escaped(whole)
    # The limit counts UTF-16 units, and openpyxl applies it to the escaped text.
    while (excess := len(stored.encode("utf-16-le")) // 2 - _CELL_LIMIT) > 0:
        keep = min(_CELL_LIMIT, keep - math.ceil(excess / len("_x0000_")))
        stored = _escaped(whole[:keep]) + _CUT
    return stored or None


def _escaped(cell: str) -> str:
    return re.sub(_NEEDS_ESCAPE, lambda match: f"_x{ord(match[0]):04X}_", cell)
