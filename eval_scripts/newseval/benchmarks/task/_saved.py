"""A user's task as its saved grades, which a report reads without importing the user's code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from ...errors import UserError
from ...files import text
from ...models.base import Request
from ...paths import command
from ...runs import Run
from ...settings import Settings
from ...stats import Scale
from ..base import Benchmark, Facet, Job, Options, Scores
from ..diagnostics import Diagnostics
from ..records import Answer, Flag, Headline, Item, Record, Verdicts, digest
from ..store import read_lines, write_lines
from ._scoring import summarise

_Row = dict[str, Any]
_KEPT = ("score", "status", "facets", "choice", "key", "groups", "cluster")


def save_grades(
    run: Run,
    benchmark: Benchmark,
    order: Sequence[str],
    rules: Sequence[Headline],
    judged: Mapping[str, Sequence[Headline]],
    scores: Scores,
) -> None:
    """`judged` has the judged headlines under each judge, and under none by the name ""."""
    described, rows = [], []
    for judge, headlines in [(None, rules), *judged.items()]:
        for headline in headlines:
            described.append(
                {
                    "key": headline.key,
                    "judge": judge,
                    "scale": asdict(headline.scale),
                    "screening": headline.screening,
                }
            )
            rows += [
                {
                    "metric": headline.key,
                    "judge": judge,
                    "id": record.answer.id,
                    "answer": digest(record.answer.text),
                }
                | {name: getattr(record, name) for name in _KEPT}
                | {
                    "flags": [*map(asdict, record.flags)],
                    "verdict": _verdict_digest(record.verdicts.values()),
                }
                for record in headline.records
            ]
    described.sort(key=lambda each: order.index(str(each["key"])))
    shown = dict.fromkeys(
        name for each in scores.headlines[0].records for name in benchmark.shown(each.answer.item) or ()
    )
    header = {"headlines": described, "columns": list(shown), "made": dict(scores.made)}
    write_lines(run, f"{benchmark.name}_grades.jsonl", header, rows)


def _verdict_digest(verdicts: Any) -> str:
    return digest(*(each.result.text for each in verdicts))


class SavedTask(Benchmark):
    """It can be scored and compared, but it asks nothing."""

    judged = True

    def __init__(self, settings: Settings, options: Options, name: str) -> None:
        super().__init__(settings, options)
        self.name = self.title = name
        self.score_suffix = f"{name}_score.json"
        self._run: Run | None = None
        self._judge = ""

    def recalling(self, run: Run) -> Benchmark:
        benchmark = SavedTask(self.settings, self.options, self.name)
        benchmark._run = run
        return benchmark

    @cached_property
    def _grades(self) -> tuple[_Row, list[_Row]]:
        assert self._run, "recalling comes first"
        path = self._run.path(f"{self.name}_grades.jsonl")
        if not path.exists():
            raise UserError(
                f"{self._run.name} is not scored yet. Run `{command('score')} --benchmark` with its task."
            )
        return read_lines(path, lambda row, _: row)

    def jobs(self) -> list[Job]:
        return []

    def item_id(self, item: Item) -> str:
        return digest(*map(text, item.values()))

    def strata(self, item: Item) -> tuple[str, ...]:
        return ()

    def requests(self, item: Item, local: bool) -> list[Request]:
        return []

    def prompts(self, local: bool) -> str:
        return ""

    def shown(self, item: Item) -> dict[str, str]:
        columns = self._grades[0]["columns"] if self._run else item
        return {name: text(item.get(name)) for name in columns if text(item.get(name)).strip()}

    def facets(self, item: Item) -> dict[str, Facet]:
        """Without a run to say more, every answer of a task counts as a written one."""
        described: list[_Row] = (
            self._grades[0]["headlines"] if self._run else [{"key": "", "scale": {"low": 0, "high": 1}}]
        )
        return {each["key"]: Facet(Scale(**each["scale"]), "") for each in described}

    def read_verdicts(self, run: Run, judge: str) -> Verdicts:
        self._judge = judge
        return super().read_verdicts(run, judge)

    def score(self, answers: list[Answer], verdicts: Verdicts) -> Scores:
        header, rows = self._grades
        judge = self._judge if any(each["judge"] == self._judge for each in header["headlines"]) else ""
        grades = {
            (row["metric"], row["id"], row["answer"]): row for row in rows if row["judge"] in (None, judge)
        }
        scored = {row["id"] for row in rows}
        answers = [answer for answer in answers if answer.id in scored or answer.result]
        headlines = [
            Headline(
                each["key"],
                each["key"],
                each["key"],
                Scale(**each["scale"]),
                [_record(each["key"], answer, grades, verdicts) for answer in answers],
                judged=each["judge"] is not None,
                screening=each["screening"],
            )
            for each in header["headlines"]
            if each["judge"] in (None, judge)
        ]
        return replace(summarise(headlines, Diagnostics()), made=header["made"])


def _record(
    metric: str, answer: Answer, grades: Mapping[tuple[str, str, str], _Row], verdicts: Verdicts
) -> Record:
    row = grades.get((metric, answer.id, digest(answer.text)))
    if row is None:
        return Record(answer, (), None, "not_scored")
    verdict = verdicts.get(answer.verdict_key(metric))
    found = {metric: verdict} if verdict and row["verdict"] != _verdict_digest(()) else {}
    if row["verdict"] != _verdict_digest(found.values()):
        return Record(answer, (), None, "not_scored", groups=row["groups"])
    flags = tuple(Flag(**each) for each in row["flags"])
    return Record(answer, (), verdicts=found, flags=flags, **{name: row[name] for name in _KEPT})
