"""All that a report says, before it is given a language and a format. `compare_runs` is the way in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from ..core.benchmark import Benchmark
from ..core.codec import RatingSummary
from ..core.correction import Labelled, agreement, between_editors, stated
from ..core.labels import facets_of, mean_scores, read_labels, sheet_id
from ..core.records import Record, answers_digest, usual_spellings
from ..messages import UserError, check_format
from ..paths import command
from ..runs.folder import Run
from ..stats import FEWEST_LABELS, Estimate, Scale, estimate
from ..tables import read_json
from .criteria import FIGURES, Check, Criteria, check_all, is_called
from .gate import Outcome, Regression, hold_against_baseline, worse_groups
from .leaderboards import Leaderboard, Ranking, make_leaderboards, width
from .pick import Pick
from .runs import (
    RunScore,
    RunSummary,
    Skipped,
    by_group,
    read_run,
    read_runs,
    run_identity,
    with_labels,
)


@dataclass(frozen=True)
class Findings:
    benchmarks: list[BenchmarkFindings]
    skipped: list[Skipped]
    criteria: Criteria
    gate: Gate | None
    """None without `--gate`."""

    @property
    def runs(self) -> list[RunSummary]:
        return [run for found in self.benchmarks for run in found.runs]

    @property
    def boards(self) -> list[Leaderboard]:
        return [board for found in self.benchmarks for board in found.boards]

    @property
    def baseline(self) -> str | None:
        return next((run.name for run in self.runs if run.baseline), None)

    @property
    def exit_code(self) -> int:
        return {"pass": 0, "fail": 3, "undecided": 4}[self.gate.outcome] if self.gate else 0


@dataclass(frozen=True)
class BenchmarkFindings:
    """What only a report shows is worked out when it is read, so the review page does not wait for it."""

    benchmark: Benchmark
    runs: list[RunSummary]
    """In the order of the first leaderboard."""
    boards: list[Leaderboard]
    pick: Pick
    head_to_head: list[HeadToHead]
    judge_tests: list[JudgeTest]

    @cached_property
    def picks(self) -> dict[str, Pick]:
        """For each group of `--per`. Their runs hold that group's items alone, under the same names."""
        criteria, picks = self.pick.criteria, {}
        for name, parts in by_group(self.pick.runs, criteria.per).items() if criteria.per else ():
            own = [*parts.values()]
            picks[name] = Pick(own, make_leaderboards(own, False), criteria, self.pick)
        return picks

    @cached_property
    def breakdowns(self) -> list[Breakdown]:
        boards = (board for board in self.boards if not board.repeats_items)
        return [table for board in boards for table in _breakdowns(board, self.runs)]

    @cached_property
    def published(self) -> list[Published]:
        """Figures on a published set are shown only beside a run on that set."""
        settings, place = self.benchmark.settings, ("references", self.benchmark.name)
        official = self.benchmark.official_data.values()
        return [
            model
            for model in (settings.read(list[Published], *place) if settings.get(*place) else [])
            if model.data not in official or any(run.is_on(model.data) for run in self.runs)
        ]

    @cached_property
    def agreement(self) -> dict[RunSummary, dict[str, Any]]:
        """The judge against the labels, for the runs that have any or are corrected by others'."""
        found = {}
        for run in self.runs:
            metrics = [metric for metric in run.evaluation.scores.metrics if metric.key not in run.ratings]
            if figures := agreement(Labelled(run.evaluation.benchmark, metrics, run.labels)):
                found[run] = figures
        return found

    @property
    def editors(self) -> Mapping[str, Any] | None:
        """How often they agree with each other, where there are several."""
        return between_editors(label for run in self.runs for label in run.labels)

    @cached_property
    def opinions(self) -> SecondOpinions | None:
        return _second_opinions(self.pick.runs, self.pick.criteria)

    @property
    def ratings(self) -> list[tuple[RunSummary, RatingSummary]]:
        ratings = [(run, rating) for run in self.runs for rating in run.ratings.values()]
        return sorted(ratings, key=lambda pair: (pair[1].aspect, pair[1].judge, pair[0].name))


def compare_runs(
    benchmarks: Sequence[Benchmark],
    runs: Sequence[Run],
    baseline: Sequence[Run] = (),
    judge: str | None = None,
    *,
    criteria: Criteria | None = None,
    named: Sequence[Run] = (),
    gate: bool = False,
    unasked: Sequence[Run] = (),
) -> Findings:
    """Score the runs from their saved records, and compare them. It calls no model and writes nothing.

    `named` are the runs that the command names: the gate judges those, and others of their benchmark take
    no part in the pick. `unasked` are those of them that the command should have asked, and did not.
    """
    criteria = criteria or Criteria()
    found, skipped = [], []
    for benchmark in benchmarks:
        summaries, damaged = read_runs(benchmark, runs, baseline, judge)
        skipped += damaged
        if summaries:
            found.append(_compare(benchmark, summaries, bool(baseline), criteria, named, skipped))
    if not found and skipped:
        raise UserError("\n".join(["No run can be read.", *(f"{run.name}: {run.error}" for run in skipped)]))
    if not found:
        output = benchmarks[0].settings.output
        raise UserError(f"There is no run in {output}. Make one with `{command('run')}`.")
    findings = Findings(found, skipped, criteria, None)
    criteria.check(score.metric for board in findings.boards for score in board.scores)
    return replace(findings, gate=_gate(findings, named, unasked)) if gate else findings


def _compare(
    benchmark: Benchmark,
    runs: list[RunSummary],
    has_baseline: bool,
    criteria: Criteria,
    named: Sequence[Run],
    skipped: list[Skipped],
) -> BenchmarkFindings:
    runs = [_without_unasked_parts(run) for run in with_labels(runs, skipped)]
    boards = make_leaderboards(runs, has_baseline)
    order = list(dict.fromkeys([*(one.score.run for board in boards for one in board.standings), *runs]))
    wanted = {run_identity(run) for run in named if run.benchmark == benchmark.name}
    contenders = [run for run in order if not wanted or run.baseline or run.identity in wanted]
    pairs = [result for run in runs for result in _head_to_head(run, runs, skipped)]
    tests = [test for run in order for test in _judge_tests(run, skipped)]
    return BenchmarkFindings(benchmark, order, boards, Pick(contenders, boards, criteria), pairs, tests)


def _without_unasked_parts(run: RunSummary) -> RunSummary:
    """The user's own items need not cover a published set's tasks, so only those asked can be lacking."""
    evaluation = run.evaluation
    if any(map(run.is_on, evaluation.benchmark.official_data.values())):
        return run
    whole = {
        metric.key
        for metric in evaluation.scores.metrics
        if {record.cell for record in metric.records if record.score is not None}
        == {record.cell for record in metric.records}
    }
    caveats = [
        caveat
        for caveat in evaluation.scores.caveats
        if not (caveat.kind in ("missing_tasks", "missing_categories") and caveat.metric in whole)
    ]
    return run.with_scores(caveats=caveats)


class Published(BaseModel, defer_build=True):
    """A model's published figures. They are shown apart, and take part in no test."""

    model: str
    source: str
    data: str
    judge: str
    scores: dict[str, float]


# The gate


@dataclass(frozen=True)
class GateCheck:
    benchmark: str
    run: str
    name: str
    """A metric's key, a requirement, or what is lacking."""
    outcome: Outcome
    basis: Check | Regression | Skipped | Literal["no_baseline", "unasked", "untested"]

    @property
    def group(self) -> str | None:
        """Of `--per`, where the check is on one group's items."""
        return self.basis.group if isinstance(self.basis, Regression) else None


@dataclass(frozen=True)
class Gate:
    runs: list[RunSummary]
    checks: list[GateCheck]

    @property
    def outcome(self) -> Outcome:
        outcomes = {check.outcome for check in self.checks}
        return "fail" if "fail" in outcomes else "pass" if outcomes == {"pass"} else "undecided"


def _gate(findings: Findings, named: Sequence[Run], unasked: Sequence[Run]) -> Gate:
    criteria, wanted = findings.criteria, set(map(run_identity, named))
    runs = [run for run in findings.runs if run.identity in wanted and not (run.baseline or run.is_reference)]
    checks = [check for found in findings.benchmarks for check in _gate_tests(findings, found, runs)]
    for run in runs:
        if run.identity in map(run_identity, unasked) and not (run.answering and run.answering.local):
            checks.append(GateCheck(run.evaluation.run.benchmark, run.name, "fresh", "undecided", "unasked"))
    names = {(run.benchmark, name) for run in named for name in (run.name, run.folder.name)}
    for skipped in findings.skipped:
        if skipped.damaged and (skipped.benchmark, skipped.name) in names:
            checks.append(GateCheck(skipped.benchmark, skipped.name, skipped.part, "undecided", skipped))
    # A metric that the user named must not pass because a run was never tested on it.
    metrics = [*criteria.by, *(rule.name for rule in criteria.require if rule.name not in FIGURES)]
    for name in dict.fromkeys(run.name for run in runs):
        own = [
            one for one in findings.benchmarks if any(run.name == name and run in runs for run in one.runs)
        ]
        for metric in dict.fromkeys(metrics):
            if not any(is_called(board.metric, metric) for found in own for board in found.boards):
                checks.append(GateCheck(own[0].benchmark.name, name, metric, "undecided", "untested"))
    return Gate(runs, checks)


def _gate_tests(findings: Findings, found: BenchmarkFindings, gated: list[RunSummary]) -> Iterator[GateCheck]:
    """The requirements and the baseline, on one benchmark."""
    criteria, benchmark = findings.criteria, found.benchmark.name
    runs = [run for run in found.runs if run in gated]
    if baseline := next((run for run in found.runs if run.baseline), None):
        tests = list(hold_against_baseline(runs, baseline, found.boards, criteria))
        tests += worse_groups(found.picks, [run.name for run in runs])
    else:
        tests = [check for run in runs for check in check_all(run, runs, criteria.require)]
    outcomes: dict[str, Outcome] = {"met": "pass", "missed": "fail", "open": "undecided"}
    for test in tests:
        if isinstance(test, Check):
            yield GateCheck(benchmark, test.run.name, str(test.requirement), outcomes[test.outcome], test)
        else:
            yield GateCheck(benchmark, test.run.name, test.board.metric.key, test.outcome, test)
    if findings.baseline and (not criteria.by or any(criteria.names(board.metric) for board in found.boards)):
        compared = {test.run for test in tests if isinstance(test, Regression)}
        for run in (run for run in runs if run not in compared):
            yield GateCheck(benchmark, run.name, "baseline", "undecided", "no_baseline")


# Scores by group, by dimension and over time

DIMENSION = "dimension"


@dataclass(frozen=True)
class BreakdownRow:
    name: str
    scale: Scale
    cells: list[Estimate | None]
    """One for each of the breakdown's runs."""


@dataclass(frozen=True)
class Breakdown:
    group: str
    board: Leaderboard
    ranking: Ranking
    runs: list[RunSummary]
    rows: list[BreakdownRow]


def _breakdowns(board: Leaderboard, order: Sequence[RunSummary]) -> Iterator[Breakdown]:
    """The runs keep one order, so that tables can be read side by side."""
    for ranking in board.rankings:
        scores = sorted((one.score for one in ranking.standings), key=lambda score: order.index(score.run))
        # Runs of different sizes may not agree on the commonest spelling.
        usual = usual_spellings(record for score in scores for record in score.metric.records)
        # Months are drawn as curves.
        groups = dict.fromkeys(group for group, _ in usual if group != "month")
        tables = {group: _group_rows(scores, group, usual) for group in groups}
        tables[DIMENSION] = _dimension_rows(scores)
        runs = [score.run for score in scores]
        yield from (Breakdown(group, board, ranking, runs, rows) for group, rows in tables.items() if rows)


def _group_rows(scores: list[RunScore], group: str, usual: dict[tuple[str, str], str]) -> list[BreakdownRow]:
    columns = []
    for score in scores:
        members: dict[str, list[Record]] = defaultdict(list)
        for record in score.metric.records:
            if record.counted is not None and (name := record.groups.get(group)):
                members[usual[group, name]].append(record)
        columns.append({name: replace(score.metric, records=members[name]).estimate for name in members})
    names, scale = sorted(set().union(*columns)), scores[0].metric.scale
    return [BreakdownRow(name, scale, [column.get(name) for column in columns]) for name in names]


def _dimension_rows(scores: list[RunScore]) -> list[BreakdownRow]:
    rated = [record for score in scores for record in score.metric.records if len(record.facets) > 1]
    if not rated:
        return []
    asked = scores[0].run.evaluation.benchmark.rubrics(rated[0].answer.item)
    rows = []
    for name in dict.fromkeys(name for record in rated for name in record.facets):
        # Where the judge is asked for one thing, that is the score itself.
        if [name] != list(asked):
            scale = asked[name].scale if name in asked else scores[0].metric.scale
            cells = [_dimension(score, name, scale, name in asked) for score in scores]
            rows.append(BreakdownRow(name, scale, cells))
    return rows


def _dimension(score: RunScore, name: str, scale: Scale, counts_in_metric: bool) -> Estimate | None:
    """Weighted like the metric if it is a part of it, else a plain mean, as in the score files."""

    def value(record: Record) -> float | None:
        return None if record.score is None else record.facets.get(name)

    if counts_in_metric:
        return score.metric.over(value, scale)
    return estimate({name: [one for one in map(value, score.metric.records) if one is not None]}, scale)


@dataclass(frozen=True)
class Trend:
    """A run's metric by the month, as its score file holds it under the two parts of the metric's key."""

    score: RunScore
    monthly: dict[str, float]
    smoothed: dict[str, float]
    cutoff: str | None
    yoy: dict[str, float | None]


def trends(board: Leaderboard) -> list[Trend]:
    """Empty for a metric whose items have no dates."""
    setting, _, kind = board.metric.key.rpartition("/")
    found = []
    for score in (standing.score for standing in board.standings):
        content = score.run.evaluation.scores.content
        if saved := content.get(setting, {}).get(kind):
            cutoff = content["knowledge_cutoff"]
            found.append(Trend(score, saved["monthly"], saved["smoothed"], cutoff, saved["yoy"]))
    return found


def decline(board: Leaderboard) -> dict[str, Any] | None:
    """The runs' mean in the last month that they all have against that in the first, in percent."""
    runs = [trend.monthly for trend in trends(board)]
    months = sorted(set.intersection(*map(set, runs))) if runs else []
    if len(months) < 2:
        return None
    first, last = (fmean(run[month] for run in runs) for month in (months[0], months[-1]))
    if not first:
        return None
    return {"change": 100 * (last / first - 1), "from": months[0], "to": months[-1], "models": len(runs)}


# What `--pairwise` and `--test_judge` saved

_Kind = TypeVar("_Kind", bound="_Saved")


class _Saved(BaseModel, defer_build=True):
    flag: ClassVar[str]

    @classmethod
    def read(cls: type[_Kind], path: Path) -> _Kind:
        content = read_json(path, own=True)
        if isinstance(content, dict) and isinstance(content.get("format_version"), int):
            check_format(path, content["format_version"], 1)
            with suppress(ValidationError):
                return cls.model_validate(content)
        raise UserError(
            f"{path} is damaged. Remove it and pass {cls.flag} again; the journal restores it unpaid."
        )


class HeadToHead(_Saved):
    flag = "--pairwise"

    run: str
    other: str
    judge: str
    win_rate: float | None
    interval: tuple[float, float] | None
    items: int
    conclusion: Literal["better", "worse", "cannot_tell"] | None
    wins: int
    ties: int
    losses: int
    order_consistency: float | None
    longer_won: float | None
    warnings: list[dict[str, str]]
    answers: dict[str, str]


def _head_to_head(run: RunSummary, runs: list[RunSummary], skipped: list[Skipped]) -> Iterator[HeadToHead]:
    """The run's results, without those whose runs have other answers since."""

    def digest(summary: RunSummary) -> str:
        records = (record for score in summary.scores.values() for record in score.metric.records)
        return answers_digest(record.answer for record in records)

    stored = run.evaluation.run
    files = [path for name, path in stored.files().items() if name.startswith(f"{stored.benchmark}_vs_")]
    try:
        results = [HeadToHead.read(path) for path in files if path.suffix == ".json"]
    except UserError as error:
        skipped.append(Skipped.of(stored, run.name, "pairs", error))
        return
    for result in results:
        others = [digest(other) for other in runs if other.evaluation.run.name == result.other]
        if result.answers.get("run") == digest(run) and (not others or result.answers.get("other") in others):
            yield result
        else:
            advice = f"The answers have changed. Compare them again, with --pairwise {result.other}."
            skipped.append(Skipped.of(stored, run.name, "old_pairs", advice))


class Catch(BaseModel, defer_build=True):
    count: int
    rate: float
    interval: tuple[float, float]


class Catches(BaseModel, defer_build=True):
    """Of one kind of error. Only those `judged`, with a reply that can be read, are caught or missed."""

    planted: int
    judged: int
    caught: Catch | None
    serious: Catch | None


class JudgeTest(_Saved):
    flag = "--test_judge"

    run: str
    judge: str
    identity: str
    prompts: str
    decoding: str
    answers: int
    kinds: dict[str, Catches]


def _judge_tests(run: RunSummary, skipped: list[Skipped]) -> Iterator[JudgeTest]:
    """The test of the run's judge, unless the run has been judged in another way since."""
    stored, judge = run.evaluation.run, run.evaluation.judge
    if not judge or not (path := stored.path(f"{stored.benchmark}_judge_test_{judge}.json")).exists():
        return
    try:
        test, setup = JudgeTest.read(path), stored.manifest["judges"].get(judge, {})
    except UserError as error:
        skipped.append(Skipped.of(stored, run.name, "judge_test", error))
        return
    if all(setup.get(part) == getattr(test, part) for part in ("identity", "prompts", "decoding")):
        yield test
    else:
        skipped.append(Skipped.of(stored, run.name, "old_judge_test", "Pass --test_judge again."))


# The same runs under each of their judges. An average of judges would hide where they differ.


@dataclass(frozen=True)
class Opinion:
    judge: str
    runs: list[RunSummary]
    boards: list[Leaderboard]
    """The judged ones."""
    choice: str | None
    """The best bet."""
    equals: list[str]
    """The runs that are as good a bet, with the choice among them."""

    def accepts(self, choice: str | None) -> bool:
        return choice == self.choice or choice in self.equals


@dataclass(frozen=True)
class Accuracy:
    """Of one judge, on the labelled answers that every judge graded."""

    labels: int
    exact: float
    error: float
    """The mean distance from the label, as a share of the scale."""


@dataclass(frozen=True)
class SecondOpinions:
    opinions: list[Opinion]
    accuracy: dict[str, Accuracy]

    @property
    def deciding(self) -> list[Opinion]:
        """A classifier decides nothing."""
        return [one for one in self.opinions if not all(board.metric.screening for board in one.boards)]

    @property
    def comparable(self) -> list[tuple[Opinion, Opinion]]:
        """The judges that graded the same runs, and more than one."""
        return [
            (one, other)
            for one, other in combinations(self.deciding, 2)
            if len(one.runs) > 1 and [run.name for run in one.runs] == [run.name for run in other.runs]
        ]

    @property
    def depends_on_judge(self) -> bool:
        """Best bets that differ only in how a tie was broken do not count."""
        return not all(a.accepts(b.choice) and b.accepts(a.choice) for a, b in self.comparable)

    @property
    def best_judge(self) -> str | None:
        errors = sorted((accuracy.error, judge) for judge, accuracy in self.accuracy.items())
        return errors[0][1] if errors and errors[0][0] < errors[1][0] else None


def _second_opinions(runs: Sequence[RunSummary], criteria: Criteria) -> SecondOpinions | None:
    """None unless some run holds the verdicts of several judges."""
    held = {run: run.evaluation.benchmark.codec.judges(run.evaluation.run) for run in runs}
    opinions = []
    for judge in sorted({judge for judges in held.values() if len(judges) > 1 for judge in judges}):
        judged = []
        for run in (run for run in runs if judge in held[run]):
            # An earlier judge's damaged file must not stop the report.
            with suppress(UserError):
                judged.append(read_run(run.name, run.evaluation.benchmark, run.evaluation.run, judge, False))
        boards = make_leaderboards(judged, False)
        if own := [board for board in boards if board.metric.judged and board.rankings]:
            pick = Pick(judged, boards, criteria)
            choice = pick.best_bet.name if pick.best_bet else None
            opinions.append(Opinion(judge, judged, own, choice, [run.name for run in pick.equals]))
    return SecondOpinions(opinions, _accuracy(opinions)) if len(opinions) > 1 else None


def _accuracy(opinions: Sequence[Opinion]) -> dict[str, Accuracy]:
    errors: dict[str, dict[tuple[str, str], float]] = {opinion.judge: {} for opinion in opinions}
    for opinion in opinions:
        for run in opinion.runs:
            with suppress(UserError):
                errors[opinion.judge] |= _label_errors(run)
    shared = set.intersection(*map(set, errors.values()))
    if len(shared) < FEWEST_LABELS:
        return {}
    return {
        judge: Accuracy(len(shared), fmean(not own[key] for key in shared), fmean(own[key] for key in shared))
        for judge, own in errors.items()
    }


def _label_errors(run: RunSummary) -> dict[tuple[str, str], float]:
    """The judge's distance from each of the run's labels, as a share of the scale."""
    benchmark, labels, errors = run.evaluation.benchmark, mean_scores(read_labels(run.evaluation.run)), {}
    scales = {grader.name: grader.scale for grader in benchmark.graders}
    for metric in run.evaluation.scores.metrics if labels else ():
        for record in (record for record in metric.records if metric.judged and record.score is not None):
            for name in facets_of(benchmark, metric, record):
                if name in record.facets and (key := (sheet_id(record), name)) in labels:
                    errors[key] = abs(stated(record, name) - labels[key]) / width(
                        scales.get(name, metric.scale)
                    )
    return errors
