"""The dictionary of scores that ends an AlignBench judgment."""

import re

from newseval.replies._text import plain


def read_score_dict(reply: str) -> dict[str, float] | None:
    text = plain(reply)
    blocks = [block for block in re.findall(r"\{[^{}]*", text) if ":" in block]
    pairs = re.findall(r"(\w{1,20})['\"’”]?: ?['\"]?(\d{1,9}(?:\.\d+)?)", blocks[-1] if blocks else text)
    scores = {name: float(value) for name, value in pairs if 1 <= float(value) <= 10}
    return scores if "综合得分" in scores else None
