"""A headline's leaderboards: which runs may be ranked together, and their ranks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..benchmarks.records import Headline
from ..stats import Estimate
from .comparisons import Comparison, compare_all
from .entries import Entry, Score

_RUNS_WITH_EVERY_PAIR = 20


@dataclass(frozen=True)
class Standing:
    score: Score
    estimate: Estimate
    best: int
    """One more than the number of runs that are shown to be better."""
    worst: int
    differs: list[str]
    """Where its set-up is not that of most runs on this leaderboard."""

    @property
    def rank(self) -> str:
        return str(self.best) if self.best == self.worst else f"{self.best}–{self.worst}"


@dataclass(frozen=True)
class Ranking:
    """Runs under one judge, joined by the items that they share."""

    judge: str | None
    standings: list[Standing]
    comparisons: list[Comparison]

    def between(self, a: Score, b: Score) -> Comparison | None:
        return next((each.seen_from(a) for each in self.comparisons if {each.a, each.b} == {a, b}), None)

    @cached_property
    def contenders(self) -> list[Score]:
        """The first run, and those that it is not shown to be better than."""
        first = self.standings[0].score
        beaten = {each.seen_from(first).b for each in self.comparisons if each.winner is first}
        return [each.score for each in self.standings if each.score not in beaten]

    def main_comparisons(self) -> list[Comparison]:
        """All of them for a few runs. For many, each run against the first, the next and the baseline."""
        if len(self.standings) <= _RUNS_WITH_EVERY_PAIR:
            return self.comparisons
        places = {each.score: place for place, each in enumerate(self.standings)}
        return [
            each
            for each in self.comparisons
            if abs(places[each.a] - places[each.b]) == 1
            or any(not places[score] or score.entry.baseline for score in (each.a, each.b))
        ]

    @property
    def same_items(self) -> bool:
        return len({frozenset(each.score.records) for each in self.standings}) == 1


@dataclass(frozen=True)
class Change:
    """A run against the baseline."""

    score: Score
    comparison: Comparison | None
    reason: str
    """The comparison's, or why there is none: `no_score`, `no_baseline`, `other_judge` or `no_items`."""

    @property
    def verdict(self) -> str:
        winner = self.comparison.winner if self.comparison else None
        return "cannot_tell" if winner is None else "better" if winner is self.score else "worse"


@dataclass(frozen=True, eq=False)
class Board:
    """Everything about one headline."""

    headline: Headline
    scores: list[Score]
    rankings: list[Ranking]
    changes: list[Change]
    repeats_items: bool
    """Its records are a part of an earlier headline's, as AlignBench's halves are of its total."""

    @property
    def unscored(self) -> list[Score]:
        return [score for score in self.scores if score.headline.estimate is None]

    @property
    def against_baseline(self) -> list[Change]:
        """The changes worth showing: none where the baseline has no score."""
        known = any(score.entry.baseline and score.headline.estimate for score in self.scores)
        return self.changes if known else []

    def standing(self, entry: Entry) -> tuple[Ranking, Standing] | None:
        pairs = ((ranking, each) for ranking in self.rankings for each in ranking.standings)
        return next((pair for pair in pairs if pair[1].score.entry is entry), None)


def make_boards(entries: Sequence[Entry], has_baseline: bool) -> list[Board]:
    boards, seen = [], set[int]()
    keys = [each.key for entry in entries for each in entry.evaluation.scores.headlines]
    for key in dict.fromkeys(keys):
        scores = [entry.scores[key] for entry in entries if key in entry.scores]
        if not scores:
            continue
        rankings = [
            _rank(group) for group in _comparable([each for each in scores if each.headline.estimate])
        ]
        changes = _changes(scores, rankings) if has_baseline else []
        records = {id(record) for score in scores for record in score.headline.records}
        boards.append(Board(scores[0].headline, scores, rankings, changes, records <= seen))
        seen |= records
    return sorted(boards, key=lambda board: not board.rankings)


def _judge_key(score: Score) -> Any:
    # A local judge that was retrained into the same folder keeps its name, but not its identity.
    setup = score.entry.evaluation.judge_setup(score.headline)
    return score.judge and (
        score.judge.lower(),
        setup.get("identity") if setup and setup["usage"]["local"] else "",
    )


def _comparable(scores: list[Score]) -> list[list[Score]]:
    """The groups that are ranked apart, the largest first."""
    judges = {score: _judge_key(score) for score in scores}
    # Empty answers get the lowest score without a call, which holds under any judge.
    usual = next((key for key, _ in Counter(judges.values()).most_common() if key), None)
    groups: list[tuple[Any, set[Any], list[Score]]] = []
    for score in scores:
        judge = judges[score] or usual
        items = set(score.scored)
        joined = [group for group in groups if group[0] == judge and not group[1].isdisjoint(items)]
        groups = [group for group in groups if not any(group is each for each in joined)]
        members = [member for group in joined for member in group[2]]
        groups.append((judge, items.union(*(group[1] for group in joined)), [*members, score]))
    return [group[2] for group in sorted(groups, key=lambda group: (-len(group[2]), -len(group[1])))]


def _rank(scores: list[Score]) -> Ranking:
    estimates = {score: score.headline.estimate for score in scores if score.headline.estimate}
    scores = sorted(scores, key=lambda score: (-estimates[score].value, score.name))
    comparisons = compare_all(scores)
    decided = [each.seen_from(each.winner) for each in comparisons if each.winner]
    wins, losses = Counter(each.a for each in decided), Counter(each.b for each in decided)
    # The commonest value of each part of the set-up comes last, and so stays.
    usual = dict(
        part for part, _ in reversed(Counter(p for each in scores for p in each.setup.items()).most_common())
    )
    standings = [
        Standing(
            score,
            estimates[score],
            1 + losses[score],
            len(scores) - wins[score],
            [name for name, value in score.setup.items() if value != usual[name]],
        )
        for score in scores
    ]
    # By rank, not by score: a short run's score is over other items than a full run's.
    standings.sort(key=lambda each: each.best)
    return Ranking(next((score.judge for score in scores if score.judge), None), standings, comparisons)


def _changes(scores: list[Score], rankings: list[Ranking]) -> list[Change]:
    baseline = next((each for each in scores if each.entry.baseline and each.headline.estimate), None)
    changes = []
    for score in scores:
        if score.entry.baseline:
            continue
        found = (ranking.between(score, baseline) for ranking in rankings) if baseline else ()
        if comparison := next(filter(None, found), None):
            reason = comparison.reason
        elif score.headline.estimate is None:
            reason = "no_score"
        elif baseline is None:
            reason = "no_baseline"
        else:
            reason = "no_items" if _judge_key(score) == _judge_key(baseline) else "other_judge"
        changes.append(Change(score, comparison, reason))
    return sorted(changes, key=lambda each: ("worse", "cannot_tell", "better").index(each.verdict))
