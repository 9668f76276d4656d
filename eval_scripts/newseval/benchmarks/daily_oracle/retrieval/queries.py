"""Question files as retrieval sees them: a date, the question's terms, and columns to pass along."""

from __future__ import annotations

from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from .... import files, paths
from ....errors import Faults, UserError
from ..news import DateOrder
from .index import FORMAT_VERSION
from .tokens import tokens

_FORMAT = "newseval tokenized questions"
MARK = files.json_bytes({"format": _FORMAT})[:-1]

_COLUMNS = {"question": ("问题",), "date": ("resolution_date", "日期")}


class Question(NamedTuple):
    """`columns` is the question's row, with its date as YYYY-MM-DD."""

    date: date
    tokens: list[str]
    columns: dict[str, Any]


def read_plain(path: Path, date_order: DateOrder | None) -> list[Question]:
    rows = files.read_rows(path, _COLUMNS, required=("question", "date"))
    faults = Faults(path)
    for row in rows:
        if not files.text(row.values.get("question")).strip():
            faults.add(row.place, "the question is empty; write it, or remove the row")
    try:
        days = files.read_dates(path, [(row.place, row.values.get("date")) for row in rows], date_order)
    except UserError as bad_dates:
        try:
            faults.raise_if_any()
        except UserError as both:
            raise UserError(f"{both}\n{bad_dates}") from None
        raise
    faults.raise_if_any()
    return [_question(row.values, day) for row, day in zip(rows, days, strict=True)]


def _question(values: dict[str, Any], day: date) -> Question:
    columns = {name: _as_json(value) for name, value in values.items() if name != "retrieved_news"}
    return Question(day, tokens(files.text(values["question"])), {**columns, "date": day.isoformat()})


def _as_json(value: Any) -> Any:
    """A cell as it is, or as text where JSON has no form for it: a spreadsheet's date, or NaN."""
    if not isinstance(value, str):
        try:
            files.json_bytes(value)
        except (TypeError, ValueError):
            return files.text(value)
    return value


def write_tokenized(path: Path, questions: list[Question], source: dict[str, Any]) -> None:
    rows = [{"tokens": question.tokens, "columns": question.columns} for question in questions]
    document = {"format": _FORMAT, "format_version": FORMAT_VERSION, "source": source, "questions": rows}
    files.write_bytes(path, files.json_bytes(document) + b"\n")


def read_tokenized(path: Path) -> tuple[list[Question], dict[str, Any]]:
    """The questions, and the stamp of the file that they came from."""
    problem = "is damaged or incomplete"
    try:
        document = files.read_json(path)
        if (version := document["format_version"]) == FORMAT_VERSION:
            return [
                Question(date.fromisoformat(row["columns"]["date"]), row["tokens"], row["columns"])
                for row in document["questions"]
            ], document["source"]
        problem = f"has format version {version}, and this program reads {FORMAT_VERSION}"
    except (UserError, KeyError, TypeError, ValueError):
        pass
    raise UserError(f"{path} {problem}. Run `{paths.command('oracle')} tokenize` on the questions again.")
