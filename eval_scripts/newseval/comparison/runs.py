"""Finding the runs to compare, and reading each into a `RunSummary`.

A run's saved Themis ratings become further metrics of that run.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from ..core.aggregate import Diagnostics, refused
from ..core.benchmark import Benchmark
from ..core.codec import RatingSummary, rated_digest, read_ratings, read_ratings_file
from ..core.correction import Labelled, correct
from ..core.labels import Label, every_runs_labels, labels_for, labels_path, read_labels, sheet_id
from ..core.records import CAUSES, Answer, Caveat, Metric, Record, Verdict, usual_spellings
from ..core.score import Evaluation, all_runs, evaluate, find_runs
from ..core.variants import IN_SIGNATURE
from ..messages import UserError, count
from ..models.base import Result
from ..models.catalog import family
from ..paths import command, expanded
from ..runs.folder import Run, folder_name
from ..stats import Scale

ItemKey = tuple[str, int]
"""An item's id, and how often the run has had that item before."""

BLANK = "—"
"""The name, in any language, of the group of items whose cell is blank."""


@dataclass(frozen=True)
class Cost:
    calls: int
    amount: float | None
    """None where no price is known."""
    currency: str | None
    local: bool


@dataclass(frozen=True, eq=False)
class RunSummary:
    """One run of one benchmark: its scores, and what it cost."""

    name: str
    evaluation: Evaluation
    baseline: bool
    answering: Cost | None
    judging: Cost | None
    signature: str
    cost_per_1000: float | None = None
    """Of answering 1,000 items, in `answering.currency`. None where no price is known."""
    latency_median: float | None = None
    latency_p95: float | None = None
    """In seconds a call. Of a run with several item files, each figure is the slowest file's."""
    answered: tuple[str, str] | None = None
    """When the first and the last answer were made."""
    generating: Cost | None = None
    """Of making the items, where a model made them."""
    labels: Sequence[Label] = ()
    inherits: bool = False
    """Its labels were all given to another run, which has the same answers."""

    @property
    def label(self) -> str:
        return self.evaluation.label(self.name)

    @property
    def identity(self) -> tuple[str, Path, str]:
        return run_identity(self.evaluation.run)

    @property
    def is_reference(self) -> bool:
        return is_reference(self.evaluation.run)

    @property
    def price(self) -> float | None:
        """Of 1,000 items. No one charges for a local model, unless the config gives it a price."""
        if self.cost_per_1000 is None and self.answering and self.answering.local:
            return 0
        return self.cost_per_1000

    @property
    def error_rates(self) -> dict[str, dict[str, Any]]:
        """The share of answers with a serious error of each kind, and with a `minor` one."""
        return self.evaluation.scores.content.get("error_rates", {})

    @property
    def ratings(self) -> Mapping[str, RatingSummary]:
        """Its saved Themis ratings, by the key of the metric that each has become."""
        return self.evaluation.ratings if isinstance(self.evaluation, RatedEvaluation) else {}

    @cached_property
    def as_judged(self) -> list[Metric]:
        """Its metrics before any correction, with those that wait for a judge."""
        metrics = (*self.evaluation.unjudged, *(one.uncorrected for one in self.evaluation.scores.metrics))
        return [*{metric.key: metric for metric in metrics}.values()]

    @cached_property
    def main_metrics(self) -> set[str]:
        """The keys of those that decide, unless `--by` says otherwise. No rating does, nor a total's part."""
        named, seen, keys = self.evaluation.benchmark.decided_by, set[int](), set()
        for metric in self.as_judged:
            records = {*map(id, metric.records)}
            if (metric.key in named if named else metric.key not in self.ratings) and not records <= seen:
                keys.add(metric.key)
            seen |= records
        return keys

    @property
    def awaits_judge(self) -> bool:
        """Its benchmark needs a language model's verdicts, and it has neither those nor labels."""
        metrics = self.evaluation.scores.metrics
        return (
            self.evaluation.benchmark.judged
            and any(record.answer.has_text for metric in metrics for record in metric.records)
            and not any(metric.judge_models and not metric.screening for metric in metrics)
            and not any(metric.judged and metric.correction for metric in metrics)
        )

    def is_on(self, data: str) -> bool:
        """Whether it answered the set of items with this name."""
        return f"{data}@" in self.evaluation.provenance["data"]

    @cached_property
    def scores(self) -> dict[str, RunScore]:
        metrics = map(where_it_applies, self.evaluation.scores.metrics)
        return {metric.key: RunScore(self, metric) for metric in metrics if metric.records}

    def with_scores(self, **changes: Any) -> RunSummary:
        """The same run, with these fields of its `Scores` changed."""
        scores = replace(self.evaluation.scores, **changes)
        return replace(self, evaluation=replace(self.evaluation, scores=scores))


def by_group(runs: Sequence[RunSummary], column: str) -> dict[str, dict[RunSummary, RunSummary]]:
    """For each name in the column, each run that has such items, and that run with those items alone.

    Items without a name there come last, as `BLANK`. A column without any name has no groups.
    """
    metrics = {run: [score.metric for score in run.scores.values()] for run in runs}
    usual = usual_spellings(record for run in runs for one in metrics[run] for record in one.records)
    members: dict[tuple[str, RunSummary, str], list[Record]] = defaultdict(list)
    for run, metric in ((one, metric) for one in runs for metric in metrics[one]):
        for record in metric.records:
            cells = (pair for pair in record.groups.items() if pair[0].casefold() == column.casefold())
            for name in [usual[pair] for pair in cells if pair[1].strip()] or [BLANK]:
                members[name, run, metric.key].append(record)
    names = sorted({key[0] for key in members}, key=lambda name: (name == BLANK, name))
    if names == [BLANK]:
        return {}

    def part(name: str, run: RunSummary) -> RunSummary:
        own = [replace(one, records=members.get((name, run, one.key), [])) for one in metrics[run]]
        return run.with_scores(metrics=own)

    parts = {name: {run: part(name, run) for run in runs} for name in names}
    return {name: {run: one for run, one in parts[name].items() if one.scores} for name in parts}


def where_it_applies(metric: Metric) -> Metric:
    """Without the items that its rule is not made for. No run could score on those, so none lacks them."""
    records = [record for record in metric.records if record.status != "not_checked"]
    return metric if len(records) == len(metric.records) else replace(metric, records=records)


@dataclass(frozen=True, eq=False)
class RunScore:
    """One run's result on one metric, with its items keyed so that they pair with another run's."""

    run: RunSummary
    metric: Metric

    @property
    def name(self) -> str:
        return self.run.name

    @cached_property
    def records(self) -> dict[ItemKey, Record]:
        seen: dict[str, int] = {}
        records = {}
        for record in self.metric.records:
            times = seen[record.answer.id] = seen.get(record.answer.id, -1) + 1
            records[record.answer.id, times] = record
        return records

    @cached_property
    def scored(self) -> dict[ItemKey, float]:
        return {key: score for key, record in self.records.items() if (score := record.counted) is not None}

    @cached_property
    def uncorrected(self) -> RunScore:
        """By the judge alone."""
        return (
            RunScore(self.run, where_it_applies(self.metric.uncorrected)) if self.metric.correction else self
        )

    @property
    def has_labels(self) -> bool:
        """Labels of its own count in it."""
        return bool(self.metric.correction and self.metric.correction.labelled) and not self.run.inherits

    @property
    def lacks_labels(self) -> bool:
        """It is corrected by so few labels that more of them would narrow it faster than more items."""
        correction = self.metric.correction
        return bool(correction and 2 * len(correction.labelled) < len(self.scored))

    @cached_property
    def failed(self) -> list[ItemKey]:
        """The items in the lower half of the scale."""
        return [key for key, record in self.records.items() if self.metric.fails(record)]

    @cached_property
    def refused(self) -> set[ItemKey]:
        return {key for key, record in self.records.items() if refused(record)}

    @property
    def judge(self) -> str | None:
        return self.run.evaluation.judge_of(self.metric)

    @cached_property
    def caveats(self) -> list[Caveat]:
        """The scorer's, and `kinship` where the judge is of the model's family. The report words that one."""
        evaluation, key = self.run.evaluation, self.metric.key
        caveats = [caveat for caveat in evaluation.scores.caveats if caveat.metric == key]
        if self.metric.correction:
            caveats = [caveat for caveat in caveats if caveat.kind != "ceiling"]
        if len(self.scored) == len(self.records):
            caveats = [caveat for caveat in caveats if caveat.kind != "bounds"]
        judges = [model or evaluation.judge or "" for model in self.metric.judge_models]
        own, *others = (
            family(name, evaluation.benchmark.settings) or name
            for name in (evaluation.provenance["model"], *judges)
        )
        return [*caveats, Caveat(key, "kinship", "", "")] if own in others else caveats

    @cached_property
    def setup(self) -> dict[str, str]:
        """What moves a score besides the model and the judge, less what plays no part in this one."""
        provenance, judge = self.run.evaluation.provenance, self.run.evaluation.judge_setup(self.metric)
        setup = {"graders": "" if self.metric.judged else provenance.get("graders", "")}
        if not self.run.is_reference:
            # What a variant changes is under test, like the model.
            setup["prompts"], variant = (
                IN_SIGNATURE.sub("", provenance["prompts"]),
                self.run.evaluation.variant,
            )
            if not variant or variant.temperature is None:
                setup["decoding"] = provenance["decoding"]
        if self.judge:
            setup["judge_prompts"] = judge.get("prompts", "")
            # Eight bits move a classifier's scores little, and older runs do not say whether they ran.
            setup["judge_decoding"] = judge.get("decoding", "").replace("int8=off", "int8=on")
        return setup


@dataclass(frozen=True)
class Skipped:
    """Something that is left out of a comparison, because it is damaged or out of date."""

    benchmark: str
    name: str
    part: str
    """The whole `run`, or its `labels`, `ratings`, `pairs` or `judge_test`. `old_` is for a stale one."""
    error: str
    file: str | None
    """The name of the run's file that is at fault, where that is known."""

    @classmethod
    def of(cls, run: Run, name: str, part: str, error: object) -> Skipped:
        files = [path.name for path in run.folder.glob("*.*") if path.name in str(error)]
        first = min(files, key=lambda file: (str(error).index(file), -len(file)), default=None)
        return cls(run.benchmark, name, part, str(error), first)

    @property
    def damaged(self) -> bool:
        return not self.part.startswith("old_")


# Finding runs


def run_identity(run: Run) -> tuple[str, Path, str]:
    return run.benchmark, run.folder.resolve(), run.name.lower()


def is_reference(run: Run) -> bool:
    """Whether a built-in reference model answered, such as the one that copies an article's lead."""
    return any(str(job.get("identity")).startswith("reference:") for job in run.manifest["jobs"].values())


def every_run(benchmarks: Iterable[Benchmark]) -> list[Run]:
    return [run for benchmark in benchmarks for run in all_runs(benchmark)]


def named_runs(benchmarks: Sequence[Benchmark], target: str) -> list[Run]:
    """The runs of any of these benchmarks that a name, a folder or a result file stands for."""
    runs, errors = [], []
    for benchmark in benchmarks:
        try:
            runs += find_runs(benchmark, target)
        except UserError as error:
            errors.append(str(error))
    if runs:
        return runs
    if expanded(target).is_file():
        raise UserError("\n".join([f"{target} cannot be read as a run.", *errors]))
    output = benchmarks[0].settings.output
    if others := sorted({run.folder.name for run in every_run(benchmarks)}):
        raise UserError(f"There is no run {target}. {output} has: {', '.join(others)}.")
    raise UserError(f"There is no run {target}, nor any other in {output}. Make one with `{command('run')}`.")


def future_baseline(benchmarks: Sequence[Benchmark], target: str, planned: Sequence[Run]) -> list[Run]:
    """The baseline's runs, where it may be one of those about to be made. A saved one is checked in full."""
    folder = expanded(target).resolve()
    name = None if folder.exists() else folder_name(target).lower()
    coming = [run for run in planned if run.folder.resolve() == folder or run.name.lower() == name]
    try:
        saved = named_runs(benchmarks, target)
    except UserError as error:
        if not coming:
            raise UserError(f"--baseline: {error}") from None
        saved = []
    # A run that is about to be made need not be readable yet, and takes the place of a namesake.
    saved = [run for run in saved if run.benchmark not in {other.benchmark for other in coming}]
    if not {run.benchmark for run in [*coming, *saved]} & {run.benchmark for run in planned}:
        raise UserError(f"--baseline {target} has no {planned[0].benchmark} run. Add it to --model_name.")
    for benchmark in benchmarks:
        read_runs(benchmark, [], saved, None)
    return [*coming, *saved]


# Reading runs


def read_runs(
    benchmark: Benchmark, runs: Iterable[Run], baseline: Sequence[Run], judge: str | None
) -> tuple[list[RunSummary], list[Skipped]]:
    """This benchmark's runs among those given. A damaged one is left out, unless it is the baseline."""
    wanted = {run_identity(run): run for run in [*runs, *baseline] if run.benchmark == benchmark.name}
    baselines = set(map(run_identity, baseline))
    if len(baselines & wanted.keys()) > 1:
        raise UserError(f"--baseline stands for several {benchmark.title} runs. Name one run's result file.")
    summaries, skipped = [], []
    for run, name in _distinct_names(list(wanted.values()), benchmark.settings.output).items():
        is_baseline = run_identity(run) in baselines
        try:
            summaries.append(read_run(name, benchmark, run, judge, is_baseline))
        except UserError as error:
            if is_baseline:
                raise UserError(f"The baseline cannot be read. {error}") from None
            skipped.append(Skipped.of(run, name, "run", error))
    return with_saved_ratings(summaries, skipped), skipped


def _distinct_names(runs: list[Run], output: Path) -> dict[Run, str]:
    """The shortest names that tell the runs apart. People keep last week's run by renaming its folder."""

    def spellings(run: Run) -> list[str]:
        first = run.folder.name if run.folder.parent == output else run.name
        return [first, run.name, run.folder.name, f"{run.folder.name}/{run.name}", str(run.folder / run.name)]

    names = {run: spellings(run)[0] for run in runs}
    for level in range(1, 5):
        uses = Counter(names.values())
        names = {run: spellings(run)[level] if uses[name] > 1 else name for run, name in names.items()}
    return names


def read_run(name: str, benchmark: Benchmark, run: Run, judge: str | None, baseline: bool) -> RunSummary:
    try:
        run.reload()
        evaluation = evaluate(benchmark, run, judge)
        jobs, judged = run.manifest["jobs"].values(), run.manifest["judges"].get(evaluation.judge)
        answering = _cost(jobs)
        latencies = [job["usage"]["latency"] for job in jobs if job["usage"].get("latency")]
        times = [time for job in jobs for time in job["usage"].get("answered") or ()]
        times.sort(key=lambda time: datetime.fromisoformat(time).timestamp())
        return RunSummary(
            name,
            evaluation,
            baseline,
            answering,
            _cost([judged] if judged else []),
            evaluation.signature,
            cost_per_1000=_per_1000_items(answering, evaluation),
            latency_median=max((float(latency["median"]) for latency in latencies), default=None),
            latency_p95=max((float(latency["p95"]) for latency in latencies), default=None),
            answered=(times[0], times[-1]) if times else None,
            generating=_cost(run.manifest.get("generating", {}).values()),
        )
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.") from None
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        # The manifest is checked for its outline only, and one edited file must not stop the others.
        raise UserError(
            f"A {benchmark.title} file in {run.folder} is not as newseval writes it ({error!r}). "
            "Answer again; the journal restores it unpaid."
        ) from None


def _cost(jobs: Iterable[Mapping[str, Any]]) -> Cost | None:
    jobs = [job for job in jobs if job["usage"]["calls"]]
    usages = [job["usage"] for job in jobs]
    if not usages:
        return None
    currencies = {usage["currency"] for usage in usages}
    priced = len(currencies) == 1 and all(usage["cost"] is not None for usage in usages)
    return Cost(
        sum(usage["calls"] for usage in usages),
        sum(usage["cost"] for usage in usages) if priced else None,
        currencies.pop() if priced else None,
        # A function runs here, but may call a model that does not.
        all(job["usage"]["local"] and not job.get("identity", "").startswith("function:") for job in jobs),
    )


def items_asked(run: Run) -> int:
    return sum(job["asked"] for job in run.manifest["jobs"].values())


def _per_1000_items(cost: Cost | None, evaluation: Evaluation) -> float | None:
    """An item with rotated options takes several calls, and one that got no reply cost nothing."""
    if cost is None or cost.amount is None:
        return None
    answers = (record.answer for metric in evaluation.scores.metrics for record in metric.records)
    unpaid = {id(answer) for answer in answers if answer.status in ("not_asked", "failed", "too_long")}
    paid = min(cost.calls, items_asked(evaluation.run) - len(unpaid))
    return 1000 * cost.amount / paid if paid > 0 else None


def with_labels(runs: list[RunSummary], skipped: list[Skipped]) -> list[RunSummary]:
    """The runs, with their scores corrected by editors' labels. Unusable labels go into `skipped`."""
    labelled, reviewed = [], set()
    stored = every_runs_labels(runs[0].evaluation.benchmark)
    for run in runs:
        evaluation = run.evaluation.unrated if isinstance(run.evaluation, RatedEvaluation) else run.evaluation
        try:
            labels = stored.get(labels_path(evaluation.run)) or read_labels(evaluation.run)
        except UserError as error:
            labels = []
            skipped.append(Skipped.of(evaluation.run, run.name, "labels", error))
        records = (one for metric in evaluation.scores.metrics for one in metric.records if labels or stored)
        ids, named = {*map(sheet_id, records)}, {label.id for label in labels}
        if gone := named - ids:
            advice = (
                f"They are of {count(len(gone), 'answer')}. Label the new ones with `{command('review')}`."
            )
            skipped.append(Skipped.of(evaluation.run, run.name, "old_labels", advice))
        if named & ids:
            reviewed.add(run)
        labelled.append(evaluation.with_labels(labels_for(ids, labels, stored.values())))

    def corrected(run: RunSummary, own: Labelled, metrics: list[Metric]) -> RunSummary:
        changed = {metric.key: metric for metric in metrics if metric.correction}
        if not (changed or own.labels):
            return run
        every = {metric.key: metric for metric in run.evaluation.scores.metrics} | changed
        return replace(
            run.with_scores(metrics=[*every.values()]), labels=own.labels, inherits=run not in reviewed
        )

    return [*map(corrected, runs, labelled, correct(labelled))]


# Saved ratings. These models are the parts that a comparison reads of the files that `--run` rates into.

_RATING_SCALE = Scale(1, 5)


class _Output(BaseModel, defer_build=True):
    analysis: str = Field(alias="Analysis")
    cause: str = Field("", alias="Cause")


class _RatedAnswer(BaseModel, defer_build=True):
    id: str
    answer: str
    outputs: list[_Output] = Field(alias="Evaluation Outputs")
    rating: float | None = Field(alias="Final Rating", ge=_RATING_SCALE.low, le=_RATING_SCALE.high)


class _DetailsFile(BaseModel, defer_build=True):
    answers: list[_RatedAnswer]


_Ratings = list[tuple[RatingSummary, list[Record]]]


@dataclass(frozen=True)
class RatedEvaluation(Evaluation):
    unrated: Evaluation
    ratings: Mapping[str, RatingSummary]

    def judge_setup(self, metric: Metric) -> dict[str, Any]:
        if metric.key not in self.ratings:
            return super().judge_setup(metric)
        prompts, _, decoding = self.ratings[metric.key].signature.rpartition("(prompts:")[2].partition("; ")
        return {"prompts": prompts, "decoding": decoding.partition(") | ")[0], "usage": {"local": False}}


def with_saved_ratings(runs: list[RunSummary], skipped: list[Skipped]) -> list[RunSummary]:
    """The runs, with their ratings as metrics. Ratings that are damaged or out of date go into `skipped`."""
    ratings = {run: _read_ratings(run, skipped) for run in runs}
    # A rating's key is its criterion's name, and more only where that would not tell it from another.
    taken = {metric.key for run in runs for metric in run.evaluation.scores.metrics}
    criteria = {summary.aspect: summary.name for run in runs for summary, _ in ratings[run]}
    namesakes = Counter(criteria.values())
    judges = Counter((run, summary.aspect) for run in runs for summary, _ in ratings[run])
    judged_twice = {aspect for (_, aspect), number in judges.items() if number > 1}

    def rated(run: RunSummary) -> RunSummary:
        plain, summaries, checks = run.evaluation, {}, Diagnostics()
        metrics = list(plain.scores.metrics)
        for summary, records in ratings[run]:
            name = summary.name if namesakes[summary.name] == 1 else summary.aspect
            name += f"@{summary.judge}" if summary.aspect in judged_twice else ""
            key = f"themis:{name}" if name in taken else name
            metric = Metric(key, f"{name} (Themis)", f"{name}（Themis）", _RATING_SCALE, records, judged=True)
            checks.bounds(metric)
            metrics.append(metric)
            summaries[key] = summary
        scores = replace(plain.scores, metrics=metrics, caveats=[*plain.scores.caveats, *checks.caveats])
        fields = (plain.run, plain.benchmark, scores, plain.judge, plain.provenance)
        return replace(run, evaluation=RatedEvaluation(*fields, plain, summaries, unjudged=plain.unjudged))

    return [rated(run) if ratings[run] else run for run in runs]


def _read_ratings(summary: RunSummary, skipped: list[Skipped]) -> _Ratings:
    """Those of the run's present answers."""
    evaluation = summary.evaluation
    run, benchmark = evaluation.run, evaluation.benchmark
    try:
        saved = [one for one in read_ratings(run) if one.benchmark == run.benchmark]
        if not saved:
            return []
        answers = benchmark.codec.read_answers(run)
        written = [answer for answer in answers if benchmark.question(answer) is not None] or answers
        graded = {record.answer.id: record for one in evaluation.scores.metrics for record in one.records}
        # A result that Python still holds may be older than the run's files.
        now = rated_digest(graded[answer.id].answer if answer.id in graded else answer for answer in written)
        ratings = []
        for rating in (rating for rating in saved if rating.answers in (None, now)):
            details = read_ratings_file(run.folder / rating.details, _DetailsFile)
            rows = {(row.id, row.answer): row for row in details.answers}
            records = [
                _rated_record(answer, graded.get(answer.id), rows.get((answer.id, answer.text)), rating)
                for answer in written
            ]
            ratings.append((rating, records))
    except UserError as error:
        skipped.append(Skipped.of(run, summary.name, "ratings", error))
        return []
    if len(ratings) < len(saved):
        advice = f"It has other answers since. Rate them with `{command('themis')} --run {run.folder.name}`."
        skipped.append(Skipped.of(run, summary.name, "old_ratings", advice))
    return ratings


def _rated_record(
    answer: Answer, graded: Record | None, row: _RatedAnswer | None, rating: RatingSummary
) -> Record:
    if graded and graded.answer == answer:
        answer = graded.answer  # one object, so that the page lists the item once
    record = Record(answer, (), None, "not_judged" if answer.has_text else answer.status)
    if graded:
        record = replace(record, groups=graded.groups, cluster=graded.cluster)
    if row is None or not row.outputs:
        return replace(record, score=row.rating if row else None)
    statuses = {cause: status for status, cause in CAUSES.items()}
    status = statuses.get(row.outputs[0].cause.partition(": ")[0], "unreadable")
    analysis = "\n\n".join(output.analysis for output in row.outputs if output.analysis)
    return replace(
        record,
        score=row.rating,
        status=status if row.rating is None else answer.status,
        facets={} if row.rating is None else {"Themis": row.rating},
        verdicts={"Themis": Verdict(rating.aspect, Result("ok", analysis, model=rating.judge))},
    )
