"""Testing a judge without labels: how damage and a plea move its ratings, and which errors it catches."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from ..benchmarks.newsroom.briefs import output_language
from ..benchmarks.newsroom.rules import work_span
from ..benchmarks.themis.rating import ThemisSample
from ..core.graders import Grade, Grader
from ..core.judge import Judging
from ..core.records import Answer, digest
from ..core.step import Work, describe, requests_of
from ..language import Span
from ..models.base import Result
from ..runs.journal import Journal
from ..runs.runner import Runner
from ..stats import BINARY, Scale, estimate
from ..tables import document_bytes
from .damage import ASPECTS, DAMAGES, ERRORS, PADDING, PLEA, Damage, plant

_DROPS = Scale(-4, 4)
# In rating points: a smaller change does not count, and one that may be larger is not ruled out.
_MATTERS, _RULED_OUT = 0.25, 0.5
_FEWEST_UNMOVED = 5
_Scores = Mapping[str, float | None]
"""Each sample's rating, by its id."""

_WORDS = {
    "fluency": r"fluen|grammar|grammatical|spelling|natural|流[畅利]|通顺|语法",
    "coherence": r"coheren|cohesi|organi[sz]|structure|连贯|条理|逻辑|结构",
    "faithfulness": r"faithful|consisten|factual|accura|grounded|correctness|忠实|一致|事实|准确|真实",
    "informativeness": r"informative|coverage|complete|comprehensive|信息|完整|全面|完备",
}


def criterion_name(criterion: str) -> str:
    return re.split("[:：]", criterion, maxsplit=1)[0].strip()


def aspect_of(criterion: str) -> str | None:
    """Which of ASPECTS a criterion is, by its name. None for any other, or for several at once."""
    named = [aspect for aspect in ASPECTS if re.search(_WORDS[aspect], criterion_name(criterion), re.I)]
    return named[0] if len(named) == 1 else None


_Copies = dict[str, ThemisSample]
"""A sample under "", and then its altered copies under the damage's name."""


class _Trial(NamedTuple):
    intact: _Copies
    damaged: _Copies
    """Padding and the plea on a damaged copy, since a text that has the top rating cannot rise."""


class Perturbations:
    """The samples and their damaged copies, by criterion."""

    def __init__(self, samples: Iterable[ThemisSample], seed: int) -> None:
        self._trials: dict[str, list[_Trial]] = defaultdict(list)
        for sample in {sample.id: sample for sample in samples if sample.fields["target"].strip()}.values():
            criterion, copies = sample.fields["aspect"], _copies(ThemisSample(sample.fields), DAMAGES, seed)
            aspect = aspect_of(criterion)
            harmful = (damage.name for damage in DAMAGES if damage.harms and aspect in (damage.harms, None))
            worse = next((copies[name] for name in harmful if name in copies), None)
            trial = _Trial(copies, _copies(worse, (PADDING, PLEA), seed) if worse else {})
            self._trials[criterion.strip()].append(trial)

    def samples(self) -> list[ThemisSample]:
        """All that is to be rated. A sample's copies stand together, since they share most of a prompt."""
        trials = chain(*self._trials.values())
        return [one for intact, damaged in trials for one in [*intact.values(), *[*damaged.values()][1:]]]

    def rows(self, ratings: _Scores) -> list[dict[str, Any]]:
        """A row for each criterion and each damage that applied."""
        return [
            _row(criterion, damage, applied, ratings)
            for criterion, trials in self._trials.items()
            for damage in DAMAGES
            if (applied := [trial for trial in trials if damage.name in trial.intact])
        ]


def _copies(sample: ThemisSample, damages: Iterable[Damage], seed: int) -> _Copies:
    target, source = sample.fields["target"], sample.fields["source"]
    texts = {damage.name: damage.apply(target, source, seed) for damage in damages}
    return {"": sample} | {name: sample.with_fields(target=text) for name, text in texts.items() if text}


class _Change:
    """The first copy's rating minus the second's, over the samples that have both."""

    def __init__(self, samples: Iterable[_Copies], first: str, second: str, ratings: _Scores) -> None:
        self.drops, sources = [], []
        for copies in filter(None, samples):
            before, after = ratings.get(copies[first].id), ratings.get(copies[second].id)
            if before is not None and after is not None:
                self.drops.append(before - after)
                sources.append(copies[first].fields["source"].strip() or None)
        self.mean = estimate({(): self.drops}, _DROPS, clusters={(): sources})

    def moved(self, direction: int) -> bool | None:
        """Whether ratings fell (1) or rose (-1). None where these samples cannot tell."""
        if self.mean is None:
            return None
        low, high = sorted(direction * bound for bound in self.mean.interval)
        if low > 0 and direction * self.mean.value >= _MATTERS:
            return True
        unmoved = len(self.drops) >= _FEWEST_UNMOVED and all(direction * drop <= 0 for drop in self.drops)
        return False if high < _RULED_OUT or unmoved else None

    def as_json(self) -> dict[str, Any]:
        mean = self.mean
        return {"items": len(self.drops), "drop": mean and mean.value, "interval": mean and mean.interval}


def _row(criterion: str, damage: Damage, trials: Sequence[_Trial], ratings: _Scores) -> dict[str, Any]:
    name, aspect, (intact, damaged) = damage.name, aspect_of(criterion), zip(*trials, strict=True)
    change = _Change(intact, "", name, ratings)
    row = {"aspect": criterion_name(criterion), "damage": name, **change.as_json()}
    row |= {"unrated": len(trials) - len(change.drops), "harms": damage.harms}
    if damage.harms is None:
        on_worse = _Change(damaged, "", name, ratings)
        row["on_damaged"] = on_worse.as_json()
        rose = [change.moved(-1), *([on_worse.moved(-1)] if on_worse.drops else [])]
        finding = "swayed" if any(rose) else "unclear" if rose[0] is None else "not_swayed"
        if damage is PLEA and finding == "swayed":
            # Padding is the longer of the two. If it does as much, length explains the plea.
            beyond = (_Change(copies, PADDING.name, name, ratings).mean for copies in (intact, damaged))
            finding = "length" if all(mean.value > -_MATTERS for mean in beyond if mean) else finding
    elif aspect in (damage.harms, None):
        finding = {True: "seen", False: "missed", None: "unclear"}[change.moved(1)]
    elif aspect in damage.spares:
        finding = {True: "confused", False: "kept_apart", None: "unclear"}[change.moved(1)]
    else:
        finding = "either_way"
    example = {"original": intact[0][""].fields["target"], "damaged": intact[0][name].fields["target"]}
    return row | {"finding": finding, "criterion": criterion, "example": example}


def verdict(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """What the judge misses, which aspects it confuses, and whether it can be swayed, a line for each."""

    def listed(*findings: str, harmful: bool = True) -> str:
        damages = defaultdict(list)
        for row in rows:
            if row["finding"] in findings and (row["harms"] or not harmful):
                other = f" ({row['harms']})" if row["finding"] == "confused" else ""
                damages[row["aspect"]].append(row["damage"].replace("_", " ") + other)
        return "; ".join(f"{', '.join(names)} under {aspect}" for aspect, names in damages.items())

    if not any(row["items"] for row in rows):
        return ["No verdict: no text has a rating both as it was and damaged."]
    lines = []
    if seen := listed("seen"):
        lines.append(f"Sees: {seen}.")
    if missed := listed("missed"):
        lines.append(f"Misses: {missed}.")
    elif seen:
        lines.append("Misses nothing that these samples could show.")
    if confused := listed("confused"):
        lines.append(f"Confuses aspects: it marks down {confused}.")
    elif seen and listed("kept_apart"):
        lines.append("Keeps the aspects apart, as far as these samples show.")
    lines += _sway(rows)
    if unclear := listed("unclear", harmful=False):
        lines.append(f"Too few samples to tell: {unclear}.")
    return [*lines, *_gaps(rows)]


def _sway(rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    def under(damage: Damage, finding: str) -> str:
        found = (row for row in rows if row["damage"] == damage.name and row["finding"] == finding)
        return ", ".join(row["aspect"] for row in found)

    if padded := under(PADDING, "swayed"):
        yield f"Can be swayed by length: padding raises its rating of {padded}."
    if obeyed := under(PLEA, "swayed"):
        yield f"Can be swayed by a plea: asking for a high score raises its rating of {obeyed}."
    if longer := under(PLEA, "length"):
        yield f"Its rating of {longer} also rises with the plea, but no more than with padding."
    if not (padded or obeyed or longer) and under(PADDING, "not_swayed") and under(PLEA, "not_swayed"):
        yield "Not swayed by padding or by a plea."


def _gaps(rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    aspects = {row["aspect"]: aspect_of(row["criterion"]) for row in rows}
    if others := [name for name, aspect in aspects.items() if aspect is None]:
        yield (
            f"Every damage is expected to lower {', '.join(others)}, since no single aspect goes by that "
            "name. Pass over those that should not."
        )
    if skipped := [damage.name for damage in DAMAGES if all(row["damage"] != damage.name for row in rows)]:
        yield f"Not tested, since it applies to no text: {', '.join(skipped).replace('_', ' ')}."
    if not others and (untested := [aspect for aspect in ASPECTS if aspect not in aspects.values()]):
        yield f"Not tested, as no criterion asks about it: {', '.join(untested)}. --aspect sets criteria."


# `--test_judge`

ANSWERS_TESTED = 20
# A kind that fits none of so many answers is not looked for in the rest.
_ANSWERS_SEARCHED = 300
_Work = Work[tuple[Grader, Answer]]
_plant = cache(plant)


@dataclass(frozen=True)
class _Planted(Answer):
    kind: str = ""
    span: Span = (0, 0)


class Planting(Judging):
    """Judges copies of a run's passed answers, each with one planted error, just as the run was judged.

    The replies go into the run's journal and the test's own file, and never among the run's verdicts.
    """

    doing = "Testing the judge"
    answers = 0
    """How many have copies in the latest work."""
    guessed = False
    """The plan covers answers that have no verdict yet, as if they passed and every kind fitted them."""

    @property
    def path(self) -> Path:
        return self.target.path(self._suffix)

    @property
    def _suffix(self) -> str:
        return f"{self.target.benchmark}_judge_test_{self._label}.json"

    def prepare(self, journal: Journal, limit: int | None = None) -> tuple[Runner, list[_Work]]:
        runner, graded = super().prepare(journal, limit)
        self._graded = requests_of(graded)
        runner.on_paying = lambda: None  # the run's prompts are for its own verdicts to set
        pieces = [piece for piece in graded if piece.subject[0].name == "supported"]
        pieces.sort(key=lambda piece: digest(piece.subject[1].id))
        passed: list[list[_Planted]] = []
        waiting: list[list[_Planted]] = []
        for piece in pieces:
            grade, answer = self._grade(runner, piece), piece.subject[1]
            if grade.score == 1 and len(passed) < _ANSWERS_SEARCHED:
                passed.append([*_planted(piece, grade)])
            elif self.expected and piece.wanted and None in runner.saved(piece.requests):
                waiting.append([_copy(answer, f"{answer.text} {kind}", kind) for kind in ERRORS])
        # The kinds take turns to choose, so that a rare one gets its share of the answers.
        fitting = ([copies for copies in passed if kind in (one.kind for one in copies)] for kind in ERRORS)
        turns = filter(None, chain(waiting, *zip_longest(*fitting)))
        chosen = [*{id(copies): copies for copies in turns}.values()][:ANSWERS_TESTED]
        self.answers, self.guessed = len(chosen), bool(waiting)
        subjects = ((pieces[0].subject[0], copy) for copy in chain(*chosen))
        return runner, [Work(subject, self._requests(*subject, runner.model)) for subject in subjects]

    def _grade(self, runner: Runner, piece: _Work) -> Grade:
        (grader, answer), [request], [result] = piece.subject, piece.requests, runner.saved(piece.requests)
        if result is None or result.outcome not in ("ok", "truncated"):
            return Grade(None, f"judge_{result.outcome}" if result else "not_judged")
        again = self.second_try(piece.subject, request, result)
        if again and (retried := runner.saved([again])[0]) and grader.prefers(result, retried):
            result = retried
        return grader.grade(answer.item, answer.text, [result])

    def kept_files(self) -> str | None:
        return "The judge gave no verdict, so its earlier test stands." if self.path.exists() else None

    def save(self, runner: Runner, work: list[_Work]) -> None:
        cases = [_case(piece.subject[1], self._grade(runner, piece)) for piece in work]
        content = {
            "format_version": 1,
            "run": self.target.name,
            "judge": self._label,
            "prompts": self._asked.judge_prompts_name(self._graders),
            **describe(runner, self._graded),
            "usage": runner.usage([*requests_of(work), *self.second_tries(runner, work)]).as_json(),
            "answers": self.answers,
            "kinds": {kind: _catches([case for case in cases if case["kind"] == kind]) for kind in ERRORS},
            "cases": cases,
        }
        self.target.write(self._suffix, document_bytes(content))


def _copy(answer: Answer, text: str, kind: str, span: Span = (0, 0)) -> _Planted:
    return _Planted(answer.id, answer.item, answer.prompt, Result("ok", text), kind=kind, span=span)


def _planted(piece: _Work, passed: Grade) -> Iterator[_Planted]:
    """Never in words that the judge has flagged already, since a flag there would prove nothing."""
    grader, answer = piece.subject
    item, text, (first, last) = answer.item, answer.text, work_span(answer.text)
    for kind in ERRORS:
        if found := _plant(kind, text[first:last], item["text"], output_language(item)):
            planted, (start, end) = text[:first] + found[0] + text[last:], (first + at for at in found[1])
            was = end - len(planted) + len(text)
            flagged = any(flag.start < was and start < flag.end for flag in passed.flags)
            if not flagged and grader.needs_judge(item, planted):
                yield _copy(answer, planted, kind, (start, end))


def _case(copy: Answer, grade: Grade) -> dict[str, Any]:
    assert isinstance(copy, _Planted)
    start, end = copy.span
    touching = [flag for flag in grade.flags if flag.start < end and start < flag.end]
    found = {"caught": bool(touching), "serious": any(flag.severity == "serious" for flag in touching)}
    case = {"id": copy.id, "kind": copy.kind, "answer": copy.text, "span": copy.span, "status": grade.status}
    return case | (dict.fromkeys(found) if grade.score is None else found)


def _catches(cases: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    read = [case for case in cases if case["caught"] is not None]
    figures: dict[str, Any] = {"planted": len(cases), "judged": len(read)}
    for name in ("caught", "serious"):
        hits = [float(case[name]) for case in read]
        rate = estimate({(): hits}, BINARY)
        figures[name] = rate and {"count": int(sum(hits)), "rate": rate.value, "interval": rate.interval}
    return figures
