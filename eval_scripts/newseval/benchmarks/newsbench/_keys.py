"""Which option an item's key names: by its letter, by its text, or by both."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from .options import split_options

_LETTERS = ("A", "B", "C", "D")
_LABEL = re.compile(r"(?:选项?|答案|option\b|answer\b)?\W*([A-D])(?![A-Z])(.*)", re.I | re.S)
_MORE_LETTERS = re.compile(r"(?:[\W和与及或]|and|or)*[A-D](?:[\W和与及或]|and|or|[A-D])*", re.I)
_ONE_LETTER = "Write the one right option's letter: A, B, C or D."
_NO_OPTION = f"target_output names no single option. {_ONE_LETTER}"
_SEVERAL = (
    "target_output names several options, and an item has one right answer. Keep one letter, or make the "
    "combination an option of its own."
)


@lru_cache(maxsize=4096)
def read_key(key: str, choices: str) -> tuple[str | None, str | None]:
    """The letter, and what is wrong with the key. A doubtful key keeps a letter, so stored runs open."""
    typed = unicodedata.normalize("NFKC", key).strip()
    if typed.upper() in _LETTERS:
        return typed.upper(), None
    options = {letter: _bare(option) for letter, option in (split_options(choices) or {}).items()}
    named = [letter for letter, option in options.items() if option == _bare(typed)]
    if typed in ("1", "2", "3", "4") and named != [_LETTERS[int(typed) - 1]]:
        return None, f"target_output is a number, which could be an option's place or its text. {_ONE_LETTER}"
    if len(named) == 1:
        return named[0], None
    label = _LABEL.fullmatch(typed)
    if not label:
        return None, _SEVERAL if _MORE_LETTERS.fullmatch(typed) else _NO_OPTION
    letter = label[1].upper()
    return letter, _doubt(letter, label[2], options)


def _doubt(letter: str, rest: str, options: dict[str, str]) -> str | None:
    """What is wrong with the text after a key's letter."""
    said = _bare(rest.lstrip(" :.、,;)]】-"))
    if not re.search(r"\w", said) or said in (options.get(letter), "项", "选项"):
        return None
    others = {other: option for other, option in options.items() if other != letter}
    if _MORE_LETTERS.fullmatch(rest) or any(
        re.search(rf"[,;、和]{other.lower()}[:.、)]{re.escape(option)}", said)
        for other, option in others.items()
    ):
        return _SEVERAL
    if said in others.values():
        return f"target_output has one option's letter and another's text. {_ONE_LETTER}"
    # Without a mark after it, the letter may just begin a word: A股, "A rise".
    if not re.match(r" *(?:[:.、()\]】\n]|[,-] )", rest):
        return _NO_OPTION
    return None


def _bare(text: str) -> str:
    """Signs count, unlike in a label: -5% is not 5%."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。")
