"""Answering, judging and scoring one run, as `run_all.py` and `newseval.evaluate` both do."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from ..benchmarks.base import Benchmark
from ..benchmarks.records import Answer, Headline
from ..models.base import ModelSpec
from ..runner import Policy
from ..runs import Run
from ..spend import Usage
from .answer import Answering
from .judge import Judging
from .score import NO_JUDGE, Evaluation, score


class Pipeline:
    """Making one checks the items and prompts. With no `judge`, the run's saved verdicts count."""

    def __init__(
        self,
        benchmark: Benchmark,
        model: ModelSpec,
        judge: ModelSpec | None,
        run: Run,
        policy: Policy,
        judge_policy: Policy | None = None,
    ) -> None:
        self.benchmark, self.run, self.finished = benchmark, run, True
        self._rules_alone = judge is not None and judge.name.lower() == NO_JUDGE
        self._answering = Answering(benchmark, model, run, policy)
        self._planned: list[Answer] = []
        self._judging = None
        if judge and benchmark.judged and not self._rules_alone:
            self._judging = Judging(benchmark, judge, run, judge_policy or policy)

    def plan(self, check: bool) -> dict[str, Usage]:
        """What each step still has to pay. `check` raises for a missing key or package."""
        usage, answers = self._answering.plan(check)
        self._planned = answers
        judging = {"judging": self._judging.plan(answers, check)} if self._judging else {}
        return {"answering": usage, **judging}

    @property
    def size(self) -> int:
        return self._answering.size

    def headlines(self) -> list[Headline]:
        """After `plan`: the headlines that the run will have, as yet unscored."""
        unasked = [replace(each, result=None, rotations=()) for each in self._planned]
        found = self.benchmark.score(unasked, {}).headlines
        return [each for each in found if each.records and not (each.judged and self._rules_alone)]

    def ask(self, so_far: int | None = None) -> bool:
        """Answer and judge all the items, or a round's. False where nothing was answered."""
        self.finished = self._answering.run(so_far)
        if self._answering.paths and self._judging:
            self.finished &= self._judging.run(so_far)
        return bool(self._answering.paths)

    @property
    def scored_by(self) -> str | None:
        """The judge to name when scoring: by default, the run's latest."""
        return NO_JUDGE if self._rules_alone else None

    def score(self) -> tuple[Evaluation, Path]:
        return score(self.benchmark, self.run, self.scored_by)
