"""House style: a table of words to avoid, patterns and limits, by task and language."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .... import files
from ...._sentences import Language, Span, sentence_spans
from ....errors import Faults, UserError
from ....notices import notice
from .text import length, narrow

_COLUMNS = {
    "avoid": ("banned", "banned_words", "ban", "instead_of", "禁用", "禁用词"),
    "use": ("prefer", "preferred", "preferred_form", "改用", "推荐用法"),
    "pattern": ("regex", "正则"),
    "max_words": ("最多词数",),
    "max_characters": ("max_chars", "最多字数"),
    "max_sentence_length": ("最长句",),
    "task": ("tasks", "任务"),
    "language": ("lang", "语言"),
    "name": ("名称",),
    "note": ("notes", "comment", "备注"),
}
_LIMITS = ("max_words", "max_characters", "max_sentence_length")
_LANGUAGES = {
    "en": "en",
    "english": "en",
    "英文": "en",
    "英语": "en",
    "zh": "zh",
    "chinese": "zh",
    "中文": "zh",
    "zhcn": "zh",
}
_EVERY = ("all", "any", "*", "全部")
_SEPARATOR = re.compile(r"[;；、\n，]|,(?!\d)")
_WORDING = {
    "en": {
        "avoid": 'Do not write "{value}".',
        "use": 'Write "{use}", not "{value}".',
        "pattern": "Write nothing that matches the regular expression {value}",
        "max_words": "Write at most {value} words.",
        "max_characters": "Write at most {value} characters.",
        "max_sentence_length": "Keep each sentence to {value} words.",
    },
    "zh": {
        "avoid": "不要用“{value}”。",
        "use": "用“{use}”，不用“{value}”。",
        "pattern": "不要出现符合正则表达式 {value} 的内容。",
        "max_words": "最多 {value} 个词。",
        "max_characters": "最多 {value} 字。",
        "max_sentence_length": "每句最多 {value} 字。",
    },
}


@dataclass(frozen=True)
class Rule:
    """One rule. Its fields are plain, so that a run can keep the style that it was asked to follow."""

    name: str
    kind: str  # avoid, pattern, or one of the limits
    value: str
    use: str = ""
    task: str = ""  # empty for every task
    language: str = ""

    def applies(self, task: str, language: Language) -> bool:
        return self.task in ("", task) and self.language in ("", language)

    def wording(self, language: Language) -> str:
        kind = "use" if self.use and self.kind == "avoid" else self.kind
        return _WORDING[language][kind].format(value=self.value, use=self.use)

    def breaches(self, work: str, language: Language) -> list[Span]:
        if self.kind == "pattern":
            return [match.span() for match in re.finditer(self.value, work)]
        if self.kind == "avoid":
            return self._occurrences(narrow(work).replace("’", "'"))
        if self.kind == "max_sentence_length":
            sentences = sentence_spans(work, language)
            return [span for span in sentences if length(work[slice(*span)], language) > int(self.value)]
        if self.kind == "max_words":
            size = length(work, "en")
        else:
            size = length(work, "zh") if language == "zh" else len(work)
        return [(0, len(work))] if size > int(self.value) else []

    def _occurrences(self, work: str) -> list[Span]:
        # "Internet", not "internet", is about case. "per cent", not "cent", holds what it replaces.
        flags = 0 if self.use.lower() == self.value.lower() else re.IGNORECASE
        allowed = [match.span() for match in re.finditer(_as_word(self.use), work, flags)] if self.use else []
        found = (match.span() for match in re.finditer(_as_word(self.value), work, flags))
        return [(start, end) for start, end in found if not any(a <= start and end <= b for a, b in allowed)]


def read_style(path: Path, tasks: Collection[str]) -> list[Rule]:
    """The rules in a table. `tasks` are the names that its `task` column may hold."""
    rows = files.read_rows(path, _COLUMNS)
    known = ", ".join(_COLUMNS)
    faults = Faults(path)
    rules: list[Rule] = []
    columns = dict.fromkeys(
        name for row in rows for name, cell in row.values.items() if files.text(cell).strip()
    )
    if not columns.keys() & {"avoid", "pattern", *_LIMITS}:
        raise UserError(f"{path} holds no rule. Its first row names the columns, from these: {known}.")
    if unknown := [name for name in columns if name not in _COLUMNS]:
        notice(
            f"{path}: a style has no column {', '.join(map(repr, unknown))}, so that is left out. "
            f"It has: {known}."
        )
    for row in rows:
        try:
            rules += _rules(row.values, tasks)
        except ValueError as error:
            faults.add(row.place, str(error))
    faults.raise_if_any()
    return list(dict.fromkeys(rules))


def _rules(row: Mapping[str, Any], tasks: Collection[str]) -> Iterator[Rule]:
    cell = {name: files.text(row.get(name)).strip() for name in _COLUMNS}
    stated = [("avoid", word) for word in _listed(cell["avoid"])]
    if cell["use"] and not stated and not cell["pattern"]:
        raise ValueError(f"`use` is {cell['use']!r}, but `avoid` is empty; write there what it replaces")
    if cell["pattern"]:
        try:
            re.compile(cell["pattern"])
        except re.error as error:
            raise ValueError(
                f"`pattern` is no regular expression ({error}); plain words go in `avoid`"
            ) from None
        stated.append(("pattern", cell["pattern"]))
    for kind in _LIMITS:
        if (limit := files.number(row.get(kind))) is not None:
            if limit < 1 or not limit.is_integer():
                raise ValueError(f"`{kind}` is {cell[kind]}; write a whole number of at least 1")
            stated.append((kind, str(int(limit))))
    if not stated and (cell["name"] or cell["task"] or cell["language"]):
        raise ValueError(f"there is no rule; fill in avoid, pattern or one of {', '.join(_LIMITS)}")
    for task in _chosen("task", cell["task"], {files.label(name): name for name in tasks}):
        for language in _chosen("language", cell["language"], _LANGUAGES):
            for kind, value in stated:
                yield Rule(cell["name"] or f"{kind}: {value}", kind, value, cell["use"], task, language)


def _listed(cell: str) -> list[str]:
    return [" ".join(word.split()) for word in _SEPARATOR.split(cell) if word.strip()]


def _chosen(column: str, cell: str, names: Mapping[str, str]) -> list[str]:
    typed = [word for word in _listed(cell) if files.label(word) not in _EVERY]
    if unknown := [word for word in typed if files.label(word) not in names]:
        choices = ", ".join(dict.fromkeys(names.values()))
        raise ValueError(f"`{column}` is {unknown[0]!r}; write one of {choices}, or leave it empty for all")
    return [names[files.label(word)] for word in typed] or [""]


def _as_word(phrase: str) -> str:
    """Matches the phrase, and not inside a longer English word."""
    pattern = r"\s+".join(map(re.escape, narrow(phrase).replace("’", "'").split()))
    before = "(?<![A-Za-z])" if re.match("[A-Za-z]", phrase) else ""
    return before + pattern + ("(?![A-Za-z])" if re.search("[A-Za-z]$", phrase) else "")
