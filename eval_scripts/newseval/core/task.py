"""A benchmark in a few declarative lines: a `Task` and its graders. See docs/own-benchmark.md."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from ..config import Settings
from ..messages import Faults, UserError
from ..models.base import Model, Request, Sampling
from ..models.function import fingerprint
from ..paths import command, expanded
from ..runs.folder import Run
from ..stats import Scale
from ..tables import Given, label, read_rows, savable, text, warn_of_unused
from .aggregate import by_classifier, grade_answer, metric_of, saved_verdicts, summarise
from .benchmark import Benchmark, Options, Sample, data_name, file_job
from .codec import Codec, Job, file_job_name, read_lines, source_of, write_lines
from .graders import Grader
from .records import Answer, Item, Metric, Record, Scores, Verdict, Verdicts, digest, saved_flags
from .templates import Site, TaskTemplate, unknown_field

_Row = dict[str, Any]
_KEPT = ("score", "status", "facets", "choice", "key", "groups", "cluster")


class Task:
    """Items, the prompt that asks about each, and graders that each make one metric.

    >>> task = Task("sums", [{"sum": "1 + 1", "key": 2}], "What is {sum}?", [Match("right", "key")])
    >>> task.prompt_of({"sum": "2 + 2"})
    'What is 2 + 2?'

    Args:
        name: Names the task's files, so it holds only letters, digits, `-` and `_`.
        data: A table's path (a relative one starts beside the task's file), a list of dicts or a
            DataFrame. It can be left out for a task that always gets `--data_path` or `--answers`.
        prompt: A text whose `{fields}` are columns, or a function from the item to the prompt.
        graders: `Check`, `Match`, `Choice`, `Rubric`, `Themis` or your own, each under its own name.
        group_by: Columns by which the scores are broken down.
        unit: A column whose rows belong together, such as the article. Intervals and paired tests
            then count its groups, not its rows.
        system: A system message.
        temperature: For the model under test.
        max_new_tokens: The cap on an answer.
    """

    def __init__(
        self,
        name: str,
        data: str | Path | Iterable[Mapping[str, Any]] | Any = None,
        prompt: str | Callable[[Mapping[str, Any]], str] = "",
        graders: Sequence[Grader] = (),
        group_by: Sequence[str] | str = (),
        *,
        unit: str | None = None,
        system: str | None = None,
        temperature: float | None = 0,
        max_new_tokens: int = 1024,
    ) -> None:
        self.site = site = Site.of_caller()
        if not isinstance(name, str) or not re.fullmatch(r"[^\W_][\w-]{0,39}", name):
            raise site.error(f"{name!r} cannot name a task. Use up to 40 letters, digits, - and _.", "name")
        self.name, self.unit, self.system = name, unit, system
        self.data: Path | Given | None = None
        if isinstance(data, str | Path):
            self.data = site.folder / expanded(data)
        elif data is not None:
            try:
                self.data = Given.of(data)
            except ValueError as error:
                raise site.error(str(error), "data") from None
        self.prompt = prompt
        self.template = None if callable(prompt) else TaskTemplate(prompt, site)
        if self.template and not self.template.fields:
            raise site.error(
                "the prompt has no field, so all items would be the same. Add one, as in {article}.", "prompt"
            )
        self.graders = list(graders) if isinstance(graders, Iterable) else [graders]
        self.group_by = [group_by] if isinstance(group_by, str) else list(group_by)
        self.sampling = Sampling(temperature=temperature, max_new_tokens=max_new_tokens)
        self._check_graders()

    def __repr__(self) -> str:
        return f"Task({self.name!r}, graders={[grader.name for grader in self.graders]})"

    def _check_graders(self) -> None:
        if not self.graders or not all(isinstance(grader, Grader) for grader in self.graders):
            raise self.site.error(
                "graders must list one or more of Check, Match, Choice, Rubric and Themis.", "graders"
            )
        seen = set()
        for grader in self.graders:
            if grader.name.casefold() in seen:
                raise grader.site.error(f"two graders are named {grader.name!r}. Rename one.")
            seen.add(grader.name.casefold())

    def benchmark(self, settings: Settings, options: Options) -> Benchmark:
        """The task as the steps take it, which gives it every back end, the journal and the report."""
        if options.rotate_choices:
            raise UserError(f"{self.name} has no options that can be rotated. Drop --rotate_choices.")

        def load(data: Path | Given | None) -> Job:
            if data is None:
                raise self.site.error(f"{self.name} has no data. Add `data=`, or pass --data_path.")
            items = self._read_items(data)
            if isinstance(data, Path) or data is not self.data:
                return numbered_job(benchmark, data, items)
            ids = _numbered(self._sample(item).id for item in items)
            return Job(items, data_name("inline", ids), ids=ids)

        def prompts_name(model: Model) -> str:
            prompt = fingerprint(self.prompt) if callable(self.prompt) else self.prompt
            return f"task@{digest(prompt, self.system or '')[:8]}"

        benchmark: Benchmark = Benchmark(
            self.name,
            self.name,
            settings,
            options,
            build=self.benchmark,
            codec=_TaskCodec(self, load),
            sample=self._sample,
            aggregate=lambda answers, verdicts: self.scores(self.metrics(answers, verdicts)),
            load=lambda: [load(options.rows or options.data_path or self.data)],
            requests=lambda item, model: [
                Request(self.prompt_of(item), self.sampling, self.system, expected_tokens=150)
            ],
            prompts_name=prompts_name,
            rewordings={self.name: self._reworded} if self.template else {},
            read_table=self._read_answered_items,
            table_job=lambda path, items: numbered_job(benchmark, path, items),
            graders=[grader.under(settings) for grader in self.graders],
            judged=any(grader.judged for grader in self.graders),
            judge_prompts_name=lambda graders: f"task@{digest(*(grader.version for grader in graders))[:8]}",
            question=lambda answer: (
                None if any(grader.key(answer.item) for grader in self.graders) else answer.prompt
            ),
            remember=lambda manifest, answered: manifest.update({"task": self.name} if answered else {}),
            save_grades=lambda run, scores: _save_grades(self, benchmark, run, scores),
            shown=lambda item: {
                name: text(item[name]) for name in self._fields(item) if text(item[name]).strip()
            },
        )
        return benchmark

    # Items

    @property
    def _columns(self) -> dict[str, Site]:
        """Each column that the task names, and the line that names it."""
        own = [*self._fields({}), *self.group_by, *filter(None, [self.unit])]
        of_graders = {name: grader.site for grader in self.graders for name in grader.columns}
        return of_graders | dict.fromkeys(own, self.site)

    def _fields(self, item: Item) -> Iterable[str]:
        """The columns that the prompt shows. A function may show any."""
        return self.template.fields if self.template else item

    def _read_answered_items(self, path: Path) -> list[Item]:
        if clash := {"output", "model"} & self._columns.keys():
            raise UserError(f"--answers needs the column {min(clash)} for itself. Rename it in {self.name}.")
        return self._read_items(path, "output", "model")

    def _read_items(self, data: Path | Given, *more_columns: str) -> list[Item]:
        if isinstance(data, Path) and data == self.data and not data.exists():
            raise self.site.error(f"there is no file {data}. Check the path in `data`.", data.name)
        known = [*self._columns, *more_columns]
        rows = read_rows(data, dict.fromkeys(known, ()))
        items, faults = [savable(row.values) for row in rows], Faults(data)
        self.check_columns(items, str(data))
        for row, item in zip(rows, items, strict=True):
            for problem in self._problems(item):
                faults.add(row.place, problem)
        faults.raise_if_any()
        # A function may read any column, so only a task without one can know what goes unused.
        if self.template and not any(grader.sees_all_columns for grader in self.graders):
            warn_of_unused(
                data, rows, known, f"To show it to the model, add it to the prompt of {self.name}."
            )
        return items

    def check_columns(self, items: Iterable[Item], source: str) -> None:
        found = list(dict.fromkeys(name for item in items for name in item))
        prompts = " ".join([str(self.prompt), *(grader.version for grader in self.graders)])
        for name, site in self._columns.items():
            if name not in found:
                close = difflib.get_close_matches(str(name), found, 1)
                raise site.error(
                    f"{source} has no column {name!r}.{f' Did you mean {close[0]!r}?' if close else ''} "
                    f"It has: {', '.join(found)}. Correct the name, or add the column.",
                    f"{{{name}}}" if f"{{{name}}}" in prompts else str(name),
                )

    def _problems(self, item: Item) -> list[str]:
        if lacking := [name for name in self._columns if name not in item]:
            return [f"{lacking[0]} is missing. Add it, empty if need be."]
        problems = [problem for grader in self.graders if (problem := grader.fault(item))]
        if self.template and not any(text(item[name]).strip() for name in self.template.fields):
            problems.append(f"{' and '.join(self.template.fields)} is empty. Fill it in, or remove the row.")
        if self.unit and not text(item[self.unit]).strip():
            problems.append(f"{self.unit} is empty, so the row belongs to no group. Fill it in.")
        return problems

    def _sample(self, item: Item) -> Sample:
        """Its id covers only the columns that the prompt shows, so that others can be added or mended."""
        shown = (text(item[name]).replace("\r\n", "\n") for name in sorted(self._fields(item), key=label))
        return Sample(digest(*shown), tuple(self._groups(item).get(column, "") for column in self.group_by))

    def _groups(self, item: Item) -> dict[str, str]:
        return {
            column: name for column in self.group_by if (name := " ".join(text(item.get(column)).split()))
        }

    def prompt_of(self, item: Item) -> str:
        if self.template:
            return self.template.fill(item)
        assert callable(self.prompt)
        with self.site.running("the prompt's function", "prompt"):
            prompt = self.prompt(item)
        if not isinstance(prompt, str):
            raise self.site.error(
                f"the prompt's function gave {prompt!r:.60}, and must give a text.", "prompt"
            )
        return prompt

    def _reworded(self, prompt: str) -> Callable[[Item], str]:
        """It may show only what the task's own prompt shows, since that identifies an item."""
        template, fields = TaskTemplate(prompt, None), [*self._fields({})]
        if not template.fields:
            raise ValueError(f"has no field, so all items would be the same. Add {{{fields[0]}}}.")
        if fault := unknown_field(template.fields, fields):
            raise ValueError(fault)
        return template.fill

    # Scores

    def metrics(self, answers: list[Answer], verdicts: Verdicts, judged_only: bool = False) -> list[Metric]:
        """One for each grader that can grade under the judge of these verdicts."""
        classifier, several_files = by_classifier(verdicts), len({answer.source for answer in answers}) > 1
        places: list[dict[str, Any]] = [
            {
                "groups": self._groups(answer.item) | ({"file": answer.source} if several_files else {}),
                "cluster": digest(text(answer.item[self.unit]).strip())
                if self.unit
                else self._sample(answer.item).id,
            }
            for answer in answers
        ]

        def metric(grader: Grader) -> Metric:
            records = (grade_answer(grader, answer, verdicts) for answer in answers)
            return metric_of(
                grader,
                [replace(record, **place) for record, place in zip(records, places, strict=True)],
                classifier,
            )

        return [
            metric(grader)
            for grader in self.graders
            if grader.takes(classifier) and (grader.judged or not judged_only)
        ]

    def scores(self, metrics: list[Metric]) -> Scores:
        rules = digest(*(grader.name + grader.version for grader in self.graders if not grader.judged))
        return summarise(metrics, {"graders": f"task@{rules[:8]}"})


class _TaskCodec(Codec):
    """Reads answers with the task's own rows as they are now, so that a mended key needs no new answers."""

    def __init__(self, task: Task, load: Callable[[Any], Job]) -> None:
        super().__init__(task.name, task.name)
        self._task, self._load = task, load

    @cached_property
    def _current_items(self) -> dict[tuple[str, str], Item]:
        data = self._task.data
        if data is None or (isinstance(data, Path) and not data.exists()):
            return {}
        job = self._load(data)
        return {
            (source_of(job.data), item_id): item for item_id, item in zip(job.ids, job.items, strict=True)
        }

    def read_answers(self, run: Run) -> list[Answer]:
        answers = [
            replace(answer, item=self._current_items.get((answer.source, answer.id), answer.item))
            for answer in super().read_answers(run)
        ]
        for source in {answer.source for answer in answers}:
            items = (answer.item for answer in answers if answer.source == source)
            self._task.check_columns(items, f"{source}, as {run.name} answered it,")
        return answers


def numbered_job(benchmark: Benchmark, path: Path | Given, items: list[Item]) -> Job:
    """A job of the file's own, in which an item that is repeated has an id for each time."""
    if isinstance(path, Given):
        ids = _numbered(benchmark.sample(item).id for item in items)
        return Job(items, data_name(path.name, ids), path.name, ids)
    job = file_job(benchmark, path, items, file_job_name(path, benchmark.settings.root))
    return replace(job, ids=_numbered(job.ids))


def _numbered(ids: Iterable[str]) -> list[str]:
    seen: Counter[str] = Counter()
    found = []
    for item_id in ids:
        found.append(digest(item_id, str(seen[item_id])) if seen[item_id] else item_id)
        seen[item_id] += 1
    return found


# A task's saved grades. With them a report needs none of the user's code.


def _save_grades(task: Task, benchmark: Benchmark, run: Run, scores: Scores) -> None:
    """The rules' under None, and the judged ones under each of the run's judges, and under none as ""."""
    answers, codec = [record.answer for record in scores.metrics[0].records], benchmark.codec
    graded: list[tuple[str | None, Metric]] = [(None, one) for one in scores.metrics if not one.judged]
    for judge in ("", *codec.judges(run)):
        verdicts = codec.read_verdicts(run, judge) if judge else {}
        graded += [(judge, metric) for metric in task.metrics(answers, verdicts, judged_only=True)]
    rows = (
        {"metric": metric.key, "judge": judge, "id": record.answer.id, "answer": digest(record.answer.text)}
        | {name: getattr(record, name) for name in _KEPT}
        | {"flags": [*map(asdict, record.flags)], "verdict": _digest(record.verdicts.values())}
        for judge, metric in graded
        for record in metric.records
    )
    described = [
        {"key": metric.key, "judge": judge, "scale": asdict(metric.scale), "screening": metric.screening}
        for grader in benchmark.graders
        for judge, metric in graded
        if metric.key == grader.name
    ]
    columns = (
        name for record in scores.metrics[0].records for name in benchmark.shown(record.answer.item) or ()
    )
    header = {"headlines": described, "columns": [*dict.fromkeys(columns)], "made": dict(scores.provenance)}
    write_lines(run, f"{benchmark.name}_grades.jsonl", header, rows)


def saved_task(name: str, settings: Settings, options: Options) -> Benchmark:
    """It can be scored and compared, under `with_saved_options`, but it asks nothing."""
    run = options.run

    @cache
    def grades() -> tuple[_Row, list[_Row]]:
        assert run, "with_saved_options comes first"
        if not (path := run.path(f"{name}_grades.jsonl")).exists():
            raise UserError(
                f"{run.name} is not scored yet. Run `{command('score')} --benchmark` with its task."
            )
        return read_lines(path, lambda row, _: row)

    @cache
    def keyed() -> set[str]:
        return {row["id"] for row in grades()[1] if row["key"]}

    def shown(item: Item) -> dict[str, str]:
        values = {column: text(item.get(column)) for column in (grades()[0]["columns"] if run else item)}
        return {column: value for column, value in values.items() if value.strip()}

    return Benchmark(
        name,
        name,
        settings,
        options,
        build=partial(saved_task, name),
        codec=Codec(name, name),
        sample=lambda item: Sample(digest(*map(text, item.values()))),
        aggregate=lambda answers, verdicts: _scores(*grades(), answers, verdicts),
        judged=True,
        question=lambda answer: None if answer.id in keyed() else answer.prompt,
        remembered=("task",),
        shown=shown,
    )


def _scores(header: _Row, rows: list[_Row], answers: list[Answer], verdicts: Verdicts) -> Scores:
    judge = next((verdict.judge for verdict in verdicts.values()), "")
    judges = (None, judge if any(metric["judge"] == judge for metric in header["headlines"]) else "")
    grades = {(row["metric"], row["id"], row["answer"]): row for row in rows if row["judge"] in judges}
    scored = {row["id"] for row in rows}

    def record(metric: str, answer: Answer) -> Record:
        if (row := grades.get((metric, answer.id, digest(answer.text)))) is None:
            return Record(answer, (), None, "not_scored")
        found = saved_verdicts(metric, answer, verdicts) if row["verdict"] != _digest(()) else {}
        if row["verdict"] != _digest(found.values()):
            return Record(answer, (), None, "not_scored", groups=row["groups"])
        return Record(
            answer, (), verdicts=found, flags=saved_flags(row), **{name: row[name] for name in _KEPT}
        )

    def metric(key: str, judge: str | None, scale: _Row, screening: bool) -> Metric:
        records = [record(key, answer) for answer in answers if answer.id in scored or answer.result]
        return Metric(key, key, key, Scale(**scale), records, judged=judge is not None, screening=screening)

    return summarise(
        [metric(**saved) for saved in header["headlines"] if saved["judge"] in judges], header["made"]
    )


def _digest(verdicts: Iterable[Verdict]) -> str:
    return digest(*(verdict.result.text for verdict in verdicts))
