"""Checking a judge against people: a blind sheet goes out, and its labels come back to the run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..agreement import FEWEST_LABELS, Sample, agree, corrected_mean
from ..benchmarks.base import Facet
from ..benchmarks.records import Headline, Record, digest
from ..errors import UserError
from ..files import read_rows
from ..stats import Scale, shares
from . import _sheets
from ._sheets import (
    COLUMNS,
    Labels,
    Scored,
    checkable,
    is_blank_sheet,
    keep_labels,
    read_sheets,
    saved_labels,
    sheet_id,
    sheet_row,
    stated,
    write_sheet,
)

FORMAT_VERSION = _sheets.FORMAT_VERSION
_DISAGREEMENTS_SHOWN = 5


def check_sheets(to_write: Path | None, to_read: Sequence[Path]) -> None:
    """Raise for what can be known before a judge is paid."""
    for sheet in to_read:
        read_rows(sheet, COLUMNS, required=list(COLUMNS))
    if to_write and to_write.suffix.lower() != ".xlsx":
        raise UserError(f"{to_write} must end in .xlsx, the one format in which every answer stays text.")
    if to_write and to_write.exists() and not is_blank_sheet(to_write):
        raise UserError(f"{to_write} exists and may hold someone's work. Name a new file.")


def export_sheet(evaluation: Scored, path: Path, size: int) -> int:
    """Write `size` judged answers for each headline, without the judge's scores. Gives the rows written."""
    check_sheets(path, ())
    sample: dict[str, dict[str, tuple[Record, Facet]]] = {}
    for headline in evaluation.scores.headlines:
        shuffled = sorted(checkable(headline), key=lambda record: digest("labels", record.answer.id))
        for record in shuffled[:size]:
            facets = {name: (record, facet) for name, facet in _facets(evaluation, record).items()}
            sample.setdefault(sheet_id(record), {}).update(facets)
    if not sample:
        raise UserError(
            f"{evaluation.run.name} has no judged answer to label. Judge it first, with --gpt_eval."
        )
    rows = [
        sheet_row(record, name, facet) for each in sample.values() for name, (record, facet) in each.items()
    ]
    write_sheet(path, rows)
    return len(rows)


def import_sheets(evaluation: Scored, paths: Sequence[Path]) -> None:
    """Check filled sheets against the run's answers, and keep their labels in place of earlier ones."""
    keep_labels(evaluation, read_sheets([evaluation], paths))


def agreement(evaluation: Scored) -> dict[str, Any] | None:
    """How far the judge agrees with the run's labels, and each headline corrected by them."""
    labels = saved_labels(evaluation)
    headlines = [
        each
        for each in evaluation.scores.headlines
        if each.estimate and (each.judged or any(checkable(each)))
    ]
    if not labels or not headlines:
        return None
    facets: dict[str, dict[str, tuple[Record, str]]] = {}
    scales: dict[str, Scale] = {}
    for headline in headlines:
        for record in checkable(headline):
            for name, facet in _facets(evaluation, record).items():
                # Safety has six facets on one scale, and is worth a line for all of them together.
                for row in (name, headline.key) if headline.scale.binary else (name,):
                    scales[row] = facet.scale
                    pairs = facets.setdefault(row, {})
                    if (sheet_id(record), name) in labels:
                        pairs[sheet_id(record)] = (record, name)
    rows = sorted(facets, key=lambda row: any(row == each.key for each in headlines))
    return {
        "facets": {row: _facet_agreement([*facets[row].values()], labels, scales[row]) for row in rows},
        "headlines": {each.key: _correction(evaluation, each, labels) for each in headlines},
    }


def _facets(evaluation: Scored, record: Record) -> dict[str, Facet]:
    """Those of the item's facets that this record rests on."""
    facets = evaluation.benchmark.label_facets(record.answer.item)
    return {name: facet for name, facet in facets.items() if name in record.facets}


def _facet_agreement(pairs: list[tuple[Record, str]], labels: Labels, scale: Scale) -> dict[str, Any]:
    judge = [stated(record, name) for record, name in pairs]
    human = [labels[sheet_id(record), name] for record, name in pairs]
    differing = [
        {"id": sheet_id(record), "judge": by_judge, "human": by_human, "answer": record.answer.text}
        for (record, _), by_judge, by_human in sorted(
            zip(pairs, judge, human, strict=True), key=lambda each: -abs(each[1] - each[2])
        )
        if by_judge != by_human
    ]
    return agree(judge, human, scale) | {"worst": differing[:_DISAGREEMENTS_SHOWN]}


def _correction(evaluation: Scored, headline: Headline, labels: Labels) -> dict[str, Any]:
    cells: dict[tuple[str, ...], list[Record]] = {}
    for record in headline.records:
        if record.score is not None:
            cells.setdefault(record.cell, []).append(record)
    # Each headline has a sample of its own, so an item's chance of a label goes by the headlines it is in.
    sampled_for: dict[str, tuple[str, ...]] = {}
    for other in evaluation.scores.headlines:
        for item in {record.answer.id for record in checkable(other)}:
            sampled_for[item] = (*sampled_for.get(item, ()), other.key)
    samples, labelled = [], 0
    for cell, share in shares(cells, headline.weights).items():
        for record in cells[cell]:
            assert record.score is not None
            given = [
                labels[key]
                for name in _facets(evaluation, record)
                if (key := (sheet_id(record), name)) in labels
            ]
            human = sum(given) / len(given) if 0 < len(given) == len(_facets(evaluation, record)) else None
            labelled += human is not None
            if not record.answer.has_text:
                human = record.score  # an empty answer gets the lowest score by rule, not by the judge
            samples.append(
                Sample(share / len(cells[cell]), record.score, human, sampled_for.get(record.answer.id))
            )
    result = corrected_mean(samples, headline.scale) if labelled >= FEWEST_LABELS else None
    return {
        "labels": labelled,
        "too_few": result is None,
        "judge": headline.estimate.value if headline.estimate else None,
        "corrected": result.value if result else None,
        "interval": result.interval if result else None,
    }
