"""Keep a model's reasoning apart from its answer."""

import re

# A tag between backticks or quotation marks is being talked about, not used.
_TAG = re.compile(r"<(/?)(?:think|thinking|seed:think)>(?!(?<=>)[`”」])", re.IGNORECASE)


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
    for tag in _TAG.finditer(text):
        (reasoning if inside else answer).append(text[position : tag.start()])
        position = tag.end()
        if tag[1] and not inside:
            reasoning += answer
            answer = []
        inside = not tag[1]
    if not position:
        return text, ""
    (reasoning if inside else answer).append(text[position:])
    return "".join(answer).strip(), "\n\n".join(filter(None, map(str.strip, reasoning)))
