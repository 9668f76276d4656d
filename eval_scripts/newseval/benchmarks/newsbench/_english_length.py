"""Lengths that are stated in English: "at most 12 words", "a 100-word summary"."""

from __future__ import annotations

import re
from collections.abc import Iterator

_SMALL = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: n for n, word in enumerate(_SMALL.split(), 1)} | {
    word: 10 * n for n, word in enumerate(_TENS.split(), 2)
}
_WORD = "|".join([*_VALUES, "hundred", "thousand"])
_NUMBER = rf"(?:\d{{1,6}}(?:,\d{{3}})?|(?:a )?(?:{_WORD})\b(?:[- ](?:{_WORD})\b){{0,3}})"
_UNIT = r"(?:word|character|char)s?\b"
_SPAN = rf"(?<![\w,.])(?:(?P<low>{_NUMBER})(?: {_UNIT})? ?(?:[-–—~]|to|or|and) ?)?(?P<number>{_NUMBER})"
_AMOUNTS = (
    rf"{_SPAN}(?P<plus>\+)?[- ]?(?P<unit>{_UNIT})",
    rf"\b(?P<unit>{_UNIT}) (?P<name>limit|count)(?: of| is|:)? ?{_SPAN}",
)
_NOT = r"(?:no|not|\w+n['’]t|never|without) (?:\w+ ){0,3}?"
_MORE = r"(?:(?:more|longer) than|exceed(?:ing)?|over|above|beyond)"
_LESS = r"(?:(?:fewer|less|shorter) than|under|below)"
# By the words before the number: which end it gives, and by how much that end misses the number.
_BOUNDS = (
    (
        rf"{_NOT}{_MORE}|at most|up to|within|max(?:imum)?\.?(?: length)?|limit(?:ed)?(?: \w+){{0,3}}|≤|<=",
        "most",
        0,
    ),
    (rf"{_NOT}{_LESS}|at least|min(?:imum)?\.?(?: length)?|≥|>=", "least", 0),
    (rf"{_LESS}|<", "most", -1),
    (rf"{_MORE}|>", "least", 1),
    (r"exactly", "both", 0),
)
_BOUND_AFTER = (
    r"[ ,(]*(?:(or (?:fewer|less|under|shorter)|at (?:the )?most|max|limit|tops)"
    r"|or (?:more|longer)|at least|min)"
)
# A part of the answer, a change, or the source.
_NOT_THE_ANSWER = (
    r"\b(?:(?:each|every|per)\b(?! (?:reader|summary|headline|answer))[^,.;:\n]{0,40}"
    r"|(?:sentences|paragraphs|bullets) (?:of|under|to)[^,.;:\n]{0,16}"
    r"|(?:this|these|following|first|last|by|add|cut|remove|delete|quote|quoting)"
    r"(?: about| more than| at least| at most)? )\Z"
)
_ORDER = (
    r"(?im)^[ (\[*-]*(?:requirements?:|length:|word (?:limit|count)|max(?:imum)?\b"
    r"|at most\b|no more than\b).{0,80}$"
)

# The unit, the fewest, the most, and whether the number is only a target.
Stated = tuple[str, int | None, int | None, bool]


def english_orders(input: str) -> str:
    """The input's first and last line, where they address the writer."""
    lines = input.strip().splitlines()
    return "\n".join(line for line in lines[:1] + lines[1:][-1:] if re.match(_ORDER, line))


def english_lengths(text: str) -> Iterator[tuple[Stated, bool]]:
    """Each length in the text, and whether it is a headline's."""
    text = text.lower()
    for amount in (each for pattern in _AMOUNTS for each in re.finditer(pattern, text)):
        before, after = text[max(0, amount.start() - 60) : amount.start()], text[amount.end() :][:30]
        if re.search(_NOT_THE_ANSWER, before) or re.match(r"(?: or \w+)? (?:each|per|apiece|from)\b", after):
            continue
        stated = _stated(amount, before, after)
        clause = re.split(rf"[,.;\n]|{_UNIT}", before)[-1] + re.split(r"[,.;\n]| and ", after)[0]
        if stated[1] or stated[2]:
            yield stated, bool(re.search("headline|title", clause))


def _stated(amount: re.Match[str], before: str, after: str) -> Stated:
    unit, number = "words" if amount["unit"].startswith("word") else "characters", _number(amount["number"])
    if amount["low"]:
        low = _number(amount["low"])
        return unit, min(low, number), max(low, number), False
    for pattern, end, step in _BOUNDS:
        if re.search(rf"(?<![a-z])(?:{pattern})(?: of| is|:)? ?\Z", before):
            return (
                unit,
                None if end == "most" else number + step,
                None if end == "least" else number + step,
                False,
            )
    named, following = amount.groupdict(), re.match(_BOUND_AFTER, after)
    if named.get("name") == "limit" or (following and following[1]):
        return unit, None, number, False
    if named.get("plus") or following:
        return unit, number, None, False
    return unit, number, number, True


def _number(written: str) -> int:
    if written[0].isdecimal():
        return int(written.replace(",", ""))
    total = part = 0
    for word in re.split("[- ]", written):
        if word == "thousand":
            total, part = (part or 1) * 1000, 0
        else:
            part = (part or 1) * 100 if word == "hundred" else part + _VALUES.get(word, 0)
    return total + part
