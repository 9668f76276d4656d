"""Editors' labels of a run's answers: what can be labelled, and the file that keeps the labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..messages import UserError, check_format
from ..runs.folder import Run
from ..tables import read_json, write_json
from .benchmark import Benchmark
from .records import Metric, Record, digest

_FORMAT_VERSION = 1
VERDICTS = {"ok": 1.0, "minor": 1.0, "serious": 0.0}
"""What an editor says of a newsroom answer, and its score on `VERDICT_FACET`."""
VERDICT_FACET = "supported"


@dataclass(frozen=True)
class Label:
    """One editor's score for one facet of one answer."""

    id: str
    """The answer's `sheet_id`."""
    facet: str
    score: float
    editor: str = ""
    """Empty in labels from before editors had names."""
    verdict: str = ""
    note: str = ""
    marks: Sequence[Sequence[int]] = ()
    """The start and the end of each stretch of the answer that the editor marked."""
    rate: float = 1
    """The chance that the answer had of being drawn, over that of one which the judge passed."""
    time: str = ""
    """Empty in labels from a sheet."""

    @property
    def key(self) -> tuple[str, str, str]:
        """A later label with the same key takes its place."""
        return self.id, self.facet, self.editor


def sheet_id(record: Record) -> str:
    """Names the item and the exact answer. The letter keeps a spreadsheet from reading it as a number."""
    return f"n{record.answer.id}x{digest(record.answer.text)[:8]}"


def facets_of(benchmark: Benchmark, metric: Metric, record: Record) -> list[str]:
    """The facets that a person can label in this record's score.

    There are none for an answer that a fixed rule scores, such as an empty one.
    """
    answer = record.answer
    if not answer.has_text or record.status == "not_checked" or not (metric.judged or record.facets):
        return []
    if not benchmark.graders:  # a task that is known by its saved grades alone
        return [metric.key]
    own = any(grader.name == metric.key for grader in benchmark.graders)
    return [
        name
        for name, grader in benchmark.rubrics(answer.item).items()
        if (name in record.facets if record.facets else name == metric.key or not own)
        and (record.verdicts or not metric.judged or grader.needs_judge(answer.item, answer.text))
    ]


def mean_scores(labels: Iterable[Label]) -> dict[tuple[str, str], float]:
    """By answer and facet. Editors who disagree count alike."""
    scores = defaultdict(list)
    for label in labels:
        scores[label.id, label.facet].append(label.score)
    return {key: sum(own) / len(own) for key, own in scores.items()}


def labels_path(run: Run) -> Path:
    return run.path(f"{run.benchmark}_labels.json")


def read_labels(run: Run) -> list[Label]:
    return _read(path) if (path := labels_path(run)).exists() else []


def every_runs_labels(benchmark: Benchmark) -> dict[Path, list[Label]]:
    """By their file under `output/`. A damaged one is for a report on its own run to tell of."""
    found = {}
    for path in sorted(benchmark.settings.output.glob(f"*/*_{benchmark.name}_labels.json")):
        with suppress(UserError):
            found[path] = _read(path)
    return found


def labels_for(ids: set[str], own: Sequence[Label], others: Iterable[Sequence[Label]]) -> list[Label]:
    """Those of the answers with these ids: the run's own, and those of runs that mostly answered the same.

    Where only a few answers are the same, they are no sample of the rest.
    """
    items, found = {key.partition("x")[0] for key in ids}, []
    for theirs in others:
        same = [one for one in theirs if one.id in ids]
        if 2 * len(same) > sum(one.id.partition("x")[0] in items for one in theirs):
            found += same
    return [*{one.key: one for one in (*found, *own) if one.id in ids}.values()]


def _read(path: Path) -> list[Label]:
    saved = read_json(path, own=True)
    try:
        check_format(path, saved["format_version"], _FORMAT_VERSION)
        return [Label(**row | {"score": float(row["score"])}) for row in saved["labels"]]
    except (KeyError, TypeError, ValueError):
        raise UserError(
            f"{path} is damaged. Restore it from a copy, or move it away and import the sheets again."
        ) from None


def add_labels(run: Run, labels: Sequence[Label], *, from_sheet: bool = False) -> None:
    """Each takes the place of its editor's earlier one. A sheet's also takes that of one without a name."""
    replaced = {(one.id, one.facet, name) for one in labels for name in (one.editor, *[""] * from_sheet)}
    _change(run, lambda label: label.key in replaced, labels)


def withdraw_labels(run: Run, answer: str, editor: str) -> None:
    _change(run, lambda label: (label.id, label.editor) == (answer, editor), ())


def _change(run: Run, goes: Callable[[Label], bool], new: Sequence[Label]) -> None:
    """It has a lock of its own, so that editors can work while the run is answered or judged."""
    from filelock import FileLock

    path = labels_path(run)
    try:
        with FileLock(run.folder / f".{run.benchmark}_labels.lock"):
            labels = [*(label for label in read_labels(run) if not goes(label)), *new]
            rows = [
                {name: value for name, value in vars(one).items() if value or name == "score"}
                for one in labels
            ]
            write_json(path, {"format_version": _FORMAT_VERSION, "labels": rows})
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}. Check its folder.") from None
