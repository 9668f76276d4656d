"""A question's options and its key, and their rotation, which measures a model's bias for a position."""

import re
import unicodedata
from functools import lru_cache

from ...replies.choice import movable

LETTERS = "ABCD"

# How a label may look, the surest first. Each letter takes its surest match, so that the "C" of 维生素C or
# a line that starts with A股 never displaces a real label.
_LETTER = "([A-DＡ-Ｄ])"
_MARK = r"[:：.．、;；)）\]】]"
_LABELS = (
    rf"(?m)^[^\S\n]{{0,40}}[(（\[【]?{_LETTER} ?{_MARK}",
    rf"(?m)^[^\S\n]{{0,40}}{_LETTER}(?=\s)",
    rf"(?<=[\s。！？；;”]){_LETTER} ?[:：]",
    rf"(?<=[\s。！？；;”])[(（\[【]?{_LETTER} ?{_MARK}",
    rf"(?<![A-Za-z0-9])[(（\[【]?{_LETTER} ?{_MARK}",
    rf"(?m)^{_LETTER}(?![A-Za-z0-9股])",
)
_FIFTH = r"(?m)^[(（]?[EＥ][:：.．、)）]"
_EMPTY = ("", "-")  # as the data spells an empty option


def split_options(choices: str) -> dict[str, str]:
    """Each option's text by its letter, in letter order. Empty where the options cannot be told apart."""
    return {letter: choices[start:end] for letter, (start, end) in sorted(_spans(choices).items())}


def rotations(choices: str) -> list[str]:
    """The choices with every option moved on by one, two and three letters, or none if that is unsound.

    Labels and layout stay where they are, so position is all that changes.
    """
    spans, texts = _spans(choices), [*split_options(choices).values()]
    if len(texts) != len(LETTERS) or not movable(texts):
        return []

    def moved(shift: int) -> str:
        result = choices
        for letter, (start, end) in reversed(spans.items()):
            result = result[:start] + texts[LETTERS.index(letter) - shift] + result[end:]
        return result

    return [moved(shift) for shift in (1, 2, 3)]


def _spans(choices: str) -> dict[str, tuple[int, int]]:
    """Where each option's text starts and ends, in the order in which they stand."""
    labels: dict[str, re.Match[str]] = {}
    for pattern in _LABELS:
        found: dict[str, re.Match[str]] = {}
        for match in re.finditer(pattern, choices):
            letter = unicodedata.normalize("NFKC", match[1])
            if letter in found:
                return {}
            if letter not in labels:
                found[letter] = match
        labels |= found
        if len(labels) == len(LETTERS):
            break
    if len(labels) < 2 or sorted(labels) != list(LETTERS[: len(labels)]) or re.search(_FIFTH, choices):
        return {}
    ordered = sorted(labels, key=lambda letter: labels[letter].start())
    lines = choices.split("\n")
    while lines[-1].strip() in _EMPTY:
        lines.pop()
    ends = [labels[letter].start() for letter in ordered[1:]] + [len("\n".join(lines))]
    spans = {}
    for letter, end in zip(ordered, ends, strict=True):
        text = choices[labels[letter].end() : end]
        if text.strip() in _EMPTY:
            return {}
        spans[letter] = (end - len(text.lstrip()), end - len(text) + len(text.rstrip()))
    return spans


# A key as people type it: B, 选B, or the letter with its option's text.
_KEY = re.compile(r"(?:选项?|答案|option\b|answer\b)?\W*([A-D])(?![A-Z])(.*)", re.I | re.S)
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
    if typed.upper() in list(LETTERS):
        return typed.upper(), None
    options = {letter: _bare(option) for letter, option in split_options(choices).items()}
    named = [letter for letter, option in options.items() if option == _bare(typed)]
    if typed in ("1", "2", "3", "4") and named != [LETTERS[int(typed) - 1]]:
        return None, f"target_output is a number, which could be an option's place or its text. {_ONE_LETTER}"
    if len(named) == 1:
        return named[0], None
    label = _KEY.fullmatch(typed)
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
        (other := match[1].upper()) in others and said.startswith(others[other], match.end() + 1)
        for match in re.finditer(r"[,;、和]([a-d])(?=[:.、)])", said)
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
