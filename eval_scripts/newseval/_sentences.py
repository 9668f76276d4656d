"""The language of a text, English or Chinese, and where its sentences are."""

from __future__ import annotations

import re
from typing import Literal

import sentencex

Language = Literal["en", "zh"]
Span = tuple[int, int]

# The Han ideographs, for use inside a character class.
HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"

_HAN_RUN = re.compile(f"[{HAN}]+")
_LATIN_WORD = re.compile("[A-Za-z]+")
_CHARACTERS_PER_WORD = 1.5

# Wire copy is hard-wrapped, so in English a line break ends a sentence only before an indent or a list item.
_BREAKS = {"en": re.compile(r"\n(?=\s|[-*•#]|\d{1,2}[.)] )"), "zh": re.compile(r"\n")}
_LIST_NUMBER = re.compile(r"\d{1,2}\.")
_WORD_CHARACTER = re.compile(r"[^\W_]")


def language_of(text: str) -> Language:
    """The language that most of the words are in, so a foreign name changes nothing."""
    characters = 0 if text.isascii() else sum(map(len, _HAN_RUN.findall(text)))
    if characters and characters > _CHARACTERS_PER_WORD * len(_LATIN_WORD.findall(text)):
        return "zh"
    return "en"


def sentence_spans(text: str, language: Language | None = None) -> list[Span]:
    """Each sentence's (start, end) in `text`, without the white space around it.

    A quotation of several sentences stays whole. Bare punctuation and a list's number are no sentence.
    """
    language = language or language_of(text)
    spans = []
    offset = 0
    # The library takes only valid Unicode. A lone surrogate becomes one "?", so offsets hold.
    for block in _BREAKS[language].split(text.encode("utf-8", "replace").decode()):
        for found in sentencex.get_sentence_boundaries(language, block):
            piece = block[found["start_index"] : found["end_index"]]
            sentence = piece.strip()
            if _WORD_CHARACTER.search(sentence) and not _LIST_NUMBER.fullmatch(sentence):
                start = offset + found["start_index"] + len(piece) - len(piece.lstrip())
                spans.append((start, start + len(sentence)))
        offset += len(block) + 1
    return spans
