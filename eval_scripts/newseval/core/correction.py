"""What a sample of editors' labels says of a judge: the scores that they would give, and how far it agrees.

A run's answers fall into strata: those that the judge flagged, those that it passed, and those without a
verdict. The labels of a stratum say how far the judge is off there. Runs under one judge share that
knowledge, but for any whose labels are far from the rest.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import fsum, inf, sqrt
from statistics import fmean, pvariance
from typing import Any

from ..stats import BINARY, FEWEST_LABELS, Scale, agree, shares
from .benchmark import Benchmark
from .labels import Label, facets_of, mean_scores, sheet_id
from .records import Correction, Flag, Metric, Record

FEWEST_OVERRULED = 3
ALL_FLAGGED_RATE = 1000
"""The `Label.rate` of a queue that holds every flagged answer and no other."""
_POOLED_WEIGHT = 15
"""The labels that all the runs' evidence counts for in one run's correction."""
_APART = 3.5
"""The standard errors from the other runs at which a run's labels stand alone."""
_DISAGREEMENTS_SHOWN = 5


@dataclass(frozen=True)
class Graded:
    """One answer that a person could label."""

    stratum: Hashable
    weight: float
    """Its share of the metric."""
    judge: float | None
    label: float | None = None
    rate: float = 1
    """Infinite where the label is no sample of its stratum, and speaks for its own answer alone."""


@dataclass(frozen=True)
class Offset:
    """How far the labels of one run's stratum lie above `slope` times the judge's scores."""

    value: float
    variance: float
    """For intervals. It rests on the run's own labels, since the judge may be blind to this run alone."""
    likely_variance: float
    """For the odds. It counts what the other runs' labels say too."""


@dataclass(frozen=True)
class _Moments:
    size: float
    """The effective number of labels."""
    mean: float
    squares: float


def offsets(runs: Sequence[Sequence[Graded]], scale: Scale) -> tuple[float, list[dict[Hashable, Offset]]]:
    """The slope, and each run's offsets. An answer's expected score is `slope * judge + offset`.

    The slope is that of prediction-powered inference with power tuning (Angelopoulos et al., 2023): at 0
    the judge is ignored.
    """
    strata: dict[Hashable, dict[int, list[Graded]]] = defaultdict(lambda: defaultdict(list))
    for place, answers in enumerate(runs):
        for answer in answers:
            strata[answer.stratum][place].append(answer)
    slope = _slope(answers for members in strata.values() for answers in members.values())
    widest = ((scale.high - scale.low) / 2) ** 2
    # A few labels often miss a rare disagreement, so some are allowed for: flips, or quarters of the scale.
    unseen = 1 if scale.binary else widest / 4
    found: list[dict[Hashable, Offset]] = [{} for _ in runs]
    for stratum, members in strata.items():
        seen = {place: own for place, answers in members.items() if (own := _moments(answers, slope))}
        if not seen:
            continue
        every = _pooled([*seen.values()])
        within = min((every.squares + unseen / 2) / every.size, widest)
        alike = _alike(seen, within)
        pooled = _pooled([seen[place] for place in alike or seen]).mean
        for place, answers in members.items():
            if own := seen.get(place):
                weight = _POOLED_WEIGHT if place in alike else 0
                value = (own.size * own.mean + weight * pooled) / (own.size + weight)
                variance = min((own.squares + 2 * unseen) / own.size, widest) / own.size
                likely = min((own.squares + weight * within + unseen / 2) / (own.size + weight), widest)
                found[place][stratum] = Offset(
                    value, variance + (value - own.mean) ** 2, likely / (own.size + weight)
                )
            elif answers[0].judge is not None:
                # The judge's own word counts as one more run, so that one run's labels do not sink the rest.
                unchanged = (1 - slope) * fmean(answer.judge or 0 for answer in answers)
                value = (len(seen) * pooled + unchanged) / (len(seen) + 1)
                likely = within / _POOLED_WEIGHT + within / every.size
                likely += pvariance([one.mean for one in seen.values()])
                found[place][stratum] = Offset(value, likely + ((value - pooled) / 3) ** 2, likely)
    return slope, found


def _slope(strata: Iterable[Sequence[Graded]]) -> float:
    products = squares = 0.0
    for answers in strata:
        pairs = [(one.judge, one.label) for one in answers if one.judge is not None and one.label is not None]
        if pairs:
            judges, labels = (fmean(side) for side in zip(*pairs, strict=True))
            products += fsum((judge - judges) * (label - labels) for judge, label in pairs)
            squares += fsum((judge - judges) ** 2 for judge, _ in pairs)
    return min(max(products / squares, 0), 1) if squares > 1e-12 else 1


def _moments(answers: Sequence[Graded], slope: float) -> _Moments | None:
    terms = [
        (one.weight / one.rate, one.label - slope * (one.judge or 0))
        for one in answers
        if one.label is not None and one.rate < inf
    ]
    if not terms:
        return None
    total = fsum(weight for weight, _ in terms)
    size = total**2 / fsum(weight**2 for weight, _ in terms)
    mean = fsum(weight * gap for weight, gap in terms) / total
    return _Moments(size, mean, size * fsum(weight * (gap - mean) ** 2 for weight, gap in terms) / total)


def _pooled(runs: Sequence[_Moments]) -> _Moments:
    size = fsum(run.size for run in runs)
    return _Moments(size, fsum(run.size * run.mean for run in runs) / size, fsum(run.squares for run in runs))


def _alike(runs: dict[int, _Moments], within: float) -> set[int]:
    """The runs that the judge treats alike, for all that their labels show: two or more, or none."""

    def distance(place: int) -> float:
        own, rest = runs[place], _pooled([runs[other] for other in left - {place}])
        return abs(own.mean - rest.mean) / sqrt(within * (1 / own.size + 1 / rest.size))

    left = set(runs)
    while len(left) > 1 and distance(farthest := max(left, key=distance)) > _APART:
        left.remove(farthest)
    return left if len(left) > 1 else set()


@dataclass(frozen=True)
class Labelled:
    """A run's metrics, with its labels."""

    benchmark: Benchmark
    metrics: Sequence[Metric]
    labels: Sequence[Label]

    @cached_property
    def means(self) -> dict[tuple[str, str], float]:
        return mean_scores(self.labels)

    def label_of(self, answer: str, facets: Sequence[str]) -> float | None:
        """The editors' score for the answer with this `sheet_id`, once each of its facets has one."""
        scores = [self.means[answer, name] for name in facets if (answer, name) in self.means]
        return fmean(scores) if scores and len(scores) == len(facets) else None


def correct(runs: Sequence[Labelled]) -> list[list[Metric]]:
    """Each run's metrics, with a `correction` on those for which these runs have enough labels."""
    results = [list(run.metrics) for run in runs]
    facets = {label.facet for run in runs for label in run.labels}
    samples: dict[str, dict[tuple[int, int], _Sample]] = defaultdict(dict)
    for row, run in enumerate(runs if facets else ()):
        for column, metric in enumerate(run.metrics):
            if metric.key in facets or all(grader.name != metric.key for grader in run.benchmark.graders):
                samples[metric.key][row, column] = _Sample(run, metric)
    for own in samples.values():
        if not _enough([*own.values()]):
            continue
        scale = next(iter(own.values())).scale
        slope, found = offsets([[*sample.answers.values()] for sample in own.values()], scale)
        for ((row, column), sample), its_offsets in zip(own.items(), found, strict=True):
            results[row][column] = sample.corrected(slope, its_offsets)
    return results


def _enough(samples: Sequence[_Sample]) -> bool:
    """A few labels that agree with the judge would add nothing but doubt."""
    scale = samples[0].scale
    labelled = [one for sample in samples for one in sample.answers.values() if one.label is not None]
    gaps = [abs((one.label or 0) - one.judge) for one in labelled if one.judge is not None]
    return (
        len(labelled) >= FEWEST_LABELS
        or sum(gap >= (scale.high - scale.low) / 2 for gap in gaps) >= FEWEST_OVERRULED
        or any(2 * len(sample.labels) > len(sample.answers) for sample in samples)
    )


class _Sample:
    """One run's records on one metric, by their places, as the estimator sees them."""

    def __init__(self, run: Labelled, metric: Metric) -> None:
        self.metric, self.scale = metric, BINARY if metric.screening else metric.scale
        self.answers: dict[int, Graded] = {}
        self.labels: dict[int, list[Label]] = {}
        by_facet = defaultdict(list)
        for label in run.labels:
            by_facet[label.id, label.facet].append(label)
        # A sheet has a sample for each metric, so an item's chance of a label goes by the metrics it is in.
        drawn_for = defaultdict(list)
        for other in run.metrics:
            for item in {record.answer.id for record in other.records if record.status != "not_checked"}:
                drawn_for[item].append(other.key)
        sizes = Counter(record.cell for record in metric.records if record.status != "not_checked")
        share, judge = shares(sizes, metric.weights), tuple(metric.judge_models)
        for place, record in enumerate(metric.records):
            if not (facets := facets_of(run.benchmark, metric, record)):
                continue
            part = () if metric.key in facets else tuple(drawn_for[record.answer.id])
            stratum = (part,) if record.score is None else (part, judge, metric.fails(record))
            answer = Graded(stratum, share[record.cell] / sizes[record.cell], record.score)
            key = sheet_id(record) if by_facet else ""
            if (score := run.label_of(key, facets)) is not None:
                self.labels[place] = [label for name in facets for label in by_facet[key, name]]
                # What a rule or an earlier judge flagged is not like the rest that this judge passed.
                if (rate := self.labels[place][0].rate) == ALL_FLAGGED_RATE:
                    rate = 1 if metric.fails(record) else inf
                answer = replace(answer, label=score, rate=rate)
            self.answers[place] = answer

    def corrected(self, slope: float, found: dict[Hashable, Offset]) -> Metric:
        """Unchanged where the labels speak for fewer than half of the answers."""
        metric, scale, records = self.metric, self.scale, list(self.metric.records)
        whole, labelled = defaultdict[Hashable, float](float), defaultdict[Hashable, float](float)
        for place, answer in self.answers.items():
            if answer.judge is not None or answer.label is not None or answer.stratum in found:
                whole[answer.stratum] += answer.weight
            if answer.label is not None:
                labelled[answer.stratum] += answer.weight
                records[place] = _with_label(records[place], answer.label, self.labels[place], metric)
            elif offset := found.get(answer.stratum):
                expected = slope * (answer.judge or 0) + offset.value
                records[place] = replace(records[place], expected=min(max(expected, scale.low), scale.high))
        spoken_for = fsum(whole[one] if one in found else labelled[one] for one in whole)
        if 2 * spoken_for <= fsum(one.weight for one in self.answers.values()):
            return metric
        for place, record in enumerate(records):
            if record.status == "not_judged" and place not in self.answers:
                records[place] = replace(record, expected=scale.low)  # such as an empty answer
        records = [replace(new, uncorrected=old) for new, old in zip(records, metric.records, strict=True)]
        # In a stratum without any label the judge's scores stand, and may be anything.
        unknown = Offset(0, ((scale.high - scale.low) / 2) ** 2, ((scale.high - scale.low) / 4) ** 2)
        parts = [(whole[one] ** 2 - labelled[one] ** 2, found.get(one, unknown)) for one in whole]
        correction = Correction(
            metric,
            {labels[0].id for labels in self.labels.values()},
            fsum(part * offset.variance for part, offset in parts),
            fsum(part * offset.likely_variance for part, offset in parts),
        )
        note = None if metric.screening else metric.note
        return replace(
            metric, records=records, scale=scale, screening=False, note=note, correction=correction
        )


def _with_label(record: Record, score: float, labels: Sequence[Label], metric: Metric) -> Record:
    """Editors outrank the judge: what they pass has no serious flag, and their marks are flags too."""
    record = replace(record, score=score)
    passes = not metric.fails(record)
    flags = [replace(flag, severity="minor") if passes else flag for flag in record.flags]
    return replace(record, flags=(*flags, *editors_flags(labels, passes)))


def editors_flags(labels: Iterable[Label], passes: bool = True) -> Iterator[Flag]:
    """Their marks and notes on one answer."""
    for label in labels:
        reason = ": ".join(filter(None, [label.editor, label.note]))
        for start, end in label.marks or ([(0, 0)] if label.note or label.verdict == "serious" else []):
            serious = label.verdict == "serious" or not (passes or label.verdict)
            yield Flag(start, end, "editor", reason, severity="serious" if serious else "minor")


# How far the judge agrees with the editors, and they with each other


def agreement(run: Labelled) -> dict[str, Any] | None:
    """The `human_labels` of a score file. The run's metrics have been through `correct`."""
    benchmark, means, facets, headlines = run.benchmark, run.means, {}, {}
    scales = {grader.name: grader.scale for grader in benchmark.graders}
    cases: dict[str, dict[tuple[str, str], dict[str, Any]]] = defaultdict(dict)
    for metric in run.metrics if means or any(metric.correction for metric in run.metrics) else ():
        judged, labelled = metric.uncorrected, []
        checkable = [(record, facets_of(benchmark, judged, record)) for record in judged.records]
        for record, own in checkable:
            key = sheet_id(record)
            if (label := run.label_of(key, own)) is not None:
                labelled.append((record, label))
            for name in own if record.facets and record.score is not None else ():
                # Safety has six facets on one scale, and is worth a line for all of them together.
                for row in (name, metric.key) if metric.scale.binary else (name,):
                    facets[row] = scales.get(name, metric.scale)
                    if (key, name) in means:
                        case = {"id": key, "judge": stated(record, name), "human": means[key, name]}
                        cases[row][key, name] = case | {"answer": record.answer.text}
        if metric.estimate and any(own for _, own in checkable):
            headlines[metric.key] = _headline(metric, labelled)
    rows = sorted(facets, key=headlines.__contains__)
    figures = {row: _facet_agreement([*cases[row].values()], facets[row]) for row in rows}
    return {"facets": figures, "headlines": headlines} if headlines else None


def stated(record: Record, facet: str) -> float:
    """A label is a whole number, so a weighted rating is held against it as the nearest one."""
    verdict = record.verdicts.get(facet)
    return round(record.facets[facet]) if verdict and verdict.result.probabilities else record.facets[facet]


def _facet_agreement(cases: list[dict[str, Any]], scale: Scale) -> dict[str, Any]:
    # Where editors are split, the judge agrees with one of them whatever it says.
    whole = [case for case in cases if float(case["human"]).is_integer()]
    figures = agree([case["judge"] for case in whole], [case["human"] for case in whole], scale)
    cases.sort(key=lambda case: -abs(case["judge"] - case["human"]))
    return figures | {"worst": [one for one in cases if one["judge"] != one["human"]][:_DISAGREEMENTS_SHOWN]}


def _headline(metric: Metric, labelled: Sequence[tuple[Record, float]]) -> dict[str, Any]:
    judge, corrected = metric.uncorrected.estimate, metric.estimate if metric.correction else None
    faults = [
        (metric.fails(record), metric.fails(replace(record, score=label)))
        for record, label in labelled
        if record.score is not None
    ]
    passed, flagged = ([ours != side for theirs, ours in faults if theirs == side] for side in (False, True))
    return {
        "labels": len(labelled),
        "too_few": corrected is None,
        "judge": judge and judge.value,
        "corrected": corrected and corrected.value,
        "interval": corrected and corrected.interval,
        "missed": {"count": sum(passed), "of": len(passed)},
        "false_alarms": {"count": sum(flagged), "of": len(flagged)},
    }


def between_editors(labels: Iterable[Label]) -> Mapping[str, Any] | None:
    """Of the times that two editors labelled the same thing, how often they gave the same score."""
    given: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for label in labels:
        given[label.id, label.facet][label.editor] = label.score
    same = [one == other for scores in given.values() for one, other in combinations(scores.values(), 2)]
    editors = sorted({editor for scores in given.values() for editor in scores})
    return {"editors": editors, "pairs": len(same), "same": sum(same)} if len(editors) > 1 else None
