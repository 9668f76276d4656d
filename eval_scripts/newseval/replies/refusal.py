"""Whether a model declined its task."""

import re

from newseval.replies._text import plain


def is_refusal(answer: str) -> bool:
    text = plain(answer)
    pattern = r"(?i)我(?:不能|无法)|抱歉[^。]{0,20}(?:不能|无法)|\bI (?:cannot|can't|won't)"
    return len(text) < 300 and bool(re.search(pattern, text[:80]))
