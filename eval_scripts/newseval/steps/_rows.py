"""Scores as one flat table, with a row for each item and headline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

from ..benchmarks.records import Headline


def record_rows(
    run: str, benchmark: str, headlines: Iterable[Headline], with_items: bool = False
) -> Iterator[dict[str, Any]]:
    """A group or column that is named like one of ours gets the prefix `item_`."""
    for headline in headlines:
        for record in headline.records:
            row = {
                "run": run,
                "benchmark": benchmark,
                "metric": headline.key,
                "id": record.answer.id,
                "score": record.score,
                "status": record.status,
                "answer": record.answer.text,
                "flags": [*map(asdict, record.flags)],
            }
            own = {**(record.answer.item if with_items else {}), **record.groups}
            yield row | {f"item_{name}" if name in row else name: value for name, value in own.items()}
