"""From a reply's tokens and their log-probabilities to `Result.probabilities`, for every back end."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

Token = tuple[str, Iterable[tuple[str, float]]]
"""A generated token's text, and the text and log-probability of each candidate for its place."""


def scale_probabilities(
    text: str, tokens: Sequence[Token], scale: Sequence[str]
) -> dict[int, dict[str, float]]:
    """`text` is the reply without its reasoning, which `tokens` may still hold in front.

    Spellings of a rating that differ only in white space are added up. Candidates are read only where
    the token is a rating, and may be empty elsewhere.
    """
    found = {}
    # Tokens may split a character, so their lengths give no offsets. Ratings are counted from the end.
    offsets = {rating: _occurrences(text, rating) for rating in scale}
    later: Counter[str] = Counter()
    for token, candidates in reversed(tokens):
        rating = token.strip()
        if rating in offsets and later[rating] < len(offsets[rating]):
            chances = dict.fromkeys(scale, 0.0)
            for candidate, logprob in candidates:
                if candidate.strip() in chances:
                    chances[candidate.strip()] += math.exp(min(logprob, 0))
            found[offsets[rating][-1 - later[rating]]] = chances
        later.update({each: len(_occurrences(token, each)) for each in scale if each in token})
    return dict(sorted(found.items()))


def _occurrences(text: str, rating: str) -> list[int]:
    return [offset for offset in range(len(text)) if text.startswith(rating, offset)]
