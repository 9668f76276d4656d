"""What the readers share."""

import unicodedata

from newseval.replies.reasoning import split_reasoning


def plain(reply: str) -> str:
    text = unicodedata.normalize("NFKC", split_reasoning(reply)[0])
    return text.replace("*", "").replace("\u200b", "").strip()
