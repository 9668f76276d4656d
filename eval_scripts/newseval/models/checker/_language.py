"""Whether a text is in English, in Chinese, or in neither."""

from __future__ import annotations

import re
from typing import Literal

from ..._sentences import language_of

Language = Literal["en", "zh", "other"]

_WORD = re.compile(r"[^\W\d_]+")
_CHARACTERS_READ = 2000
_FEWEST_WORDS = 6


def language(text: str) -> Language:
    import simplemma

    if language_of(text) == "zh":
        return "zh"
    # Names say nothing about the language, and are in no dictionary.
    words = [word for word in _WORD.findall(text[:_CHARACTERS_READ]) if word == word.lower()]
    known = sum(simplemma.is_known(word, "en") for word in words)
    return "other" if len(words) >= _FEWEST_WORDS and known < len(words) / 2 else "en"
