"""The items and every run's answers to them, packed for the page's script."""

from __future__ import annotations

import base64
import gzip
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..benchmarks.records import Item, Record
from ..files import json_bytes, text
from .boards import Board
from .entries import ItemKey, Score
from .findings import Findings
from .paired import clear_gap
from .wording import Wording

# Enough for the whole of NewsBench or AlignBench, though not for years of Daily Oracle.
_ITEMS_FOR_A_HEADLINE = 2000
_PACKED_BYTES = 26_000_000
_FIELDS = ("instruction", "question", "input", "choices", "reference", "explanation")


@dataclass(frozen=True)
class Evidence:
    packed: str
    """JSON, gzipped, in base64: a third of the size, and nothing in it can be taken for markup."""
    kept: int
    total: int


def pack_evidence(findings: Findings, say: Wording) -> Evidence:
    boards = [(section, board) for section in findings.sections for board in section.boards]
    described = [
        {
            # Where the other headlines are parts of this one, its items are simply the benchmark's.
            "title": section.benchmark.title
            if any(each.repeats_items for each in section.boards)
            else say.title(board.headline),
            "runs": [score.name for score in board.scores],
            "binary": board.headline.scale.binary,
            "fault": say.fault(board.headline),
        }
        for section, board in boards
    ]
    chosen = {place: _Items(board, say) for place, (_, board) in enumerate(boards) if not board.repeats_items}
    total = sum(len(each.keys) for each in chosen.values())
    limit = min(_ITEMS_FOR_A_HEADLINE, max(len(each.keys) for each in chosen.values()))
    while True:
        items = [item | {"board": place} for place, each in chosen.items() for item in each.first(limit)]
        document = json_bytes({"words": say.starting("e."), "boards": described, "items": items})
        packed = base64.b64encode(gzip.compress(document, 4, mtime=0))
        if len(packed) <= _PACKED_BYTES or not limit:
            return Evidence(packed.decode("ascii"), len(items), total)
        limit = int(limit * 0.95 * _PACKED_BYTES / len(packed))


def item_fields(item: Item) -> dict[str, str]:
    """The parts of an item that a reader needs, without any one model's prompt around them."""
    options = [f"{name[-1].upper()}: {item[name]}" for name in item if name.startswith("choice_")]
    values = {name: text(item.get(name)) for name in _FIELDS}
    values["choices"] = values["choices"] or "\n".join(options)
    return {name: value for name, value in values.items() if value.strip() not in ("", "-")}


class _Items:
    """One headline's items."""

    def __init__(self, board: Board, say: Wording) -> None:
        self._board, self._say = board, say
        self.keys = list(dict.fromkeys(key for score in board.scores for key in score.records))
        self._lost = {
            each.score: set(each.comparison.changed(-1)) for each in board.changes if each.comparison
        }

    def first(self, limit: int) -> Iterator[dict[str, Any]]:
        """In their usual order. Ids are hashes, so among equals the choice by id is a random one."""
        kept = set(self.keys)
        if len(kept) > limit:
            lost = set().union(*self._lost.values())
            low = self._board.headline.scale.low
            fine = [{key for key, value in each.scored.items() if value > low} for each in self._board.scores]
            failed = set().union(
                *(a.records.keys() - b for a, b in zip(self._board.scores, fine, strict=True))
            )
            kept = set(sorted(kept, key=lambda key: (key not in lost, key not in failed, key))[:limit])
        return (self._item(key) for key in self.keys if key in kept)

    def _item(self, key: ItemKey) -> dict[str, Any]:
        say, scores = self._say, self._board.scores
        record = next(score.records[key] for score in scores if key in score.records)
        return {
            "id": key[0],
            "tags": [say.name(name) for group, name in record.groups.items() if group != "year"],
            "fields": [
                [say(f"field.{name}"), value] for name, value in item_fields(record.answer.item).items()
            ],
            "key": record.key,
            "disagree": self._disagree(key),
            "answers": [self._answer(score, key) if key in score.records else None for score in scores],
        }

    def _disagree(self, key: ItemKey) -> bool:
        """Only among runs that are ranked together: a gap between two judges is not the models'."""
        for ranking in self._board.rankings:
            values = [each.score.scored[key] for each in ranking.standings if key in each.score.scored]
            if values and max(values) - min(values) >= clear_gap(self._board.headline.scale):
                return True
        return False

    def _answer(self, score: Score, key: ItemKey) -> dict[str, Any]:
        say, record, scale = self._say, score.records[key], score.headline.scale
        flags = {
            "unscored": record.score is None,
            say.fault(score.headline): record.score is not None
            and record.score < (scale.low + scale.high) / 2,
            "refused": key in score.refused,
            "worse": key in self._lost.get(score, ()),
        }
        shown = {
            "choice": record.choice,
            "note": record.status != "ok" and say.cause(record.status),
            "verdicts": self._verdicts(record),
        }
        return {
            "text": record.answer.text,
            "score": record.score,
            "flags": [name for name, holds in flags.items() if holds],
        } | {name: value for name, value in shown.items() if value}

    def _verdicts(self, record: Record) -> list[list[Any]]:
        """Each facet's name and value, and what the judge wrote beyond the bare value."""
        rows = []
        for facet in dict.fromkeys([*record.facets, *record.verdicts]):
            value, reply = record.facets.get(facet), ""
            if verdict := record.verdicts.get(facet):
                parts = (verdict.result.reasoning, verdict.result.text, verdict.result.cause)
                reply = "\n\n".join(filter(None, parts))
            bare = value is not None and reply.strip() == f"{value:g}"
            rows.append([self._say.name(facet), value, "" if bare else reply])
        return rows
