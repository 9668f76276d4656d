"""AlignBench (Liu et al., arXiv 2311.18743): Chinese questions, graded 1 to 10 against a reference.

An item: {"question_id": 1, "category": "数学计算", "subcategory": "初等数学", "question": …, "reference": …}
An answer row adds `answer`, and a judgment row adds the judge's `judgment`, its `rating` and its `score`.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from itertools import count as counting
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from .. import paths
from ..errors import Faults, UserError
from ..files import jsonl_bytes, label, number, read_rows, savable, text, write_bytes
from ..journal import lock
from ..models.base import Request, Sampling
from ..notices import count, notice, notice_once
from ..replies import read_score_dict
from ..runs import Run, folder_name
from ..settings import Settings
from ..stats import Estimate, Scale, estimate
from .base import Benchmark, Facet, Job, Options, Scores, Table
from .diagnostics import Diagnostics
from .prompts import Template, prompts_name
from .records import (
    Answer,
    Headline,
    Item,
    Record,
    Verdict,
    Verdicts,
    coverage,
    digest,
    judged_record,
    result_fields,
    saved_result,
    withheld_until_judged,
)

OVERALL = "综合得分"
SCALE = Scale(1, 10)
CATEGORIES = {
    "数学计算": "mathematics",
    "逻辑推理": "logic",
    "基本任务": "basic tasks",
    "中文理解": "Chinese",
    "综合问答": "open questions",
    "文本写作": "writing",
    "角色扮演": "role play",
    "专业能力": "expertise",
}
_COLUMNS = {
    "category": ["类别", "分类"],
    "subcategory": ["子类别", "子类"],
    "question": ["问题", "题目"],
    "reference": ["reference answer", "参考答案"],
}
_RESULT = ("model", "outcome", "cause", "reasoning")
_OF_THE_ANSWER = {"model_id", "answer_id", "answer", *_RESULT}
_OF_THE_VERDICT = {
    "dimensions",
    "judge_prompt",
    "judgment",
    "rating",
    "score",
    *(f"judge_{n}" for n in _RESULT),
}
_ANSWERS = "alignbench_answer.jsonl"
_VERDICTS = re.compile(r"alignbench_(.+)_judgment\.jsonl")
_RUN_FILE = re.compile(r"(.+?)_alignbench_(?:answer|(.+)_judgment)\.jsonl")
_SAMPLING = Sampling(temperature=0, max_new_tokens=2048)

_Row = dict[str, Any]


class _Config(BaseModel, defer_build=True):
    temperature: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]]
    subcategory_question_mapping: dict[str, str]
    dimension_set: dict[str, Annotated[list[str], Field(min_length=1)]]
    dimension_definition: dict[str, str]
    reasoning_categories: list[str]
    calibration: str


@dataclass(frozen=True)
class _Judgment(Verdict):
    dimensions: tuple[str, ...] = ()
    """Those that the judge was asked for, which the config may no longer list."""
    stored: Mapping[str, float] = field(default_factory=dict)
    """The valid scores that another program had read from the reply."""


class AlignBench(Benchmark):
    name = "alignbench"
    title = "AlignBench"
    score_suffix = "alignbench_score.json"
    official_data = {"75ab8508": "official-v1.1"}  # noqa: RUF012
    judged = True

    def __init__(self, settings: Settings, options: Options) -> None:
        super().__init__(settings, options)
        self._config = settings.read(_Config, "alignbench")
        self._categories = {label(english): name for name, english in CATEGORIES.items()}
        self._categories |= {label(name): name for name in self._config.temperature}
        self._subcategories = {label(name): name for name in self._config.subcategory_question_mapping}

    # Items

    def jobs(self) -> list[Job]:
        installed = self.settings.dataset / "alignbench" / "data_v1.1_release.jsonl"
        path = self.data_file(installed, paths.STARTER / "alignbench.jsonl")
        items = [_item(row) for row in self._rows(path)]
        for item in items:
            self._dimensions(item)
        return [self.job(path, items)]

    def item_id(self, item: Item) -> str:
        # A spreadsheet changes line ends, and that makes no other item.
        return digest(*(item[name].replace("\r\n", "\n") for name in _COLUMNS))

    def strata(self, item: Item) -> tuple[str, ...]:
        return (str(self._is_reasoning(item["category"])), item["category"], item["subcategory"])

    def _is_reasoning(self, category: str) -> bool:
        return category in self._config.reasoning_categories

    def _rows(self, path: Path, *required: str) -> list[_Row]:
        """A file's checked rows, with labels in their one spelling."""
        faults = Faults(path)
        rows: dict[tuple[str, str, str], _Row] = {}
        found = read_rows(path, _COLUMNS | {"question_id": ["id"]}, required=[*_COLUMNS, *required])
        for place, row in enumerate(found, 1):
            values = savable(row.values)
            for problem in self._tidy(values):
                faults.add(row.place, problem)
            if not text(values.get("question_id")).strip():
                values["question_id"] = place
            # The original appends to its files, so a repeated run repeats rows. The last good one counts.
            key = (text(values.get("model_id")), text(values["question_id"]), self.item_id(values))
            if key not in rows or _progress(values) >= _progress(rows[key]):
                rows[key] = values
        faults.raise_if_any()
        if repeats := len(found) - len(rows):
            notice_once(f"{path.name}: {count(repeats, 'repeated row')} left out; each question counts once.")
        return list(rows.values())

    def _tidy(self, row: _Row) -> list[str]:
        """Settle the row's labels in place, and give what prevents using it."""
        problems = [f"{name} must be text." for name in _COLUMNS if isinstance(row.get(name), (list, dict))]
        row.update({name: text(row.get(name)) for name in _COLUMNS})
        problems += [f"{name} is empty. Fill it in." for name in _COLUMNS if not row[name].strip()]
        kinds = " or ".join(f'"{kind}"' for kind in self._config.dimension_set)
        for column, known, file, value in (
            ("category", self._categories, "temperature", "0.7 (its temperature)"),
            ("subcategory", self._subcategories, "subcategory_question_mapping", kinds),
        ):
            typed = row[column].strip()
            row[column] = known.get(label(typed), typed)
            if typed and label(typed) not in known:
                problems.append(
                    f'{column} {typed!r} is unknown. Correct it, or add "{typed}": {value} to the JSON '
                    f"object in config/{file}.json."
                )
        return problems

    def _dimensions(self, item: Item) -> list[str]:
        config, subcategory = self._config, item["subcategory"]
        kind = config.subcategory_question_mapping[subcategory]
        if kind not in config.dimension_set:
            raise UserError(
                f"{self.settings.file_of('alignbench', 'subcategory_question_mapping', subcategory)} gives "
                f"{subcategory} the unknown type {kind!r}. Use one of {', '.join(config.dimension_set)}"
                f', or add "{kind}": [its dimensions] to config/dimension_set.json.'
            )
        if lacking := [
            name for name in config.dimension_set[kind] if name not in config.dimension_definition
        ]:
            raise UserError(
                f"{self.settings.file_of('alignbench', 'dimension_set', kind)} lists {', '.join(lacking)} "
                f'with no definition. Add "{lacking[0]}": "its meaning" to config/dimension_definition.json.'
            )
        return config.dimension_set[kind]

    # Asking

    def requests(self, item: Item, local: bool) -> list[Request]:
        sampling = replace(_SAMPLING, temperature=self._config.temperature[item["category"]])
        return [Request(item["question"], sampling, expected_tokens=400)]

    def prompts(self, local: bool) -> str:
        return "question-only"

    def facets(self, item: Item) -> dict[str, Facet]:
        return {OVERALL: Facet(SCALE, self._config.calibration)}

    def judge_requests(self, answer: Answer) -> dict[str, Request]:
        definitions = self._config.dimension_definition
        numbered = enumerate(self._dimensions(answer.item), 1)
        dimensions = "".join(f"{place}. {name}: {definitions[name]}\n" for place, name in numbered)
        prompt = self._template.fill(answer.item | {"dimensions": dimensions, "answer": answer.text})
        return {OVERALL: Request(prompt, _SAMPLING, expected_tokens=500)}

    @cached_property
    def _template(self) -> Template:
        fields = [*_COLUMNS, "dimensions", "answer"]
        return Template(self.settings, "alignbench", "judge_prompt", fields=fields, needs=["answer"])

    def judge_prompts(self) -> str:
        keys = ("judge_prompt", "subcategory_question_mapping", "dimension_set", "dimension_definition")
        return prompts_name(self.settings, [("alignbench", key) for key in keys], self._template.text)

    def read_verdict(self, facet: str, reply: str) -> float | None:
        return (read_score_dict(reply) or {}).get(OVERALL)

    # Files

    def run_name(self, file_name: str) -> str | None:
        return match[1] if (match := _RUN_FILE.fullmatch(file_name)) else None

    def judges(self, run: Run) -> dict[str, Path]:
        return {match[1]: path for end, path in run.files().items() if (match := _VERDICTS.fullmatch(end))}

    def write_answers(self, run: Run, job: Job, answers: list[Answer]) -> Path:
        return run.write(_ANSWERS, jsonl_bytes(_answer_row(run, answer) for answer in answers))

    def read_answers(self, run: Run) -> list[Answer]:
        if run.path(_ANSWERS).exists():
            return [self._answer(row) for row in self._rows(run.path(_ANSWERS), "answer")]
        # A judgment row holds the answer that it judged.
        rows = (row for path in self.judges(run).values() for row in self._rows(path, "answer"))
        return list({(answer.id, answer.text): answer for answer in map(self._answer, rows)}.values())

    def _answer(self, row: _Row) -> Answer:
        return Answer(self.item_id(row), _item(row), row["question"], saved_result(row, "answer"))

    def write_verdicts(self, run: Run, judge: str, part: str, answers: list[Answer], found: Verdicts) -> None:
        rows = []
        for answer in answers:
            if verdict := found.get(answer.verdict_key(OVERALL)):
                readable = verdict.result.outcome in ("ok", "truncated")
                scores = (readable and read_score_dict(verdict.result.text)) or {}
                rating = {
                    name: int(score) if score == int(score) else score for name, score in scores.items()
                }
                row = _answer_row(run, answer) | {
                    "dimensions": self._dimensions(answer.item),
                    "judge_prompt": verdict.prompt,
                    "judgment": verdict.result.text,
                    "rating": rating,
                    "score": rating.get(OVERALL),
                }
                rows.append(row | result_fields(verdict.result, "judge_"))
        run.write(_verdicts_suffix(judge), jsonl_bytes(rows))

    def read_verdicts(self, run: Run, judge: str) -> Verdicts:
        path, verdicts = run.path(_verdicts_suffix(judge)), Verdicts()
        for row in self._rows(path, "answer") if path.exists() else ():
            # Our own rows are always read afresh, so that a better reader costs no call.
            stored = {} if row.get("judge_model") else _stored_scores(row)
            if stored and row.get("judgment") is None:
                row["judgment"] = ""
            if result := saved_result(row, "judgment", "judge_"):
                asked = row.get("dimensions")
                dimensions = tuple(map(text, asked)) if isinstance(asked, list) else ()
                verdict = _Judgment(text(row.get("judge_prompt")), result, None, dimensions, stored)
                verdicts[self._answer(row).verdict_key(OVERALL)] = verdict
        return verdicts

    def adopt(self, path: Path) -> list[Run]:
        """A run's own file stands for that run. Any other is copied into a run for each of its models."""
        named = _RUN_FILE.fullmatch(path.name)
        if named:
            run = Run(path.parent, named[1], self.name)
            if not run.imported or path.parent.parent.resolve() == self.settings.output.resolve():
                return [_with_judge(run, named[2]) if named[2] else run]
        models = defaultdict(list)
        for row in self._rows(path, "answer"):
            models[text(row.get("model_id")).strip() or (named[1] if named else path.stem)].append(row)
        judge = (named and named[2]) or "original"
        return [self._copy(path, model, judge, rows) for model, rows in models.items()]

    def _copy(self, source: Path, model: str, judge: str, rows: list[_Row]) -> Run:
        stem = folder_name(model.strip("./~"))[:40].strip(". ") or "model"
        wanted = {(each.id, each.text) for each in map(self._answer, rows)}
        names = chain([stem], _numbered(f"{stem}-imported"))
        runs = (Run.named(self.settings.output, name, self.name) for name in names)
        run = next(each for each in runs if not each.folder.exists() or self._holds(each, wanted))
        # Not through `run.write`: the journal cannot rebuild these, so they must never count as derived.
        with lock(run.folder, self.name):
            if not run.path(_ANSWERS).exists():
                answers = ({key: row[key] for key in row if key not in _OF_THE_VERDICT} for row in rows)
                write_bytes(run.path(_ANSWERS), jsonl_bytes(answers))
        notice(f"{source.name} is scored as the run {run.name}, from a copy in {run.folder}.")
        if not any("judgment" in row or "score" in row for row in rows):
            return run
        data = jsonl_bytes(rows)
        files = ((name, run.path(_verdicts_suffix(name))) for name in _numbered(judge))
        judge, path = next(
            (name, path) for name, path in files if not path.exists() or path.read_bytes() == data
        )
        write_bytes(path, data)
        return _with_judge(run, judge)

    def _holds(self, run: Run, answers: set[tuple[str, str]]) -> bool:
        """Whether this run is an earlier copy of these very answers."""
        with suppress(UserError):
            return run.imported and {(each.id, each.text) for each in self.read_answers(run)} == answers
        return False

    # Scoring

    def score(self, answers: list[Answer], verdicts: Verdicts) -> Scores:
        records = withheld_until_judged([self._record(answer, verdicts) for answer in answers])
        reasoning = [record for record in records if self._is_reasoning(record.cell[0])]
        language = [record for record in records if not self._is_reasoning(record.cell[0])]
        scored = [record for record in records if record.score is not None]
        total = Headline(
            "总分", "Overall", "总分", SCALE, records, self._weights(records, scored), judged=True
        )
        headlines = [
            total,
            Headline("中文推理", "Reasoning", "中文推理", SCALE, reasoning, judged=True),
            Headline("中文语言", "Language", "中文语言", SCALE, language, judged=True),
        ]
        names = dict.fromkeys([*CATEGORIES, *sorted(record.cell[0] for record in records)])
        categories = {name: total.within("category", name) for name in names}
        rated = dict.fromkeys(name for record in scored for name in record.facets if name != OVERALL)
        dimensions = {
            name: estimate({name: [each.facets[name] for each in scored if name in each.facets]}, SCALE)
            for name in rated
        }
        checks = self._diagnose(headlines, categories)
        means = {each.key: each.estimate for each in headlines} | categories
        content: dict[str, Any] = {name: mean and mean.value for name, mean in means.items()}
        content |= {
            "dimensions": {name: mean and mean.value for name, mean in dimensions.items()},
            "dimension_intervals": {name: mean and mean.interval for name, mean in dimensions.items()},
            "intervals": {name: mean and mean.interval for name, mean in means.items()},
            "coverage": {each.key: coverage(each.records) for each in headlines}
            | {name: coverage(each for each in records if each.cell[0] == name) for name in names},
            "diagnostics": checks.content,
        }
        by_category = {
            f"{name} {CATEGORIES.get(name, '')}": mean for name, mean in categories.items() if mean
        }
        tables = [
            Table(["By category", "Score"], list(by_category.items())),
            Table(["By dimension", "Score"], list(dimensions.items())),
        ]
        if refusals := checks.content.get("refusals", {}).get(total.key):
            tables.append(
                Table(["Checks", ""], [["Refused", f"{refusals['refused']} of {refusals['items']}"]])
            )
        return Scores(headlines, content, tables, checks.caveats)

    def _record(self, answer: Answer, verdicts: Verdicts) -> Record:
        verdict = verdicts.get(answer.verdict_key(OVERALL))
        stored, asked = (verdict.stored, verdict.dimensions) if isinstance(verdict, _Judgment) else ({}, ())
        scores = {**((verdict and read_score_dict(verdict.result.text)) or {}), **stored}
        groups = {name: answer.item[name] for name in ("category", "subcategory")}
        cell = (groups["category"],)
        record = judged_record(
            answer, cell, {OVERALL: SCALE}, verdicts, lambda *_: scores.get(OVERALL), groups
        )
        if record.score is None:
            return record
        # A dimension that the judge made up is left out.
        dimensions = asked or self._dimensions(answer.item)
        if record.status == "empty":
            scores = dict.fromkeys(dimensions, SCALE.low)
        given = {label(name): score for name, score in scores.items()}
        facets = {name: given[label(name)] for name in dimensions if label(name) in given}
        return replace(record, facets={OVERALL: record.score} | facets)

    def _weights(self, records: list[Record], counted: list[Record]) -> dict[tuple[str, ...], float]:
        """Each half weighs the same, and shares its weight among its counted categories."""
        sizes = Counter(self._is_reasoning(name) for name in {record.cell[0] for record in counted})
        return {each.cell: 1 / (sizes[self._is_reasoning(each.cell[0])] or 1) for each in records}

    def _diagnose(self, headlines: list[Headline], categories: dict[str, Estimate | None]) -> Diagnostics:
        checks, (total, *halves) = Diagnostics(), headlines
        records, present = total.records, [half.key for half in halves if half.estimate]
        if len(present) == 1:
            checks.warn(
                total,
                "missing_half",
                f"Only {present[0]} has scores, so this 总分 is that half alone and compares with no other.",
                f"只有{present[0]}有得分，此总分仅代表这一半，不能与其他总分比较。",
            )
        elif present and (missing := [name for name, mean in categories.items() if not mean]):
            checks.warn(
                total,
                "missing_categories",
                f"The mean is over the categories present: nothing is scored for {', '.join(missing)}.",
                f"均值只涵盖已有的类别：{'、'.join(missing)}没有计分的题目。",
            )
        checks.refusals(total.key, total)
        checks.truncation(total)
        checks.ceiling(total.key, total, {OVERALL: SCALE})
        # In the worst and the best case every item has a score, and so every category counts.
        for headline in (replace(total, weights=self._weights(records, records)), *halves):
            checks.bounds(headline)
        _check_verdicts(checks, total)
        return checks


def _check_verdicts(checks: Diagnostics, total: Headline) -> None:
    cut = planted = misread = 0
    for record in total.records:
        verdict = record.verdicts.get(OVERALL)
        cut += bool(verdict and record.score is None and verdict.result.outcome == "truncated")
        planted += OVERALL in record.answer.text and OVERALL not in record.answer.prompt
        if isinstance(verdict, _Judgment) and verdict.stored:
            misread += (read_score_dict(verdict.result.text) or verdict.stored)[OVERALL] != record.score
    if cut:
        checks.warn(
            total,
            "judge_truncated",
            f"{count(cut, 'verdict')} ended before the score. Raise --judge_max_new_tokens.",
            f"{cut} 条评语在给出分数前被截断。请调高 --judge_max_new_tokens。",
        )
    if planted:
        checks.warn(
            total,
            "self_scored",
            f"{OVERALL} appears in {count(planted, 'answer')}, which may sway a judge. Read the verdicts.",
            f"{planted} 条回答里自带“{OVERALL}”，可能左右评审。请查看相应评语。",
        )
    if misread:
        checks.warn(
            total,
            "stored_scores",
            f"In {count(misread, 'row')} the stored score, which counts, is not the one that we read in the "
            "judgment. Set it to -1 to use our reading.",
            f"{misread} 行的已存分数与评语中读出的不一致，现按已存分数计。改为 -1 即按评语重读。",
        )


def _item(row: _Row) -> Item:
    return {name: row[name] for name in row if name not in _OF_THE_ANSWER and name not in _OF_THE_VERDICT}


def _answer_row(run: Run, answer: Answer) -> _Row:
    answered = answer.has_text or answer.status == "empty"
    row = answer.item | {
        "model_id": run.name,
        "answer_id": f"{text(answer.item['question_id'])}_{run.name}",
        "answer": answer.text if answered else None,
    }
    return row | result_fields(answer.result)


def _stored_scores(row: _Row) -> dict[str, float]:
    """A row's `score` and `rating`. Nothing where the score is off the scale, as the original's -1 is."""
    rating = row["rating"] if isinstance(row.get("rating"), dict) else {}
    scores = {}
    for name, value in (rating | {OVERALL: row.get("score")}).items():
        with suppress(ValueError):
            if (score := number(value)) is not None and SCALE.low <= score <= SCALE.high:
                scores[name] = score
    return scores if OVERALL in scores else {}


def _progress(row: _Row) -> tuple[bool, bool]:
    return row.get("answer") is not None, bool(_stored_scores(row))


def _verdicts_suffix(judge: str) -> str:
    return f"alignbench_{judge}_judgment.jsonl"


def _numbered(name: str) -> Iterable[str]:
    return chain([name], (f"{name}-{place}" for place in counting(2)))


def _with_judge(run: Run, judge: str) -> Run:
    """Naming a judgment file asks for that judge's scores."""
    with lock(run.folder, run.benchmark):
        run.reload()
        run.manifest["latest_judge"] = judge
        run.save_manifest()
    return run
