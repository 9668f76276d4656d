"""A judge chooses between two runs' written answers. The journal and the result are the first run's."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import __version__
from ..config import Settings
from ..core.benchmark import Benchmark
from ..core.graders import JUDGE_SAMPLING
from ..core.judge import warn_same_model_family
from ..core.records import Answer, answers_digest, coverage, digest
from ..core.step import Step, Work, describe, requests_of
from ..core.templates import Template, prompts_name
from ..language import language_of
from ..messages import UserError, count, notice
from ..models import candidates
from ..models.base import Model, ModelSpec, Request, Result
from ..replies.choice import read_preference
from ..runs.folder import Run
from ..runs.runner import Policy, Runner
from ..stats import BINARY, Scale, estimate
from ..tables import document_bytes

_FORMAT_VERSION = 1
_FIELDS = ("request", "answer_a", "answer_b")
_PROMPT_KEYS = (("pairwise", "en"), ("pairwise", "zh"))
_CHOICES = ("A", "B", "tie")
# By the judge's choices with our answer as A and then as B. Any others make a tie.
_SCORES: dict[tuple[str | None, ...], float] = {("A", "B"): 1.0, ("B", "A"): 0.0, ("tie", "tie"): 0.5}
_FEWEST_FOR_A_LENGTH_WARNING, _LENGTH_DECIDES = 10, 0.8


@dataclass(frozen=True)
class Pair:
    """Two runs' answers to one request and, once `graded`, the score of ours."""

    ours: Answer
    theirs: Answer
    request: str
    cluster: str | None = None
    groups: Mapping[str, str] = field(default_factory=dict)
    score: float | None = None
    status: str = "not_judged"
    choices: tuple[str | None, ...] = ()
    """As the judge gave them: with our answer as A, then as B."""

    @property
    def needs_judge(self) -> bool:
        return self.ours.has_text and self.theirs.has_text

    @property
    def consistent(self) -> bool:
        return self.choices in _SCORES

    def graded(self, results: Sequence[Result | None]) -> Pair:
        """An empty answer loses with no call. Any other failure leaves the pair unscored."""
        for answer in (self.ours, self.theirs):
            if not answer.has_text and answer.status != "empty":
                return replace(self, status=answer.status)
        if not self.needs_judge:
            return replace(self, score=(1 + self.ours.has_text - self.theirs.has_text) / 2, status="empty")
        choices: tuple[str | None, ...] = ()
        for result in results:
            if result is None or result.outcome not in ("ok", "truncated"):
                return replace(self, status=f"judge_{result.outcome}" if result else "not_judged")
            choices += (read_preference(result.text),)
        if None in choices:
            return replace(self, status="unreadable", choices=choices)
        return replace(self, score=_SCORES.get(choices, 0.5), status="ok", choices=choices)


class PairingStep(Step[Pair]):
    """Asks for the judge's preference in each pair, and saves the comparison."""

    doing = "Judging pairs"

    def __init__(self, benchmark: Benchmark, spec: ModelSpec, run: Run, other: Run, policy: Policy) -> None:
        super().__init__("pairs", spec, benchmark.settings, [("pairwise",)], run, policy)
        self._benchmark, self._other, self.confidential = benchmark, other, benchmark.confidential
        if (judge := candidates(spec, benchmark.settings)[0]).classifier:
            raise UserError(
                f"{judge.id} is a classifier, and --pairwise needs a language model as its judge."
            )
        ours, theirs = (benchmark.with_saved_options(side).codec.read_answers(side) for side in (run, other))
        self._answers = {"run": answers_digest(ours), "other": answers_digest(theirs)}
        ours, theirs = _written(benchmark, ours), _written(benchmark, theirs)
        self._pairs = _pairs(benchmark, ours, theirs)
        if not self._pairs:
            raise UserError(
                f"{run.name} and {other.name} have no written {benchmark.title} answer to the same item. "
                "Answer the same items with both; those with a key are not compared."
            )
        for name, answers in ((run.name, ours), (other.name, theirs)):
            if alone := len(answers) - len(self._pairs):
                notice(f"{count(alone, 'written answer')} of {name} left out, as the other run has none.")
        self._within_limit = set(benchmark.within_limit([pair.ours.item for pair in self._pairs]))
        self._suffix = f"{benchmark.name}_vs_{other.name}.json"
        self.saved: tuple[dict[str, Any], Path] | None = None
        """What `run` wrote, and where."""

    def work(self, settings: Settings, model: Model, limit: int | None) -> list[Work[Pair]]:
        self._prompts = prompts_name(settings, _PROMPT_KEYS)
        templates = {
            keys[1]: Template(settings, *keys, fields=_FIELDS, needs=_FIELDS[1:]) for keys in _PROMPT_KEYS
        }
        cap = self._benchmark.options.judge_max_new_tokens or JUDGE_SAMPLING.max_new_tokens
        sampling, work = replace(JUDGE_SAMPLING, max_new_tokens=cap), []
        for place, pair in enumerate(self._pairs):
            texts, template = (pair.ours.text, pair.theirs.text), templates[language_of(pair.request)]
            orders = (texts, texts[::-1]) if pair.needs_judge else ()
            prompts = (template.fill(dict(zip(_FIELDS, (pair.request, *two), strict=True))) for two in orders)
            requests = [Request(each, sampling, allowed=_CHOICES, expected_tokens=2) for each in prompts]
            work.append(Work(pair, requests, place in self._within_limit))
        return work

    def starting(self, runner: Runner, work: list[Work[Pair]]) -> None:
        for run in (self.target, self._other):
            warn_same_model_family(runner.model.id, run, self.settings)

    def readable(self, subject: Pair, result: Result) -> bool:
        return read_preference(result.text) is not None

    def kept_files(self) -> str | None:
        path = self.target.path(self._suffix)
        return f"No pair was judged, so {path} stays as it was." if path.exists() else None

    def save(self, runner: Runner, work: list[Work[Pair]]) -> None:
        pairs = [piece.subject.graded(runner.saved(piece.requests)) for piece in work]
        if any(pair.status == "not_judged" for pair in pairs):
            # Empty answers cost no call, so all of them would outweigh the few pairs that a limit had judged.
            pairs = [
                piece.subject if pair.status == "empty" and not piece.wanted else pair
                for piece, pair in zip(work, pairs, strict=True)
            ]
        models = {result.model for result in runner.saved(requests_of(work)) if result and result.model}
        judge, provenance = "+".join(sorted(models)) or runner.model.id, describe(runner, requests_of(work))
        signature = [
            f"{self._benchmark.name} pairs",
            f"runs:{self.target.name} vs {self._other.name}",
            f"items:{digest(*sorted(pair.ours.id for pair in pairs))[:8]} ({len(pairs)})",
            f"judge:{judge} (prompts:{self._prompts}; {provenance['decoding']})",
            f"newseval:{__version__}",
        ]
        content = {
            "format_version": _FORMAT_VERSION,
            "run": self.target.name,
            "other": self._other.name,
            "benchmark": self._benchmark.name,
            "judge": judge,
            **summarise(pairs),
            "usage": provenance["usage"],
            "signature": " | ".join(signature),
            "answers": self._answers,
            "pairs": [
                {"id": pair.ours.id, "score": pair.score, "status": pair.status, "verdicts": pair.choices}
                for pair in pairs
            ],
        }
        self.saved = content, self.target.write(self._suffix, document_bytes(content))


def _written(benchmark: Benchmark, answers: list[Answer]) -> list[Answer]:
    asked = (answer for answer in answers if answer.result and benchmark.sample(answer.item).selected)
    return [answer for answer in asked if benchmark.question(answer) is not None]


def _pairs(benchmark: Benchmark, ours: list[Answer], theirs: list[Answer]) -> list[Pair]:
    metrics = benchmark.aggregate(ours, {}).metrics if ours else []
    records = {record.answer.id: record for metric in metrics for record in metric.records}
    others = defaultdict(list)
    for answer in theirs:
        others[answer.id].append(answer)
    return [
        Pair(one, others[one.id].pop(0), request, records[one.id].cluster, records[one.id].groups)
        for one in ours
        if others[one.id] and (request := benchmark.question(one)) is not None
    ]


def summarise(pairs: Sequence[Pair]) -> dict[str, Any]:
    """The figures of a comparison's file."""
    scored = [pair for pair in pairs if pair.score is not None]
    asked = [pair for pair in scored if pair.choices]
    outcomes = Counter(pair.score for pair in scored)
    longer_won = [
        (extra > 0) == (pair.score == 1)
        for pair in asked
        if pair.score != 0.5 and (extra := len(pair.ours.text.strip()) - len(pair.theirs.text.strip()))
    ]
    groups: dict[str, dict[str, list[Pair]]] = defaultdict(lambda: defaultdict(list))
    for pair in scored:
        for group, name in pair.groups.items():
            groups[group][name].append(pair)
    return _win_rate(scored) | {
        "wins": outcomes[1],
        "ties": outcomes[0.5],
        "losses": outcomes[0],
        "order_consistency": sum(pair.consistent for pair in asked) / len(asked) if asked else None,
        "longer_won": sum(longer_won) / len(longer_won) if longer_won else None,
        "warnings": _warnings(asked, longer_won),
        "breakdowns": {
            group: {name: _win_rate(members) for name, members in sorted(names.items())}
            for group, names in groups.items()
            if len(names) > 1
        },
        "coverage": coverage(pairs),
    }


def _win_rate(scored: Sequence[Pair]) -> dict[str, Any]:
    scores = [pair.score for pair in scored if pair.score is not None]
    # A t interval is too narrow where nearly all pairs go one way, and Wilson's too wide where many are tied.
    scale = Scale(0, 1) if 0.5 in scores else BINARY
    rate = estimate({(): scores}, scale, clusters={(): [pair.cluster for pair in scored]})
    conclusion = None
    if rate and not _order_decides([pair for pair in scored if pair.choices]):
        conclusion = "better" if rate.low > 0.5 else "worse" if rate.high < 0.5 else "cannot_tell"
    value, interval = (rate.value, rate.interval) if rate else (None, None)
    return {"win_rate": value, "interval": interval, "items": len(scored), "conclusion": conclusion}


def _order_decides(asked: Sequence[Pair]) -> bool:
    return 2 * sum(pair.consistent for pair in asked) < len(asked)


def _warnings(asked: Sequence[Pair], longer_won: Sequence[bool]) -> list[dict[str, str]]:
    warnings = []
    if _order_decides(asked):
        flips = Counter(pair.choices for pair in asked if not pair.consistent)
        flipped, first, second = flips.total(), flips["A", "A"], flips["B", "B"]
        text = (
            f"The judge changed its verdict with the order in {flipped:,} of {len(asked):,} pairs (the first "
            f"position won both times in {first:,}, the second in {second:,}), so no conclusion is drawn. "
            "Try another judge."
        )
        text_zh = (
            f"{len(asked):,} 对回答中有 {flipped:,} 对在调换顺序后得到不同的判定"
            f"（两次都选前者 {first:,} 对，都选后者 {second:,} 对），因此不作结论。请换一个评审模型。"
        )
        warnings.append({"kind": "order", "text": text, "text_zh": text_zh})
    won, decided = sum(longer_won), len(longer_won)
    if decided >= _FEWEST_FOR_A_LENGTH_WARNING and won >= _LENGTH_DECIDES * decided:
        text = (
            f"The longer answer won {won:,} of {decided:,} decided pairs, and judges tend to like length. "
            "themis_eval.py --perturb tests this one for it."
        )
        text_zh = (
            f"分出胜负的 {decided:,} 对回答中，较长者胜出 {won:,} 对，而评审模型往往偏爱长文。"
            "可用 themis_eval.py --perturb 检验。"
        )
        warnings.append({"kind": "length", "text": text, "text_zh": text_zh})
    return warnings
