"""Keep a model's reasoning apart from its answer."""

import re
from bisect import bisect
from collections.abc import Iterator
from functools import cache

from ._markers import FORMATS, Format

# A marker between a pair of these is being talked about, not used.
_QUOTED = ("``", '""', "''", "“”", "‘’", "「」")
_SIGNS = ("<", "[", "◁", "analysis", "final")


def split_reasoning(text: str) -> tuple[str, str]:
    """Return (answer, reasoning). Text without reasoning comes back unchanged.

    Some chat templates put the opening marker in the prompt, so a closing one alone makes reasoning of
    all that precedes it. A block that never closes was cut off, and is reasoning to the end.
    """
    if not any(sign in text for sign in _SIGNS):
        return text, ""
    answer: list[str] = []
    reasoning: list[str] = []
    frames = set()
    inside, position, end = False, 0, len(text.rstrip())
    for marker, form, opens in _markers(text):
        (reasoning if inside else answer).append(text[position : marker.start()])
        position = marker.end()
        # A second closing marker at the very end is a stutter, and the answer is what it follows.
        if not opens and not inside and not (reasoning and position >= end):
            reasoning += answer
            answer = []
        inside = opens
        frames.add(form.frame)
    if not position:
        return text, ""
    (reasoning if inside else answer).append(text[position:])
    unframed = re.sub("|".join(sorted(frames)), "", "".join(answer))
    return unframed.strip(), "\n\n".join(filter(None, map(str.strip, reasoning)))


def split_stored(text: str, reasoning: str) -> tuple[str, str]:
    """A stored answer and its reasoning by today's rules, which know more formats than the saving ones."""
    answer, missed = split_reasoning(text)
    return answer, "\n\n".join(filter(None, (reasoning, missed)))


@cache
def _any_marker() -> re.Pattern[str]:
    pairs = "|".join(f"({form.opens})|({form.closes})" for form in FORMATS)
    return re.compile(rf"(?:\A|(?=[<\[◁]|assistantfinal))(?:{pairs})")


def _markers(text: str) -> Iterator[tuple[re.Match[str], Format, bool]]:
    """Each marker that is in use, its format, and whether it opens. Only its own format ends a block."""
    fences = [fence.start() for fence in re.finditer(r"(?m)^ {0,3}```", text)]
    block: Format | None = None
    mentioned: dict[Format, int] = {}
    previous_end = 0
    for marker in _any_marker().finditer(text):
        place, closes = divmod((marker.lastindex or 1) - 1, 2)
        form = FORMATS[place]
        if block is None:
            before = text[max(previous_end, marker.start() - 80) : marker.start()]
            fence = bisect(fences, marker.start())
            if fence % 2 and fence < len(fences):
                continue
            if closes and form in mentioned:
                opened = mentioned.pop(form)
                if form.ordinary or "\n" not in text[opened : marker.start()]:
                    continue
            if _is_mention(before, text[marker.end() : marker.end() + 40], form, bool(closes)):
                if not closes:
                    mentioned[form] = marker.end()
                continue
        elif form is not block:
            continue
        block, previous_end = None if closes else form, marker.end()
        yield marker, form, not closes


def _is_mention(before: str, after: str, form: Format, closes: bool) -> bool:
    """Whether a marker is a word of the answer: quoted, or in the middle of a sentence."""
    if before[-1:] + after[:1] in _QUOTED:
        return True
    if closes:
        return bool(re.search(r"\w \Z", before) and re.match(r" [a-z]{2,}[ ,]+[a-z]| ?(?:标签|标记)", after))
    if form.ordinary:
        return bool(before.strip()) and not before.endswith("\n")
    in_a_sentence = re.search(r"(?:[\w,] |[\u4e00-\u9fff])\Z", before)
    return bool(in_a_sentence and re.match(r" [a-z]| ?[\u4e00-\u9fff.,…、，。]", after))
