"""A judge analyses a text on one criterion, and rates it from 1 to 5. A sample has these fields:

{"task": "Summarization", "aspect": "Fluency: ...", "source_des": "Article", "source": "...",
 "target_des": "Summary", "target": "...", "human_rating": 4, "sys_id": "a", "seg_id": 0}
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from ... import __version__
from ...config import Settings
from ...core.graders import JUDGE_SAMPLING, Rating
from ...core.records import CAUSES, Answer, Item, coverage, digest
from ...core.step import Step, Work, describe, requests_of
from ...core.templates import Template, prompts_name
from ...messages import UserError, count, notice, notice_once
from ...models import canonical_name
from ...models.base import Model, ModelSpec, Request, Result, Sampling
from ...models.classifier import check_request, read_check
from ...paths import command, expanded
from ...replies.rating import expected_rating, read_rating, scale_tokens, split_rating
from ...runs.folder import Run
from ...runs.journal import Journal
from ...runs.runner import Policy, Runner
from ...stats import Scale, estimate
from ...tables import text

SCALE = Scale(1, 5)
REQUIRED_FIELDS = ("task", "aspect", "source_des", "source", "target_des", "target")
FIELDS = (*REQUIRED_FIELDS, "addition_des", "addition")
_HUB_ID = "PKU-ONELab/Themis"
_OUR_PROMPTS = (("themis", "prompt"), ("themis", "prompt_with_addition"))
_PUBLISHED_PROMPTS = (("themis", "weights_prompt"), ("themis", "weights_prompt_with_addition"))


def resolve(name: str, settings: Settings) -> str:
    """`Themis` is a folder of that name that holds a model, else the published weights."""
    if name.casefold() != "themis" or settings.get("models", canonical_name(name, settings)):
        return name
    # A clone of the publisher's code has the same name, and no config.json.
    folders = (base / spelling for base in (Path.cwd(), settings.root) for spelling in (name, "Themis"))
    return next((str(folder) for folder in folders if (folder / "config.json").is_file()), _HUB_ID)


def _is_themis(model_id: str) -> bool:
    path = expanded(model_id)
    if "themis" in (path.name.casefold(), path.resolve().name.casefold()):
        return True
    # The hub's cache spells the id with dashes.
    return any(part.casefold().endswith(_HUB_ID.replace("/", "--").casefold()) for part in path.parts)


class Prompts(NamedTuple):
    plain: Template
    with_addition: Template
    raw: bool
    name: str


@lru_cache(maxsize=1)
def prompts_for(settings: Settings, judge_id: str, local: bool) -> Prompts:
    """The publisher's prompts as raw text for the Themis weights, and ours as a chat for any other judge."""
    raw = _is_themis(judge_id) and (local or bool(settings.get(*_PUBLISHED_PROMPTS[0])))
    keys = _PUBLISHED_PROMPTS if raw else _OUR_PROMPTS
    if raw and not all(settings.get(*key) for key in keys):
        raise UserError(
            f"The Themis weights need their publisher's prompt, which is not in {settings.official}. "
            f"`{command('data')} themis` installs it. Any other --model works without it."
        )
    plain = Template(settings, *keys[0], fields=FIELDS, needs=["aspect", "target"])
    with_addition = Template(settings, *keys[1], fields=FIELDS, needs=["aspect", "target", "addition"])
    return Prompts(plain, with_addition, raw, prompts_name(settings, keys))


def _warn_of_missing_prompt(settings: Settings, judge: Model) -> None:
    if not prompts_for(settings, judge.id, judge.local).raw and _is_themis(judge.id):
        notice_once(
            "Warning: the prompt that Themis was trained on is not installed, so it gets our wording and "
            f"may rate worse than in the paper. `{command('data')} themis` installs it."
        )


def _request(settings: Settings, fields: Item, judge: Model, sampling: Sampling) -> Request:
    prompts = prompts_for(settings, judge.id, judge.local)
    template = prompts.with_addition if fields["addition"].strip() else prompts.plain
    return Request(template.fill(fields), sampling, raw=prompts.raw, expected_tokens=200)


def answer_fields(settings: Settings) -> Item:
    """The fields that all of a model's answers share. The others are empty."""
    shared = ("task", "source_des", "target_des")
    return {key: settings.read(str, "themis", "run_labels", key) if key in shared else "" for key in FIELDS}


class Themis(Rating):
    """Themis's analysis and rating, from 1 to 5, of the answer on `aspect`, given the column `source`."""

    scale = SCALE
    settings: Settings

    def __init__(self, name: str, aspect: str, source: str) -> None:
        super().__init__(name)
        if not isinstance(aspect, str) or not aspect.strip():
            raise self.site.error(f'Themis {name!r} needs an aspect, such as "Fluency: does it read well?".')
        self._aspect, self._source = aspect, source
        self.columns, self.version = (source,), aspect

    def under(self, settings: Settings) -> Themis:
        grader = copy(self)
        grader.settings = settings
        return grader

    def rubric(self, item: Item) -> str:
        return self._aspect

    def requests(self, item: Item, answer: str, judge: Model) -> list[Request]:
        _warn_of_missing_prompt(self.settings, judge)
        own = {"aspect": self._aspect, "source": text(item[self._source]), "target": answer}
        return [_request(self.settings, answer_fields(self.settings) | own, judge, JUDGE_SAMPLING)]


class Method(NamedTuple):
    """How `themis_eval.py` asks its judge. A text's rating is the mean of `draws` replies."""

    sampling: Sampling
    draws: int
    weighted: bool


class Output(NamedTuple):
    """One reply of the judge."""

    result: Result
    analysis: str
    rating: float | None
    status: str
    """`ok`, or one of CAUSES."""
    stated: float | None = None
    """The rating as the judge wrote it, where `rating` is weighted."""


@dataclass
class ThemisSample:
    """A text to rate, with all of FIELDS."""

    fields: Item
    human: float | None = None
    system: str = ""
    segment: str = ""
    answer: Answer | None = None
    """Where the target is a run's answer."""
    wanted: bool = True
    """False beyond the limit."""

    @cached_property
    def id(self) -> str:
        # A spreadsheet changes line ends, and that makes no other sample.
        return digest(*(self.fields[name].replace("\r\n", "\n") for name in FIELDS))

    @property
    def needs_judge(self) -> bool:
        return self.answer is None or self.answer.has_text

    def with_fields(self, **fields: str) -> ThemisSample:
        return replace(self, fields=self.fields | fields)


class SampleSet(NamedTuple):
    """Samples that make one mean: a file's, or a run's answers on one aspect."""

    title: str
    samples: list[ThemisSample]


class RatedSample(NamedTuple):
    sample: ThemisSample
    outputs: list[Output]
    score: float | None
    status: str


class Ratings(NamedTuple):
    """One judge's ratings of one set. The `summary` has its mean, interval, coverage and signature."""

    rated: list[RatedSample]
    judge: str
    weighted: bool
    summary: dict[str, Any]


class RatingStep(Step[ThemisSample]):
    """Rates many sets in one model load, and hands each set's ratings to `write`."""

    doing, cap_flag = "Rating", "--max_new_tokens"

    def __init__(
        self,
        method: Method,
        spec: ModelSpec,
        settings: Settings,
        run: Run,
        policy: Policy,
        sets: Sequence[SampleSet],
        write: Callable[[list[Ratings]], None],
    ) -> None:
        super().__init__("ratings", spec, settings, _OUR_PROMPTS + _PUBLISHED_PROMPTS, run, policy)
        self._method, self._sets, self._write = method, sets, write

    def work(self, settings: Settings, model: Model, limit: int | None) -> list[Work[ThemisSample]]:
        if model.local and _is_themis(model.id) and not all(settings.get(*key) for key in _PUBLISHED_PROMPTS):
            settings = self.settings  # without their own prompts, local weights were never asked
        self._judge, self._prompts = model, prompts_for(settings, model.id, model.local)
        return [
            Work(sample, self._requests(settings, sample.fields) if sample.needs_judge else [], sample.wanted)
            for _, samples in self._sets
            for sample in samples
        ]

    def _requests(self, settings: Settings, fields: Item) -> list[Request]:
        if self._judge.classifier:
            source = "\n\n".join(filter(None, (fields["source"], fields["addition"])))
            return [check_request(source, fields["target"])]
        sampling, draws, weighted = self._method
        request = _request(settings, fields, self._judge, sampling)
        scale = scale_tokens(SCALE.low, SCALE.high) if weighted else ()
        return [replace(request, sample=draw, scale=scale) for draw in range(draws)]

    def prepare(self, journal: Journal, limit: int | None = None) -> tuple[Runner, list[Work[ThemisSample]]]:
        runner, work = super().prepare(journal, limit)
        # Ratings that began with the publisher's prompt have saved it, and do not need it installed.
        if not self._prompts.raw:
            _warn_of_missing_prompt(self.settings, runner.model)
        return runner, work

    def readable(self, subject: ThemisSample, result: Result) -> bool:
        """A classifier's replies always are, also where it leaves a language unscored."""
        return self._judge.classifier or self._output(result).rating is not None

    def kept_files(self) -> str | None:
        kept = f"Nothing was rated, so the files in {self.target.folder} stay as they were."
        return kept if self.target.manifest["files"] else None

    def save(self, runner: Runner, work: list[Work[ThemisSample]]) -> None:
        results = [result for result in runner.saved(requests_of(work)) if result]
        if cut := sum(result.outcome == "truncated" for result in results):
            notice(f"{count(cut, 'output')} {CAUSES['truncated']}. Raise --max_new_tokens.")
        for status in ("judge_too_long", "judge_filtered"):
            if causes := [result.cause for result in results if f"judge_{result.outcome}" == status]:
                notice(f"{count(len(causes), 'request')}: {CAUSES[status]} (the first: {causes[0]}).")
        rest = iter(work)
        by_set = [(title, [*islice(rest, len(samples))]) for title, samples in self._sets]
        self._write([self._ratings(runner, title, pieces) for title, pieces in by_set])

    def _output(self, result: Result) -> Output:
        if self._judge.classifier and result.outcome == "ok":
            return _classifier_output(result)
        if result.outcome not in ("ok", "truncated"):
            return Output(result, result.text, None, f"judge_{result.outcome}")
        (analysis, rating), stated = split_rating(result.text), None
        if self._method.weighted:
            rating, stated = expected_rating(result.text, result.probabilities or {}, read_rating), rating
        return Output(result, analysis, rating, "unreadable" if rating is None else "ok", stated)

    def _rated(self, runner: Runner, piece: Work[ThemisSample]) -> RatedSample:
        sample = piece.subject
        status = sample.answer.status if sample.answer else "ok"
        if not sample.needs_judge:
            return RatedSample(sample, [], SCALE.low if status == "empty" else None, status)
        outputs = [self._output(result) for result in runner.saved(piece.requests) if result]
        # An unreadable rating is left out, where the original averages it in as 0.
        if ratings := [output.rating for output in outputs if output.rating is not None]:
            return RatedSample(sample, outputs, fmean(ratings), status)
        return RatedSample(sample, outputs, None, outputs[0].status if outputs else "not_judged")

    def _ratings(self, runner: Runner, title: str, work: list[Work[ThemisSample]]) -> Ratings:
        """Of every sample with a saved result, so that a limit shrinks nothing."""
        rated = _with_share_of_empty([self._rated(runner, piece) for piece in work])
        total, reached = len(rated), sum(sample.status != "not_judged" for sample in rated)
        outputs = [output for sample in rated for output in sample.outputs]
        models = sorted({output.result.model for output in outputs if output.result.text} - {""})
        setup = [
            f"prompts:{'none' if self._judge.classifier else self._prompts.name}",
            describe(runner, requests_of(work))["decoding"],
            f"n={self._method.draws}",
            "weighted" if self._method.weighted else "",
        ]
        signature = [
            "themis",
            f"data:{title}@{digest(*sorted(piece.subject.id for piece in work))[:8]} "
            f"({total if reached == total else f'{reached} of {total}'} items)",
            f"judge:{'+'.join(models) or runner.model.id} ({'; '.join(filter(None, setup))})",
            f"newseval:{__version__}",
        ]
        mean = estimate({(): [sample.score for sample in rated if sample.score is not None]}, SCALE)
        unrated = Counter(output.status for output in outputs if output.rating is None)
        replies = {"asked": len(outputs), "rated": len(outputs) - unrated.total(), **unrated}
        summary = {
            "mean": mean and mean.value,
            "interval": mean and mean.interval,
            "coverage": coverage(rated) | {"replies": replies},
            "signature": " | ".join(signature),
        }
        return Ratings(rated, runner.model.id, self._method.weighted, summary)


def _classifier_output(result: Result) -> Output:
    """The chance that the source supports the text, stretched over the scale."""
    check = read_check(result.text)
    if check is None or check.supported is None:
        cause = "the classifier does not handle this language" if check else result.cause
        return Output(replace(result, cause=cause), "", None, "unreadable")
    analysis = f"The chance that the source supports all of it is {check.supported:.3f}."
    return Output(result, analysis, SCALE.low + (SCALE.high - SCALE.low) * check.supported, "ok")


def _with_share_of_empty(samples: list[RatedSample]) -> list[RatedSample]:
    """Empty answers cost no call, so all of them would outweigh the few others that have a rating yet."""
    judged = [rated for rated in samples if rated.sample.needs_judge]
    begun = not judged or any(rated.score is not None for rated in judged)
    finished = all(rated.outputs for rated in judged)
    return [
        RatedSample(rated.sample, [], None, "not_judged")
        if rated.status == "empty" and not (begun and (finished or rated.sample.wanted))
        else rated
        for rated in samples
    ]
