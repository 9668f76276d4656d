"""Graders. Each says which requests it needs, if any, and turns an answer into a score."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from numbers import Real
from string import ascii_uppercase
from types import MappingProxyType
from typing import Any

from .. import replies
from ..config import Settings
from ..messages import notice_once
from ..models.base import Model, Request, Result, Sampling
from ..models.function import fingerprint
from ..stats import Scale
from ..tables import number, text
from .records import Flag, Item, folded
from .templates import Site, TaskTemplate

JUDGE_SAMPLING = Sampling(temperature=0, max_new_tokens=1024)
# A number, between any sign and currency and any unit. 007 is a code, and so are 1e5 and v2.
_AMOUNT = re.compile(
    r"(?P<before>[-$€£¥ ]{0,4})\+?(?P<digits>(?!0\d)[.,]?\d(?:[.,'’ ]?\d){0,30}(?:e[-+]\d{1,3})?)"
    r"(?P<unit>\D*)"
)
_EXACT_DIGITS = 15
_VERSION = re.compile(r"(?i)(?<![a-z])version|版本")


@dataclass(frozen=True)
class Grade:
    """A grader's result for one answer. A score of None leaves the answer unscored.

    >>> Grade(0.0, flags=(Flag(0, 8, "style", "Avoid this word."),)).status
    'ok'
    """

    score: float | None
    status: str = "ok"
    """`ok`, or one of CAUSES."""
    flags: tuple[Flag, ...] = ()
    choice: str | None = None


class Grader(ABC):
    """Makes one metric. A rule defines `grade`, and a grader that needs a judge defines `requests` too.

    It sees only answers that have text, since the general rules settle the others.

    >>> class Short(Grader):
    ...     def grade(self, item, answer, verdicts):
    ...         return Grade(float(len(answer.split()) <= 12))
    >>> Short("short").grade({}, "Bridge closes for repairs", []).score
    1.0
    """

    scale: Scale = Scale(0, 1)
    title = title_zh = ""
    """For the report. By default they are its name."""
    is_rating = False
    """The judge gives one number on the scale, which `--weighted` can weigh."""
    columns: Sequence[str] = ()
    """The columns that every item must have."""
    sees_all_columns = True

    def __init__(self, name: str) -> None:
        self.site = Site.of_caller()
        if not isinstance(name, str) or not name.strip() or "/" in name:
            raise self.site.error(f"{name!r} cannot name a grader. Give a short name first, with no slash.")
        self.name, self.title, self.title_zh = name, self.title or name, self.title_zh or self.title or name

    @abstractmethod
    def grade(self, item: Item, answer: str, verdicts: Sequence[Result]) -> Grade:
        """`verdicts` are the judge's replies to `requests`, in their order."""

    def requests(self, item: Item, answer: str, judge: Model) -> list[Request]:
        """What to ask the judge about this answer."""
        return []

    @property
    def judged(self) -> bool:
        return type(self).requests is not Grader.requests

    @cached_property
    def version(self) -> str:
        """What decides the scores beside the item and the answer, such as the rubric's text."""
        return fingerprint(type(self))

    def under(self, settings: Settings) -> Grader:
        """This grader, ready to use the config's prompts."""
        return self

    def applies(self, item: Item) -> bool:
        """Whether it grades answers to this item. The others are left unscored."""
        return True

    def takes(self, classifier: bool) -> bool:
        """Whether it can grade under a judge of this kind."""
        return not (classifier and self.judged)

    def needs_judge(self, item: Item, answer: str) -> bool:
        return self.judged

    def readable(self, reply: str) -> bool:
        """Whether a judge's reply has the form that was asked for."""
        return True

    def second_try(self, item: Item, answer: str, request: Request, reply: Result) -> Request | None:
        """What to ask once more, after this reply to that request."""
        return None

    def prefers(self, first: Result, second: Result) -> bool:
        """Whether the second try's reply takes the place of the first."""
        return True

    @property
    def weighted_scale(self) -> Scale | None:
        """The ratings whose probabilities `--weighted` asks for."""
        return self.scale if self.is_rating else None

    def rubric(self, item: Item) -> str:
        """What a person grades on a label sheet. Empty where a person's label would add nothing."""
        return ""

    def key(self, item: Item) -> str | None:
        """The right answer, for an item that has one."""
        return None

    def fault(self, item: Item) -> str | None:
        """What is wrong with this item for this grader, worded with its remedy."""
        return None


class Check(Grader):
    """`function(item, answer)` gives a bool, a number from 0 to 1, or None for unscored.

    If it raises, the item is unscored and the error is shown once.
    """

    def __init__(self, name: str, function: Callable[[Mapping[str, Any], str], bool | float | None]) -> None:
        super().__init__(name)
        if not callable(function):
            raise self.site.error(f"Check {name!r} needs a function of the item and the answer.")
        self._function, self.version = function, fingerprint(function)

    def grade(self, item: Item, answer: str, verdicts: Sequence[Result]) -> Grade:
        value: Any = self._function(MappingProxyType(item), answer)
        value = value.item() if hasattr(value, "dtype") else value
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return Grade(None)
        if not isinstance(value, Real) or not 0 <= float(value) <= 1:
            raise ValueError(f"it gave {value!r:.60}, and must give a bool, a number from 0 to 1, or None")
        return Grade(float(value))


def _compared(typed: str, version: bool = False) -> str:
    """A key or an answer, with a number in one spelling: 80.0 is 80, and 2,5 is 2.5."""
    typed = folded(typed)
    if bold := re.fullmatch(r"\*\*([^*]+)\*\*", typed):
        typed = folded(bold[1])
    if not (amount := _AMOUNT.fullmatch(typed.replace("\u2212", "-"))):
        return typed
    digits = amount["digits"]
    if version and re.fullmatch(r"\d+\.\d*[1-9]0+", digits):
        return typed
    try:
        value = number(digits.replace(",", "") if re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits) else digits)
    except ValueError:
        return typed
    # A longer number is an id, whose last digits a float would lose.
    if value is None or value >= 10**_EXACT_DIGITS:
        return typed
    return f"{amount['before']}{value:.{_EXACT_DIGITS}g}{amount['unit']}".replace(" ", "")


class Match(Grader):
    """The answer against the key in `column`, whatever its case, width, bold type and final stop.

    Numbers match by value. In an item that speaks of a version, 1.10 is still not 1.1.
    """

    sees_all_columns = False

    def __init__(self, name: str, column: str) -> None:
        super().__init__(name)
        self._column, self.columns, self.version = column, (column,), column

    def fault(self, item: Item) -> str | None:
        return None if self.key(item) else f"{self._column} is empty. Fill in the key."

    def key(self, item: Item) -> str | None:
        return text(item[self._column]).strip()

    def grade(self, item: Item, answer: str, verdicts: Sequence[Result]) -> Grade:
        version = any(_VERSION.search(text(each)) for each in (self._column, *item.values()))
        return Grade(float(_compared(answer, version) == _compared(text(item[self._column]), version)))


class Choice(Grader):
    """The option that the answer names, against the key in `column`.

    `options` are the labels, as in `"ABCDE"` or `["true", "false", "unproven"]`. Where they name
    columns, those hold the options' texts, which are lettered from A in that order. An answer or a
    key may give the label or spell out the text.
    """

    sees_all_columns = False

    def __init__(self, name: str, column: str, options: Sequence[str] | str) -> None:
        super().__init__(name)
        self._labels = [*map(text, options)] if isinstance(options, Sequence) else []
        if not 2 <= len({*map(folded, self._labels)}) == len(self._labels) or not all(
            map(str.strip, self._labels)
        ):
            raise self.site.error(f'Choice {name!r} needs two or more different options, such as "ABCDE".')
        self._column, self.columns, self.version = column, (column,), repr([column, self._labels])

    def _options(self, item: Item) -> dict[str, str]:
        """Each option's text, by its label."""
        cells = {folded(name): text(value).strip() for name, value in item.items() if name != self._column}
        texts = [cells.get(folded(each), "") for each in self._labels]
        if not all(folded(each) in cells for each in self._labels[:2]):
            return dict.fromkeys(self._labels, "")
        short = all(len(each) == 1 for each in self._labels)
        labels = [each.upper() for each in self._labels] if short else ascii_uppercase
        return {label: option for label, option in zip(labels, texts, strict=False) if option}

    def key(self, item: Item) -> str | None:
        typed, options = text(item[self._column]), self._options(item)
        forms: tuple[Callable[[str], str], ...] = (folded, _compared)
        for form, side in product(forms, (0, 1)):
            named = [pair[0] for pair in options.items() if pair[side] and form(pair[side]) == form(typed)]
            if len(named) == 1:
                return named[0]
        return replies.read_option(typed, options)

    def fault(self, item: Item) -> str | None:
        labels = ", ".join(self._options(item))
        return None if self.key(item) else f"{self._column} must name one of the options: {labels}."

    def grade(self, item: Item, answer: str, verdicts: Sequence[Result]) -> Grade:
        choice = replies.read_option(answer, self._options(item))
        return Grade(float(choice == self.key(item)), "ok" if choice else "no_choice", choice=choice)


class Rating(Grader):
    """A judge's number on the scale."""

    is_rating = True
    sees_all_columns = False

    def read(self, reply: str) -> float | None:
        return replies.read_rating(reply, self.scale.low, self.scale.high)

    def readable(self, reply: str) -> bool:
        return self.read(reply) is not None

    def grade(self, item: Item, answer: str, verdicts: Sequence[Result]) -> Grade:
        score = self.read(verdicts[0].text)
        return Grade(score, "unreadable" if score is None else "ok")


class Rubric(Rating):
    """A judge's number on `scale`. The prompt sees every column, and the model's `{answer}`."""

    def __init__(self, name: str, prompt: str, scale: tuple[float, float] = (1, 5)) -> None:
        super().__init__(name)
        self._template = TaskTemplate(prompt, self.site)
        if "answer" not in self._template.fields:
            raise self.site.error(
                f"the prompt of {name!r} lacks {{answer}}. Add it where the answer belongs."
            )
        numbers = isinstance(scale, Sequence) and all(isinstance(each, int | float) for each in scale)
        if not (numbers and len(scale) == 2 and scale[0] < scale[1]):
            raise self.site.error("scale must be the lowest and the highest score, as in (1, 5).", "scale")
        self.scale = Scale(*scale)
        self.columns = [each for each in self._template.fields if each != "answer"]
        self.version = prompt

    def rubric(self, item: Item) -> str:
        return self._template.fill({**item, "answer": "…"})

    def requests(self, item: Item, answer: str, judge: Model) -> list[Request]:
        if "answer" in item:
            notice_once(
                f"In the prompt of {self.name!r}, {{answer}} is the model's answer. To show the judge the "
                "column answer too, rename that column."
            )
        return [Request(self._template.fill({**item, "answer": answer}), JUDGE_SAMPLING, expected_tokens=100)]
