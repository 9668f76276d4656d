"""Answering, judging and scoring one run, as `run_all.py` and `newseval.evaluate` both do."""

from __future__ import annotations

from pathlib import Path

from ..benchmarks.base import Benchmark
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
        self._judging = None
        if judge and benchmark.judged and not self._rules_alone:
            self._judging = Judging(benchmark, judge, run, judge_policy or policy)

    def plan(self, check: bool) -> dict[str, Usage]:
        """What each step still has to pay. `check` raises for a missing key or package."""
        usage, answers = self._answering.plan(check)
        judging = {"judging": self._judging.plan(answers, check)} if self._judging else {}
        return {"answering": usage, **judging}

    def ask(self) -> bool:
        """Answer and judge. False where nothing was answered, which leaves nothing new to score."""
        self.finished = self._answering.run()
        if self._answering.paths and self._judging:
            self.finished &= self._judging.run()
        return bool(self._answering.paths)

    def score(self) -> tuple[Evaluation, Path]:
        return score(self.benchmark, self.run, NO_JUDGE if self._rules_alone else None)
