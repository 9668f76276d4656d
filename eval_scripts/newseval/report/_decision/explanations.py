"""The sentences that the recommendation and the gate share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, isfinite, log10

from ...benchmarks.records import Flag
from ..comparisons import Comparison
from ..entries import Entry, Score
from ..wording import Wording
from .criteria import COST
from .requirements import DOES_THE_TASK, Check

_CONTEXT = 70
_TOO_MANY_ITEMS = 1_000_000


@dataclass(frozen=True)
class Example:
    """A flagged stretch of an answer, with the text on either side."""

    score: Score
    before: str
    flagged: str
    after: str
    reason: str

    def worded(self, say: Wording) -> str:
        text = " ".join(f"{self.before}[{self.flagged}]{self.after}".split())
        return say("example", text=text, reason=self.reason)


def lead(each: Comparison, say: Wording) -> str:
    """`a` over `b`."""
    gap, scale = each.difference, each.a.headline.scale
    return say(
        "clear_lead",
        a=each.a.name,
        b=each.b.name,
        headline=say.title(each.a.headline),
        gap=say.gap(gap.value, scale, ""),
        top=f"{scale.high:g}",
        span=say.span(gap.low, gap.high, scale),
        items=say.items(gap.items),
    )


def faults(score: Score, say: Wording) -> str:
    """What the graders flagged, by the number of answers. Empty where they flagged nothing."""
    records = [each for each in score.headline.records if each.flags]
    kinds = Counter(kind for each in records for kind in dict.fromkeys(flag.kind for flag in each.flags))
    counts = [say("faults.kind", what=say.get(f"kind.{kind}", kind), n=n) for kind, n in kinds.most_common()]
    if not counts:
        return ""
    return say("faults", name=score.name, n=len(records), of=len(score.scored), kinds=say.listed(counts))


def example(score: Score) -> Example | None:
    """Of the commonest kind of fault. A quotation comes first, as an editor minds it most."""
    found = [(each.answer.text, flag) for each in score.headline.records for flag in each.flags]
    kinds = Counter(flag.kind for _, flag in found)
    if not found:
        return None
    text, flag = max(found, key=lambda each: (each[1].kind == "quotation", kinds[each[1].kind]))
    return Example(score, *_excerpt(text, flag), flag.reason)


def _excerpt(text: str, flag: Flag) -> tuple[str, str, str]:
    start, end = max(flag.start - _CONTEXT, 0), min(flag.end, flag.start + 3 * _CONTEXT)
    after = text[end : end + _CONTEXT] if end == flag.end else ""
    before = "…" * (start > 0) + text[start : flag.start]
    return before, text[flag.start : end], after + "…" * (end + len(after) < len(text))


def requirement(check: Check, say: Wording) -> str:
    wanted, name = check.requirement, check.entry.name
    if check.cause in ("unknown", "currency"):
        kind = "cost" if wanted.name == COST else "time" if wanted.name.startswith("latency_") else "score"
        return say(f"require.{'currency' if check.cause == 'currency' else kind}", name=name, rule=wanted)
    assert check.value is not None
    if not (found := check.estimate):
        cost = check.entry.answering
        price = f"{say.money(check.value)} {(cost and cost.currency) or ''}".strip()
        value = price if wanted.name == COST else say.seconds(check.value)
    else:
        figure, interval = say.figure(found.value, check.scale), say.interval(found.interval, check.scale)
        value = say("with_interval", value=figure, interval=interval, items=say.items(found.items))
    if wanted is DOES_THE_TASK:
        return say(f"works.{check.outcome}", name=name, value=value)
    key = "unscored" if check.cause == "unscored" else check.outcome
    return say(f"require.{key}", name=name, rule=wanted, value=value)


def further_items(number: float, runs: Sequence[Entry], say: Wording) -> str:
    """How many more items would settle it, and what these runs would pay to answer and judge them."""
    if not isfinite(number) or number > _TOO_MANY_ITEMS:
        return say("further.never")
    step = 10 ** max(floor(log10(max(number, 1))) - 1, 0)
    items = max(ceil(number / step) * step, 1)
    amounts: dict[str, float] = {}
    for run in runs:
        asked = max(sum(job["asked"] for job in run.evaluation.run.manifest["jobs"].values()), 1)
        for cost in filter(None, (run.answering, run.judging)):
            if cost.amount is not None and cost.currency:
                amounts[cost.currency] = amounts.get(cost.currency, 0) + items * cost.amount / asked
            elif not cost.local:
                return say("further.unpriced", items=say.items(items))
    if not amounts:
        return say("further", items=say.items(items))
    price = say.listed(f"{say.money(amount)} {currency}" for currency, amount in amounts.items())
    return say("further.priced", items=say.items(items), price=price)
