"""English or Chinese, told text by text, and the limits that differ between them."""

from __future__ import annotations

import re
from typing import Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from ...settings import Settings

Language = Literal["en", "zh"]

# The Han ideographs, for use inside a character class.
HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"

_HAN_RUN = re.compile(f"[{HAN}]+")
_LATIN_WORD = re.compile("[A-Za-z]+")
_CHARACTERS_PER_WORD = 1.5


def language_of(text: str) -> Language:
    """The language that most of the words are in, so a foreign name changes nothing."""
    characters = 0 if text.isascii() else sum(map(len, _HAN_RUN.findall(text)))
    if characters and characters > _CHARACTERS_PER_WORD * len(_LATIN_WORD.findall(text)):
        return "zh"
    return "en"


class Limits(BaseModel, frozen=True):
    """What one language asks of an article (lengths in characters) and of a question."""

    longer_than: NonNegativeInt
    shorter_than: PositiveInt
    banned_in_title: tuple[str, ...]
    excerpt_length: PositiveInt
    excerpt_unit: Literal["words", "characters"]
    question_marks: tuple[str, ...]
    banned_in_question: tuple[str, ...]


class Languages(BaseModel, frozen=True):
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
