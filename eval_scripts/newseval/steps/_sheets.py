"""Label sheets, and the labels that a run keeps from them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from ..benchmarks.base import Benchmark, Facet, Scores
from ..benchmarks.records import Headline, Record, digest
from ..errors import Faults, UserError, check_format
from ..files import json_bytes, label, number, read_json, read_rows, text, write_xlsx
from ..journal import lock
from ..notices import count, notice
from ..runs import Run
from ..stats import Scale

FORMAT_VERSION = 1
COLUMNS = {"id": [], "facet": [], "score": ["human score", "label", "rating", "分数", "得分", "评分"]}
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

# By a sheet's id and the facet.
Labels = dict[tuple[str, str], float]


class Scored(Protocol):
    """What labels need of an `Evaluation`."""

    @property
    def run(self) -> Run: ...

    @property
    def benchmark(self) -> Benchmark: ...

    @property
    def scores(self) -> Scores: ...


def checkable(headline: Headline) -> Iterator[Record]:
    """The records whose score a person can check."""
    scored = (record for record in headline.records if record.score is not None)
    return (record for record in scored if record.facets and record.answer.has_text)


def sheet_id(record: Record) -> str:
    """Names the item and the exact answer. The letter keeps a spreadsheet from reading it as a number."""
    return f"n{record.answer.id}x{digest(record.answer.text)[:8]}"


def is_blank_sheet(path: Path) -> bool:
    try:
        rows = read_rows(path, COLUMNS, required=list(COLUMNS))
    except UserError:
        return False
    return not any(text(row.values.get("score")).strip() for row in rows)


def stated(record: Record, facet: str) -> float:
    """A label is a whole number, so a weighted rating is held against it as the nearest one."""
    verdict = record.verdicts.get(facet)
    return round(record.facets[facet]) if verdict and verdict.result.probabilities else record.facets[facet]


def sheet_row(record: Record, name: str, facet: Facet) -> dict[str, Any]:
    return {
        "id": sheet_id(record),
        "facet": name,
        "prompt": record.answer.prompt,
        "reference": text(record.answer.item.get("reference")),
        "answer": record.answer.text,
        "rubric": facet.rubric,
        "scale": f"{facet.scale.low:g} to {facet.scale.high:g}",
        "score": None,
    }


def write_sheet(path: Path, rows: list[dict[str, Any]]) -> None:
    columns = [name for name in _WIDTHS if name != "reference" or any(row[name] for row in rows)]
    write_xlsx(
        path, {"labels": [columns, *([row[name] for name in columns] for row in rows)]}, widths=_WIDTHS
    )


def stated_tops(path: Path) -> set[int]:
    """The highest scores that the sheet's `scale` column names."""
    scales = {text(row.values.get("scale")).strip() for row in read_rows(path, COLUMNS | {"scale": []})}
    return {int(top[0]) for each in scales if (top := re.search(r"(?<=\D)\d+$", each))}


def read_sheets(evaluations: Sequence[Scored], paths: Sequence[Path], scale: Scale | None = None) -> Labels:
    """`scale` takes the place of the facets' own."""
    labels: Labels = {}
    records = {key: record for each in evaluations for key, record in _records(each).items()}
    names = " or ".join(each.run.name for each in evaluations)
    for path in paths:
        _read_sheet(evaluations[0].benchmark, path, records, names, scale, labels)
    if not labels:
        raise UserError(f"{paths[0]} has no label for an answer of {names}. Fill its score column.")
    return labels


def _records(evaluation: Scored) -> dict[str, Record]:
    return {sheet_id(each): each for headline in evaluation.scores.headlines for each in headline.records}


def _read_sheet(
    benchmark: Benchmark,
    path: Path,
    records: dict[str, Record],
    runs: str,
    given: Scale | None,
    labels: Labels,
) -> None:
    faults = Faults(path)
    items = {key.partition("x")[0] for key in records}
    unused: dict[str, list[str]] = {}
    for row in read_rows(path, COLUMNS, required=list(COLUMNS)):
        typed = text(row.values.get("score")).strip()
        if typed in ("", "-"):
            continue
        key = label(row.values.get("id"))
        if key not in records:
            changed = key.partition("x")[0] in items
            why = "the answer has changed since" if changed else f"{runs} has no such item"
            unused.setdefault(why, []).append(row.place)
            continue
        facets = benchmark.label_facets(records[key].answer.item)
        name = next((each for each in facets if label(each) == label(row.values.get("facet"))), None)
        if name is None:
            faults.add(row.place, f"the facet was changed. Restore it: {', '.join(facets)}.")
        elif (score := _score_on(scale := given or facets[name].scale, typed)) is None:
            faults.add(
                row.place, f"the score must be a whole number from {scale.low:g} to {scale.high:g}, or empty."
            )
        elif labels.setdefault((key, name), score) != score:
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


def keep_labels(evaluation: Scored, labels: Labels) -> None:
    """Those of this run's answers, if there are any, take the place of its earlier ones."""
    own = _records(evaluation)
    saved = [
        {"id": key, "facet": facet, "score": score}
        for (key, facet), score in sorted(labels.items())
        if key in own
    ]
    if saved:
        with lock(evaluation.run.folder, evaluation.benchmark.name):
            evaluation.run.reload()
            content = json_bytes({"format_version": FORMAT_VERSION, "labels": saved})
            evaluation.run.write(_suffix(evaluation), content)


def _suffix(evaluation: Scored) -> str:
    return f"{evaluation.benchmark.name}_labels.json"


def saved_labels(evaluation: Scored) -> Labels:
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
