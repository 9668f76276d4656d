"""The number that a judge gives."""

import re

from newseval.replies._text import plain
from newseval.replies.reasoning import split_reasoning

_LABELLED = r"(?i)(?:\brating|\bscore|得分|分数|评分|我给|文本得)[\s:]{0,5}(\d{1,9}(?:\.\d+)?)(?!-\d)"


def read_rating(reply: str, low: float = 1, high: float = 5) -> float | None:
    text = plain(reply)
    found = re.findall(_LABELLED, text) or re.findall(r"^(\d{1,9}(?:\.\d+)?)[分。.]?(?:$|\n)", text)
    return float(found[-1]) if found and low <= float(found[-1]) <= high else None


def read_scale(reply: str, low: int, high: int) -> int | None:
    value = read_rating(reply, low, high)
    return int(value) if value is not None and value.is_integer() else None


def split_rating(reply: str) -> tuple[str, float | None]:
    lines = split_reasoning(reply)[0].splitlines()
    return "\n".join(line for line in lines if not re.match(_LABELLED, plain(line))).strip(), read_rating(
        reply
    )
