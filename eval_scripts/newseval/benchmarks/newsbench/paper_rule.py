"""The headlines by the original scripts' rule, faults included, for comparing with the paper.

It takes the first capital A-D anywhere in a reply, accepts that letter anywhere in the key's text,
reads a verdict only if it starts with a number from 0 to 4, and scores an empty cell 0.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from ..records import Record
from .items import TASKS, field

_LETTER = re.compile("[A-D]")
_NUMBER = re.compile(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)")


def choice_headline(records: list[Record]) -> float | None:
    cells = defaultdict(list)
    for record in records:
        if record.score is not None:
            letter = _LETTER.search(record.answer.text if record.answer.has_text else "")
            accepted = field(record.answer.item, "target_output") + (record.key or "")
            cells[record.cell[0]].append(bool(letter and letter[0] in accepted))
    if not cells.keys() & TASKS.keys():
        return None
    return fmean(fmean(cells[task]) if task in cells else 0 for task in TASKS)


def judged_headline(records: list[Record], facets: Iterable[str]) -> float | None:
    cells = defaultdict(list)
    for record in records:
        for facet, verdict in record.verdicts.items():
            reply = verdict.result.text if verdict.first_reply is None else verdict.first_reply
            number = _NUMBER.match(reply) if verdict.result.outcome in ("ok", "truncated") else None
            if number and float(number[1]) <= 4:
                cells[record.cell[0], facet].append(float(number[1]))
    grid = [(task, facet) for facet in facets for task in TASKS]
    if not cells.keys() & grid:
        return None
    return fmean(round(fmean(cells[cell]), 3) if cell in cells else 0 for cell in grid)
