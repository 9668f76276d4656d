"""Keep a model's reasoning apart from its answer."""

import re

_TAG = r"(?i)<(/?)(?:think|thinking|seed:think)>"
# A tag between a pair of these is being talked about, not used.
_QUOTED = ("``", '""', "“”", "「」")


def split_reasoning(text: str) -> tuple[str, str]:
    """Return (answer, reasoning). Text without reasoning tags comes back unchanged.

    Some chat templates put the opening tag in the prompt, so a closing tag alone makes reasoning of all
    that precedes it. A block that never closes was cut off, and is reasoning to the end.
    """
    if "<" not in text:
        return text, ""
    answer: list[str] = []
    reasoning: list[str] = []
    inside, position = False, 0
    for tag in re.finditer(_TAG, text):
        if not inside and text[tag.start() - 1 : tag.start()] + text[tag.end() : tag.end() + 1] in _QUOTED:
            continue
        (reasoning if inside else answer).append(text[position : tag.start()])
        position = tag.end()
        # A second closing tag at the very end is a stutter, and the answer is what it follows.
        if tag[1] and not inside and not (reasoning and re.compile(r"\s*\Z").match(text, position)):
            reasoning += answer
            answer = []
        inside = not tag[1]
    if not position:
        return text, ""
    (reasoning if inside else answer).append(text[position:])
    return "".join(answer).strip(), "\n\n".join(filter(None, map(str.strip, reasoning)))
