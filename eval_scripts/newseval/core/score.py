"""Finding runs, and scoring their saved records. It calls no model and needs no key."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

from .. import __version__
from ..messages import UserError, notice_once
from ..paths import BENCHMARKS, command, expanded
from ..runs.folder import Run, folder_name
from ..tables import document_bytes, jsonl_bytes
from .benchmark import Benchmark, data_name
from .correction import Labelled, agreement, correct
from .labels import Label, read_labels
from .records import (
    Answer,
    Caveat,
    Metric,
    Record,
    Scores,
    digest,
    record_rows,
    saved_flags,
)
from .variants import Variant

FORMAT_VERSION = 1
IMPORTED = "as imported"
NO_JUDGE = "none"
"""As a judge's name: grade by the rules alone."""


@dataclass(frozen=True)
class Evaluation:
    """A run's scores, with what is needed to tell whether they compare with another's."""

    run: Run
    benchmark: Benchmark
    scores: Scores
    judge: str | None
    """The label of the judge whose verdicts were read."""
    provenance: dict[str, str]
    """`data`, `model`, `prompts` and `decoding` of the answers."""
    unjudged: Sequence[Metric] = field(default=(), kw_only=True)
    """Those that `--judge none` leaves out, and that editors' labels can bring back."""

    def label(self, name: str) -> str:
        """A name for the run, and beside it the id that answered, unless the name says that already."""
        model = self.provenance["model"]
        own = self.variant.model_in(name) if self.variant else name
        return name if own.lower() in (model.lower(), folder_name(model).lower()) else f"{name} ({model})"

    @cached_property
    def variant(self) -> Variant | None:
        return Variant.of(self.run)

    def judge_of(self, metric: Metric) -> str | None:
        """The model that really graded this metric; None where none did."""
        return "+".join(model or f"{self.judge} ({IMPORTED})" for model in metric.judge_models) or None

    def judge_setup(self, metric: Metric) -> dict[str, Any]:
        """The judge's `prompts`, `decoding`, `identity` and `usage`; empty for imported verdicts."""
        return self.run.manifest["judges"].get(self.judge, {}) if any(metric.judge_models) else {}

    @property
    def sequential(self) -> bool:
        """It was asked in rounds by `--until_clear`, so its tests must allow for repeated looks."""
        return "until_clear" in self.run.manifest

    @property
    def stopped_early(self) -> bool:
        """Those rounds ended before its items did."""
        manifest = self.run.manifest
        return (
            self.sequential
            and sum(job["asked"] for job in manifest["jobs"].values()) < manifest["until_clear"]
        )

    @property
    def signature(self) -> str:
        fields = [self.benchmark.name, *(f"{name}:{value}" for name, value in self.provenance.items())]
        judged: dict[str, list[str]] = {}
        for metric in self.scores.metrics:
            if judge := self.judge_of(metric):
                if setup := self.judge_setup(metric):
                    judge += f" (prompts:{setup['prompts']}; {setup['decoding']})"
                judged.setdefault(judge, []).append(metric.key)
        for judge, keys in judged.items():
            fields.append(f"judge:{judge}" if len(judged) == 1 else f"judge of {','.join(keys)}:{judge}")
        return " | ".join([*fields, f"newseval:{__version__}"])

    def with_labels(self, labels: Sequence[Label]) -> Labelled:
        return Labelled(self.benchmark, [*self.scores.metrics, *self.unjudged], labels)

    @cached_property
    def agreement(self) -> dict[str, Any] | None:
        """The judge against the run's human labels, where it has any."""
        run = self.with_labels(read_labels(self.run))
        return agreement(replace(run, metrics=correct([run])[0]))

    def content(self) -> dict[str, Any]:
        """The score file."""
        metrics, content = self.scores.metrics, self.scores.content
        warnings = [
            {"headline": each.metric, "kind": each.kind, "text": each.text} for each in self.scores.caveats
        ]
        if self.agreement:
            content = content | {"human_labels": self.agreement}
        intervals = {each.key: each.estimate.interval if each.estimate else None for each in metrics}
        return content | {
            "intervals": intervals | content.get("intervals", {}),
            "judges": {each.key: self.judge_of(each) for each in metrics if each.judged},
            "diagnostics": content.get("diagnostics", {}) | {"warnings": warnings},
            "signature": self.signature,
            "format_version": FORMAT_VERSION,
        }


def runs_in(benchmark: Benchmark, folder: Path) -> list[Run]:
    """The runs in one folder: as a rule the one named like it, though a folder may be renamed."""
    read = {
        path.name: name for path in sorted(folder.iterdir()) if (name := benchmark.codec.run_name(path.name))
    }
    known = sorted(
        {name.lower(): name for name in (*read.values(), folder.name)}.values(), key=len, reverse=True
    )

    def owner(file: str) -> str:
        # A file's name can be cut in two ways where the run's holds a word such as `_safe_`.
        fitting = (name for name in known if file.lower().startswith(f"{name.lower()}_"))
        return next(name for name in fitting if benchmark.codec.run_name("run" + file[len(name) :]))

    runs = [Run(folder, name, benchmark.name) for name in dict.fromkeys(map(owner, read))]
    return [run for run in runs if not run.is_another_tasks]


def all_runs(benchmark: Benchmark) -> list[Run]:
    output = benchmark.settings.output
    folders = sorted(path for path in output.iterdir() if path.is_dir()) if output.is_dir() else []
    return [run for folder in folders for run in runs_in(benchmark, folder)]


def find_runs(benchmark: Benchmark, target: str | None, *, adopting: bool = False) -> list[Run]:
    """The runs that a name, a folder or a result file stands for; with no target, all under `output/`.

    `adopting` also takes a folder of the original's result files.
    """
    output = benchmark.settings.output
    if target is None:
        runs = all_runs(benchmark)
    elif (path := expanded(target)).is_file():
        runs = benchmark.codec.adopt(path.absolute())
    else:
        folders = [
            path.absolute(),
            Run.named(output, folder_name(target), benchmark.name).folder,
            output / target,
        ]
        runs = next((found for each in folders if each.is_dir() and (found := runs_in(benchmark, each))), [])
        if not runs and adopting and path.is_dir() and output.resolve() not in path.resolve().parents:
            runs = [
                run
                for file in benchmark.codec.files_to_adopt(path.absolute())
                for run in benchmark.codec.adopt(file)
            ]
    if runs:
        return list({(run.folder, run.name): run for run in runs}.values())
    if others := [run.folder.name for run in all_runs(benchmark)]:
        raise UserError(
            f"{target} is no {benchmark.title} run or result file. {output} has: {', '.join(others)}."
        )
    raise UserError(
        f"There is no {benchmark.title} run {f'{target} ' if target else ''}in {output}. Answer first, with "
        f"`{command('infer')}` or `{command('api')}`, or name another --benchmark."
    )


def evaluate(benchmark: Benchmark, run: Run, judge: str | None = None) -> Evaluation:
    """Score a run under the named judge's verdicts, by default its most recent judge's. Writes nothing."""
    benchmark = benchmark.with_saved_options(run)
    answers = benchmark.codec.read_answers(run)
    if not answers:
        raise UserError(f"{run.folder} holds no {benchmark.title} answer of {run.name}. Answer again.")
    if any(job.get("interrupted") for job in run.manifest["jobs"].values()):
        notice_once(
            f"{run.name}: answering was cut off, so these answers may be old. Run that command again."
        )
    rules_alone = (judge or run.manifest.get("latest_judge", "")).lower() == NO_JUDGE
    judge = None if rules_alone else _choose_judge(benchmark, run, judge)
    benchmark = benchmark.as_judged(run, judge or "")
    answers = _with_saved_grades(benchmark, run, answers)
    scores = benchmark.aggregate(answers, benchmark.codec.read_verdicts(run, judge) if judge else {})
    metrics = [each for each in scores.metrics if not (rules_alone and each.judged)]
    if not metrics:
        raise UserError(f"{benchmark.title} has nothing that rules can grade. Name a --judge.")
    caveats = [each for each in scores.caveats if any(each.metric == kept.key for kept in metrics)]
    unjudged = [each for each in scores.metrics if rules_alone and each.judged]
    scores = replace(scores, metrics=metrics, caveats=[*caveats, *_mixed_judges(metrics)])
    provenance = {**_provenance(benchmark, run, answers), **scores.provenance}
    return Evaluation(run, benchmark, scores, judge, provenance, unjudged=unjudged)


def score(benchmark: Benchmark, run: Run, judge: str | None = None) -> tuple[Evaluation, Path]:
    """Evaluate a run, and save its score file and its records."""
    with run.locked():
        run.manifest.pop("records_basis", None)  # scoring always runs the rules
        evaluation = evaluate(benchmark, run, judge)
        benchmark.remember(run.manifest, False)
        if (judge or "").lower() == NO_JUDGE:
            run.manifest.setdefault("latest_judge", NO_JUDGE)
        evaluation.benchmark.save_grades(run, evaluation.scores)
        records = jsonl_bytes(record_rows(run.name, benchmark.name, evaluation.scores.metrics))
        if _rules(evaluation.benchmark):
            answers = [record.answer for record in evaluation.scores.metrics[0].records]
            run.manifest["records_basis"] = _basis(evaluation.benchmark, answers, records)
        run.write(f"{benchmark.name}_records.jsonl", records)
        return evaluation, run.write(benchmark.codec.score_suffix, document_bytes(evaluation.content()))


def _mixed_judges(metrics: list[Metric]) -> list[Caveat]:
    """A server can put another model behind an id, which shows only in its replies."""
    return [
        Caveat(
            each.key,
            "mixed_judges",
            f"The judge's server answered as several models: {', '.join(each.judge_models)}. "
            "For one judge's score, judge again with --fresh.",
            f"评审服务先后以多个模型作答：{'、'.join(each.judge_models)}。请加 --fresh 重新评审。",
        )
        for each in metrics
        if len(each.judge_models) > 1
    ]


def _choose_judge(benchmark: Benchmark, run: Run, wanted: str | None) -> str | None:
    judges = benchmark.codec.judges(run)
    by_lower = {name.lower(): name for name in judges}
    if wanted:
        if judges and wanted.lower() not in by_lower:
            notice_once(f"{run.name} has no verdicts by {wanted}, only by {', '.join(judges)}.")
        return by_lower.get(wanted.lower())
    latest = by_lower.get(run.manifest.get("latest_judge", "").lower())
    return latest or max(judges, key=lambda name: judges[name].stat().st_mtime, default=None)


def _provenance(benchmark: Benchmark, run: Run, answers: list[Answer]) -> dict[str, str]:
    jobs, ids = list(run.manifest["jobs"].values()), [answer.id for answer in answers]
    models = sorted({answer.result.model for answer in answers if answer.result and answer.result.model})
    if not jobs:
        data = f"{data_name('imported', ids, benchmark.official_data)} ({len(answers)} items)"
        return {
            "data": data,
            "model": "+".join(models) or run.name,
            "prompts": IMPORTED,
            "decoding": IMPORTED,
        }

    def joined(name: str) -> str:
        return "+".join(dict.fromkeys(job[name] for job in jobs))

    asked, items = (sum(job[name] for job in jobs) for name in ("asked", "items"))
    data = f"{joined('data')} ({items if asked == items else f'{asked} of {items}'} items)"
    sources = sorted({answer.source for answer in answers})
    if "starter@" in data and not {"", "starter"} & {*sources}:  # the starter set's answers are left out
        data = f"{data_name('+'.join(sources), ids)} ({len(answers)} items)"
    return {
        "data": data,
        "model": "+".join(models) or joined("id"),
        "prompts": joined("prompts"),
        "decoding": joined("decoding") or "the provider's defaults",
    }


# A report runs no built-in rule a second time. `score` notes what the grades in its records rest on.


def _with_saved_grades(benchmark: Benchmark, run: Run, answers: list[Answer]) -> list[Answer]:
    """The answers with the rules' grades from the run's records, if nothing that they rest on has changed."""
    path, rules = run.path(f"{benchmark.name}_records.jsonl"), _rules(benchmark)
    if "records_basis" not in run.manifest or not path.is_file():
        return answers
    if run.manifest["records_basis"] != _basis(benchmark, answers, records := path.read_bytes()):
        return answers
    rows = defaultdict(list)
    for row in map(json.loads, records.splitlines()):
        # Any other status may have been added to after the rule ran, as a cut-off answer's is.
        if row["metric"] in rules and row["status"] == "ok":
            rows[row["id"]].append(row)

    def graded(answer: Answer) -> dict[tuple[str, str], Record]:
        return {
            (row["metric"], row["answer"]): Record(answer, (), row["score"], flags=saved_flags(row))
            for row in rows[answer.id]
        }

    return [replace(answer, graded=graded(answer)) for answer in answers]


def _rules(benchmark: Benchmark) -> dict[str, str]:
    """The version of each built-in rule. A user's may call any code, so nothing tells when it has changed."""
    graders = benchmark.graders if benchmark.name in BENCHMARKS else ()
    return {grader.name: grader.version for grader in graders if not grader.judged}


def _basis(benchmark: Benchmark, answers: list[Answer], records: bytes) -> str:
    asked = (chain([answer.id, answer.status], *answer.item.items()) for answer in answers)
    return digest(_code(), repr(_rules(benchmark)), sha256(records).hexdigest(), *map(str, chain(*asked)))


@cache
def _code() -> str:
    """Two installs may differ under one version number."""
    return sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))).hexdigest()
