"""English or Chinese, told text by text, and the limits that differ between them."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from ... import _sentences
from ...settings import Settings

HAN = _sentences.HAN
Language = _sentences.Language
language_of = _sentences.language_of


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
