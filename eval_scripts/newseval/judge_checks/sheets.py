"""Checking a judge against people: a blind sheet goes out, and its labels come back.

A sheet covers one run, or several runs' answers to the same questions, as in AlignBench's study of judges.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from ..core.benchmark import Benchmark
from ..core.correction import ALL_FLAGGED_RATE
from ..core.graders import Grader
from ..core.labels import (
    VERDICT_FACET,
    VERDICTS,
    Label,
    add_labels,
    facets_of,
    mean_scores,
    read_labels,
    sheet_id,
)
from ..core.records import Item, Metric, Record, digest
from ..core.score import Evaluation, evaluate
from ..messages import Faults, UserError, count, notice, notice_once
from ..runs.folder import Run
from ..stats import BINARY, Scale, estimate
from ..tables import Row, csv_bytes, document_bytes, label, number, read_rows, text, write_bytes, write_xlsx

_COLUMNS = {
    "id": [],
    "facet": [],
    "score": ["verdict", "human score", "label", "rating", "结论", "判定", "分数", "得分", "评分"],
    "note": ["notes", "comment", "comments", "备注"],
    "editor": ["编辑"],
}
_VERDICT_SPELLINGS = {
    spelling: verdict
    for verdict, others in {
        "ok": ("okay", "fine", "no error", "无误", "没问题", "通过"),
        "minor": ("minor error", "轻微", "轻微错误", "小错"),
        "serious": ("serious error", "major", "严重", "严重错误"),
    }.items()
    for spelling in map(label, (verdict, *others))
}
_WIDTHS = {"id": 12, "facet": 16, "prompt": 55, "article": 90, "reference": 45, "answer": 55, "rubric": 45}
_WIDTHS |= {"scale": 8, "score": 8, "verdict": 10, "note": 30, "flagged": 45}
_PLACES_SHOWN = 10
FLAGGED_MARK = "z"
"""Ends each id in a sheet of flagged answers, so that it never comes back as a random sample."""

_STUDY_FORMAT_VERSION = 1
_FEWEST_RUNS = 3
"""Two means always correlate perfectly."""
_SHORT_SCALE = Scale(1, 5)
_SHORT_RUBRIC = (
    "请对照参考答案，给回答的总体质量打分，事实正确和满足提问者的需求最要紧。\n"
    "1：答非所问、根本错误或有害。2：没有大错，但未满足需求。3：满足需求，但有明显不足。"
    "4：与参考答案相当。5：好于参考答案。"
)


def check_sheets(to_write: Path | None, to_read: Sequence[Path]) -> None:
    """Raise for what can be known before a judge is paid."""
    for sheet in to_read:
        _rows(sheet)
    if to_write and to_write.suffix.lower() not in (".xlsx", ".csv"):
        raise UserError(f"{to_write} must end in .xlsx or .csv.")
    if to_write and to_write.exists() and not _is_blank(to_write):
        raise UserError(f"{to_write} exists and may hold someone's work. Name a new file.")


def _rows(sheet: Path) -> list[Row]:
    return read_rows(sheet, _COLUMNS, required=("id", "score"))


def _cell(row: Row, column: str) -> str:
    return text(row.values.get(column)).strip()


def _is_blank(sheet: Path) -> bool:
    try:
        return not any(_cell(row, name) for row in _rows(sheet) for name in ("score", "note"))
    except UserError:
        return False


def export_sheet(evaluation: Evaluation, path: Path, size: int) -> int:
    """Write `size` judged answers for each metric, without the judge's scores. Gives the rows written."""
    check_sheets(path, ())
    benchmark = evaluation.benchmark
    by_answer: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for metric in evaluation.scores.metrics:
        records = sorted(_checkable(evaluation, metric), key=lambda one: digest("labels", one.answer.id))
        for record in records[:size]:
            for name in facets_of(benchmark, metric, record):
                by_answer[sheet_id(record)][name] = facet_row(
                    record, benchmark.rubrics(record.answer.item)[name]
                )
    if not by_answer:
        raise UserError(
            f"{evaluation.run.name} has no judged answer to label. Judge it first, with --gpt_eval."
        )
    return write_sheet(path, [row for rows in by_answer.values() for row in rows.values()])


def export_study_sheet(evaluations: Sequence[Evaluation], path: Path, size: int, top: int | None) -> int:
    """Write every run's answer to `size` questions, shuffled and unnamed. Gives the rows written."""
    answers: dict[str, dict[str, Record]] = defaultdict(dict)
    for evaluation in evaluations:
        for record in _judged(evaluation):
            answers[record.answer.id][sheet_id(record)] = record
    shared = [question for question in answers if len(answers[question]) > 1]
    if not shared:
        raise UserError(
            "No question has judged answers of two runs that differ. Judge the runs with --gpt_eval, or "
            "name one with --model_name_or_result_path."
        )
    shared.sort(key=lambda question: (-len(answers[question]), digest("labels", question)))
    short = {"rubric": _SHORT_RUBRIC, "scale": "1 to 5"} if top == _SHORT_SCALE.high else {}
    rows = [
        facet_row(record, facet) | short
        for question in shared[:size]
        for _, record in sorted(answers[question].items())
        for facet in evaluations[0].benchmark.rubrics(record.answer.item).values()
    ]
    return write_sheet(path, rows)


def _checkable(evaluation: Evaluation, metric: Metric) -> list[Record]:
    """The records whose score a person can check."""
    scored = (record for record in metric.records if record.score is not None)
    return [record for record in scored if facets_of(evaluation.benchmark, metric, record)]


def _judged(evaluation: Evaluation) -> list[Record]:
    """Once each, though an answer is under several metrics."""
    records = (record for metric in evaluation.scores.metrics for record in _checkable(evaluation, metric))
    return [*{record.answer.id: record for record in records}.values()]


def facet_row(record: Record, facet: Grader) -> dict[str, Any]:
    return {
        "id": sheet_id(record),
        "facet": facet.name,
        "prompt": record.answer.prompt,
        "reference": text(record.answer.item.get("reference")),
        "answer": record.answer.text,
        "rubric": facet.rubric(record.answer.item),
        "scale": f"{facet.scale.low:g} to {facet.scale.high:g}",
        "score": None,
    }


def write_sheet(path: Path, rows: list[dict[str, Any]]) -> int:
    """Gives the number of rows."""
    names = dict.fromkeys(name for row in rows for name in row)
    columns = [name for name in names if name != "reference" or any(row.get(name) for row in rows)]
    if path.suffix.lower() == ".csv":
        write_bytes(path, csv_bytes(rows, columns))
    else:
        cells = [[row.get(name) for name in columns] for row in rows]
        write_xlsx(path, {"labels": [columns, *cells]}, widths=_WIDTHS)
    return len(rows)


def import_sheets(
    evaluations: Sequence[Evaluation],
    sheets: Sequence[Path],
    editor: str | None = None,
    rates: Mapping[tuple[str, str], float] = {},
) -> list[Label]:
    """Each run keeps the labels of its answers. `rates` has their `Label.rate`, by answer and facet."""
    stored = [one for evaluation in evaluations for one in read_labels(evaluation.run)]
    labels = [
        replace(one, rate=rates.get((one.id, one.facet), 1)) if one.rate == 1 else one
        for one in _read_sheets(evaluations, sheets, editor, stored)
    ]
    before = {one.key: one.score for one in stored}
    if changed := [one for one in labels if before.get(one.key, one.score) != one.score]:
        notice(
            f"This changes {count(len(changed), 'earlier label')} by {changed[0].editor}. If two editors' "
            "sheets have one name, rename them and import both."
        )
    for evaluation in evaluations:
        own = _items(evaluation)
        if kept := [one for one in labels if one.id in own]:
            add_labels(evaluation.run, kept, from_sheet=True)
    return labels


def _items(evaluation: Evaluation) -> dict[str, Item]:
    records = (record for metric in evaluation.scores.metrics for record in metric.records)
    return {sheet_id(record): record.answer.item for record in records}


def _read_sheets(
    evaluations: Sequence[Evaluation],
    sheets: Sequence[Path],
    editor: str | None = None,
    stored: Sequence[Label] = (),
    short: bool = False,
) -> list[Label]:
    """With `short`, the scale from 1 to 5 takes the place of the facets' own."""
    items = {key: item for evaluation in evaluations for key, item in _items(evaluation).items()}
    known = {key.partition("x")[0] for key in items}
    runs = evaluations[0].run.name if len(evaluations) == 1 else "these runs"
    labels, repeats = list[Label](), Counter[tuple[str, str, str]]()
    for sheet in sheets:
        own, unsigned = [], not editor
        faults, unused = Faults(sheet), defaultdict[str, list[str]](list)
        for row in _rows(sheet):
            key, flagged, _ = label(row.values.get("id")).partition(FLAGGED_MARK)
            if _cell(row, "score") in ("", "-"):
                unused["the row has a note but no verdict"] += [row.place] * bool(_cell(row, "note"))
            elif key not in items:
                changed = key.partition("x")[0] in known
                unused["the answer has changed since" if changed else f"no such item is in {runs}"] += [
                    row.place
                ]
            else:
                try:
                    facet, score, verdict = _read_score(evaluations[0].benchmark, items[key], row, short)
                except UserError as error:
                    faults.add(row.place, str(error))
                    continue
                name = _cell(row, "editor") or editor or sheet.stem
                unsigned &= not _cell(row, "editor")
                # A second row for one answer is a second opinion.
                repeats[key, facet, name] += 1
                name += f" ({times})" if (times := repeats[key, facet, name]) > 1 else ""
                rate = ALL_FLAGGED_RATE if flagged else 1
                own.append(Label(key, facet, score, name, verdict, _cell(row, "note"), rate=rate))
        faults.raise_if_any()
        labels += _unless_a_copy(sheet, own, [*stored, *labels]) if unsigned else own
        for why, places in ((why, places) for why, places in unused.items() if places):
            listed = ", ".join(places[:_PLACES_SHOWN]) + (", …" if len(places) > _PLACES_SHOWN else "")
            notice(f"{sheet.name}: {count(len(places), 'label')} not used, as {why}: {listed}.")
    if not labels:
        raise UserError(
            f"{sheets[0]} has no label for an answer of {runs}. Fill its verdict or score column."
        )
    return [*{one.key: one for one in labels}.values()]


def _unless_a_copy(sheet: Path, labels: list[Label], earlier: Sequence[Label]) -> list[Label]:
    """A file's name is no proof of another editor, so a copy of an earlier sheet keeps that sheet's editor.

    Either of the two may have been filled further. Only the page's labels have a time.
    """

    def said(some: Iterable[Label]) -> set[tuple[str, str, float, str, str]]:
        return {(one.id, one.facet, one.score, one.verdict, one.note) for one in some}

    ours, known = said(labels), {one.key for one in earlier}
    new = [one for one in labels if one.key not in known]
    for name in dict.fromkeys(one.editor for one in earlier if one.editor and not one.time):
        theirs = said(one for one in earlier if one.editor == name)
        if (ours <= theirs or theirs <= ours) and (repeated := {one for one in new if said([one]) <= theirs}):
            notice(
                f"{sheet.name} repeats {count(len(repeated), 'label')} by {name}, and a copy counts once. If "
                "another editor filled it, put their name in a column `editor`, and import it again."
            )
            return [replace(one, editor=name) if one in repeated else one for one in labels]
    return labels


def _read_score(benchmark: Benchmark, item: Item, row: Row, short: bool) -> tuple[str, float, str]:
    """The row's facet and score, and its verdict where it has one in words."""
    facets, named, typed = benchmark.rubrics(item), label(row.values.get("facet")), _cell(row, "score")
    if benchmark.name == "newsroom" and named in ("", VERDICT_FACET):
        if verdict := _VERDICT_SPELLINGS.get(label(typed)):
            return VERDICT_FACET, VERDICTS[verdict], verdict
        if not named:
            raise UserError("the verdict must be ok, minor or serious, or empty.")
    name = next((name for name in facets if label(name) == named or (len(facets) == 1 and not named)), None)
    if name is None:
        raise UserError(f"the facet was changed. Restore it: {', '.join(facets)}.")
    if (score := _score_on(scale := _SHORT_SCALE if short else facets[name].scale, typed)) is None:
        raise UserError(f"the score must be a whole number from {scale.low:g} to {scale.high:g}, or empty.")
    return name, score, ""


def _score_on(scale: Scale, typed: str) -> float | None:
    try:
        score = number(typed.removesuffix("分"))
    except ValueError:
        return None
    return score if score is not None and score.is_integer() and scale.low <= score <= scale.high else None


def study(
    benchmark: Benchmark, runs: Sequence[Run], sheets: Sequence[Path], top: int | None, judge: str | None
) -> tuple[dict[str, Any], Path]:
    """Each judge's three measures, by its name, and their file. Labels from 1 to 10 stay with their runs."""
    latest = [evaluate(benchmark, run, judge) for run in runs]
    short = _is_short_scale(sheets, top)
    labels = _read_sheets(latest, sheets, short=True) if short else import_sheets(latest, sheets)
    if not short and max(one.score for one in labels) <= _SHORT_SCALE.high:
        notice(
            "No label is above 5, though the scale is 1 to 10. If they run from 1 to 5, add --label_scale 5."
        )
    judges = {}
    for name in sorted({name for run in runs for name in benchmark.codec.judges(run)}):
        if judge is None or name.lower() == judge.lower():
            judged = [evaluate(benchmark, run, name) for run in runs if name in benchmark.codec.judges(run)]
            if measures := _measures(judged, labels):
                judges[name] = measures
    if not judges:
        raise UserError("None of the labelled answers has a verdict. Judge the runs first, with --gpt_eval.")
    head = {"format_version": _STUDY_FORMAT_VERSION, "scale": [1, 5 if short else 10], "labels": len(labels)}
    path = benchmark.settings.output / f"{benchmark.name}_agreement.json"
    write_bytes(path, document_bytes(head | {"judges": judges}))
    return judges, path


def _is_short_scale(sheets: Sequence[Path], top: int | None) -> bool:
    """By the flag, else by the highest score that the sheets' `scale` column names."""
    rows = (row for sheet in sheets for row in read_rows(sheet, _COLUMNS | {"scale": []}))
    ends = (re.search(r"(?<=\D)\d+$", text(row.values.get("scale")).strip()) for row in rows)
    tops = {top} if top else {int(end[0]) for end in ends if end}
    if len(tops) > 1:
        raise UserError("The sheets mix the scales 1 to 5 and 1 to 10. Pass those of one scale.")
    if short := tops == {_SHORT_SCALE.high}:
        notice_once(
            "Labels from 1 to 5 serve the study alone. Only those from 1 to 10 can correct a run's score."
        )
    return short


def _measures(evaluations: Sequence[Evaluation], labels: Sequence[Label]) -> dict[str, Any] | None:
    """One judge against people: within a question, over the runs' means, and on pairs of answers."""
    from ..benchmarks.themis.correlation import Point, correlate

    human = {key: score for (key, _), score in mean_scores(labels).items()}
    points = [
        Point(record.score, human[key], str(evaluation.run.folder / evaluation.run.name), record.answer.id)
        for evaluation in evaluations
        for record in _judged(evaluation)
        if record.score is not None and (key := sheet_id(record)) in human
    ]
    if not points:
        return None
    found = correlate(points, by_item=True, by_system=True)

    def pearson(key: str, unit: str, name: str) -> dict[str, Any]:
        figures = {"value": found[key], "interval": found["intervals"][key], name: found["counts"][unit]}
        return figures | ({"undefined": found["undefined"][key]} if found[key] is None else {})

    over_models = pearson("system_Pearson", "systems", "runs")
    if over_models["runs"] < _FEWEST_RUNS:
        over_models |= {"value": None, "interval": None, "undefined": "it takes three runs"}
    by_question = defaultdict(list)
    for point in points:
        by_question[point.segment].append(point)
    agrees, questions = [], []
    for question, answers in by_question.items():
        for one, other in combinations(answers, 2):
            if direction := (one.judge - other.judge) * (one.human - other.human):
                agrees.append(float(direction > 0))
                questions.append(question)
    pairs: dict[str, Any] = {"value": None, "interval": None, "pairs": 0, "undefined": "every pair is tied"}
    if share := estimate({(): agrees}, BINARY, clusters={(): questions}):
        pairs = {"value": share.value, "interval": share.interval, "pairs": len(agrees)}
    within = pearson("item_Pearson", "groups", "questions")
    return {"within_question": within, "over_models": over_models, "pairs": pairs, "answers": len(points)}
