"""What `generate` makes of an article, the file that keeps a day's drafts, and the `clean` step."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import NonNegativeInt, TypeAdapter

from ... import tables
from ...config import Settings
from ...core.records import digest, folded
from ...messages import UserError, check_format, count, notice
from ...news.articles import Article
from ...paths import command
from .questions import CHOICES, LETTERS, Languages, Limits

Selection = Literal["random", "selected"]
Day = tuple[date, Selection]

_FORMAT_VERSION = 1
_ARTICLE_COLUMNS = ("title", "text", "summary", "keypoint", "url", "source_domain")
_SHARED_COLUMNS = ("answer", "date", "article_selection", *_ARTICLE_COLUMNS, "qa_filter", "total_points")
_COLUMNS = {"tf": ("question", *_SHARED_COLUMNS), "mc": ("question", *CHOICES, *_SHARED_COLUMNS)}


@dataclass
class Question:
    """`answer` is Yes or No, or the right option's text. `review` has each criterion's points."""

    type: Literal["tf", "mc"]
    question: str
    answer: str
    wrong_options: list[str] = field(default_factory=list)
    review: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    category: str = ""


@dataclass
class Draft:
    """`status` is `unfinished` while running again could take it further, and `dropped` once it cannot."""

    article: Article
    selection: Selection
    status: Literal["unfinished", "dropped", "done"] = "unfinished"
    problem: str = ""
    summary: str = ""
    keypoint: str = ""
    questions: list[Question] = field(default_factory=list)
    models: dict[str, str] = field(default_factory=dict)
    samples: dict[str, int] = field(default_factory=dict)
    """For each call, how many of its replies were unusable and have been set aside."""
    calls: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The model, tokens and price of each call made for it, those set aside included."""

    @property
    def day(self) -> Day:
        """The drafts that share this are made and saved together."""
        return self.article.date, self.selection

    @property
    def unusable_call(self) -> str:
        """The call whose reply could not be used, if that is why the article was dropped."""
        call, colon, _ = self.problem.partition(":")
        return call if colon and self.status == "dropped" else ""


def by_day(drafts: Iterable[Draft]) -> dict[Day, list[Draft]]:
    days = defaultdict(list)
    for draft in drafts:
        days[draft.day].append(draft)
    return dict(days)


def write_drafts(folder: Path, drafts: Iterable[Draft]) -> list[Path]:
    """A file for each day: `<folder>/<date>/questions_<selection>.json`."""
    paths = []
    for (day, selection), own in by_day(drafts).items():
        paths.append(path := folder / day.isoformat() / f"questions_{selection}.json")
        if all(draft.status == "unfinished" for draft in own) and any(
            saved.selection == selection and saved.status == "done" for saved in read_drafts(folder, day, day)
        ):
            notice(f"No article of that day was finished, so {path} stays as it was.")
            continue
        rows = [asdict(draft) | {"article": draft.article.row()} for draft in own]
        tables.write_json(path, {"format_version": _FORMAT_VERSION, "articles": rows})
    return paths


def read_drafts(folder: Path, start: date = date.min, end: date = date.max) -> list[Draft]:
    """The drafts of those days from `start` to `end` that have any, oldest first."""
    adapter, drafts = TypeAdapter(list[Draft]), []
    names = {f"questions_{selection}.json" for selection in get_args(Selection)}
    for path in sorted(folder.glob("????-??-??/questions_*.json")):
        if path.name not in names or not start.isoformat() <= path.parent.name <= end.isoformat():
            continue
        saved = tables.read_json(path, own=True)
        try:
            check_format(path, saved["format_version"], _FORMAT_VERSION)
            drafts += adapter.validate_python(saved["articles"])
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{path} is damaged. Remove it and run `{command('oracle')} generate` for that day again; "
                "the journal restores it unpaid."
            ) from None
    return drafts


@dataclass(frozen=True)
class Cleaned:
    rows: dict[str, list[dict[str, Any]]]
    """By type, the questions that were kept, oldest first."""
    removed: dict[str, int]
    """How many questions each rule removed. One that breaks several counts under the first."""

    def write(self, folder: Path, span: str) -> dict[str, Path]:
        paths = {kind: folder / f"{kind}_questions_{span}.csv" for kind in _COLUMNS}
        for kind, path in paths.items():
            category = ["category"] if any("category" in row for row in self.rows[kind]) else []
            tables.write_bytes(path, tables.csv_bytes(self.rows[kind], [*_COLUMNS[kind], *category]))
        return paths

    def __str__(self) -> str:
        tf, mc = len(self.rows["tf"]), len(self.rows["mc"])
        total = count(tf + mc + sum(self.removed.values()), "question")
        rules = "".join(f"\n  {number:>6,}  {rule}" for rule, number in self.removed.items())
        return f"Kept {tf + mc:,} of {total}: {tf:,} true/false and {mc:,} multiple choice. Removed:{rules}"


def clean(settings: Settings, drafts: Iterable[Draft], seed: int) -> Cleaned:
    """Keep the sound questions of the finished drafts, and shuffle their options."""
    least = settings.read(NonNegativeInt, "daily_oracle", "generation", "least_points")
    languages = Languages.read(settings)
    rules = (
        f"fewer than {least} of the review's 14 points",
        "no question mark",
        "a banned word",
        "options that repeat",
        "the same as an earlier question",
    )
    cleaned, seen = Cleaned({"tf": [], "mc": []}, dict.fromkeys(rules, 0)), set()
    for draft in sorted((draft for draft in drafts if draft.status == "done"), key=lambda draft: draft.day):
        for question in draft.questions:
            text, options = question.question, [question.answer, *question.wrong_options]
            # A Chinese question that is full of Latin names must not pass for English, nor the reverse.
            both = (languages.limits_for(draft.article.text), languages.limits_for(text))
            broken = (
                sum(question.review.values()) < least,
                not any(mark in text for limits in both for mark in limits.question_marks),
                any(_has_banned_word(text, limits) for limits in both),
                question.type == "mc" and not len(options) == len(set(map(folded, options))) == len(LETTERS),
                folded(text) in seen,
            )
            if any(broken):
                cleaned.removed[rules[broken.index(True)]] += 1
            else:
                seen.add(folded(text))
                cleaned.rows[question.type].append(_row(draft, question, seed))
    return cleaned


def _has_banned_word(question: str, limits: Limits) -> bool:
    """Only the word itself is banned: not `particle`, `articles of impeachment` or a treaty's `Article 5`."""
    question = re.sub(r"(?i:\barticle) (?:\d+|[IVX]+\b|of impeachment)", "", question)
    patterns = (
        rf"(?<![a-z]){re.escape(word)}(?![a-z])" if word.isascii() else re.escape(word)
        for word in limits.banned_in_question
    )
    return any(re.search(pattern, question, re.IGNORECASE) for pattern in patterns)


def _row(draft: Draft, question: Question, seed: int) -> dict[str, Any]:
    row = {
        **draft.article.row(),
        "question": question.question,
        "answer": question.answer,
        "article_selection": draft.selection,
        "summary": draft.summary,
        "keypoint": draft.keypoint,
        "qa_filter": question.review,
        "total_points": sum(question.review.values()),
    }
    if question.category:
        row["category"] = question.category
    if question.type == "mc":
        # The order depends on this question alone, so that other dates never cause it to be asked again.
        options = [question.answer, *question.wrong_options]
        options.sort(key=lambda option: digest(str(seed), question.question, option))
        row |= dict(zip(CHOICES, options, strict=True)) | {"answer": LETTERS[options.index(question.answer)]}
    return row
