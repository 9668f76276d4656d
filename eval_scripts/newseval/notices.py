"""Messages beside the results. They go to standard error, so that results can be piped."""

from __future__ import annotations

import sys

_said: set[str] = set()


def notice(message: str) -> None:
    # Where a progress bar may be showing, tqdm prints above it.
    if tqdm := sys.modules.get("tqdm"):
        tqdm.tqdm.write(message, file=sys.stderr)
    else:
        print(message, file=sys.stderr, flush=True)


def notice_once(message: str, key: str | None = None) -> None:
    """Say something that many requests would repeat. Messages with one `key` count as the same."""
    if (key or message) not in _said:
        _said.add(key or message)
        notice(message)


def count(number: int, noun: str) -> str:
    """`1 item`, `1,267 items`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
