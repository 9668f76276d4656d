"""`run_all.py`: plan every run, ask at once or in rounds, score, and report or gate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..comparison.criteria import Criteria
from ..comparison.pick import BATCH_ROUNDS, FIRST_ROUND, GROWTH, LOCAL_GROWTH, ask_until_clear, sizes
from ..comparison.runs import RunSummary, read_run
from ..core.benchmark import Benchmark
from ..messages import UserError, count, notice
from ..models.base import Model, ModelRetired, ModelSpec
from ..models.catalog import named_models
from .gate import Gate
from .judge_checks import check_testable, try_judge
from .pipeline import Experiment, Pipeline, ask_all
from .remedies import guarded
from .reporting import FinalReport, ReportOptions
from .scoring import show_scores


def run_experiment(experiment: Experiment, options: ReportOptions, dry_run: bool) -> int:
    """Give the exit code."""
    gate, criteria = Gate(experiment, options) if options.gate else None, options.criteria
    try:
        pipelines = _plan(experiment, gate, dry_run)
        if criteria.by or criteria.require or criteria.per:
            criteria.check(metric for pipeline in pipelines for metric in pipeline.metrics())
        report = FinalReport(experiment.settings, options, [*experiment.runs.values()])
        if dry_run:
            return _test_judge(experiment, pipelines, dry_run, show=False)
        for pipeline in _ask_in_rounds(pipelines, criteria) if experiment.until_clear else ask_all(pipelines):
            evaluation, path = pipeline.score()
            if options.verbose:
                show_scores(evaluation, path)
        untested = _test_judge(experiment, pipelines, dry_run, show=not options.verbose)
    except ModelRetired as error:
        error.first = gate.commands_before(error.day) if gate else []
        raise
    if gate:
        gate.check_renewed(pipelines)
    # A gate that was interrupted while judging asks the model nothing, and `Gate` knows whether that is so.
    code = report.write(must_ask=False)
    if code == 1 or not all(pipeline.finished for pipeline in pipelines):
        return 1
    if gate:
        gate.end(pipelines, code)
    return code or untested


def _test_judge(experiment: Experiment, pipelines: Sequence[Pipeline], dry_run: bool, show: bool) -> int:
    """It waits for all the verdicts, since they decide which answers it takes."""
    own = {one: one.judging for one in pipelines if one.judging and one.benchmark.name == "newsroom"}
    if not (experiment.test_judge and own and all(pipeline.reached_all for pipeline in own)):
        return 0
    runs = {pipeline.run: judging.expected for pipeline, judging in own.items()}
    first, judging = next(iter(own.items()))
    return try_judge(first.benchmark, runs, judging.spec, judging.policy, dry_run, show)


def _plan(experiment: Experiment, gate: Gate | None, dry_run: bool) -> list[Pipeline]:
    """Everything is planned first, so that a judge's missing key is found before a model answers."""
    named = named_models(experiment.models.values(), experiment.settings)
    benchmarks, judges = {}, {}
    for name, benchmark in experiment.benchmarks.items():
        benchmarks[name], judge = gate.hold_to_baseline(benchmark, named) if gate else (benchmark, None)
        judges[name] = judge or _judge(experiment, benchmarks[name], named)
    if experiment.test_judge:
        name = max(benchmarks, key=lambda name: benchmarks[name].name == "newsroom")
        check_testable(benchmarks[name], judges[name])
    pipelines = []
    judged_by: dict[str, dict[str, str]] = defaultdict(dict)
    for (model, name), run in experiment.runs.items():
        spec, variant = experiment.models[model], experiment.variants.get(model)
        pipeline = Pipeline(benchmarks[name], spec, judges[name], run, experiment.policy, variant=variant)
        usages = pipeline.plan(check=not dry_run)
        for doing, usage in usages.items() if dry_run else ():
            print(f"{run.name}: {doing} {benchmarks[name].title} with {usage.model.id} needs {usage}.")
        if gate:
            gate.check(pipeline, usages["answering"].calls)
        if "judging" in usages:
            judged_by[name][usages["judging"].model.id] = run.name
        pipelines.append(pipeline)
    for name, ids in judged_by.items():
        if len(ids) > 1:
            meanings = " and ".join(f"{judge_id} for {run_name}" for judge_id, run_name in ids.items())
            raise UserError(
                f"{judges[name].name} would mean {meanings}, since a run keeps the judge that it began "
                "with. Their scores would not compare. Name one of those with --judge."
            )
    return pipelines


def _judge(experiment: Experiment, benchmark: Benchmark, named: Sequence[Model]) -> ModelSpec:
    """The default judge gets the user's own texts only where they go already."""
    if experiment.judge_named or not benchmark.judged:
        return experiment.judge
    # All that a run holds is judged, whichever items this command asks.
    runs = (run for run in experiment.runs.values() if run.benchmark == benchmark.name)
    held = [job["data"] for run in runs for job in run.manifest["jobs"].values()]
    if not any(map(benchmark.is_own, [*(job.data for job in benchmark.jobs), *held])):
        return experiment.judge
    return guarded(experiment.judge, ("default_judge",), "judge", named, experiment.typed, benchmark.settings)


def _ask_in_rounds(pipelines: Sequence[Pipeline], criteria: Criteria) -> Iterator[Pipeline]:
    """`--until_clear`, one benchmark after another. It gives the runs that have answers."""
    for benchmark in dict.fromkeys(pipeline.benchmark for pipeline in pipelines):
        yield from _rounds([pipeline for pipeline in pipelines if pipeline.benchmark is benchmark], criteria)


def _rounds(pipelines: Sequence[Pipeline], criteria: Criteria) -> list[Pipeline]:
    answered: set[Pipeline] = set()

    def ask(behind: list[Pipeline], size: int) -> dict[Pipeline, RunSummary] | None:
        for pipeline in behind:
            notice(f"{pipeline.run.name}: up to {count(min(size, pipeline.answering.size), 'item')}.")
        asked = list(ask_all(behind, size))
        answered.update(asked)
        # An item that failed is merely unscored, and holds up no one.
        if len(asked) < len(behind) or not all(pipeline.reached_all for pipeline in asked):
            return None
        return {
            pipeline: read_run(pipeline.run.name, pipeline.benchmark, pipeline.run, pipeline.scored_by, False)
            for pipeline in asked
        }

    local = any(usage.model.local for pipeline in pipelines for usage in pipeline.plan(check=False).values())
    in_batches = pipelines[0].answering.policy.batch
    pace = BATCH_ROUNDS if in_batches else (FIRST_ROUND, LOCAL_GROWTH if local else GROWTH)
    items = max(pipeline.answering.size for pipeline in pipelines)
    pick = ask_until_clear(pipelines, sizes(items, *pace), ask, criteria)
    if pick and pick.obstacle == "no_judge":
        notice("The rounds end here, since nothing can decide. Name a --judge, or a metric with --by.")
    elif pick:
        saved = [
            f"Stopping early saved {pipeline.run.name} {doing} that needs {usage}."
            for pipeline in pipelines
            for doing, usage in pipeline.plan(check=False).items()
            if usage.calls
        ]
        print(*saved or ["Every item was asked, so --until_clear saved nothing."], sep="\n")
    else:
        notice("The rounds end here, since some requests have no result yet. The same command goes on.")
    return [pipeline for pipeline in pipelines if pipeline in answered]
