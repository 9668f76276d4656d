"""Which of the options A-D a reply picks."""

import re

from newseval.replies._text import plain


def read_choice(reply: str) -> str | None:
    text = plain(reply)
    stated = re.findall(
        r"(?:答案|(?i:answer|option is|choose)|选择|只有选项)(?: is|[是为\W]){0,6}([A-D])(?![A-Za-z、或])",
        text,
    )
    if stated:
        return stated[-1]
    if first := re.match(r"(?:\W|选项?){0,3}([A-Da-d])(?:$|[\n.:)。]|选项)", text):
        return first[1].upper()
    letters = set(re.findall(r"(?<![A-Za-z])[A-D](?![A-Za-z])", text))
    return letters.pop() if len(letters) == 1 else None
