"""The `tokenize` and `retrieve` steps: for each question, the best articles published before its date."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from ... import tables
from ...language import tokens
from ...messages import Faults, UserError, count, notice
from ...news.build import changed_source, notice_stale, stamp, starts_with, update_index
from ...news.index import FORMAT_VERSION, MARK, Index, Query, search, unusable
from ...tables import DateOrder
from .questions import in_place_of_pickle

_BEST = 10
_FORMAT = "newseval tokenized questions"
_QUESTIONS_MARK = tables.json_bytes({"format": _FORMAT})[:-1]
_COLUMNS = {"question": ("问题",), "date": ("resolution_date", "日期")}

Question = Mapping[str, Any]
"""A row that has a `question`, and a `date` as YYYY-MM-DD."""


def tokenize_news(
    news: Path, output: Path, *, date_order: DateOrder | None = None, strict: bool = True
) -> Path:
    """Bring `<output>/<stem>_tokenized.index` up to date, and give that path."""
    _refuse_tokenized(news, MARK)
    update_index(news, path := output / f"{news.stem}_tokenized.index", date_order, strict)
    return path


def tokenize_questions(source: Path, output: Path, *, date_order: DateOrder | None = None) -> Path:
    """Write `<output>/<stem>_tokenized.json`, and give that path."""
    _refuse_tokenized(source, _QUESTIONS_MARK)
    _write_tokenized(source, path := output / f"{source.stem}_tokenized.json", date_order)
    return path


def retrieve(
    news_path: Path,
    question_path: Path,
    output: Path,
    cutoff: date,
    *,
    dynamic: bool,
    date_order: DateOrder | None = None,
) -> Path:
    """Write `<output>/cutoff_<cutoff>/rag_{before,after}_<questions>.jsonl`, and give that path.

    `dynamic` takes the questions dated up to the cutoff (`before`), and otherwise those past it (`after`).
    Where there are none, the file is empty. Either input is a plain file or what `tokenize` made of it;
    plain news is indexed into `output`, and a stale index is built again.
    """
    question_path = in_place_of_pickle(question_path, ".json", "tokenize")
    every = _open_questions(question_path, date_order)
    index = _open_index(in_place_of_pickle(news_path, ".index", "tokenize"), output, date_order)
    questions = [question for question in every if (question["date"] <= str(cutoff)) == dynamic]

    before, after = f"on or before {cutoff}", f"after {cutoff}"
    done, other, flag = (before, after, "without") if dynamic else (after, before, "with")
    name = f"rag_{'before' if dynamic else 'after'}_{question_path.stem.removesuffix('_tokenized')}.jsonl"
    path = output / f"cutoff_{cutoff}" / name
    with tables.atomic(path) as temporary, temporary.open("wb") as file:
        for question, news in zip(questions, _search(index, questions, cutoff), strict=True):
            file.write(b'%s,"retrieved_news":%s}\n' % (tables.json_bytes(question)[:-1], news))
    notice(f"Retrieved news for {count(len(questions), 'question')} dated {done}.")
    if left := len(every) - len(questions):
        notice(f"Left {count(left, 'question')} dated {other} for a run {flag} --dynamic_cutoff.")
    return path


def news_for(index_path: Path, questions: Sequence[Question], cutoff: date | None) -> list[Any]:
    """The `retrieved_news` of each."""
    return [*map(json.loads, _search(Index(index_path), questions, cutoff))]


def _search(index: Index, questions: Sequence[Question], cutoff: date | None) -> Iterator[bytes]:
    queries = []
    for question in questions:
        day = date.fromisoformat(question["date"])
        visible = index.articles_before(min(day.toordinal() - 1, (cutoff or day).toordinal()))
        queries.append(Query(_terms(question), visible))
    if blind := sum(not query.visible for query in queries):
        notice(f"No article is visible to {count(blind, 'question')}, kept with empty lists.")
    return search(index, queries, _BEST)


def _terms(question: Question) -> list[str]:
    return tokens(tables.text(question["question"]))


def _refuse_tokenized(path: Path, mark: bytes) -> None:
    if starts_with(path, mark):
        raise UserError(f"{path} is tokenized already. Give it to `retrieve`, or give the plain file here.")


def _open_index(path: Path, output: Path, date_order: DateOrder | None) -> Index:
    """The index at `path`, or that of the plain news at `path`, brought up to date with its source."""
    if starts_with(path, _QUESTIONS_MARK):
        raise UserError(f"{path} holds questions. Give it as --question_path, and news as --news_path.")
    if path.suffix != ".index" and not starts_with(path, MARK):
        return Index(tokenize_news(path, output, date_order=date_order))
    recorded = Index(path).source
    if source := changed_source(path, recorded):
        update_index(source, path, recorded["date_order"] or date_order)
    return Index(path)


def _open_questions(path: Path, date_order: DateOrder | None) -> list[Question]:
    """The questions of a plain or a tokenized file. A stale tokenized file is written again."""
    if starts_with(path, MARK):
        raise UserError(f"{path} is a news index. Give it as --news_path, and questions as --question_path.")
    if not starts_with(path, _QUESTIONS_MARK):
        return _read_plain(path, date_order)
    try:
        document = json.loads(path.read_bytes())
        if (version := document["format_version"]) != FORMAT_VERSION:
            raise unusable(path, version)
        questions, recorded = [row["columns"] for row in document["questions"]], document["source"]
    except (KeyError, TypeError, ValueError):
        raise unusable(path) from None
    if source := changed_source(path, recorded):
        notice_stale(path, source)
        return _write_tokenized(source, path, recorded["date_order"] or date_order)
    return questions


def _read_plain(path: Path, date_order: DateOrder | None) -> list[Question]:
    rows = tables.read_rows(path, _COLUMNS, required=("question", "date"))
    faults = Faults(path)
    for row in rows:
        if not tables.text(row.values.get("question")).strip():
            faults.add(row.place, "the question is empty; write it, or remove the row")
    days = tables.read_dates(path, [(row.place, row.values.get("date")) for row in rows], date_order, faults)
    return [
        tables.savable({name: cell for name, cell in row.values.items() if name != "retrieved_news"})
        | {"date": day.isoformat()}
        for row, day in zip(rows, days, strict=True)
    ]


def _write_tokenized(source: Path, path: Path, date_order: DateOrder | None) -> list[Question]:
    """Tokenize the questions in `source`, and save them at `path`. Only `columns` is read back."""
    recorded = stamp(source, path, date_order)
    questions = _read_plain(source, date_order)
    rows = [{"tokens": _terms(question), "columns": question} for question in questions]
    document = {"format": _FORMAT, "format_version": FORMAT_VERSION, "source": recorded, "questions": rows}
    tables.write_bytes(path, tables.json_bytes(document) + b"\n")
    return questions
