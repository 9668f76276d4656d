"""`run_all.py --gate`: seeing to it that the answers are new, and graded as the baseline's were."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

from ..comparison.runs import RunSummary, future_baseline, read_runs, run_identity
from ..core.benchmark import Baseline, Benchmark
from ..core.judge import WEIGHTED_SUFFIX
from ..core.records import Metric, Scores
from ..core.score import NO_JUDGE, evaluate
from ..messages import CannotTell, Unfinished, count, notice_once
from ..models import candidates
from ..models.base import Model, ModelRetired, ModelSpec
from ..models.catalog import named_models
from ..paths import BENCHMARKS
from ..runs.folder import Attempt, Run
from ..runs.runner import unfinished
from .pipeline import Experiment, Pipeline
from .remedies import Flags, is_among, successor_by
from .reporting import ReportOptions

_PURPOSE = "gate"
_UNDECIDED = "undecided"
# Less than a week, so that a weekly job never finishes the last one's gate.
_LONGEST_PAUSE = timedelta(days=6)


class Gate:
    """Whatever would keep it from passing is found before the first call."""

    def __init__(self, experiment: Experiment, options: ReportOptions) -> None:
        self._experiment, self._options = experiment, options
        planned = [*experiment.runs.values()]
        stored = options.benchmarks(experiment.settings) if options.baseline else []
        self._baseline_runs = future_baseline(stored, options.baseline, planned) if options.baseline else []
        asked = set(map(run_identity, planned))
        if asked <= set(map(run_identity, self._baseline_runs)):
            raise CannotTell("The gate has nothing to compare: the command names no run but the baseline.")
        saved = [run for run in self._baseline_runs if run.manifest["jobs"] or run_identity(run) not in asked]
        names = {run.benchmark for run in planned}
        self._baselines = {
            benchmark.name: SavedBaseline(summary, experiment, options)
            for benchmark in stored
            if benchmark.name in names
            for summary in read_runs(benchmark, saved, [], None)[0]
        }

    def hold_to_baseline(
        self, benchmark: Benchmark, named: Sequence[Model]
    ) -> tuple[Benchmark, ModelSpec | None]:
        """The benchmark on the baseline's items, and the baseline's judge, where that is the one to use."""
        if self._options.baseline and all(run.benchmark != benchmark.name for run in self._baseline_runs):
            raise CannotTell(f"The baseline has no {benchmark.title} run. Drop that from --benchmark.")
        baseline = self._baselines.get(benchmark.name)
        return baseline.hold(benchmark, named) if baseline else (benchmark, None)

    def check(self, pipeline: Pipeline, calls: int) -> None:
        """After `plan`, which found so many `calls` to the model. It begins the gate's attempt."""
        run, fresh = pipeline.run, self._experiment.policy.fresh
        if run_identity(run) in map(run_identity, self._baseline_runs):
            return
        if baseline := self._baselines.get(run.benchmark):
            baseline.check(pipeline)
        attempt = (not fresh and _open_attempt(run, calls)) or Attempt(_PURPOSE, run.journal().position)
        if old := pipeline.answering.stored_before(attempt.start, after_asking=False):
            raise CannotTell(
                f"{run.name} holds {count(old, 'answer')} from before this gate, and a served model can "
                f"change behind its id. To ask it again, {self._ways_to_renew(run)}. "
                f"To gate the stored answers, run:\n  {self._report_command(run)}"
            )
        pipeline.answering.attempt = attempt

    def check_renewed(self, pipelines: Sequence[Pipeline]) -> None:
        """After the asking, which may have stopped before `--fresh` replaced anything."""
        for pipeline in pipelines if self._experiment.policy.fresh else ():
            attempt, name = pipeline.answering.attempt, pipeline.run.name
            if attempt and pipeline.answering.stored_before(attempt.start, after_asking=True):
                raise Unfinished(f"{name} has only its earlier answers. Run the same command again.")

    def end(self, pipelines: Sequence[Pipeline], code: int) -> None:
        """With the exit code of a command that has reached a verdict."""
        for pipeline in pipelines:
            if attempt := pipeline.answering.attempt:
                pipeline.run.end_attempt(attempt, _UNDECIDED if code == CannotTell.exit_code else "decided")

    def commands_before(self, day: date) -> list[str]:
        """Those that have the baseline judged anew, where its judge has ended by that day."""
        return [line for baseline in self._baselines.values() if (line := baseline.successor_command(day))]

    def _ways_to_renew(self, run: Run) -> str:
        flags = ["another --run_name"] if len(self._experiment.models) == 1 else []
        flags += [] if self._experiment.policy.fresh or self._experiment.until_clear else ["--fresh"]
        return (f"pass {' or '.join(flags)}, or " if flags else "") + f"move {run.folder} away"

    def _report_command(self, run: Run) -> str:
        baseline, criteria = self._options.baseline, self._options.criteria
        words = ["--gate", str(run.folder), "--max_drop", f"{criteria.max_drop:g}"]
        words += ["--baseline", baseline] if baseline else []
        words += [word for metric in criteria.by if metric for word in ("--by", metric)]
        words += ["--per", criteria.per] if criteria.per else []
        words += [word for rule in self._options.require for word in ("--require", rule)]
        return self._experiment.typed.other("report", words, {})


def _open_attempt(run: Run, calls: int) -> Attempt | None:
    """A gate that was interrupted a short while ago, or that could not tell and now has more items to ask."""
    latest = run.attempt
    if not latest or latest.purpose != _PURPOSE:
        return None
    if latest.outcome and not (latest.outcome == _UNDECIDED and calls):
        return None
    journal, now = run.journal(), datetime.now().astimezone()
    times = (row.time for row in journal.entries.values() if not unfinished(row.result))
    if now - max(map(datetime.fromisoformat, times), default=now) > _LONGEST_PAUSE and not journal.batches:
        return None
    return replace(latest, outcome=None)


class SavedBaseline:
    """What a gated run takes from one benchmark's baseline, and what would keep the two from comparing."""

    def __init__(self, summary: RunSummary, experiment: Experiment, options: ReportOptions) -> None:
        self._summary, self._experiment, self._options = summary, experiment, options
        self._settings, run = experiment.settings, summary.evaluation.run
        self._name = {typed.name: name for name, typed in experiment.benchmarks.items()}[run.benchmark]
        """The benchmark, as the command names it."""
        self._also_asked = run_identity(run) in map(run_identity, experiment.runs.values())
        """The command names it among its models, and so brings it up to the same items and judge."""
        self._label = summary.evaluation.judge or ""
        self._judged: Mapping[str, Any] = run.manifest["judges"].get(self._label, {})
        """How it was judged. Empty where it has no verdicts, or another program's."""
        self._judge: ModelSpec | None = None

    def hold(self, benchmark: Benchmark, named: Sequence[Model]) -> tuple[Benchmark, ModelSpec | None]:
        """The benchmark with these items and this style, and the judge, unless the command decides that."""
        manifest, scores = self._summary.evaluation.run.manifest, self._summary.scores.values()
        answers = (record.answer for score in scores for record in score.records.values())
        items = {answer.id: answer.item for answer in answers if not unfinished(answer.result)}
        options = replace(benchmark.options, held_to=Baseline(manifest, None if self._also_asked else items))
        judge = self._judge = self._own_judge(named) if self._judged else None
        if self._experiment.judge_named or self._experiment.judge.base_url:
            judge = None
        elif judge:
            cap = options.judge_max_new_tokens or self._judged.get("flags", {}).get("max_new_tokens")
            weighted = options.weighted or self._label.endswith(WEIGHTED_SUFFIX)
            options = replace(options, weighted=weighted, judge_max_new_tokens=cap)
            notice_once(f"The judge is the baseline's, {self._judged['id']}.")
        elif not self._also_asked or manifest.get("latest_judge", "").lower() == NO_JUDGE:
            judge = ModelSpec(NO_JUDGE)
        return benchmark.build(benchmark.settings, options), judge

    def _own_judge(self, named: Sequence[Model]) -> ModelSpec:
        """It is never asked at another place than it was, unless the command names a model there."""
        judged, typed = self._judged, self._experiment.judge
        flags = judged.get("flags", {"name": self._label.removesuffix(WEIGHTED_SUFFIX)})
        spec = replace(
            typed,
            name=flags["name"],
            base_url=flags.get("base_url"),
            api_key_env=typed.api_key_env or flags.get("api_key_env"),
            thinking=typed.thinking or flags.get("thinking", False),
        )
        for model in named_models([spec], self._settings):
            in_place = model.local or model.endpoint == judged["endpoint"] or is_among(model, named)
            if model.id == judged["id"] and in_place:
                return replace(spec, model=model)
        endpoint = None if judged["usage"]["local"] else judged["endpoint"]
        return replace(spec, name=judged["id"], base_url=endpoint)

    def check(self, pipeline: Pipeline) -> None:
        """After `plan`: raise if this run could not be compared with the baseline."""
        name = pipeline.run.name
        if not pipeline.answering.size:
            raise CannotTell(f"{name} would answer none of the baseline's items. Give those as --data_path.")
        if self._also_asked:
            return
        setup = pipeline.judging.provenance() if pipeline.judging else {}
        screens = setup.get("classifier", False)
        planned = [replace(metric, screening=metric.judged and screens) for metric in pipeline.metrics()]
        saved = [score.metric for score in self._summary.scores.values() if score.metric.estimate]
        ours, theirs = self._deciding(planned), self._deciding(saved)
        if any(metric.judged for metric in (ours | theirs).values()):
            self._check_judge(pipeline, setup)
        if lacking := ours.keys() ^ theirs.keys():
            raise CannotTell(
                f"Only one of {name} and the baseline would have a score for {', '.join(sorted(lacking))}. "
                "Ask both for the same, or name the metrics that they share with --by."
            )
        if not all(metric.judged for metric in ours.values()) and not self._has_same_rules(pipeline):
            raise CannotTell(
                f"{name} would be graded by other rules than the baseline was. Drop --style, or make a new "
                f"baseline with it. If a task's checks have changed, run:\n  {self._score_command({})}"
            )

    def _deciding(self, metrics: list[Metric]) -> dict[str, Metric]:
        criteria = self._options.criteria
        if criteria.by:
            return {metric.key: metric for metric in metrics if criteria.names(metric)}
        return {metric.key: metric for metric in metrics if not metric.screening}

    def _has_same_rules(self, pipeline: Pipeline) -> bool:
        saved = self._summary.evaluation
        if pipeline.unscored().provenance.get("graders") != saved.provenance.get("graders"):
            return False
        if saved.benchmark.name in BENCHMARKS:
            return True
        # A check's name in the signature does not cover what it calls, so the baseline is graded once more.
        return _rule_scores(saved.scores) == _rule_scores(evaluate(pipeline.benchmark, saved.run).scores)

    def _check_judge(self, pipeline: Pipeline, setup: Mapping[str, Any]) -> None:
        if not setup and (self._judged or self._experiment.judge_named):
            return  # the command asks for no judge, so the metrics differ
        spec = pipeline.judging.spec if pipeline.judging else self._experiment.judge
        model, today = spec.model or candidates(spec, self._settings)[0], date.today()
        # Another server may serve an id for longer than its vendor does.
        if not spec.base_url and (successor := successor_by(today, spec, self._settings)):
            raise ModelRetired(f"The judge {model.id} {model.retirement}.", spec, successor, today)
        same_judge = setup.get("identity", "") == self._judged.get("identity")
        same_judge &= self._label.endswith(WEIGHTED_SUFFIX) == pipeline.benchmark.options.weighted
        parts = ["prompts"] if model.classifier else ["prompts", "decoding"]
        if not (same_judge and all(setup[part] == self._judged[part] for part in parts)):
            raise CannotTell(
                f"The baseline was not judged as {pipeline.run.name} would be. "
                f"To judge it in that way, run this first:\n  {self._judge_command(spec, fresh=same_judge)}"
            )

    def successor_command(self, day: date) -> str | None:
        """The command that has it judged anew, where its judge has ended by that day."""
        if self._judge and (successor := successor_by(day, self._judge, self._settings)):
            return self._judge_command(replace(self._judge, name=successor), fresh=False)
        return None

    def _judge_command(self, spec: ModelSpec, fresh: bool) -> str:
        typed = self._experiment.benchmarks[self._name].options
        switches = {"gpt_eval": True, "weighted": typed.weighted, "fresh": fresh}
        values = {
            "judge": spec.name,
            "judge_base_url": spec.base_url,
            "judge_api_key_env": spec.api_key_env,
            "judge_thinking": "on" if spec.thinking else None,
            "judge_max_new_tokens": typed.judge_max_new_tokens,
            "max_cost": self._experiment.policy.budget.limit,
        }
        flags: dict[str, list[str]] = {flag: [] for flag, on in switches.items() if on}
        return self._score_command(flags | {flag: [str(value)] for flag, value in values.items() if value})

    def _score_command(self, flags: Flags) -> str:
        words = ["--benchmark", self._name, "--model_name", str(self._options.baseline)]
        return self._experiment.typed.other("score", words, flags)


def _rule_scores(scores: Scores) -> dict[tuple[str, str], float | None]:
    rules = (metric for metric in scores.metrics if not metric.judged)
    return {(metric.key, record.answer.id): record.score for metric in rules for record in metric.records}
