"""Question files, ours or the publisher's, as items. No text of the source is kept but what is shown."""

from __future__ import annotations

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from ... import tables
from ...config import Settings, Where
from ...core.benchmark import Options
from ...core.records import Item, digest, folded
from ...language import language_of
from ...messages import Faults, UserError, count, notice_once
from ...paths import command
from ...tables import DateOrder

CLOSED, OPEN, GOLD = "closed-book", "open-book", "gold-article"
LETTERS = "abcd"
CHOICES = tuple(f"choice_{letter}" for letter in LETTERS)
COLUMNS = {
    "question": ("问题",),
    **{f"choice_{letter}": (f"option_{letter}", f"选项{letter}", letter) for letter in LETTERS},
    "answer": ("答案",),
    "date": ("resolution_date", "日期"),
    "category": ("类别",),
    "title": ("标题",),
    "text": ("正文",),
    "retrieved_news": (),
}

Completed = Callable[[Item, tables.Row], Item]
"""Gives an item with what else is wanted of its row. A ValueError is the row's fault."""

_ARTICLES_SHOWN = 5
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_YES_OR_NO = {
    **dict.fromkeys(("yes", "y", "true", "1", "是", "是的", "会", "对"), "Yes"),
    **dict.fromkeys(("no", "n", "false", "0", "否", "不是", "不会", "错"), "No"),
}


@dataclass(frozen=True)
class Limits:
    """What one language asks of an article (lengths in characters) and of a question."""

    longer_than: Annotated[int, Where(ge=0)]
    shorter_than: Annotated[int, Where(gt=0)]
    banned_in_title: tuple[str, ...]
    excerpt_length: Annotated[int, Where(gt=0)]
    excerpt_unit: Literal["words", "characters"]
    question_marks: tuple[str, ...]
    banned_in_question: tuple[str, ...]


@dataclass(frozen=True)
class Languages:
    """The config's `daily_oracle.languages`."""

    en: Limits
    zh: Limits

    @classmethod
    def read(cls, settings: Settings) -> Languages:
        return settings.read(cls, "daily_oracle", "languages")

    def limits_for(self, text: str) -> Limits:
        return self.zh if language_of(text) == "zh" else self.en

    def excerpt(self, text: str) -> str:
        """The start of an article, as much as a forecaster is shown, with its spacing as it is."""
        limits = self.limits_for(text)
        if limits.excerpt_unit == "characters":
            return text[: limits.excerpt_length]
        *_, rest = pieces = text.split(maxsplit=limits.excerpt_length) or [""]
        return text[: -len(rest)].rstrip() if len(pieces) > limits.excerpt_length else text


def in_place_of_pickle(path: Path, suffix: str, step: str) -> Path:
    """The file that `step` writes where the original's commands name a `.pkl` file with the same stem.

    Any other path comes back as it is.
    """
    if path.suffix.lower() not in (".pkl", ".pickle"):
        return path
    ours = path.with_suffix(suffix)
    if os.path.isfile(ours):
        return ours
    if os.path.exists(path):
        raise UserError(
            f"{path} is a pickle, which is never opened because it can run code. "
            f"Run `{command('oracle')} {step}` again: this path then finds its {ours.name}."
        )
    raise UserError(f"{ours} does not exist. Check the path, or run `{command('oracle')} {step}` first.")


def choices_of(item: Item) -> dict[str, str]:
    """The options by their letters; none for a true/false question."""
    return {name[-1]: item[name] for name in CHOICES if name in item}


def letter_of(text: str, options: Mapping[str, str]) -> str | None:
    """The one option that this text spells out, if any."""
    wanted = folded(text)
    letters = [letter for letter, option in options.items() if folded(option) == wanted]
    return letters[0] if len(letters) == 1 else None


def question_id(row: Mapping[str, Any]) -> str:
    """The same in every file and setting, and in any order of the options. The date must be YYYY-MM-DD."""
    options = sorted(folded(tables.text(row[name])) for name in CHOICES if name in row)
    return digest(row["date"], folded(tables.text(row.get("question"))), *options)


def check_range(start: date, end: date) -> None:
    if start > end:
        raise UserError(f"--start_date {start} is after --end_date {end}. Swap them.")


def in_dates(options: Options, day: str) -> bool:
    return str(options.start_date or date.min) <= day <= str(options.end_date or date.max)


def open_book(cutoff: date | None) -> str:
    return f"{OPEN}/cutoff_{cutoff}" if cutoff else OPEN


def cutoff_of(path: Path, given: date | None) -> date | None:
    """The retrieval cutoff, which `retrieve` puts in the name of the file's folder."""
    try:
        named = date.fromisoformat(path.absolute().parent.name.partition("cutoff_")[2])
    except ValueError:
        return given
    if given not in (None, named):
        raise UserError(f"{path} was retrieved with the cutoff {named}, not {given}. Drop --cutoff_date.")
    return named


def load_questions(
    path: Path, setting: str, languages: Languages, date_order: DateOrder | None, *, strict: bool = True
) -> list[Item]:
    """The file's questions, for one setting. Unless `strict`, faulty rows are left out and counted."""

    def completed(item: Item, row: tables.Row) -> Item:
        if "question" not in item:
            raise ValueError("the question is empty; write it, or remove the row")
        if item["type"] == "mc" and len(choices_of(item)) < 2:
            raise ValueError("the answer is a letter, but there are no options; fill in choice_a to choice_d")
        if setting != CLOSED:
            item["articles"] = shown_articles(row.values, setting, languages)
        return item | {"setting": setting, "place": row.place}

    # `retrieve` leaves an empty file where no question lies on its side of the cutoff.
    if path.name.startswith("rag_") and path.is_file() and not path.stat().st_size:
        raise UserError(f"{path} holds no question. Run `retrieve` again with --dynamic_cutoff, or without.")
    rows = tables.iter_rows(path, COLUMNS, required=("question", "answer", "date"))
    items, has_news = read_items(path, rows, completed, date_order, strict)
    if setting.startswith(OPEN) and not has_news:
        raise UserError(
            f"{path} has no column retrieved_news, which open-book needs. Make it with `{command('oracle')} "
            f"retrieve --news_path NEWS --question_path {path} --output_path DIR --cutoff_date YYYY-MM-DD "
            "[--dynamic_cutoff]`, and give the rag_*.jsonl file that it writes."
        )
    if setting == GOLD and not any(item["articles"] for item in items):
        raise UserError(f"{path} has no `text`, which gold-article needs. Add each question's source.")
    if setting.startswith(OPEN) and (leaking := sum(map(_sees_the_future, items))):
        notice_once(
            f"Warning: {path} shows {count(leaking, 'question')} an article from the day of its answer or "
            f"later, which may give the answer away. `{command('oracle')} retrieve` never does."
        )
    return items


def read_items(
    path: Path, rows: Iterable[tables.Row], completed: Completed, order: DateOrder | None, strict: bool = True
) -> tuple[list[Item], bool]:
    """The rows' items, and whether any row has `retrieved_news`."""
    items, dates, left_out, faults, has_news = [], [], [], Faults(path), False
    for row in rows:
        has_news |= "retrieved_news" in row.values
        try:
            items.append(completed(_item(row.values), row))
        except ValueError as problem:
            if not strict:
                left_out.append(f"{row.place}: {problem}")
                continue
            faults.add(row.place, str(problem))
        dates.append((row.place, row.values.get("date")))
    by_model = defaultdict(list)
    for item, day in zip(items, tables.read_dates(path, dates, order, faults), strict=True):
        item["date"] = day.isoformat()
        by_model[tables.text(item.get("model"))].append(item)
    if repeats := sum(map(_add_ids, by_model.values())):
        notice_once(f"{path} repeats earlier questions in {count(repeats, 'row')}. Each row counts.")
    if left_out:
        notice_once(f"{path}: left out {count(len(left_out), 'faulty row')} (the first is {left_out[0]}).")
    return items, has_news


def _item(values: Mapping[str, Any]) -> Item:
    """A row's question, options, key, type, category and article. The ValueError is worded for the user."""
    cells = {name: tables.text(values.get(name)) for name in ("question", *CHOICES, "category")}
    item: Item = {name: cell for name, cell in cells.items() if cell.strip()}
    if "category" in item:
        item["category"] = " ".join(item["category"].split())
    if source := tables.text(values.get("text")).strip() or tables.text(values.get("title")).strip():
        item["article_id"] = digest(folded(source))
    options, typed = choices_of(item), tables.label(values.get("answer")).strip("()[]'")
    if typed in tuple(LETTERS):
        if options and typed not in options:
            raise ValueError("the answer names an empty option; fill in the option, or correct the answer")
        return item | {"type": "mc", "answer": typed}
    if not options and typed in _YES_OR_NO:
        return item | {"type": "tf", "answer": _YES_OR_NO[typed]}
    if letter := letter_of(tables.text(values.get("answer")), options):
        return item | {"type": "mc", "answer": letter}
    raise ValueError("the answer must be Yes or No, or a, b, c or d where the row has options")


def shown_articles(values: Mapping[str, Any], setting: str, languages: Languages) -> list[dict[str, str]]:
    if setting == GOLD:
        found = [{"title": values.get("title"), "text": values.get("text")}]
    else:
        found = _retrieved(values.get("retrieved_news"))[:_ARTICLES_SHOWN]
    cells = ({name: tables.text(row.get(name)) for name in ("title", "date", "text")} for row in found)
    return [row | {"text": languages.excerpt(row["text"])} for row in cells if row["text"].strip()]


def _retrieved(cell: Any) -> list[dict[str, Any]]:
    """A row for each article, from the lists that `retrieve` writes."""
    if not cell:
        return []
    try:
        news = json.loads(cell) if isinstance(cell, str) else cell
        lists = {name: news[name] for name in ("text", "title", "date") if name == "text" or name in news}
        if all(isinstance(column, list) for column in lists.values()):
            return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise ValueError(
        "retrieved_news must hold lists of equal length, `text` among them; run `retrieve` again"
    )


def _sees_the_future(item: Item) -> bool:
    """Our own retrieval never allows this, but a file may come from another one."""
    days = (article["date"] for article in item["articles"])
    return any(_ISO_DAY.match(day) and day >= item["date"] for day in days)


def _add_ids(items: list[Item]) -> int:
    """Give each of one model's items its id, and count those that repeat an earlier question."""
    # A row without its question is known only by its place among the same dates and answers.
    sheet = digest(*(item["date"] + item["answer"] for item in items))
    seen: Counter[str] = Counter()
    for place, item in enumerate(items):
        first = question_id(item) if "question" in item else digest(sheet, str(place))
        item["id"] = digest(first, str(seen[first])) if seen[first] else first
        seen[first] += 1
    return len(items) - len(seen)
