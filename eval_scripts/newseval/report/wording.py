"""Names, figures and sentences in one language. The words are in `assets/words.json`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from math import floor, log10

from ..comparison.leaderboards import LEVEL, Change, Comparison, Difference, Leaderboard, Ranking, width
from ..comparison.runs import Cost, RunScore, Skipped
from ..core.records import CAUSES, Caveat, Flag, Metric, coverage
from ..core.score import IMPORTED
from ..messages import notice_once
from ..stats import Estimate, Scale
from .blocks import ASSETS

WORDS = json.loads((ASSETS / "words.json").read_text(encoding="utf-8"))
_NAMES_IN_A_SENTENCE = 4
_USUAL_ORDER = {name: place for place, name in enumerate(WORDS["names_en"])}
# A signature is stored in English. These are its fixed terms, and the phrase for each.
_SIGNATURE_TERMS = {
    r"\((\d+) of (\d+) items\)": "some_items",
    r"\((\d+) items\)": "items",
    IMPORTED: "imported",
    "built-in": "built_in",
    "imported(?=@)": "imported",
    "the provider's defaults": "defaults",
    r"(?<=\()prompts:": "judge_prompts",
}


def chance_text(chance: float) -> str:
    """Rounded down, so that it never says more than the level does, and never certain."""
    return f"{min(floor(100 * chance + 1e-9), 99)}%"


class Wording:
    """Called `say` wherever it is used: `say("items", n=5)` gives "5 items" or its Chinese."""

    def __init__(self, lang: str) -> None:
        self.lang, self._zh = lang, lang == "zh"
        self.phrases: dict[str, str] = {key: pair[self._zh] for key, pair in WORDS["phrases"].items()}
        self._names: dict[str, str] = WORDS[f"names_{lang}"]

    def __call__(self, key: str, /, **values: object) -> str:
        return self.phrases[key].format(**values)

    def get(self, key: str, default: str) -> str:
        return self.phrases.get(key, default)

    def columns(self, names: str) -> list[str]:
        """The titles of a table's columns, from their names with spaces between."""
        return [self(f"c.{name}") for name in names.split()]

    def sentences(self, parts: Iterable[str]) -> str:
        return ("" if self._zh else " ").join(filter(None, parts))

    def listed(self, names: Iterable[str]) -> str:
        *first, last = names
        return self("and", first=self("comma").join(first), last=last) if first else last

    def few(self, names: Iterable[str]) -> str:
        """Listed, with a count in place of all but the first few."""
        names, kept = list(names), _NAMES_IN_A_SENTENCE - 1
        if len(names) > _NAMES_IN_A_SENTENCE:
            names[kept:] = [self("more_runs", n=len(names) - kept)]
        return self.listed(names)

    # Names

    def name(self, name: str) -> str:
        """A task, facet, domain or dimension. A user's own is shown as it was typed."""
        return self._names.get(name, name)

    def place(self, name: str) -> int:
        """Where a name stands in its benchmark's usual order."""
        return _USUAL_ORDER.get(name, len(_USUAL_ORDER))

    def group(self, name: str) -> str:
        """What scores are broken down by. A user's own column is shown as it was typed."""
        return self.get(f"group.{name}", name)

    def by(self, group: str) -> str:
        return self.get(f"by.{group}", self("by", group=self.group(group)))

    def title(self, metric: Metric) -> str:
        return metric.title_zh if self._zh else metric.title

    def meaning(self, score: RunScore) -> str:
        """Of a built-in measure whose name does not say it."""
        return self.get(f"means.{score.run.evaluation.benchmark.name}.{score.metric.key}", "")

    def measure(self, score: RunScore) -> str:
        """What `result` counts, in an editor's words. Not every judge tells serious errors from minor."""
        key = f"counts.{score.run.evaluation.benchmark.name}.{score.metric.key}"
        return (
            self.title(score.metric)
            if score.metric.judged and not (score.run.error_rates or score.metric.correction)
            else self.get(key, self.title(score.metric))
        )

    def quoted(self, score: RunScore) -> str:
        return self("quoted", text=self.measure(score))

    def fault(self, metric: Metric) -> str:
        """What it is called to lose an item: `unsafe`, `wrong`, `failed` or `low`."""
        if not metric.scale.binary:
            return "low"
        return WORDS["faults"].get(
            metric.key, "wrong" if metric.records and metric.records[0].key else "failed"
        )

    def cause(self, status: str) -> str:
        return self._names.get(status) or CAUSES.get(status, status)

    def kind(self, kind: str) -> str:
        """Of a flag. A user's own is shown as it was typed."""
        return self.get(f"kind.{kind}", kind)

    def reason(self, flag: Flag) -> str:
        return flag.reasons.get(self.lang, flag.reason)

    def judge(self, judge: str | None) -> str:
        return (judge or "").replace(f" ({IMPORTED})", self("imported"))

    def setup(self, parts: Iterable[str]) -> str:
        return self.listed(self(f"setup.{part}") for part in parts)

    def signature(self, signature: str) -> list[tuple[str, str]]:
        """Its fields after the benchmark's name, each with a title."""
        for term, phrase in _SIGNATURE_TERMS.items():
            signature = re.sub(term, self(f"signature.{phrase}"), signature)
        fields = (field.partition(":") for field in signature.split(" | ")[1:])
        return [(self.get(f"signature.{name}", name), value) for name, _, value in fields]

    def letter(self, board: Leaderboard, ranking: Ranking) -> str:
        place = board.rankings.index(ranking)
        return "" if len(board.rankings) == 1 else chr(ord("A") + place % 26) * (1 + place // 26)

    def ranking(self, board: Leaderboard, ranking: Ranking | None) -> str:
        """Names a group of runs, where the metric has several."""
        if ranking is None or len(board.rankings) == 1:
            return ""
        group = self("group", letter=self.letter(board, ranking))
        if len({other.judge for other in board.rankings}) == 1 or not ranking.judge:
            return group
        return self("group.judge", group=group, judge=self.judge(ranking.judge))

    # Figures

    def figure(self, value: float, scale: Scale) -> str:
        return f"{value:.{_digits(scale)}f}"

    def in_100(self, share: float, phrase: str = "in_100") -> str:
        return self(phrase, n=f"{100 * share:.{1 if 0 < share < 0.01 or 0.99 < share < 1 else 0}f}")

    def result(self, score: RunScore, value: float | None = None) -> str:
        """The failures in 100 items, or else the mean rating. `value` stands in for the run's own score."""
        metric = score.metric
        if value is None:
            assert metric.estimate
            value = metric.estimate.value
        if not metric.scale.binary:
            return self("rated", value=f"{value:.2f}", top=f"{metric.scale.high:g}")
        named = self.measure(score) != self.title(metric)
        return self.in_100(1 - value, "in_100" if named else f"in_100.{self.fault(metric)}")

    def interval(self, bounds: Iterable[float], scale: Scale) -> str:
        return "–".join(self.figure(bound, scale) for bound in bounds)

    def estimate(self, found: Estimate, scale: Scale) -> str:
        value, interval = self.figure(found.value, scale), self.interval(found.interval, scale)
        return self("with_interval", value=value, interval=interval, items=self.items(found.items))

    def share(self, value: float, interval: Iterable[float]) -> tuple[str, str]:
        return f"{value:.0%}", "{:.0%}–{:.0%}".format(*interval)

    def gap(self, value: float, scale: Scale, sign: str = "+") -> str:
        """Never rounded to zero, since the verdict turns on which side of zero a bound is."""
        shown = (f"{value:{sign}.{digits}f}" for digits in range(_digits(scale), 13))
        return next(filter(float, shown), "0").replace("-", "−")

    def span(self, low: float, high: float, scale: Scale) -> str:
        return self("span", low=self.gap(low, scale), high=self.gap(high, scale))

    def difference(self, gap: Difference, scale: Scale) -> dict[str, str]:
        """The `gap`, `span` and `items` that many phrases take."""
        span, items = self.span(gap.low, gap.high, scale), self.items(gap.items)
        return {"gap": self.gap(gap.value, scale, ""), "span": span, "items": items}

    def p(self, value: float) -> str:
        if value < 0.001:
            return "<0.001"
        return f"{min(value, LEVEL - 0.001) if value < LEVEL else value:.3f}"

    def items(self, number: int) -> str:
        return self("one_item" if number == 1 else "items", n=f"{number:,}")

    def money(self, amount: float) -> str:
        """With two figures at least, since a short run costs a fraction of a cent."""
        return f"{amount:,.{max(2, 1 - floor(log10(amount))) if amount > 0 else 2}f}"

    def cost(self, cost: Cost | None) -> str:
        if cost is None:
            return "–"
        if cost.amount is None:
            return self("cost.local" if cost.local else "cost.unknown")
        return f"{self.money(cost.amount)} {cost.currency}"

    def seconds(self, value: float | None) -> str:
        return "–" if value is None else self("seconds", n=f"{value:.{2 if value >= 0.1 else 3}f}")

    # Warnings

    def note(self, metric: Metric) -> str:
        """What a reader must know of this metric, whatever the run."""
        return metric.note[self._zh] if metric.note else ""

    def caveat(self, caveat: Caveat) -> str:
        text = self.get(f"caveat.{caveat.kind}", caveat.text_zh if self._zh else caveat.text)
        # These list tasks, facets or choices, by their names in the files.
        if caveat.kind in ("ceiling", "positions", "missing_tasks", "missing_categories", "missing_half"):
            names = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
            return re.sub(rf"(?a)(?<!\w)(?:{names})(?!\w)", lambda match: self.name(match[0]), text)
        return text

    def caveat_briefly(self, caveat: Caveat) -> str:
        return self.get(f"warn.{caveat.kind}", self("warn.other"))

    def skipped(self, skipped: Skipped) -> str:
        return self(f"skipped.{skipped.part}", name=skipped.name, benchmark=skipped.benchmark)

    def warn_of(self, left_out: Iterable[Skipped]) -> None:
        for skipped in left_out:
            notice_once(f"Warning: {self.skipped(skipped)} {skipped.error}")

    def skipped_with_file(self, skipped: Skipped) -> str:
        """For the report's files. The error itself is English, and holds local paths."""
        file = self("skipped.file", file=skipped.file) if skipped.file else ""
        return self.sentences([self.skipped(skipped), file])

    def coverage(self, metric: Metric) -> str:
        """Why items are unscored, and what is worth knowing about the scored."""
        counts, parts = coverage(metric.records), []
        for key, group in (("unscored", counts), ("scored_but", counts.get("among_scored", {}))):
            causes = [
                self("count", n=f"{group[cause]:,}", what=self.cause(cause))
                for cause in CAUSES
                if cause in group
            ]
            parts.append(self(key, why=self("comma").join(causes)) if causes else "")
        return self.sentences(parts)

    # Comparisons

    def explained(self, comparison: Comparison) -> str:
        """The gap, its interval, and whatever keeps it from being the whole story."""
        pair = comparison.from_leader()
        key = "level" if not pair.difference.value else "lead.chance" if pair.reason == "chance" else "lead"
        text = self(key, a=pair.a.name, b=pair.b.name, **self.difference(pair.difference, pair.metric.scale))
        return self.sentences([text, *self.qualifiers(pair)])

    def qualifiers(self, pair: Comparison) -> list[str]:
        scale, parts = pair.metric.scale, []
        if pair.reason == "many_comparisons":
            parts.append(self("why.many_comparisons", p=self.p(pair.p)))
        if pair.reason == "unscored":
            span = self.span(*pair.bounds, scale)
            parts.append(self("why.unscored", items=self.items(pair.unscored), span=span))
        if pair.rests_on_refusals:
            rest = pair.without_refusals
            parts.append(
                self("why.refusals", **self.difference(rest, scale)) if rest else self("why.all_refused")
            )
        if pair.differs:
            parts.append(self("why.setup", what=self.setup(pair.differs)))
        return parts

    def outcome(self, pair: Comparison) -> str:
        return self("outcome.clear", name=pair.winner.name) if pair.winner else self(f"outcome.{pair.reason}")

    def change(self, change: Change) -> str:
        """What the verdict against the baseline rests on. "Cannot tell" always names the possible loss."""
        pair = change.comparison
        if pair is None:
            return self(f"change.{change.reason}")
        gap, scale, parts = pair.difference, pair.metric.scale, self.qualifiers(pair)
        if change.reason == "chance":
            if pair.bounds[0] < gap.low:
                worst = self.gap(-pair.bounds[0], scale, "")
                parts.insert(0, self("change.unscored", items=self.items(pair.unscored), loss=worst))
            loss, gain = (self.gap(abs(bound), scale, "") for bound in gap.interval)
            parts.insert(0, self("change.chance", loss=loss, gain=gain))
        elif change.reason != "clear":
            parts.append(self("change.open"))
        return self.sentences(parts)


def _digits(scale: Scale) -> int:
    return 2 if width(scale) >= 4 else 3
