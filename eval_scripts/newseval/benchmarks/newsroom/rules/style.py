"""House style: a table of words to avoid, patterns and limits, by task and language."""

import re
from bisect import bisect
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from .... import tables
from ....language import Language, Span, sentence_spans
from ....messages import Faults, UserError, notice, notice_once
from . import is_proper, length, narrow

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
_LANGUAGES = dict.fromkeys(("en", "english", "英文", "英语"), "en")
_LANGUAGES |= dict.fromkeys(("zh", "chinese", "中文", "zhcn"), "zh")
_EVERY = ("all", "any", "*", "全部")
_SEPARATOR = re.compile(r"[;；、\n，]|,(?!\d)")
# One entry of `avoid` in quotation marks, or a run of entries with only commas between them.
_ENTRIES = re.compile(
    r"""\s*["“「]([^"“”「」]*[;；、，,][^"“”「」]*)["”」]|((?:(?!,\s*["“「])[^;；、\n，])+)|.""", re.S
)
_SUFFIX = re.compile(r"(?:Jr|Sr|Inc|Ltd|LLC|Corp|Co)\.?")
# The states as news agencies shorten them after a town, but for "Miss.", which is a title too.
_STATES_TEXT = """
Ala. Ariz. Ark. Calif. Colo. Conn. Del. Fla. Ga. Ill. Ind. Kan. Ky. La. Md. Mass. Mich. Minn. Mo. Mont. Neb.
Nev. N.H. N.J. N.M. N.Y. N.C. N.D. Okla. Ore. Pa. R.I. S.C. S.D. Tenn. Vt. Va. Wash. W.Va. Wis. Wyo.
"""
_STATES = frozenset(_STATES_TEXT.split())
# Before a suffix or a state, one of these opens a list of such words, and not a name.
_NO_NAME = re.compile(
    rf"{_SUFFIX.pattern}|.*\.|Mrs?|Ms|Dr|Junior|Senior|Company|Corporation|Incorporated|Limited"
    r"|Alabama|Alaska|Arizona|Arkansas|California|Colorado|Connecticut|Delaware|Florida|Georgia|Hawaii|Idaho"
    r"|Illinois|Indiana|Iowa|Kansas|Kentucky|Louisiana|Maine|Maryland|Massachusetts|Michigan|Minnesota"
    r"|Mississippi|Missouri|Montana|Nebraska|Nevada|New (?:Hampshire|Jersey|Mexico)|Ohio|Oklahoma|Oregon"
    r"|(?:North|South) (?:Carolina|Dakota)|Pennsylvania|Rhode Island|Tennessee|Texas|Utah|Vermont"
    r"|(?:West )?Virginia|Washington|Wisconsin|Wyoming"
)
# Abbreviations and names that are other words without their capitals. Any other entry's capitals say nothing,
# since a table may be typed in capitals, or with one in every cell.
_ALSO_WORDS = frozenset(
    ("US", "WHO", "IT", "AIDS", "ICE", "LED", "SAT", "SWIFT", "Turkey", "China", "Polish", "March", "May")
)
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

    def applies(self, task: str, language: str) -> bool:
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
        found = re.finditer(_as_word(self.value), work, flags)
        spans = (match.span() for match in found if not self._is_another_word(match[0]))
        return [span for span in spans if not _lies_within(span, allowed)]

    def _is_another_word(self, found: str) -> bool:
        """Whether an abbreviation or a name was banned, and this is an ordinary word: "us", "turkey"."""
        value = narrow(self.value)
        return value in _ALSO_WORDS and found not in (value, value.upper())


def read_style(path: Path, tasks: Collection[str]) -> list[Rule]:
    """The rules in a table. `tasks` are the names that its `task` column may hold."""
    rows = tables.read_rows(path, _COLUMNS)
    known = ", ".join(_COLUMNS)
    faults = Faults(path)
    rules: list[Rule] = []
    columns = dict.fromkeys(
        name for row in rows for name, cell in row.values.items() if tables.text(cell).strip()
    )
    if not columns.keys() & {"avoid", "pattern", *_LIMITS}:
        raise UserError(f"{path} holds no rule. Its first row names the columns, from these: {known}.")
    if unknown := [name for name in columns if name not in _COLUMNS]:
        notice(
            f"{path}: a style has no column {', '.join(map(repr, unknown))}, so that is left out. "
            f"It has: {known}."
        )
    for above, row in enumerate(rows):
        if tables.is_totals(row.values.values()) and _adds_up(row.values, rows[:above]):
            notice(f"{path}, {row.place}: left out, because it is a row of totals.")
            continue
        try:
            rules += _rules(row.values, tasks)
        except ValueError as error:
            faults.add(row.place, str(error))
    faults.raise_if_any()
    return list(dict.fromkeys(rules))


def _adds_up(row: Mapping[str, Any], above: Sequence[tables.Row]) -> bool:
    """Whether a row that opens with Total gives figures. That word may also be banned, or name a limit."""
    title, *figures = (name for name, cell in row.items() if tables.text(cell).strip().strip("-"))
    if title != "name" or not set(figures) <= set(_LIMITS):
        return bool(figures) or title != "avoid"
    for name in figures:
        column = [int(cell) for line in above if (cell := tables.label(line.values.get(name))).isdecimal()]
        if tables.label(row[name]) not in map(str, (sum(column), len(above))):
            return False
    return True


def _rules(row: Mapping[str, Any], tasks: Collection[str]) -> Iterator[Rule]:
    cell = {name: tables.text(row.get(name)).strip() for name in _COLUMNS}
    stated = [("avoid", word) for word in _avoided(cell["avoid"], cell["use"])]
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
        if (limit := tables.number(row.get(kind))) is not None:
            if limit < 1 or not limit.is_integer():
                raise ValueError(f"`{kind}` is {cell[kind]}; write a whole number of at least 1")
            stated.append((kind, str(int(limit))))
    if not stated and (cell["name"] or cell["task"] or cell["language"]):
        raise ValueError(f"there is no rule; fill in avoid, pattern or one of {', '.join(_LIMITS)}")
    for task in _chosen("task", cell["task"], {tables.label(name): name for name in tasks}):
        for language in _chosen("language", cell["language"], _LANGUAGES):
            for kind, value in stated:
                yield Rule(cell["name"] or f"{kind}: {value}", kind, value, cell["use"], task, language)


def _listed(cell: str) -> list[str]:
    return [" ".join(word.split()) for word in _SEPARATOR.split(cell) if word.strip()]


def _avoided(cell: str, use: str) -> Iterator[str]:
    """The entries of `avoid`. A comma parts two, unless it is in quotation marks or inside a name."""
    for quoted, run in _ENTRIES.findall(cell):
        if quoted:
            yield " ".join(quoted.split())
            continue
        pieces = _listed(run)
        entries = pieces[:1]
        for before, piece in pairwise(pieces):
            if _goes_with(before, piece, use):
                entries[-1] += f", {piece}"
                notice_once(
                    f"The style bans {entries[-1]!r} as one phrase. To ban each part, write a semicolon "
                    "for the comma."
                )
            else:
                entries.append(piece)
        if len(entries) > 1 and all(map(_is_name, entries)):
            notice_once(
                f"The style bans each of {' and '.join(map(repr, entries))}. If they are one phrase, "
                f"write it in quotation marks: “{run.strip()}”."
            )
        yield from entries


def _goes_with(before: str, piece: str, use: str) -> bool:
    """As in "Apple, Inc." and "Portland, Ore.", or where `use` has the same comma after the same name."""
    if not (before[0].isupper() and piece[0].isupper()):
        return False
    if use.startswith(f"{before},") or (before == "Washington" and piece.replace(".", "") == "DC"):
        return True
    return (piece in _STATES or bool(_SUFFIX.fullmatch(piece))) and not _NO_NAME.fullmatch(before)


def _is_name(phrase: str) -> bool:
    """Whether it has capitals that a sentence's first word would not have: U.S., Kyiv, Federal Reserve."""
    capitalised = re.findall(r"\b[A-Z][^\W\d_]*", phrase)
    return (len(capitalised) > 1 and not re.search("[A-Z]{3}", phrase)) or any(map(is_proper, capitalised))


def _lies_within(span: Span, others: Sequence[Span]) -> bool:
    """`others` are in order, and do not overlap."""
    before = bisect(others, span[0], key=lambda other: other[0])
    return before > 0 and span[1] <= others[before - 1][1]


def _chosen(column: str, cell: str, names: Mapping[str, str]) -> list[str]:
    typed = [word for word in _listed(cell) if tables.label(word) not in _EVERY]
    if unknown := [word for word in typed if tables.label(word) not in names]:
        choices = ", ".join(dict.fromkeys(names.values()))
        raise ValueError(f"`{column}` is {unknown[0]!r}; write one of {choices}, or leave it empty for all")
    return [names[tables.label(word)] for word in typed] or [""]


def _as_word(phrase: str) -> str:
    """Matches the phrase, and not inside a longer English word."""
    pattern = r"\s+".join(map(re.escape, narrow(phrase).replace("’", "'").split()))
    before = "(?<![A-Za-z])" if re.match("[A-Za-z]", phrase) else ""
    return before + pattern + ("(?![A-Za-z])" if re.search("[A-Za-z]$", phrase) else "")
