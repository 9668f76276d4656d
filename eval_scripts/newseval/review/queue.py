"""Which answers editors label, in what order, and who gets which."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from time import monotonic

from ..comparison.findings import Findings
from ..comparison.pick import Pick
from ..comparison.runs import RunSummary
from ..core.correction import ALL_FLAGGED_RATE
from ..core.graders import Grader
from ..core.labels import (
    VERDICT_FACET,
    VERDICTS,
    Label,
    add_labels,
    facets_of,
    read_labels,
    sheet_id,
    withdraw_labels,
)
from ..core.records import Flag, Metric, Record, digest
from ..report.evidence import OF_FACT
from ..runs.folder import Run

LIMIT = 100
_MOST_FLAGGED = 0.2
"""The largest share of a run's labels for flagged answers. What the judge misses hides among the others."""
_LEAST_RATE = 0.25
"""Of a run that the judge puts far behind, against the first."""
_OVERLAP = 0.1
"""The share of the labelled answers that a second editor gets too."""
_IDLE_SECONDS = 600
"""After so long, others may take the answer that is on an editor's screen."""


@dataclass(eq=False)
class Card:
    """One answer to label. Runs that gave the very same answer share it."""

    id: str
    article: str
    record: Record
    facets: dict[str, Grader]
    takes_verdict: bool
    """An editor's `ok`, `minor` or `serious` gives its score on `VERDICT_FACET`."""
    runs: list[Run] = field(default_factory=list)
    rates: dict[str, float] = field(default_factory=dict)
    """By facet, as in `Label.rate`."""
    turns: dict[str, float] = field(default_factory=dict)
    """By the name of each run that it is drawn for. A lower one is drawn sooner."""

    def labels(
        self,
        editor: str,
        verdict: str = "",
        scores: Mapping[str, float] | None = None,
        note: str = "",
        marks: Iterable[Sequence[int]] = (),
    ) -> list[Label]:
        """One for each facet that is given. The note and the marks go with the first."""
        if verdict and not (self.takes_verdict and verdict in VERDICTS):
            raise ValueError(f"{verdict!r} is no verdict on this answer")
        given = {**(scores or {}), **({VERDICT_FACET: VERDICTS[verdict]} if verdict else {})}
        for name, score in given.items():
            if name not in self.facets or score not in _points(self.facets[name]):
                raise ValueError(f"{score!r} is no score on {name!r}")
        spans = [[start, end] for start, end in marks]
        size = len(self.record.answer.text)
        if not all(type(start) is type(end) is int and 0 <= start < end <= size for start, end in spans):
            raise ValueError("a mark is not within the answer")
        time = datetime.now().astimezone().isoformat(timespec="milliseconds")
        return [
            Label(
                self.id,
                name,
                float(given[name]),
                editor,
                verdict if name == VERDICT_FACET else "",
                "" if place else note.strip(),
                [] if place else spans,
                self.rates.get(name, 1),
                time,
            )
            for place, name in enumerate(name for name in self.facets if name in given)
        ]


def _points(grader: Grader) -> list[float]:
    scale = grader.scale
    return [scale.low + step for step in range(int(scale.high - scale.low))] + [scale.high]


def cards_of(runs: Sequence[RunSummary], pick: Pick, flagged: bool = False) -> dict[str, Card]:
    """Every answer of these runs that an editor could label, on the metrics that decide or are required."""
    cards: dict[str, Card] = {}
    criteria = pick.criteria
    best = max((pick.score(run) or 0 for run in runs), default=0)
    for run in runs:
        benchmark, score = run.evaluation.benchmark, pick.score(run)
        run_rate = max((score / best) ** 2, _LEAST_RATE) if best and score is not None else 1
        faulted = {id(one.answer) for metric in run.as_judged for one in metric.records if metric.fails(one)}
        flags: dict[int, list[Flag]] = defaultdict(list)
        for one in (one for metric in run.as_judged for one in metric.records if one.flags):
            flags[id(one.answer)] += one.flags
        deciding = {metric.key for metric in run.as_judged if criteria.names(metric)} or run.main_metrics
        for metric in (one for one in run.as_judged if one.key in deciding or criteria.requires(one)):
            flagged_rate = ALL_FLAGGED_RATE if flagged else _flagged_rate(metric)
            size = sum(flagged_rate if metric.fails(record) else 1 for record in metric.records)
            for record in metric.records:
                if flagged and id(record.answer) not in faulted:
                    continue
                if not (names := facets_of(benchmark, metric, record)):
                    continue
                graders, key, item = benchmark.rubrics(record.answer.item), sheet_id(record), record.answer.id
                if found := flags.get(id(record.answer)):
                    # A rule's doubt of a fact helps the editor. Its other faults only explain `flagged`.
                    kept = (one for one in found if flagged or one.kind in OF_FACT or one in record.flags)
                    record = replace(record, flags=(*kept,))
                card = cards.setdefault(key, Card(key, record.cluster or item, record, {}, False))
                rate = flagged_rate if flagged or metric.fails(record) else 1
                card.facets |= {name: graders[name] for name in names}
                card.takes_verdict = benchmark.name == "newsroom" and VERDICT_FACET in card.facets
                card.rates |= dict.fromkeys(names, rate)
                card.runs += [run.evaluation.run] * (run.evaluation.run not in card.runs)
                # An item has one lot in all runs, so that their answers to it are drawn together.
                turn = int(digest("labels", item), 16) / 16**16 * size / (rate * run_rate)
                card.turns[run.name] = min(turn, card.turns.get(run.name, turn))
    return cards


def _flagged_rate(metric: Metric) -> float:
    failed = sum(map(metric.fails, metric.records))
    passed = len(metric.records) - failed
    return min(passed / failed * _MOST_FLAGGED / (1 - _MOST_FLAGGED), 1) if failed and passed else 1


def in_order(cards: Iterable[Card], runs: set[str], size: int) -> list[list[Card]]:
    """The first `size` to be drawn for the runs of these names, in groups by article."""
    turns = {card: min(card.turns[run] for run in own) for card in cards if (own := runs & card.turns.keys())}
    groups: dict[str, list[Card]] = defaultdict(list)
    for card in sorted(turns, key=lambda card: (turns[card], card.id))[: max(size, 0)]:
        groups[card.article].append(card)
    # By its last turn. By its first, a group would come early because the judge flagged one of its answers.
    ordered = sorted(groups.values(), key=lambda group: turns[group[-1]])
    return [sorted(group, key=lambda card: card.id) for group in ordered]


@dataclass(frozen=True)
class Progress:
    done: int
    """The answers that have a label."""
    limit: int
    own: int


@dataclass
class _Editor:
    cards: list[Card] = field(default_factory=list)
    """The rest of the article that they are on. The first is on their screen."""
    skipped: set[str] = field(default_factory=set)
    history: list[str] = field(default_factory=list)
    """What they labelled or skipped, for undoing."""
    seen: float = 0


class Queue:
    """One benchmark's answers for several editors at once. It may be called from any thread.

    `compare` reads the runs with their labels. With `flagged`, it holds only what a grader faulted.
    """

    def __init__(self, compare: Callable[[], Findings], limit: int = LIMIT, flagged: bool = False) -> None:
        self._compare, self._findings, self._limit = compare, compare(), limit
        self._lock, self._changes, self._decided_at = threading.RLock(), 0, 0
        found = self._findings.benchmarks[0]
        self.benchmark, self.flagged = found.benchmark, flagged
        self.cards = cards_of(found.pick.runs, found.pick, flagged)
        self._labelled_by: dict[str, set[str]] = defaultdict(set)
        self._editors: dict[str, _Editor] = defaultdict(_Editor)
        stored = [label for run in found.pick.runs for label in read_labels(run.evaluation.run)]
        facets = defaultdict(set)
        for label in sorted(stored, key=lambda label: label.time):
            facets[label.id, label.editor].add(label.facet)
        for (key, editor), names in facets.items():
            if key in self.cards and names >= self.cards[key].facets.keys():
                self._labelled_by[key].add(editor)
                self._editors[editor].history.append(key)
        self._plan()

    def _plan(self) -> None:
        """Draw for the runs that could still be picked, with spares for what is skipped."""
        pick = self._findings.benchmarks[0].pick
        self._runs = {run.name for run in (pick.runs if self.flagged else pick.worth_labelling)}
        self._drawn = set(self.waiting(2 * self._limit))

    def waiting(self, size: int) -> list[Card]:
        """The next answers that have no label."""
        unlabelled = (card for card in self.cards.values() if card.id not in self._labelled_by)
        return [card for group in in_order(unlabelled, self._runs, size) for card in group]

    def next(self, editor: str) -> Card | None:
        """The same until it is labelled or skipped. None where nothing is left for this editor."""
        with self._lock:
            own = self._editors[editor]
            own.seen = monotonic()
            own.cards = own.cards or self._second_look(editor) or self._new_article(own)
            return own.cards[0] if own.cards else None

    def _second_look(self, editor: str) -> list[Card]:
        """Answers to one article that one other editor has labelled, while the overlap is short."""
        taken = {card for one in self._editors.values() for card in one.cards if card.id in self._labelled_by}
        twice = len(taken) + sum(len(editors) > 1 for editors in self._labelled_by.values())
        room = int(_OVERLAP * len(self._labelled_by)) - twice
        if room <= 0 or len(self._labelled_by) >= self._limit:
            return []
        open_to = [
            card
            for key, editors in self._labelled_by.items()
            if len(editors) == 1 and not editors & {editor, ""} and key not in self._editors[editor].skipped
            if (card := self.cards[key]) not in taken
        ]
        return [card for card in open_to if card.article == open_to[0].article][: room + 1]

    def _new_article(self, own: _Editor) -> list[Card]:
        others = [one for one in self._editors.values() if one.cards]
        taken = {card for one in others for card in one.cards if card.id not in self._labelled_by}
        done = self._labelled_by.keys() | own.skipped
        free = (card for card in self._drawn - taken if card.id not in done)
        if groups := in_order(free, self._runs, self._limit - len(self._labelled_by) - len(taken)):
            return groups[0]
        # All else is done, so help with what a colleague has yet to see, or has left.
        for other in others:
            kept = 0 if monotonic() - other.seen > _IDLE_SECONDS else 1
            rest = [card for card in other.cards[kept:] if card in taken and card.id not in own.skipped]
            if rest:
                other.cards = [card for card in other.cards if card not in rest]
                return rest
        return []

    def label(
        self,
        editor: str,
        card_id: str,
        verdict: str = "",
        scores: Mapping[str, float] | None = None,
        note: str = "",
        marks: Iterable[Sequence[int]] = (),
    ) -> None:
        """It is on disk when this returns."""
        card = self._card(card_id)
        labels = card.labels(editor, verdict, scores, note, marks)
        if len(labels) < len(card.facets):
            raise ValueError("a facet has no score")
        with self._lock:
            for run in card.runs:
                add_labels(run, labels)
            self._labelled_by[card.id].add(editor)
            self._changes += 1
            self._move_on(editor, card)

    def skip(self, editor: str, card_id: str) -> None:
        """It goes to another editor, and another answer is drawn in its place."""
        with self._lock:
            self._move_on(editor, self._card(card_id))
            self._editors[editor].skipped.add(card_id)
            if len(self._editors[editor].skipped) % self._limit == 0:
                self._drawn |= set(self.waiting(len(self._drawn) + self._limit))

    def _card(self, card_id: str) -> Card:
        if card_id not in self.cards:
            raise ValueError("there is no such answer")
        return self.cards[card_id]

    def _move_on(self, editor: str, card: Card) -> None:
        own = self._editors[editor]
        own.cards = [other for other in own.cards if other is not card]
        own.history = [*(key for key in own.history if key != card.id), card.id]

    def undo(self, editor: str) -> list[Label]:
        """Take back the editor's last label or skip, and give the labels. `next` then gives that answer."""
        with self._lock:
            own = self._editors[editor]
            if not own.history:
                return []
            card = self.cards[own.history[-1]]
            labels = [one for one in read_labels(card.runs[0]) if (one.id, one.editor) == (card.id, editor)]
            for run in card.runs if labels else ():
                withdraw_labels(run, card.id, editor)
            if not (left := self._labelled_by.pop(card.id, set()) - {editor}):
                self._drawn.add(card)
            else:
                self._labelled_by[card.id] = left
            self._changes += 1
            own.skipped.discard(own.history.pop())
            own.cards = [card, *(other for other in own.cards if other is not card)]
            return labels

    def progress(self, editor: str) -> Progress:
        with self._lock:
            done = len(self._labelled_by)
            left = sum(card.id not in self._labelled_by for card in self._drawn)
            own = sum(editor in editors for editors in self._labelled_by.values())
            return Progress(done, max(min(self._limit, done + left), done), own)

    def extend(self, more: int) -> None:
        with self._lock:
            self._limit = max(self._limit, len(self._labelled_by)) + more
            self._plan()

    def decide(self) -> Findings:
        """With the labels so far. It takes as long as a report, and editors go on meanwhile."""
        if (changes := self._changes) != self._decided_at:
            findings = self._compare()
            with self._lock:
                self._findings, self._decided_at = findings, changes
                self._plan()
        return self._findings
