"""A judge grades a run's saved answers."""

from __future__ import annotations

import os
import shlex
from collections import defaultdict
from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from ..config import Settings, Shipped
from ..messages import UserError, notice_once
from ..models import candidates, canonical_name, family
from ..models.base import Model, ModelSpec, Request, Result
from ..paths import command, default_root
from ..redact import shown_url
from ..replies.rating import scale_tokens
from ..runs.folder import Run, folder_name
from ..runs.migrations import same_prompts, verdict_prompts
from ..runs.runner import Policy, Runner
from ..runs.turns import Turns
from .aggregate import basis_of, facet_name
from .benchmark import Benchmark
from .codec import Job
from .graders import Grader
from .records import Answer, Verdict, Verdicts
from .score import all_runs, find_runs
from .step import Step, Work, describe, requests_of

_Work = Work[tuple[Grader, Answer]]

WEIGHTED_SUFFIX = "-weighted"


def judge_label(name: str, settings: Settings) -> str:
    """The judge's name in file names."""
    return folder_name(canonical_name(name, settings))


def verdicts_label(name: str, benchmark: Benchmark) -> str:
    """Weighted verdicts are kept as another judge's, so that they never mix with plain ones."""
    return judge_label(name, benchmark.settings) + WEIGHTED_SUFFIX * benchmark.options.weighted


def warn_same_model_family(judge_id: str, run: Run, settings: Settings) -> None:
    judge = family(judge_id, settings)
    models = [job["id"] for job in run.manifest["jobs"].values()] or [run.name]
    if any(model == judge_id or (judge and family(model, settings) == judge) for model in models):
        notice_once(
            f"Warning: the judge {judge_id} is of the same family as {run.name}, and judges "
            "tend to favour their own family. Consider another judge."
        )


def _is_imported(run: Run) -> bool:
    with suppress(UserError):
        return "answers_from" in run.manifest
    return False


@lru_cache(maxsize=1)
def _stored_peers(benchmark: Benchmark) -> list[Run]:
    """The runs that a report sets a judged one beside. They are found once for all the runs of a command."""
    named, baseline = [], benchmark.options.baseline
    with suppress(UserError):  # it may be about to be made
        named = find_runs(benchmark, baseline) if baseline else []
    return [*named, *all_runs(benchmark)]


class Judging(Step[tuple[Grader, Answer]]):
    """Asks for the verdicts that the benchmark's graders need, on a run's answers."""

    doing = "Judging"

    def __init__(self, benchmark: Benchmark, spec: ModelSpec, run: Run, policy: Policy) -> None:
        self._label = verdicts_label(spec.name, benchmark)
        name, keys = f"verdicts of {self._label}", benchmark.judge_prompt_keys
        super().__init__(name, spec, benchmark.settings, keys, run, policy)
        self._benchmark, self._asked = benchmark, benchmark.with_saved_options(run)
        self.confidential, self._options = benchmark.confidential, benchmark.options
        self._benchmark_under = cache(self._asked.under)
        judge = candidates(spec, benchmark.settings)[0]
        self._classifier = judge.classifier
        if judge.classifier and benchmark.options.weighted:
            raise UserError(
                f"{judge.id} is a classifier, whose score is a probability already. Drop --weighted."
            )
        if not self._graders:
            raise UserError(
                f"{judge.id} is a classifier, and {benchmark.title} needs a language model as its judge."
            )
        self._asked.judge_prompts_name(self._graders)
        self.expected: list[Answer] | None = None
        """The answers to plan for, in place of the saved ones."""
        self._parts: dict[str, list[Answer]] = {}

    @property
    def _graders(self) -> list[Grader]:
        return [grader for grader in self._asked.graders if grader.judged and grader.takes(self._classifier)]

    def submit(self, limit: int | None = None) -> None:
        self.expected = None
        super().submit(limit)

    def run_in_turns(self, limit: int | None, turns: Turns) -> Generator[None, None, bool]:
        self.expected = None
        return super().run_in_turns(limit, turns)

    def provenance(self) -> dict[str, Any]:
        """How the answers would be judged, as the manifest would say it. Calls nothing."""
        return self._provenance(*self.prepare(self.target.journal()))

    def work(self, settings: Settings, model: Model, limit: int | None) -> list[_Work]:
        benchmark = self._asked = self._benchmark_under(settings)
        answers = benchmark.codec.read_answers(self.target) if self.expected is None else self.expected
        graders, parts = self._graders, defaultdict(list)
        for answer in answers:
            if answer.has_text and any(grader.applies(answer.item) for grader in graders):
                parts[benchmark.codec.part(answer.item)].append(answer)
        self._parts = self._without_imported(parts)
        wanted = {
            answers[place].id for place in benchmark.within_limit([answer.item for answer in answers], limit)
        }
        work = {
            answer.verdict_key(grader.name): Work(
                (grader, answer), self._requests(grader, answer, model), answer.id in wanted
            )
            for part in self._parts.values()
            for answer in part
            for grader in graders
            if grader.applies(answer.item) and grader.needs_judge(answer.item, answer.text)
        }
        return list(work.values())

    def _requests(self, grader: Grader, answer: Answer, judge: Model) -> list[Request]:
        ratings: tuple[str, ...] = ()
        scale = grader.weighted_scale if self._options.weighted else None
        if scale and not (ratings := scale_tokens(scale.low, scale.high)):
            raise UserError(
                "--weighted needs ratings of one digit, and "
                f"{self._benchmark.title}'s run from {scale.low:g} "
                f"to {scale.high:g}. Drop the flag."
            )
        with grader.site.running(f"the grader {grader.name!r}"):
            requests = grader.requests(answer.item, answer.text, judge)
        return [replace(self._capped(request), scale=ratings) for request in requests]

    def _capped(self, request: Request) -> Request:
        cap = self._options.judge_max_new_tokens
        return replace(request, sampling=replace(request.sampling, max_new_tokens=cap)) if cap else request

    def _without_imported(self, parts: dict[str, list[Answer]]) -> dict[str, list[Answer]]:
        """Imported verdicts stand where they cover a whole part. Filling gaps would mix two judges."""
        run = self.target
        saved = self._asked.codec.read_verdicts(run, self._label) if parts and not self.policy.fresh else {}
        imported = {
            key
            for key, verdict in saved.items()
            if not verdict.result.model and verdict.result.outcome == "ok"
        }
        for part, answers in [*parts.items()] if imported else ():
            keys = {
                answer.verdict_key(grader.name)
                for answer in answers
                for grader in self._graders
                if grader.applies(answer.item)
            }
            if keys <= imported:
                del parts[part]
                notice_once(f"{run.name}: {part} keeps its imported verdicts; --fresh renews them.")
            elif keys & imported:
                notice_once(
                    f"{run.name}: {part} has only {len(keys & imported):,} of its {len(keys):,} "
                    "verdicts imported. A part never mixes two judges, so all of it is judged anew."
                )
        return parts

    def readable(self, subject: tuple[Grader, Answer], result: Result) -> bool:
        return subject[0].readable(result.text)

    def second_try(
        self, subject: tuple[Grader, Answer], request: Request, result: Result | None
    ) -> Request | None:
        (grader, answer), replied = subject, result and result.outcome in ("ok", "truncated")
        again = grader.second_try(answer.item, answer.text, request, result) if result and replied else None
        return again and replace(self._capped(again), sample=1)

    def shared_prompts(self, current: Shipped) -> tuple[Shipped, bool]:
        """Those of the baseline, or else of the stored runs, since scores under others do not compare."""
        held = self._options.held_to
        saved = [verdict_prompts(held.manifest, self._label, current)] if held else []
        for run in () if held or self.policy.fresh else self._peers:
            with suppress(UserError):  # scoring names the damage
                saved.append(verdict_prompts(run.manifest, self._label, current, run.journal))
        theirs = [prompts["built-in"] for prompts in saved if prompts and "built-in" in prompts]
        if not theirs or current.get("built-in") in theirs:
            return current, False
        return current | {"built-in": theirs[0]}, bool(held)

    @property
    def _peers(self) -> list[Run]:
        return _stored_peers(self._benchmark)

    def earlier_prompts_notice(self, model: Model) -> str:
        spec, settings, options = self.spec, self.settings, self._options
        kept = (
            "The judge goes on with the prompts that the stored runs were judged by, so nothing is paid for "
            "twice and their scores compare."
        )
        if model.retirement and model.retirement.is_near:
            return f"{kept} The judge that follows {model.id} will get the current prompts."
        flags = {
            "benchmark": self._benchmark.name,
            "judge": spec.name,
            "judge_base_url": spec.base_url and shown_url(spec.base_url, in_path=False),
            "judge_api_key_env": spec.api_key_env if os.environ.get(spec.api_key_env or "") else None,
            "judge_thinking": "on" * spec.thinking,
            "judge_max_new_tokens": options.judge_max_new_tokens,
            "root": settings.root != default_root() and settings.root,
        }
        words = [word for flag, value in flags.items() if value for word in (f"--{flag}", str(value))]
        words += ["--gpt_eval", "--fresh", *["--weighted"] * options.weighted]
        # Without a name, the script takes only the runs under output/ that we have answered.
        runs = {run.folder: run for run in (self.target, *self._peers)}.values()
        apart = [run for run in runs if run.folder.parent != settings.output or _is_imported(run)]
        targets: list[list[str]] = [[]] * (len(apart) < len(runs)) + [
            ["--model_name", str(run.folder)] for run in apart
        ]
        commands = "".join(f"\n  {command('score')} {shlex.join([*words, *target])}" for target in targets)
        return f"{kept} To move them all to the current prompts, run:{commands}"

    def prompts_recorded(self, model: Model) -> bool:
        recorded = self.target.manifest["judges"].get(self._label, {}).get("prompts", "")
        return same_prompts(self._asked.judge_prompts_name(self._graders), [recorded])

    def kept_files(self) -> str | None:
        kept = f"{self._label} gave no verdict, so the earlier verdicts of {self.target.name} stand."
        return kept if self._benchmark.codec.judges(self.target) else None

    def starting(self, runner: Runner, work: list[_Work]) -> None:
        if any(piece.wanted for piece in work):
            warn_same_model_family(runner.model.id, self.target, self.settings)

    def save(self, runner: Runner, work: list[_Work]) -> None:
        run, codec = self.target, self._asked.codec
        verdicts: Verdicts = {}
        for piece in work:
            (grader, answer), results = piece.subject, runner.saved(piece.requests)
            for number, (request, result) in enumerate(zip(piece.requests, results, strict=True)):
                if result and None not in results:
                    again = self.second_try(piece.subject, request, result)
                    retried = runner.saved([again])[0] if again else None
                    retried = retried if retried and grader.prefers(result, retried) else None
                    final = retried or result
                    named = replace(
                        final, model=(final.model or runner.model.id) + " (weighted)" * bool(request.scale)
                    )
                    basis = basis_of(grader, answer.item, self._classifier)
                    verdict = Verdict(request.prompt, named, result.text if retried else None, basis=basis)
                    verdicts[answer.verdict_key(facet_name(grader.name, number))] = verdict
        imported = codec.read_answers(run) if run.imported else []
        for answers in self._parts.values():
            codec.write_verdicts(run, self._label, answers, verdicts)
        if imported and len(codec.read_answers(run)) < len(imported):
            # The verdicts that were just replaced held the only copy of these answers.
            codec.write_answers(run, Job([answer.item for answer in imported], "imported"), imported)
        if work:
            usage = runner.usage([*requests_of(work), *self.second_tries(runner, work)])
            run.manifest["judges"][self._label] = self._provenance(runner, work) | {"usage": usage.as_json()}
        run.manifest["latest_judge"] = self._label
        run.save_manifest()

    def _provenance(self, runner: Runner, work: list[_Work]) -> dict[str, Any]:
        spec = self.spec
        return describe(runner, requests_of(work)) | {
            "prompts": self._asked.judge_prompts_name(self._graders),
            "classifier": runner.model.classifier,
            "flags": {
                "name": spec.name,
                "base_url": spec.base_url and runner.model.endpoint,
                # What names no variable may be the key itself.
                "api_key_env": spec.api_key_env if os.environ.get(spec.api_key_env or "") else None,
                "thinking": spec.thinking,
                "max_new_tokens": self._options.judge_max_new_tokens,
            },
        }
