"""Checking a judge against people: a blind sheet goes out, and its labels come back to the run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from ..agreement import FEWEST_LABELS, Sample, agree, corrected_mean
from ..benchmarks.base import Benchmark, Facet, Scores
from ..benchmarks.records import Headline, Record, digest
from ..errors import Faults, UserError, check_format
from ..files import json_bytes, label, number, read_json, read_rows, text, write_xlsx
from ..journal import lock
from ..notices import count, notice
from ..runs import Run
from ..stats import Scale, shares

FORMAT_VERSION = 1
_COLUMNS = {"id": [], "facet": [], "score": ["human score", "label", "rating", "分数", "得分", "评分"]}
_WIDTHS = {
    "id": 12,
    "facet": 16,
    "prompt": 55,
    "reference": 45,
    "answer": 55,
    "rubric": 45,
    "scale": 8,
    "score": 8,
}
_DISAGREEMENTS_SHOWN = 5

# By a sheet's id and the facet.
Labels = dict[tuple[str, str], float]


class _Scored(Protocol):
    """What labels need of an `Evaluation`."""

    @property
    def run(self) -> Run: ...

    @property
    def benchmark(self) -> Benchmark: ...

    @property
    def scores(self) -> Scores: ...


def check_sheets(to_write: Path | None, to_read: Sequence[Path]) -> None:
    """Raise for what can be known before a judge is paid."""
    for sheet in to_read:
        read_rows(sheet, _COLUMNS, required=list(_COLUMNS))
    if to_write and to_write.suffix.lower() != ".xlsx":
        raise UserError(f"{to_write} must end in .xlsx, the one format in which every answer stays text.")
    if to_write and to_write.exists() and not _is_blank_sheet(to_write):
        raise UserError(f"{to_write} exists and may hold someone's work. Name a new file.")


def export_sheet(evaluation: _Scored, path: Path, size: int) -> int:
    """Write `size` judged answers for each headline, without the judge's scores. Gives the rows written."""
    check_sheets(path, ())
    sample: dict[str, dict[str, tuple[Record, Facet]]] = {}
    for headline in evaluation.scores.headlines:
        shuffled = sorted(_judged(headline), key=lambda record: digest("labels", record.answer.id))
        for record in shuffled[:size]:
            facets = {name: (record, facet) for name, facet in _facets(evaluation, record).items()}
            sample.setdefault(_sheet_id(record), {}).update(facets)
    if not sample:
        raise UserError(
            f"{evaluation.run.name} has no judged answer to label. Judge it first, with --gpt_eval."
        )
    rows = [
        {
            "id": sheet_id,
            "facet": name,
            "prompt": record.answer.prompt,
            "reference": text(record.answer.item.get("reference")),
            "answer": record.answer.text,
            "rubric": facet.rubric,
            "scale": f"{facet.scale.low:g} to {facet.scale.high:g}",
            "score": None,
        }
        for sheet_id, facets in sample.items()
        for name, (record, facet) in facets.items()
    ]
    columns = [name for name in _WIDTHS if name != "reference" or any(row[name] for row in rows)]
    write_xlsx(
        path, {"labels": [columns, *([row[name] for name in columns] for row in rows)]}, widths=_WIDTHS
    )
    return len(rows)


def import_sheets(evaluation: _Scored, paths: Sequence[Path]) -> None:
    """Check filled sheets against the run's answers, and keep their labels in place of earlier ones."""
    records = {_sheet_id(each): each for headline in evaluation.scores.headlines for each in headline.records}
    labels: Labels = {}
    for path in paths:
        _read_sheet(evaluation, path, records, labels)
    if not labels:
        raise UserError(
            f"{paths[0]} has no label for an answer of {evaluation.run.name}. Fill its score column."
        )
    saved = [
        {"id": sheet_id, "facet": facet, "score": score}
        for (sheet_id, facet), score in sorted(labels.items())
    ]
    with lock(evaluation.run.folder, evaluation.benchmark.name):
        evaluation.run.reload()
        evaluation.run.write(
            _suffix(evaluation), json_bytes({"format_version": FORMAT_VERSION, "labels": saved})
        )


def agreement(evaluation: _Scored) -> dict[str, Any] | None:
    """How far the judge agrees with the run's labels, and each headline corrected by them."""
    labels = _saved_labels(evaluation)
    headlines = [
        each for each in evaluation.scores.headlines if each.estimate and (each.judged or any(_judged(each)))
    ]
    if not labels or not headlines:
        return None
    facets: dict[str, dict[str, tuple[Record, str]]] = {}
    scales: dict[str, Scale] = {}
    for headline in headlines:
        for record in _judged(headline):
            for name, facet in _facets(evaluation, record).items():
                # Safety has six facets on one scale, and is worth a line for all of them together.
                for row in (name, headline.key) if headline.scale.binary else (name,):
                    scales[row] = facet.scale
                    pairs = facets.setdefault(row, {})
                    if (_sheet_id(record), name) in labels:
                        pairs[_sheet_id(record)] = (record, name)
    rows = sorted(facets, key=lambda row: any(row == each.key for each in headlines))
    return {
        "facets": {row: _facet_agreement([*facets[row].values()], labels, scales[row]) for row in rows},
        "headlines": {each.key: _correction(evaluation, each, labels) for each in headlines},
    }


def _judged(headline: Headline) -> Iterator[Record]:
    """The records whose score a person can check."""
    scored = (record for record in headline.records if record.score is not None)
    return (record for record in scored if record.facets and record.answer.has_text)


def _facets(evaluation: _Scored, record: Record) -> dict[str, Facet]:
    """Those of the item's facets that this record rests on."""
    facets = evaluation.benchmark.label_facets(record.answer.item)
    return {name: facet for name, facet in facets.items() if name in record.facets}


def _sheet_id(record: Record) -> str:
    """Names the item and the exact answer. The letter keeps a spreadsheet from reading it as a number."""
    return f"n{record.answer.id}x{digest(record.answer.text)[:8]}"


def _suffix(evaluation: _Scored) -> str:
    return f"{evaluation.benchmark.name}_labels.json"


def _is_blank_sheet(path: Path) -> bool:
    try:
        rows = read_rows(path, _COLUMNS, required=list(_COLUMNS))
    except UserError:
        return False
    return not any(text(row.values.get("score")).strip() for row in rows)


def _read_sheet(evaluation: _Scored, path: Path, records: dict[str, Record], labels: Labels) -> None:
    faults = Faults(path)
    items = {sheet_id.partition("x")[0] for sheet_id in records}
    unused: dict[str, list[str]] = {}
    for row in read_rows(path, _COLUMNS, required=list(_COLUMNS)):
        typed = text(row.values.get("score")).strip()
        if typed in ("", "-"):
            continue
        sheet_id = label(row.values.get("id"))
        if sheet_id not in records:
            changed = sheet_id.partition("x")[0] in items
            why = "the answer has changed since" if changed else f"{evaluation.run.name} has no such item"
            unused.setdefault(why, []).append(row.place)
            continue
        facets = evaluation.benchmark.label_facets(records[sheet_id].answer.item)
        name = next((each for each in facets if label(each) == label(row.values.get("facet"))), None)
        if name is None:
            faults.add(row.place, f"the facet was changed. Restore it: {', '.join(facets)}.")
        elif (score := _score_on(facets[name].scale, typed)) is None:
            scale = facets[name].scale
            faults.add(
                row.place, f"the score must be a whole number from {scale.low:g} to {scale.high:g}, or empty."
            )
        elif labels.setdefault((sheet_id, name), score) != score:
            faults.add(row.place, "this answer and facet already have another score. Keep one.")
    faults.raise_if_any()
    for why, places in unused.items():
        more = ", …" if len(places) > 10 else ""
        notice(
            f"{path.name}: {count(len(places), 'label')} not used, as {why}: {', '.join(places[:10])}{more}."
        )


def _score_on(scale: Scale, typed: str) -> float | None:
    try:
        score = number(typed.removesuffix("分"))
    except ValueError:
        return None
    return score if score is not None and score.is_integer() and scale.low <= score <= scale.high else None


def _saved_labels(evaluation: _Scored) -> Labels:
    path = evaluation.run.path(_suffix(evaluation))
    if not path.exists():
        return {}
    saved = read_json(path, own=True)
    try:
        check_format(path, saved["format_version"], FORMAT_VERSION)
        return {(each["id"], each["facet"]): float(each["score"]) for each in saved["labels"]}
    except (KeyError, TypeError, ValueError):
        raise UserError(
            f"{path} is damaged. Remove it, and pass the sheet to --human_labels again."
        ) from None


def _facet_agreement(pairs: list[tuple[Record, str]], labels: Labels, scale: Scale) -> dict[str, Any]:
    judge = [record.facets[name] for record, name in pairs]
    human = [labels[_sheet_id(record), name] for record, name in pairs]
    differing = [
        {"id": _sheet_id(record), "judge": by_judge, "human": by_human, "answer": record.answer.text}
        for (record, _), by_judge, by_human in sorted(
            zip(pairs, judge, human, strict=True), key=lambda each: -abs(each[1] - each[2])
        )
        if by_judge != by_human
    ]
    return agree(judge, human, scale) | {"worst": differing[:_DISAGREEMENTS_SHOWN]}


def _correction(evaluation: _Scored, headline: Headline, labels: Labels) -> dict[str, Any]:
    cells: dict[tuple[str, ...], list[Record]] = {}
    for record in headline.records:
        if record.score is not None:
            cells.setdefault(record.cell, []).append(record)
    # Each headline has a sample of its own, so an item's chance of a label goes by the headlines it is in.
    sampled_for: dict[str, tuple[str, ...]] = {}
    for other in evaluation.scores.headlines:
        for item in {record.answer.id for record in _judged(other)}:
            sampled_for[item] = (*sampled_for.get(item, ()), other.key)
    samples, labelled = [], 0
    for cell, share in shares(cells, headline.weights).items():
        for record in cells[cell]:
            assert record.score is not None
            given = [
                labels[key]
                for name in _facets(evaluation, record)
                if (key := (_sheet_id(record), name)) in labels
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
