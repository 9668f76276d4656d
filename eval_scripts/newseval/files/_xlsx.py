"""Reading and writing workbooks."""

from __future__ import annotations

import datetime
import io
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import UserError
from ..notices import notice_once
from ._columns import Columns, is_blank
from ._values import text
from ._write import atomic

_UNPACKED_LIMIT = 4 << 30
_SAMPLE_ROWS = 200
_CELL_LIMIT = 32_767
_ROW_LIMIT = 1_048_576
_CUT = " … [cut: too long for a spreadsheet cell]"
# A workbook stores a character that XML cannot hold as _x000D_, and a literal "_x" as _x005F_x.
_NEEDS_ESCAPE = "[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})"
_ESCAPED = "_x(00[01][0-9A-Fa-f]|005[Ff]|FFF[EF])_"


def sheet_rows(path: Path | str, stream: BinaryIO, columns: Columns) -> list[tuple[int, list[Any]]]:
    """The header and the rows below it, from the sheet that has the columns."""
    try:
        with warnings.catch_warnings():
            # openpyxl warns of every feature that it would lose on saving.
            warnings.simplefilter("ignore")
            return _read(path, stream, columns)
    except (UserError, MemoryError):
        raise
    except Exception:
        # A damaged workbook fails anywhere in zipfile, the XML parser or openpyxl.
        raise UserError(
            f"{path} is damaged, or is not an xlsx workbook. Unpack it if it is a zip archive; "
            "otherwise open it in a spreadsheet and save it as .xlsx or CSV."
        ) from None


def _read(path: Path | str, stream: BinaryIO, columns: Columns) -> list[tuple[int, list[Any]]]:
    import zipfile

    from openpyxl import load_workbook

    if sum(member.file_size for member in zipfile.ZipFile(stream).infolist()) > _UNPACKED_LIMIT:
        raise UserError(f"{path} unpacks to more than 4 GiB. Save it as CSV, which has no limit.")
    chosen = _choose(path, load_workbook(stream, read_only=True, data_only=True).worksheets, columns)
    if chosen is None:
        return []
    sheet, header = chosen
    rows = _cells(sheet)
    # openpyxl's fast mode has no public way to tell of formulas or merged cells.
    with sheet._get_source() as part:
        xml = part.read()
    if re.search(rb"<(\w+:)?f[ >]", xml):
        _restore_formulas(rows, sheet, load_workbook(stream, read_only=True)[sheet.title])
    for area in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        _fill_down(rows, area.decode(), header)
    return list(enumerate(rows, 1))[header:]


def _choose(path: Path | str, sheets: Sequence[Any], columns: Columns) -> tuple[Any, int] | None:
    candidates = []
    for sheet in sheets:
        sample = _cells(sheet, _SAMPLE_ROWS)
        header = columns.header_index(sample)
        if header is not None:
            required, known = columns.fit(sample[header])
            filled = not all(map(is_blank, sample[header + 1 :]))
            merit = (required, known > 0, filled, sheet.sheet_state == "visible", known)
            candidates.append((merit, sheet, header))
    if not candidates:
        return None
    best, sheet, header = max(candidates, key=lambda candidate: candidate[0])
    rivals = [repr(other.title) for merit, other, _ in candidates if merit == best and other is not sheet]
    if rivals and best[1]:
        notice_once(
            f"{path}: only the sheet {sheet.title!r} was read, though {', '.join(rivals)} fits as well. "
            "To use other rows, move them to that sheet."
        )
    return sheet, header


def _cells(sheet: Any, limit: int | None = None) -> list[list[Any]]:
    # Some programs record a wrong size, which would hide rows.
    sheet.reset_dimensions()
    return [list(map(_value, row)) for row in islice(sheet.iter_rows(values_only=True), limit)]


def _value(cell: Any) -> Any:
    if isinstance(cell, str) and "_x" in cell:
        return re.sub(_ESCAPED, lambda match: chr(int(match[1], 16)), cell)
    return "" if cell is None else cell


def _restore_formulas(rows: list[list[Any]], results: Any, formulas: Any) -> None:
    """Text that starts with "=" is often stored as a formula, which has no result or a failed one."""
    formulas.reset_dimensions()
    for row, shown, typed in zip(rows, results.iter_rows(), formulas.iter_rows(), strict=True):
        for n, (result, formula) in enumerate(zip(shown, typed, strict=True)):
            failed = result.data_type == "e" or (result.data_type == "n" and result.value is None)
            if failed and formula.data_type == "f" and isinstance(formula.value, str):
                row[n] = _value(formula.value)


def _fill_down(rows: list[list[Any]], area: str, header: int) -> None:
    """A cell merged over several rows belongs to each of them."""
    from openpyxl.utils import range_boundaries

    left, top, _, bottom = (bound or 1 for bound in range_boundaries(area))
    if header + 1 < top <= len(rows) and left <= len(rows[top - 1]):
        for row in rows[top:bottom]:
            if not is_blank(row):
                row.extend([""] * (left - len(row)))
                row[left - 1] = rows[top - 1][left - 1]


def write_xlsx(
    path: Path | str,
    sheets: Mapping[str, Sequence[Sequence[Any]]],
    *,
    widths: Mapping[str, float] | None = None,
) -> None:
    """A workbook whose sheets each begin with a header row. Every string is stored as text."""
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook()
    if sheets:
        book.remove(book.worksheets[0])
    bold, wrapped = Font(name="Calibri", size=11, bold=True), Alignment(wrap_text=True, vertical="top")
    for title, rows in sheets.items():
        if len(rows) > _ROW_LIMIT:
            raise UserError(
                f"{path} cannot be written: a sheet holds at most {_ROW_LIMIT:,} rows. Use fewer."
            )
        sheet = book.create_sheet(_title(title, book.sheetnames))
        sheet.freeze_panes = "A2"
        for r, row in enumerate(rows, 1):
            for c, value in enumerate(row, 1):
                cell = sheet.cell(r, c, _storable(value))
                if isinstance(cell.value, str):
                    cell.data_type = "s"
                    if cell.value.startswith(("=", "+", "-", "@")):
                        # This keeps it text even after the user edits the cell.
                        cell.quotePrefix = True
                cell.alignment = wrapped
                if r == 1:
                    cell.font = bold
                    width = (widths or {}).get(text(value)) or _width(rows, c - 1)
                    sheet.column_dimensions[get_column_letter(c)].width = width
    # A zip file that meets a full disk prints a second error when it is collected, so build it in memory.
    buffer = io.BytesIO()
    with atomic(path) as temporary:
        book.save(buffer)
        temporary.write_bytes(buffer.getvalue())


def _title(wanted: str, taken: Sequence[str]) -> str:
    """Excel allows 31 characters, bars some, and ignores case."""
    base = title = re.sub("[][\\\\/:*?\x00-\x1f\ud800-\udfff]", "-", wanted)[:31].strip("'") or "Sheet"
    n = 1
    while title.lower() in map(str.lower, taken):
        n += 1
        title = f"{base[:25]} ({n})"
    return title


def _width(rows: Sequence[Sequence[Any]], column: int) -> float:
    cells = [text(row[column])[:60] for row in rows[:_SAMPLE_ROWS] if column < len(row)]
    # A Chinese character is twice as wide as a letter, and takes two bytes in GB18030.
    return min(60, max(8, *(len(cell.encode("gb18030", "replace")) + 2 for cell in cells)))


def _storable(value: Any) -> Any:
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
