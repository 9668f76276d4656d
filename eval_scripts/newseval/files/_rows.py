"""Rows from any file that users bring. The content decides the format, and the suffix breaks ties."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import Faults, UserError
from ._columns import Columns
from ._csv import csv_rows
from ._encoding import decoded, open_binary
from ._json import json_records, opening
from ._table import table_records
from ._xlsx import sheet_rows


@dataclass(slots=True)
class Row:
    """One record, and where the user would find it: "row 7", "line 3" or "item 2"."""

    place: str
    values: dict[str, Any]


def iter_rows(
    path: Path | str, columns: Mapping[str, Sequence[str]], *, required: Sequence[str] = ()
) -> Iterator[Row]:
    """The rows of a JSON, JSON Lines, CSV, TSV or xlsx file. CSV and JSON Lines are streamed.

    `columns` maps each canonical name to its other spellings, the preferred first. Broken rows are
    raised together after the last good one, so exhaust the iterator before acting on what it gave.
    """
    known, faults = Columns(columns, required), Faults(path)
    empty = True
    for place, values in _records(path, known, faults):
        empty = False
        yield Row(place, values)
    lacking = known.lacking()
    try:
        faults.raise_if_any()
    except UserError as error:
        raise UserError(f"{error}\nIt also {lacking}" if lacking else str(error)) from None
    if lacking:
        raise UserError(f"{path} {lacking}")
    if empty:
        raise UserError(f"{path} has no rows. Add at least one, or give another file.")


def read_rows(
    path: Path | str, columns: Mapping[str, Sequence[str]], *, required: Sequence[str] = ()
) -> list[Row]:
    """All of `iter_rows`, or an error that lists every fault."""
    return list(iter_rows(path, columns, required=required))


def _records(path: Path | str, columns: Columns, faults: Faults) -> Iterator[tuple[str, dict[str, Any]]]:
    with open_binary(path) as stream:
        if stream.read(4) == b"PK\x03\x04":
            yield from table_records(path, sheet_rows(path, stream, columns), columns, faults)
            return
        with decoded(path, stream) as source:
            head = opening(source)
            if re.match(r"<(!doctype|html|\?xml|table)", head, re.IGNORECASE):
                raise UserError(f"{path} is a web page or XML. Download the raw file, or save it as .xlsx.")
            if _is_json(path, head):
                yield from json_records(path, source, columns, faults)
            else:
                yield from table_records(path, csv_rows(source, columns, faults), columns, faults)


def _is_json(path: Path | str, head: str) -> bool:
    if re.match(r'\{\s*"|\[\s*[{\]]', head):
        return True
    return Path(path).suffix.lower() in (".json", ".jsonl", ".ndjson")
