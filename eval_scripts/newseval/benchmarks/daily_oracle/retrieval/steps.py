"""The `tokenize` and `retrieve` steps."""

from __future__ import annotations

import os
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from .... import files, paths
from ....errors import UserError
from ....notices import count, notice
from ..news import DateOrder, NewsReader
from . import queries, sources
from .index import MARK, Index, UnusableIndex
from .queries import Question
from .search import Hits, Query, search

_BEST = 10
_TOKENIZED = "_tokenized"
_INDEX_SUFFIX = ".index"
_QUESTIONS_SUFFIX = ".json"
_RETRIEVED_COLUMNS = ("url", "source_domain", "date", "title", "text")
_WRITE_BUFFER = 1 << 20


def tokenize_news(
    news_path: Path, output: Path, *, date_order: DateOrder | None = None, strict: bool = True
) -> Path:
    """Index a news file as `<output>/<stem>_tokenized.index`, unless that is up to date. Gives that path.

    Unless `strict`, a row whose date cannot be read is left out with a notice.
    A large file is read by spawned processes, so the calling script needs its `__main__` guard.
    """
    _refuse_tokenized(news_path, MARK)
    path = output / f"{news_path.stem}{_TOKENIZED}{_INDEX_SUFFIX}"
    with suppress(UnusableIndex, OSError):
        recorded = Index(path).source
        if date_order in (None, recorded["date_order"]):
            if sources.is_unchanged(news_path, recorded):
                notice(f"{path} is up to date with {news_path}.")
                return path
            if _extend(news_path, path, recorded):
                return path
        _tell_stale(path, news_path)
    _build(news_path, path, date_order, strict)
    return path


def tokenize_questions(question_path: Path, output: Path, *, date_order: DateOrder | None = None) -> Path:
    """Write `<output>/<stem>_tokenized.json`, and give that path."""
    _refuse_tokenized(question_path, queries.MARK)
    path = output / f"{question_path.stem}{_TOKENIZED}{_QUESTIONS_SUFFIX}"
    source = sources.stamp(question_path, path, date_order)
    queries.write_tokenized(path, queries.read_plain(question_path, date_order), source)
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
    question_path = sources.in_place_of_pickle(question_path, _QUESTIONS_SUFFIX, "tokenize")
    news_path = sources.in_place_of_pickle(news_path, _INDEX_SUFFIX, "tokenize")
    every = _questions(question_path, date_order)
    index = _index(news_path, output, date_order)

    questions = [question for question in every if (question.date <= cutoff) == dynamic]
    asked = [
        Query(question.tokens, index.articles_before(min(question.date.toordinal() - 1, cutoff.toordinal())))
        for question in questions
    ]
    found = search(index, asked, _BEST)

    name = f"rag_{'before' if dynamic else 'after'}_{question_path.stem.removesuffix(_TOKENIZED)}.jsonl"
    path = output / f"cutoff_{cutoff}" / name
    with files.atomic(path) as temporary, temporary.open("wb", _WRITE_BUFFER) as file:
        for question, hits in zip(questions, found, strict=True):
            file.writelines(_line(index, question, hits))
    _tell_counts(asked, len(every) - len(questions), cutoff, dynamic)
    return path


def _refuse_tokenized(path: Path, mark: bytes) -> None:
    if sources.starts_with(path, mark):
        raise UserError(f"{path} is tokenized already. Give it to `retrieve`, or give the plain file here.")


def _build(news_path: Path, path: Path, date_order: DateOrder | None, strict: bool = True) -> None:
    # Most runs of `retrieve` build nothing, and are quick enough for these imports to show.
    from .build import build_index

    reader = NewsReader(news_path, date_order) if strict else NewsReader(news_path, date_order, needed=None)
    build_index(reader, path, sources.stamp(news_path, path, date_order))


def _extend(news_path: Path, path: Path, recorded: dict[str, Any]) -> bool:
    from ._extend import extend_index

    return extend_index(news_path, path, recorded)


def _tell_stale(derived: Path, source: Path) -> None:
    notice(f"{derived} no longer matches {source}, and is made again.")


def _changed_source(derived: Path, recorded: dict[str, Any]) -> Path | None:
    """The file that `derived` was made from, if it is still there and now holds something else."""
    source = sources.source_of(derived, recorded)
    if recorded["stat"] is None or not os.path.isfile(source) or sources.is_unchanged(source, recorded):
        return None
    return source


def _questions(path: Path, date_order: DateOrder | None) -> list[Question]:
    if sources.starts_with(path, MARK):
        raise UserError(f"{path} is a news index. Give it as --news_path, and questions as --question_path.")
    if not sources.starts_with(path, queries.MARK):
        return queries.read_plain(path, date_order)
    questions, recorded = queries.read_tokenized(path)
    if source := _changed_source(path, recorded):
        _tell_stale(path, source)
        date_order = recorded["date_order"] or date_order
        stamp = sources.stamp(source, path, date_order)
        questions = queries.read_plain(source, date_order)
        queries.write_tokenized(path, questions, stamp)
    return questions


def _index(path: Path, output: Path, date_order: DateOrder | None) -> Index:
    if sources.starts_with(path, queries.MARK):
        raise UserError(f"{path} holds questions. Give it as --question_path, and news as --news_path.")
    if path.suffix != _INDEX_SUFFIX and not sources.starts_with(path, MARK):
        return Index(tokenize_news(path, output, date_order=date_order))
    remedy = f"Run `{paths.command('oracle')} tokenize` on the news"
    try:
        recorded = Index(path).source
    except UnusableIndex as problem:
        raise UserError(f"{path} {problem}. {remedy} again.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. {remedy}, or check the path.") from None
    if (source := _changed_source(path, recorded)) and not _extend(source, path, recorded):
        _tell_stale(path, source)
        _build(source, path, recorded["date_order"] or date_order)
    return Index(path)


def _line(index: Index, question: Question, hits: Hits) -> list[bytes]:
    """The pieces of a result's line. The index holds JSON, so no article is decoded or encoded here."""
    columns = index.json_columns(hits.articles)
    pieces = [files.json_bytes(question.columns)[:-1], b',"retrieved_news":{']
    for name in _RETRIEVED_COLUMNS:
        pieces += (b'"%s":[' % name.encode(), b",".join(columns[name]), b"],")
    return [*pieces, b'"score":', files.json_bytes(hits.scores), b"}}\n"]


def _tell_counts(asked: list[Query], left: int, cutoff: date, dynamic: bool) -> None:
    before, after = f"on or before {cutoff}", f"after {cutoff}"
    done, other, flag = (before, after, "without") if dynamic else (after, before, "with")
    notice(f"Retrieved news for {count(len(asked), 'question')} dated {done}.")
    if left:
        notice(f"Left {count(left, 'question')} dated {other} for a run {flag} --dynamic_cutoff.")
    if blind := sum(not query.visible for query in asked):
        notice(f"No article is visible to {count(blind, 'question')}, kept with empty lists.")
