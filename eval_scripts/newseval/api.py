"""The Python API: `evaluate` runs the pipeline of `run_all.py` once; the other functions read saved runs."""

from __future__ import annotations

import os
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, replace
from datetime import date
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeGuard

from . import messages
from .benchmarks.catalog import open_benchmark, stored_benchmarks
from .comparison.criteria import Criteria, Requirement
from .comparison.findings import compare_runs
from .comparison.leaderboards import make_leaderboards
from .comparison.runs import (
    RatedEvaluation,
    RunSummary,
    Skipped,
    every_run,
    named_runs,
    read_runs,
    run_identity,
    with_labels,
    with_saved_ratings,
)
from .config import Settings
from .core.benchmark import BENCHMARK_OPTIONS, Options
from .core.records import Metric, record_rows
from .core.score import Evaluation
from .core.task import Task
from .messages import Unfinished, UserError
from .models.base import Model, ModelSpec
from .models.function import FunctionModel, function_name, identified
from .paths import built_in, expanded
from .report.wording import Wording, chance_text
from .runs.cost import Budget
from .runs.folder import Attempt, Run, checked_name
from .runs.runner import Policy
from .tables import DateOrder, Given, read_dates
from .workflows.check import Checker, DraftCheck, check_draft
from .workflows.pipeline import Pipeline, ask_all

if TYPE_CHECKING:
    import pandas


Folder = str | os.PathLike[str] | None
ModelLike = str | ModelSpec | Model | Callable[[str], str]
_COLUMNS = ["run", "benchmark", "metric", "id", "score", "status", "answer", "flags"]


def evaluate(
    task: Task | str | Path,
    model: ModelLike,
    judge: ModelLike | None = None,
    run_name: str | None = None,
    limit: int | None = None,
    root: Folder = None,
    fresh: bool = False,
    max_cost: float | None = None,
    *,
    data_path: str | os.PathLike[str] | None = None,
    version: str | int | None = None,
    judge_version: str | int | None = None,
    data: Any = None,
    system_prompt: str | None = None,
    tasks: Sequence[str] | str | None = None,
    articles: int | None = None,
    style: str | os.PathLike[str] | None = None,
    target_language: str | None = None,
    start_date: date | str | None = None,
    end_date: date | str | None = None,
    date_order: DateOrder | None = None,
) -> RunResult:
    """Have a model answer a task, grade the answers, and save the run under `output/`.

    Args:
        task: A `Task`, a built-in benchmark's name, or a Python file that defines `task`.
        model: A name as the scripts take it, a `ModelSpec`, a `Model`, or a function from prompt to text.
        judge: The same, for the judged metrics. Without one, nothing is sent to any judge.
        run_name: The folder under `output/`. By default it is the model's or the function's name.
        limit: Ask only this many items, spread over the groups.
        root: The folder that holds `config/`, `dataset/` and `output/`.
        fresh: Ask for everything again.
        max_cost: Spend no more than this, in the price's currency. A function has no known price.
        data_path: Other items than the task's own.
        version: Names what a function does. Its answers are reused only under the same version.
        judge_version: The same, for a function that judges.
        data: The items as a DataFrame or a list of dicts, for a task or the newsroom. A path serves too.
        system_prompt: A system message for the model. A function gets it before each prompt.
        tasks, articles, style, target_language: The newsroom's, as the flags of these names.
        start_date, end_date, date_order: The same, for the newsroom and Daily Oracle.

    Raises:
        UserError: For a mistake in the task, the data or the set-up, and where nothing was answered.
    """
    messages.forget_notices()
    if not isinstance(task, Task | str | os.PathLike):
        raise UserError(f"task is {task!r:.60}. Give a Task, a benchmark's name, or a task's file.")
    for name, number in {"limit": limit, "articles": articles}.items():
        if number is not None and not (isinstance(number, Integral) and number > 0):
            raise UserError(f"{name} is {number!r}. Give a whole number of at least 1, or None.")
    for name, words in {"system_prompt": system_prompt, "target_language": target_language}.items():
        if not isinstance(words, str | None):
            raise UserError(f"{name} is {words!r:.60}. Give a text, or None.")
    if date_order not in (None, "dmy", "mdy"):
        raise UserError(f"date_order is {date_order!r}. Give 'dmy', 'mdy' or None.")
    if max_cost is not None and not (isinstance(max_cost, Real) and max_cost >= 0):
        raise UserError(f"max_cost is {max_cost!r}. Give an amount of at least 0, or None.")
    settings = _settings(root)
    options = Options(
        **_items(task, data, data_path),
        limit=limit,
        system_prompt=system_prompt,
        tasks=_names(tasks) or None,
        articles=articles,
        style=None if style is None else expanded(Path(style)),
        target_language=target_language,
        start_date=_day("start_date", start_date, date_order),
        end_date=_day("end_date", end_date, date_order),
        date_order=date_order,
    )
    benchmark = open_benchmark(task, settings, options)
    for name, owners in BENCHMARK_OPTIONS.items():
        if getattr(options, name) and benchmark.name not in owners:
            raise UserError(f"{name}= is for {' and '.join(owners)}, and not for {benchmark.name}. Drop it.")
    spec = _spec("model", model, version)
    judge_spec = None if judge is None else replace(_spec("judge", judge, judge_version), judge=True)
    run = Run.named(settings.output, checked_name(run_name or spec.name), benchmark.name)

    # Only a function has an identity here. Without a version, it is asked anew in each attempt.
    with (
        identified(model, version is not None) if _is_function(model) else nullcontext("") as model_id,
        identified(judge, judge_version is not None) if _is_function(judge) else nullcontext("") as judge_id,
    ):
        if model_id and not run_name:
            run = _own_run(run, model_id)
        attempt = _attempt(run, f"{model_id or '-'} {judge_id}", fresh) if model_id or judge_id else None
        shared = Policy(fresh, Budget(max_cost), fresh_from=attempt.start if attempt else None)
        policy = replace(shared, fresh=fresh or (bool(model_id) and version is None))
        judge_policy = replace(shared, fresh=fresh or (bool(judge_id) and judge_version is None))
        pipeline = Pipeline(benchmark, spec, judge_spec, run, policy, judge_policy)
        pipeline.plan(check=True)
        pipeline.answering.attempt = attempt
        if policy.fresh and not fresh and run.manifest["jobs"] and attempt != run.attempt:
            messages.notice(
                f"{run.name} is asked anew, in place of its earlier answers. run_name= keeps both."
            )
        answered = list(ask_all([pipeline]))
    if not answered:
        raise Unfinished(f"{spec.name} answered nothing. Mend the cause that is shown above, and try again.")

    result = RunResult(pipeline.score()[0], pipeline.finished)
    # With a request that always fails, waiting for all to succeed would keep the old answers for good.
    if attempt and pipeline.reached_all:
        run.end_attempt(attempt, "finished")
    waiting = [key for key, score in result.headlines.items() if "not_judged" in score.unscored]
    if waiting and judge is None:
        messages.notice(f"No judge was given, so {', '.join(waiting)} stays unscored. Pass judge=.")
    return result


def check(
    source: str | Path | Sequence[str | Path],
    draft: str | Path,
    judge: ModelLike | None = None,
    *,
    root: Folder = None,
    judge_version: str | int | None = None,
) -> DraftCheck:
    """The errors in one draft. Threads may call it at once.

    Args:
        source: What the draft was written from: a text, a file as a `Path`, or a list of them.
        draft: A text, or a file as a `Path`.
        judge: As for `evaluate`. Without one, the rules check the draft, and nothing is sent or saved.
        root: The folder that holds `config/` and `output/`.
        judge_version: Names what a function does. Its verdicts are reused only under the same version.
    """
    sources: list[Any] = [*source] if isinstance(source, list | tuple) else [source]
    if not sources or not all(isinstance(each, str | Path) for each in [*sources, draft]):
        raise UserError("Give the draft and each source as a text, or a file's Path.")
    spec = None if judge is None else replace(_spec("judge", judge, judge_version), judge=True)
    policy = Policy(fresh=_is_function(judge) and judge_version is None)
    return check_draft(Checker(_settings(root), spec, policy, Options()), sources, draft)


def _items(task: Task | str | Path, data: Any, path: str | os.PathLike[str] | None) -> dict[str, Any]:
    """The option that names them."""
    if data is not None and path is not None:
        raise UserError("data= and data_path= both give the items. Drop one.")
    if (data := path if data is None else data) is None:
        return {}
    if isinstance(data, str | os.PathLike):
        return {"data_path": expanded(Path(data))}
    if isinstance(task, str) and built_in(task) not in (None, "newsroom"):
        raise UserError(f"{task} reads its items from a file. Save them, and pass data_path=.")
    try:
        return {"rows": Given.of(data)}
    except ValueError as error:
        raise UserError(str(error)) from None


def _names(given: Sequence[str] | str | None) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [] if given is None else [str(given)]
    return [*map(str, given)]


def _day(name: str, given: date | str | None, order: DateOrder | None) -> date | None:
    return None if given is None else read_dates(name, [("its value", given)], order)[0]


def _settings(root: Folder) -> Settings:
    return Settings(None if root is None else Path(root))


def _is_function(given: object) -> TypeGuard[Callable[[str], str]]:
    return callable(given) and not isinstance(given, Model)


def _spec(role: str, given: ModelLike, version: str | int | None) -> ModelSpec:
    if _is_function(given):
        model = FunctionModel(given, None if version is None else str(version))
        return ModelSpec(function_name(given), model=model)
    if version is not None:
        raise UserError(f"A version is for a function, and the {role} is none. Drop it, or pass fresh=True.")
    if isinstance(given, Model):
        return ModelSpec(given.id, model=given)
    if isinstance(given, str | os.PathLike):
        return ModelSpec(str(given))
    if isinstance(given, ModelSpec):
        return given
    remedy = "Give a name, a ModelSpec, a Model, or a function of the prompt."
    raise UserError(f"{role} is {given!r:.60}. {remedy}")


def _own_run(first: Run, function: str) -> Run:
    """Functions of one name, as a loop makes them, get a run each: `ask`, `ask-2` and so on."""
    run, number = first, 1
    while run.attempt:
        owner = run.attempt.purpose.split()[0]
        # Under a version, a function is known by the first part of its identity alone.
        if owner.startswith(function) or function.startswith(owner):
            break
        number += 1
        run = Run.named(first.folder.parent, f"{first.name}-{number}", first.benchmark)
    if run is not first:
        messages.notice(
            f"Another function has the run {first.name}, so this is {run.name}. run_name= names it."
        )
    return run


def _attempt(run: Run, purpose: str, fresh: bool) -> Attempt:
    """The one that these same functions left unfinished, or else a new one."""
    if run.attempt and run.attempt.purpose == purpose and not (run.attempt.outcome or fresh):
        return run.attempt
    return Attempt(purpose, run.journal().position)


@dataclass(frozen=True)
class MetricScore:
    mean: float | None
    """None where no item is scored."""
    interval: tuple[float, float] | None
    """95%."""
    count: int
    """The scored items."""
    unscored: dict[str, int]
    """The other items, by cause."""


@dataclass(frozen=True)
class MetricChange:
    verdict: Literal["better", "worse", "cannot_tell"]
    reason: str
    """`clear`, or why it cannot tell, as in `report.json`."""
    difference: float | None = None
    """The candidate minus the baseline, on the items that both have a score for."""
    interval: tuple[float, float] | None = None
    p: float | None = None
    count: int = 0


class RunResult:
    """One run of one benchmark."""

    def __init__(self, evaluation: Evaluation, finished: bool = True, name: str | None = None) -> None:
        self.evaluation = evaluation
        """Internal, as is `summary`."""
        self.run: str = name or evaluation.run.name
        self.benchmark: str = evaluation.benchmark.name
        self.folder: Path = evaluation.run.folder
        self.signature: str = evaluation.signature
        self.model: str = evaluation.provenance["model"]
        """The id that answered."""
        self.headlines = {metric.key: _score(metric) for metric in evaluation.scores.metrics}
        scores = self.summary(baseline=False).scores.values()
        caveats = [*evaluation.scores.caveats, *(caveat for score in scores for caveat in score.caveats)]
        self.warnings: list[str] = [
            f"{caveat.metric}: {caveat.text or Wording('en').caveat(caveat)}"
            for caveat in dict.fromkeys(caveats)
        ]
        causes = {cause for score in self.headlines.values() for cause in score.unscored}
        self.finished: bool = finished and not causes & {"not_asked", "failed", "judge_failed"}
        """False where running again could finish more."""

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each item and metric, with the item's own columns."""
        return RunResults([self]).to_pandas()

    def summary(self, baseline: bool) -> RunSummary:
        """Without Themis ratings, which are read when runs are compared."""
        evaluation = self.evaluation
        unrated = evaluation.unrated if isinstance(evaluation, RatedEvaluation) else evaluation
        return RunSummary(self.run, unrated, baseline, None, None, self.signature)

    def __repr__(self) -> str:
        lines = [f"{self.benchmark}: {self.evaluation.label(self.run)}"]
        for key, score in self.headlines.items():
            figure = "no score"
            if score.interval:
                figure = "{:.3f} ({:.3f} to {:.3f})".format(score.mean or 0, *score.interval)
            items = score.count + sum(score.unscored.values())
            lines.append(f"  {key}: {figure}, {score.count:,} of {items:,} items")
        return "\n".join([*lines, *(f"  ! {warning}" for warning in self.warnings)])


def _score(metric: Metric) -> MetricScore:
    unscored = dict(Counter(record.status for record in metric.records if record.score is None))
    if estimate := metric.estimate:
        return MetricScore(estimate.value, (estimate.low, estimate.high), estimate.items, unscored)
    return MetricScore(None, None, 0, unscored)


class RunResults(list[RunResult]):
    def to_pandas(self) -> pandas.DataFrame:
        """A row for each run, item and metric, with the item's own columns."""
        try:
            import pandas
        except ModuleNotFoundError:
            raise UserError("to_pandas() needs pandas. Run `pip install pandas`.") from None
        rows: list[dict[str, Any]] = []
        for result in self:
            metrics = result.evaluation.scores.metrics
            rows += record_rows(result.run, result.benchmark, metrics, with_items=True)
        return pandas.DataFrame(rows or {name: [] for name in _COLUMNS}).astype({"score": float})


def load(root: Folder = None) -> RunResults:
    """Every run under the root's `output/`, scored from its saved files. It calls no model."""
    messages.forget_notices()
    if not (results := _read(root, None)):
        raise UserError(f"There is no run in {_settings(root).output}. Name the folder that holds output/.")
    return results


def compare(
    candidate: RunResult | str, baseline: RunResult | str, root: Folder = None
) -> dict[str, MetricChange]:
    """The paired test of `report.py --baseline`, by metric.

    Each side is what `evaluate` gave, or a run's name or folder. Where two named runs share several
    benchmarks, the keys are `benchmark/metric`.
    """
    messages.forget_notices()
    sides = [candidate, baseline]
    roots = (side.evaluation.benchmark.settings.root for side in sides if isinstance(side, RunResult))
    root = root or next(roots, None)
    ours, theirs = ([side] if isinstance(side, RunResult) else _read(root, str(side)) for side in sides)
    pairs = [(new, old) for new in ours for old in theirs if new.benchmark == old.benchmark]
    if not pairs:
        raise UserError("The two runs have no benchmark in common. Evaluate both on the same task.")
    changes = {}
    for new, old in pairs:
        runs = with_saved_ratings([new.summary(baseline=False), old.summary(baseline=True)], [])
        skipped: list[Skipped] = []
        runs = with_labels(runs, skipped)
        if damaged := [one for one in skipped if one.damaged]:
            raise UserError(damaged[0].error)
        Wording("en").warn_of(skipped)
        for leaderboard in make_leaderboards(runs, has_baseline=True):
            key = f"{new.benchmark}/{leaderboard.metric.key}" if len(pairs) > 1 else leaderboard.metric.key
            for change in leaderboard.changes:
                verdict: Any = change.verdict
                gap = change.comparison and change.comparison.difference
                figures = (gap.value, (gap.low, gap.high), gap.p, gap.items) if gap else ()
                changes[key] = MetricChange(verdict, change.reason, *figures)
    return changes


@dataclass(frozen=True, repr=False)
class Recommendation:
    """Each field is as in `report.json`."""

    run: str | None
    """The best bet, if it is sure."""
    best_bet: str | None
    confidence: float | None
    """The chance that it is within `max_drop` of the best."""
    level: Literal["sure", "likely", "toss_up"] | None
    shortlist: list[str]
    because: str = ""
    dropped: dict[str, str] = field(default_factory=dict)
    """Why not each other run."""
    groups: dict[str, Recommendation] = field(default_factory=dict)
    """With `per`, one for each group, without the reasons."""
    confidences: dict[str, float] = field(default_factory=dict)
    """Of each run that was not set aside."""

    def claim(self) -> str:
        if not (self.best_bet and self.level):
            return "No best bet."
        if len(self.confidences) == 1:
            return f"Best bet: {self.best_bet}."
        level = self.level.replace("toss_up", "a toss-up")
        return f"Best bet: {self.best_bet} ({level}, confidence {chance_text(self.confidence or 0)})."

    def __repr__(self) -> str:
        items = [*self.dropped.items(), *((name, pick.claim()) for name, pick in self.groups.items())]
        lines = [self.claim(), self.because, *(f"- {name}: {text}" for name, text in items)]
        return "\n".join(textwrap.fill(line, 110, subsequent_indent="  ") for line in lines if line)


def recommend(
    results: RunResult | Iterable[RunResult],
    by: Sequence[str] | str | None = None,
    require: Sequence[str] | str | None = None,
    max_drop: float = 0.05,
    prefer: Literal["cost", "speed"] = "cost",
    per: str | None = None,
) -> Recommendation:
    """The pick of `report.py` among what `evaluate` or `load` gave. It calls no model and writes nothing.

    The other arguments are that script's flags, as in `by="quality"` and `require=["facts>=0.95"]`.
    """
    from .report.data import recommendation

    messages.forget_notices()
    given = [*results] if isinstance(results, Iterable) else [results]
    if not given or not all(isinstance(result, RunResult) for result in given):
        raise UserError(f"results is {results!r:.60}. Give a list of what evaluate() gave, or load()'s.")
    if len(names := sorted({result.benchmark for result in given})) > 1:
        one = f"[each for each in results if each.benchmark == {names[0]!r}]"
        raise UserError(f"These are runs of {' and '.join(names)}. Give one benchmark's, as in {one}.")
    if not (isinstance(max_drop, Real) and 0 <= max_drop < 1):
        raise UserError(f"max_drop is {max_drop!r}. Give a share from 0 to below 1, such as 0.05.")
    if prefer not in ("cost", "speed"):
        raise UserError(f"prefer is {prefer!r}. Give 'cost' or 'speed'.")
    rules = [*map(Requirement.parse, _names(require))]
    criteria = Criteria(_names(by), rules, max_drop, prefer, None if per is None else str(per))
    runs = [Run(result.folder, result.evaluation.run.name, result.benchmark) for result in given]
    settings, folders = given[0].evaluation.benchmark.settings, [str(run.folder) for run in runs]
    benchmarks = [one for one in stored_benchmarks(settings, Options(), folders, names) if one.name in names]
    findings = compare_runs(benchmarks, runs, criteria=criteria, named=runs)
    Wording("en").warn_of(findings.skipped)
    saved = {run.identity: _answers(run.evaluation) for run in findings.runs}
    for result, run in zip(given, runs, strict=True):
        if not _answers(result.evaluation) <= saved.get(run_identity(run), _answers(result.evaluation)):
            raise UserError(
                f"The run {result.run} has other answers since this result. Give each evaluate() a "
                "run_name= of its own, or pass the latest result."
            )
    return _recommendation(recommendation(findings.benchmarks[0], Wording("en")))


def _answers(evaluation: Evaluation) -> set[tuple[str, str]]:
    answers = (record.answer for metric in evaluation.scores.metrics for record in metric.records)
    return {(answer.id, answer.text) for answer in answers if answer.has_text}


def _recommendation(content: dict[str, Any]) -> Recommendation:
    own = {each.name: content[each.name] for each in fields(Recommendation) if each.name in content}
    groups = {group["group"]: _recommendation(group) for group in own.pop("groups", ())}
    return Recommendation(**own, groups=groups)


def _read(root: Folder, target: str | None) -> RunResults:
    benchmarks = stored_benchmarks(_settings(root), Options(), [target])
    runs = every_run(benchmarks) if target is None else named_runs(benchmarks, target)
    results = RunResults()
    for benchmark in benchmarks:
        summaries, left_out = read_runs(benchmark, runs, [], None)
        results += [RunResult(summary.evaluation, name=summary.name) for summary in summaries]
        Wording("en").warn_of(left_out)
    return results
