"""Two runs' answers to the same items, judged against each other in both orders."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._sentences import language_of
from ..models.base import Request, Result, Sampling
from ..replies._preference import read_preference
from ..settings import Settings
from ..stats import Estimate, Scale, estimate
from .prompts import Template, prompts_name
from .records import Answer, coverage, digest

_FIELDS = ("request", "answer_a", "answer_b")
_LANGUAGES = ("en", "zh")
_REPLIES = ("A", "B", "tie")
_MAX_NEW_TOKENS = 1024
_RATE = Scale(0, 1)
_FEWEST_FOR_A_LENGTH_WARNING, _LENGTH_DECIDES = 10, 0.8


@dataclass(frozen=True)
class Pair:
    ours: Answer
    theirs: Answer
    request: str
    cluster: str | None = None
    groups: Mapping[str, str] = field(default_factory=dict)


class PairPrompts:
    def __init__(self, settings: Settings, max_new_tokens: int | None) -> None:
        self._templates = {
            language: Template(settings, "pairwise", language, fields=_FIELDS, needs=_FIELDS[1:])
            for language in _LANGUAGES
        }
        self._sampling = Sampling(temperature=0, max_new_tokens=max_new_tokens or _MAX_NEW_TOKENS)
        self.name = prompts_name(settings, [("pairwise", language) for language in _LANGUAGES])

    def requests(self, pair: Pair) -> list[Request]:
        """With our answer as A, then as B. None at all where an answer has no text."""
        if not (pair.ours.has_text and pair.theirs.has_text):
            return []
        template, texts = self._templates[language_of(pair.request)], (pair.ours.text, pair.theirs.text)
        prompts = (
            template.fill(dict(zip(_FIELDS, (pair.request, *order), strict=True)))
            for order in (texts, texts[::-1])
        )
        return [Request(prompt, self._sampling, allowed=_REPLIES, expected_tokens=2) for prompt in prompts]


@dataclass(frozen=True)
class Judged:
    pair: Pair
    score: float | None
    """1 where our answer wins, 0 where it loses, and a half for a tie."""
    status: str
    """`ok`, or one of CAUSES."""
    verdicts: tuple[str | None, ...] = ()
    """As the judge gave them: with our answer as A, then as B."""

    @property
    def consistent(self) -> bool:
        return self.verdicts in (("A", "B"), ("B", "A"), ("tie", "tie"))


def judged(pair: Pair, results: Sequence[Result | None]) -> Judged:
    """An empty answer loses with no call. Any other failure leaves the pair unscored."""
    for answer in (pair.ours, pair.theirs):
        if not answer.has_text and answer.status != "empty":
            return Judged(pair, None, answer.status)
    if not results:
        return Judged(pair, (1 + pair.ours.has_text - pair.theirs.has_text) / 2, "empty")
    verdicts = []
    for result in results:
        if result is None or result.outcome not in ("ok", "truncated"):
            return Judged(pair, None, f"judge_{result.outcome}" if result else "not_judged")
        verdicts.append(read_preference(result.text))
    if None in verdicts:
        return Judged(pair, None, "unreadable", tuple(verdicts))
    score = {("A", "B"): 1.0, ("B", "A"): 0.0}.get((str(verdicts[0]), str(verdicts[1])), 0.5)
    return Judged(pair, score, "ok", tuple(verdicts))


def answers_digest(answers: Iterable[Answer]) -> str:
    """Tells whether a saved comparison is still of a run's answers."""
    return digest(*sorted({each.id + each.text for each in answers if each.has_text}))


def summarise(pairs: Sequence[Judged]) -> dict[str, Any]:
    """The figures of a comparison's file."""
    scored = [each for each in pairs if each.score is not None]
    asked = [each for each in scored if each.verdicts]
    outcomes = Counter(each.score for each in scored)
    longer = [
        (extra > 0) == (each.score == 1)
        for each in asked
        if each.score != 0.5
        and (extra := len(each.pair.ours.text.strip()) - len(each.pair.theirs.text.strip()))
    ]
    figures = {
        **_figures(scored),
        "wins": outcomes[1],
        "ties": outcomes[0.5],
        "losses": outcomes[0],
        "order_consistency": _consistency(scored),
        "longer_won": sum(longer) / len(longer) if longer else None,
    }
    groups: dict[str, dict[str, list[Judged]]] = defaultdict(lambda: defaultdict(list))
    for each in scored:
        for group, name in each.pair.groups.items():
            groups[group][name].append(each)
    return figures | {
        "warnings": _warnings(asked, longer),
        "breakdowns": {
            group: {name: _figures(members) for name, members in sorted(names.items())}
            for group, names in groups.items()
            if len(names) > 1
        },
        "coverage": coverage(pairs),
    }


def _consistency(scored: Sequence[Judged]) -> float | None:
    asked = [each.consistent for each in scored if each.verdicts]
    return sum(asked) / len(asked) if asked else None


def _win_rate(scored: Sequence[Judged]) -> Estimate | None:
    scores = [each.score for each in scored if each.score is not None]
    clusters = {(): [each.pair.cluster for each in scored]}
    # A t interval is too narrow where nearly all pairs go one way, and Wilson's too wide where many are tied.
    return estimate({(): scores}, _RATE if 0.5 in scores else Scale(0, 1, binary=True), clusters=clusters)


def _figures(scored: Sequence[Judged]) -> dict[str, Any]:
    rate, consistency = _win_rate(scored), _consistency(scored)
    if rate is None or (consistency is not None and consistency < 0.5):
        conclusion = None
    else:
        conclusion = "better" if rate.low > 0.5 else "worse" if rate.high < 0.5 else "cannot_tell"
    value, interval = (rate.value, rate.interval) if rate else (None, None)
    return {"win_rate": value, "interval": interval, "items": len(scored), "conclusion": conclusion}


def _warnings(asked: Sequence[Judged], longer: Sequence[bool]) -> list[dict[str, str]]:
    warnings = []
    flipped = Counter(each.verdicts for each in asked if not each.consistent)
    if 2 * flipped.total() > len(asked):
        first, second = flipped["A", "A"], flipped["B", "B"]
        warnings.append(
            {
                "kind": "order",
                "text": f"The judge changed its verdict with the order in {flipped.total():,} "
                f"of {len(asked):,} "
                f"pairs (the first position won both times in {first:,}, the second in {second:,}), so no "
                "conclusion is drawn. Try another judge.",
                "text_zh": f"{len(asked):,} 对回答中有 {flipped.total():,} 对在调换顺序后得到不同的判定"
                f"（两次都选前者 {first:,} 对，都选后者 {second:,} 对），因此不作结论。请换一个评审模型。",
            }
        )
    if len(longer) >= _FEWEST_FOR_A_LENGTH_WARNING and sum(longer) >= _LENGTH_DECIDES * len(longer):
        warnings.append(
            {
                "kind": "length",
                "text": f"The longer answer won {sum(longer):,} of {len(longer):,} decided pairs, and judges "
                "tend to like length. themis_eval.py --perturb tests this one for it.",
                "text_zh": f"分出胜负的 {len(longer):,} 对回答中，较长者胜出 {sum(longer):,} 对，"
                "而评审模型往往偏爱"
                "长文。可用 themis_eval.py --perturb 检验。",
            }
        )
    return warnings
