"""Answering, judging and scoring one run, as `run_all.py` and `newseval.evaluate` both do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from ..comparison.runs import where_it_applies
from ..config import Settings
from ..core.answer import Answering
from ..core.benchmark import Benchmark
from ..core.judge import Judging
from ..core.records import Answer, Metric, Scores
from ..core.score import NO_JUDGE, Evaluation, score
from ..core.step import run_together
from ..core.variants import Variant
from ..models.base import ModelSpec
from ..runs.cost import Usage
from ..runs.folder import Run
from ..runs.runner import Policy
from .remedies import CommandLine


@dataclass(frozen=True)
class Experiment:
    """What `run_all.py` is to ask: every model on every benchmark, with a `Pipeline` for each pair."""

    typed: CommandLine
    settings: Settings
    benchmarks: Mapping[str, Benchmark]
    """By the name or the file that was typed."""
    models: Mapping[str, ModelSpec]
    runs: Mapping[tuple[str, str], Run]
    """By the keys of the model and of the benchmark."""
    judge: ModelSpec
    judge_named: bool
    """False where `judge` is the config's default."""
    policy: Policy
    until_clear: bool
    test_judge: bool = False
    variants: Mapping[str, Variant] = field(default_factory=dict)
    """By the key of the model, which has an entry in `models` for each of its variants."""


class Pipeline:
    """The steps of one run: `plan` it, pass it to `ask_all`, and `score` it.

    With no `judge`, the run's saved verdicts count.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        model: ModelSpec,
        judge: ModelSpec | None,
        run: Run,
        policy: Policy,
        judge_policy: Policy | None = None,
        variant: Variant | None = None,
    ) -> None:
        self.benchmark, self.run, self.finished = benchmark, run, True
        self.scored_by = NO_JUDGE if judge and judge.name.lower() == NO_JUDGE else None
        """The judge to name when scoring. None is the run's latest."""
        self.answering = Answering(benchmark, model, run, policy, variant)
        self.judging = None
        if judge and benchmark.judged and self.scored_by != NO_JUDGE:
            self.judging = Judging(benchmark, judge, run, judge_policy or policy)
        self._expected: list[Answer] = []
        self.local_variant = False

    def plan(self, check: bool) -> dict[str, Usage]:
        """What each step still has to pay. `check` raises for a missing key or package."""
        usages = {"answering": self.answering.plan(check)}
        self.local_variant = bool(self.answering.variant) and usages["answering"].model.local
        self._expected = self.answering.expected()
        if self.judging:
            self.judging.expected = self._expected
            usages["judging"] = self.judging.plan(check)
        return usages

    def unscored(self) -> Scores:
        """After `plan`: the scores that the run will have, as yet with nothing behind them."""
        unasked = [replace(answer, result=None, rotations=()) for answer in self._expected]
        return self.benchmark.with_saved_options(self.run).aggregate(unasked, {})

    def metrics(self) -> list[Metric]:
        """After `plan`: the metrics that will have a score."""
        metrics = (metric for metric in map(where_it_applies, self.unscored().metrics) if metric.records)
        return [metric for metric in metrics if not (metric.judged and self.scored_by == NO_JUDGE)]

    @property
    def reached_all(self) -> bool:
        """Whether every request of the latest asking has a result, though some may have failed."""
        return self.answering.reached_all and (not self.judging or self.judging.reached_all)

    def score(self) -> tuple[Evaluation, Path]:
        return score(self.benchmark, self.run, self.scored_by)


def ask_all(pipelines: Sequence[Pipeline], limit: int | None = None) -> Iterator[Pipeline]:
    """Answer and judge all the items, or a round's. It gives each run that has answers, once it is judged."""

    def answer(pipeline: Pipeline) -> bool:
        pipeline.finished = pipeline.answering.run(limit)
        return bool(pipeline.answering.paths)

    def in_turn() -> Iterator[Pipeline]:
        """A local model answers under all its variants before a judge takes its place in memory."""
        from ..models.local.model import keeping_weights

        for _, group in groupby(pipelines, lambda one: one.answering.spec if one.local_variant else one):
            with keeping_weights():
                done = [*filter(answer, group)]
            yield from done

    answered: Iterator[Pipeline] | list[Pipeline] = in_turn()
    # Batches may take a day, so those of all the runs go out before any is waited for.
    if len(pipelines) > 1 and pipelines[0].answering.policy.batch:
        for pipeline in pipelines:
            pipeline.answering.submit(limit)
        answered = list(answered)
        for pipeline in answered:
            if pipeline.judging:
                pipeline.judging.submit(limit)
    # A provider's cache serves an article's verdicts only if those of all the runs are asked close together.
    together = any(pipeline.judging and pipeline.judging.takes_turns for pipeline in pipelines)
    for group in [list(answered)] if together else ([pipeline] for pipeline in answered):
        steps = {pipeline: pipeline.judging for pipeline in group if pipeline.judging}
        for pipeline, finished in zip(steps, run_together([*steps.values()], limit), strict=True):
            pipeline.finished &= finished
        yield from group


def show_plan(answering: Answering, run: Run, what: str) -> None:
    """The line of `--dry_run`, for a command that only answers."""
    usage = answering.plan()
    print(f"{run.name}: answering {what} with {usage.model.id} needs {usage}.")
