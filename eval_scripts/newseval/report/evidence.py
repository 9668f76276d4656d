"""The section that lists the items with every run's answers. `assets/items.js` unpacks and shows them."""

from __future__ import annotations

import base64
import gzip
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup

from ..comparison.findings import DIMENSION, BenchmarkFindings, Findings
from ..comparison.leaderboards import Leaderboard, clear_gap
from ..comparison.runs import ItemKey, RunScore, RunSummary
from ..core.benchmark import Benchmark
from ..core.correction import editors_flags
from ..core.labels import sheet_id
from ..core.records import Flag, Item, Record, usual_spellings
from ..language import nearest_passage
from ..tables import json_bytes, text
from .blocks import Block, Paragraph, render_template
from .wording import Wording

# Enough for the whole of a paper's benchmark, though not for years of daily questions.
ITEMS_FOR_A_METRIC = 2000
PACKED_BYTES = 26_000_000
_FIELDS = ("instruction", "question", "input", "choices", "reference", "explanation")
# What can be true of one run's record. Each is a bit of its state, which is 0 where the run lacks the item.
_STATES = ("all", "fault", "unscored", "refused", "disagree", "judges", "worse", "better")
_BIT = {name: 1 << place for place, name in enumerate(_STATES)}
# A shorter text could be a part of the judge's rubric by chance.
_QUOTED = 5
OF_FACT = ("number", "date", "quotation", "name", "claim")
_OF_THE_WHOLE = ("length", "language", "topic", "copied")
_Others = Mapping[RunScore, Mapping[ItemKey, Mapping[str, Record]]]


def evidence(findings: Findings, say: Wording) -> Iterator[Block]:
    """Every item's groups and states, so that counts are true, and the texts of as many as fit."""
    packer = _Packer(findings, say)
    limit = min(ITEMS_FOR_A_METRIC, len(packer.items))
    while True:
        kept = packer.first(limit)
        # Gzipped and in base64, the JSON is a third of the size, and nothing in it can be taken for markup.
        packed = base64.b64encode(gzip.compress(json_bytes(packer.document(kept)), 4, mtime=0)).decode()
        if len(packed) <= PACKED_BYTES or not limit:
            break
        limit = int(limit * 0.95 * PACKED_BYTES / len(packed))
    if len(kept) < len(packer.items):
        yield Paragraph(say("partial", kept=f"{len(kept):,}", total=f"{len(packer.items):,}"), "intro")
    yield Markup(
        render_template("evidence.html", findings=findings, say=say, board_id=_board_id, packed=packed)
    )


def link(score: RunScore, flag: str = "", group: str = "", name: str = "") -> str:
    """The address of a run's items on one metric, under these filters. items.js reads and writes the same."""
    filters = {"board": _board_id(score), "run": score.name, "flag": flag, f"by.{group}": name}
    return "#evidence?" + urlencode({key: value for key, value in filters.items() if value})


def item_link(score: RunScore, record: Record) -> str:
    return "#evidence?" + urlencode({"query": record.answer.id, "open": record.answer.id, "a": score.name})


def marks_words(flag: Flag) -> bool:
    """An answer that is too long, or in the wrong language, has no word that is more wrong than the next."""
    return bool(flag.end) and flag.kind not in _OF_THE_WHOLE


def _board_id(score: RunScore) -> str:
    """It stays the same when runs are added, so a link outlives the report that it came from."""
    return f"{score.run.evaluation.benchmark.name}:{score.metric.key}"


def item_fields(item: Item) -> dict[str, str]:
    """The parts of an item that a reader needs, without any one model's prompt around them."""
    options = [f"{name[-1].upper()}: {item[name]}" for name in item if name.startswith("choice_")]
    values = {name: text(item.get(name)) for name in _FIELDS}
    values["choices"] = values["choices"] or "\n".join(options)
    return {name: value for name, value in values.items() if value.strip() not in ("", "-")}


def shown_fields(benchmark: Benchmark, record: Record) -> dict[str, str]:
    """A paper's items also hold bookkeeping. Of a user's own, the reader sees every column."""
    item = record.answer.item
    if (chosen := benchmark.shown(item)) is None:
        return item_fields(item)
    if benchmark.source_text(item):
        return chosen
    values = {name: text(value) for name, value in item.items() if name not in record.groups}
    return {name: value for name, value in values.items() if value.strip()}


def shown_flags(record: Record, source: str, say: Wording) -> dict[str, Any]:
    """A record's faults as `assets/marks.js` takes them."""
    return {
        "flags": [_flag(flag, record, source, say) for flag in record.flags if flag.kind != "missing"],
        "missing": [say.reason(flag) for flag in record.flags if flag.kind == "missing"],
    }


def _flag(flag: Flag, record: Record, source: str, say: Wording) -> dict[str, Any]:
    """With the grader's own evidence, or else with the passage that is likeliest to show the fault."""
    start, end = (flag.start, flag.end) if marks_words(flag) else (0, 0)
    found: dict[str, Any] = {"start": start, "end": end, "severity": flag.severity, "key": flag.kind}
    found |= {"kind": say.kind(flag.kind), "reason": say.reason(flag)}
    span = flag.evidence
    if source and end and not span and flag.kind in OF_FACT:
        span = nearest_passage(source, record.answer.text, (start, end))
    if span and source:
        found["evidence"] = {"start": span[0], "end": span[1], "guessed": not flag.evidence}
    return found


def _with_notes(record: Record, run: RunSummary) -> Record:
    """Editors' marks and notes are shown even while their labels correct no score."""
    if not run.labels or any(score.metric.correction for score in run.scores.values()):
        return record
    key = sheet_id(record)
    return replace(record, flags=(*record.flags, *editors_flags(one for one in run.labels if one.id == key)))


def other_verdicts(found: BenchmarkFindings, score: RunScore) -> dict[ItemKey, dict[str, Record]]:
    """For each item on which another judge plainly differs from the run's own, that judge's record."""
    others: dict[ItemKey, dict[str, Record]] = defaultdict(dict)
    score = score.uncorrected
    scale = score.metric.scale
    for opinion in found.opinions.opinions if found.opinions else ():
        for theirs in (other for board in opinion.boards for other in board.scores):
            if (theirs.name, theirs.metric.key) == (score.name, score.metric.key):
                for key in score.scored.keys() & theirs.scored.keys():
                    if abs(score.scored[key] - theirs.scored[key]) >= (scale.high - scale.low) / 2:
                        others[key][opinion.judge] = theirs.records[key]
    return dict(others)


@dataclass(eq=False)
class _Item:
    """It is listed once, however many metrics grade its answers."""

    id: str
    found: BenchmarkFindings
    keys: dict[Leaderboard, ItemKey] = field(default_factory=dict)
    states: dict[Leaderboard, list[int]] = field(default_factory=dict)
    """One for each of the benchmark's runs."""

    def records(self) -> Iterator[tuple[Leaderboard, RunScore, Record]]:
        for board, key in self.keys.items():
            yield from ((board, score, score.records[key]) for score in board.scores if key in score.records)


class _Numbering(dict[Any, int]):
    """Numbers the values that many items share, so that each is packed once."""

    def __missing__(self, value: Any) -> int:
        return self.setdefault(value, len(self))


class _Packer:
    """Builds the document that items.js reads, with the texts of more or fewer items."""

    def __init__(self, findings: Findings, say: Wording) -> None:
        self._say, self._findings = say, findings
        self._places = {board: place for place, board in enumerate(findings.boards)}
        self._tags, self._rubrics = _Numbering(), _Numbering()
        scores = [
            (found, one) for found in findings.benchmarks for each in found.boards for one in each.scores
        ]
        self._others = {score: other_verdicts(found, score) for found, score in scores}
        self._usual = usual_spellings(record for _, score in scores for record in score.metric.records)
        self.items = [item for found in findings.benchmarks for item in _items(found, self._others)]
        self._outlines = {item: self._outline(item) for item in self.items}
        self._details: dict[_Item, dict[str, Any]] = {}

    def first(self, limit: int) -> set[_Item]:
        """Up to so many items for each metric."""
        kept = set()
        for board in self._places:
            if not board.repeats_items:
                items = [item for item in self.items if board in item.keys]
                kept |= set(items if len(items) <= limit else _by_interest(items, board)[:limit])
        return kept

    def document(self, kept: set[_Item]) -> dict[str, Any]:
        say, benchmarks = self._say, self._findings.benchmarks
        self._details |= {
            item: self._detail(item) for item in self.items if item in kept and item not in self._details
        }
        return {
            "words": {key[2:]: phrase for key, phrase in say.phrases.items() if key.startswith("e.")},
            "bits": _BIT,
            "sections": [
                {
                    "name": found.benchmark.name,
                    "title": found.benchmark.title,
                    "runs": [run.name for run in found.runs],
                    "baseline": next((run.name for run in found.runs if run.baseline), None),
                }
                for found in benchmarks
            ],
            "boards": [
                {
                    "id": _board_id(board.scores[0]),
                    "section": place,
                    "title": say.title(board.metric),
                    "binary": board.metric.scale.binary,
                    "top": board.metric.scale.high,
                    "fault": say.fault(board.metric),
                    "repeats": board.repeats_items,
                    "judges": {score.name: say.judge(score.judge) for score in board.scores},
                }
                for place, found in enumerate(benchmarks)
                for board in found.boards
            ],
            "items": [
                outline | self._details[item] if item in kept else outline
                for item, outline in self._outlines.items()
            ],
            "tags": [
                {"group": group, "by": say.group(group)}
                | {"name": name, "title": say.name(name), "place": say.place(name)}
                for group, name in self._tags
            ],
            "rubrics": [*self._rubrics],
        }

    def _outline(self, item: _Item) -> dict[str, Any]:
        # Two runs may file one item under different names, so each tag lists the runs that give it.
        tags: dict[tuple[str, str], set[int]] = defaultdict(set)
        for _, score, record in item.records():
            own = [(group, self._usual[group, name]) for group, name in record.groups.items()]
            for tag in own + [(DIMENSION, name) for name in record.facets if len(record.facets) > 1]:
                tags[tag].add(item.found.runs.index(score.run))
        return {
            "tags": [[self._tags[tag], *sorted(runs)] for tag, runs in tags.items()],
            "states": {str(self._places[board]): states for board, states in item.states.items()},
        }

    def _detail(self, item: _Item) -> dict[str, Any]:
        say, benchmark, records = self._say, item.found.benchmark, [*item.records()]
        fields = shown_fields(benchmark, records[0][2])
        answers: list[dict[str, Any] | None] = [None] * len(item.found.runs)
        source = benchmark.source_text(records[0][2].answer.item)
        shown: set[tuple[int, str, str]] = set()
        for board, score, record in records:
            place = item.found.runs.index(score.run)
            record = record if answers[place] else _with_notes(record, score.run)
            answer = answers[place] = answers[place] or {"text": record.answer.text, "results": {}}
            # One call may serve several metrics, and its reply is shown with the first.
            calls = {(place, verdict.prompt, verdict.result.text) for verdict in record.verdicts.values()}
            repeated = board.repeats_items or (any(prompt for _, prompt, _ in calls) and calls <= shown)
            shown |= set() if repeated else calls
            others = self._others[score].get(item.keys[board], {})
            result = self._result(
                record, fields, source, None if repeated or not board.metric.judged else benchmark
            ) | {
                "others": [
                    self._result(other, fields, source, benchmark) | {"judge": judge, "score": other.score}
                    for judge, other in others.items()
                ]
            }
            answer["results"][str(self._places[board])] = {"score": record.score} | {
                name: value for name, value in result.items() if value
            }
        return {
            "id": item.id,
            "fields": [[say.get(f"field.{name}", name), value] for name, value in fields.items()],
            "source": next((place for place, value in enumerate(fields.values()) if value == source), None),
            "title": fields.get("published_title"),
            "key": next((record.key for _, _, record in records if record.key), None),
            "answers": answers,
        }

    def _result(
        self, record: Record, fields: Mapping[str, str], source: str, benchmark: Benchmark | None
    ) -> dict[str, Any]:
        """With the judge's verdicts, where the `benchmark` is given."""
        note = record.status != "ok" and self._say.cause(record.status)
        overruled = record.uncorrected and record.uncorrected.score != record.score
        return {
            "choice": record.choice,
            "note": self._say("by_editors") if overruled else note,
            **shown_flags(record, source, self._say),
            "verdicts": benchmark and self._verdicts(benchmark, record, fields),
        }

    def _verdicts(
        self, benchmark: Benchmark, record: Record, fields: Mapping[str, str]
    ) -> list[dict[str, Any]]:
        """Each facet's value, with the judge's reason or, where it gave none, what it was asked."""
        rows = []
        for facet in dict.fromkeys([*record.facets, *record.verdicts]):
            value = record.facets.get(facet)
            row: dict[str, Any] = {"facet": self._say.name(facet), "value": value}
            if verdict := record.verdicts.get(facet):
                parts = (verdict.result.reasoning, verdict.result.text, verdict.result.cause)
                reply = "\n\n".join(filter(None, parts))
                if (
                    value is not None
                    and benchmark.source_text(record.answer.item)
                    and _is_json(verdict.result.text)
                ):
                    # The flags say all that it does.
                    row["reply"] = verdict.result.reasoning
                elif value is None or reply.strip(" \n.。") not in ("", f"{value:g}"):
                    row["reply"] = reply
                else:
                    row["asked"] = self._rubrics[self._asked(benchmark, record, facet, fields)]
            rows.append(row)
        return rows

    def _asked(self, benchmark: Benchmark, record: Record, facet: str, fields: Mapping[str, str]) -> str:
        """The judge's prompt, less the texts that stand beside it on the page."""
        prompt, say = record.verdicts[facet].prompt, self._say
        if not prompt:
            grader = benchmark.rubrics(record.answer.item).get(facet)
            return grader.rubric(record.answer.item) if grader else ""
        quoted = {value: say.get(f"field.{name}", name) for name, value in fields.items()}
        quoted[record.answer.text] = say("c.answer")
        for value in sorted(quoted, key=len, reverse=True):
            if len(value) >= _QUOTED:
                prompt = prompt.replace(value, f"[{quoted[value]}]")
        return prompt


def _is_json(reply: str) -> bool:
    return reply.strip("` \n").removeprefix("json").lstrip().startswith("{")


def _items(found: BenchmarkFindings, others: _Others) -> list[_Item]:
    items: list[_Item] = []
    of_answer: dict[int, _Item] = {}
    uses: Counter[str] = Counter()
    for board in found.boards:
        for key, states in _states(found, board, others).items():
            answers = [id(score.records[key].answer) for score in board.scores if key in score.records]
            item = next((of_answer[answer] for answer in answers if answer in of_answer), None)
            if item is None or board in item.keys:
                uses[key[0]] += 1
                items.append(item := _Item(key[0] + (f"-{uses[key[0]]}" if uses[key[0]] > 1 else ""), found))
                of_answer |= dict.fromkeys(answers, item)
            item.keys[board], item.states[board] = key, states
    return items


def _states(found: BenchmarkFindings, board: Leaderboard, others: _Others) -> dict[ItemKey, list[int]]:
    disputed = _disputed(board)
    against = {change.score: change.comparison for change in board.changes if change.comparison}
    states: dict[ItemKey, list[int]] = defaultdict(lambda: [0] * len(found.runs))
    for score in board.scores:
        place = found.runs.index(score.run)
        holds = {
            "all": score.records,
            "fault": score.failed,
            "unscored": score.records.keys() - score.scored.keys(),
            "refused": score.refused,
            "disagree": disputed & score.records.keys(),
            "judges": others[score],
            "worse": against[score].changed(-1) if score in against else (),
            "better": against[score].changed(1) if score in against else (),
        }
        for name, keys in holds.items():
            for key in keys:
                states[key][place] |= _BIT[name]
    return states


def _disputed(board: Leaderboard) -> set[ItemKey]:
    """Only among runs that are ranked together: a gap between two judges is not the models'."""
    disputed, gap = set(), clear_gap(board.metric.scale)
    for ranking in board.rankings:
        values = defaultdict(list)
        for standing in ranking.standings:
            for key, value in standing.score.scored.items():
                values[key].append(value)
        disputed |= {key for key, scores in values.items() if max(scores) - min(scores) >= gap}
    return disputed


def _by_interest(items: list[_Item], board: Leaderboard) -> list[_Item]:
    """Each run's lost, failed and other items take turns, so that no filter finds an empty list.

    Lost items get the most turns. Ids are hashes, so among equals the choice is a random one.
    """
    costs = [(_BIT[name], 1 if name == "worse" else 8) for name in _STATES]
    taken: Counter[tuple[int, int]] = Counter()
    turns = {}
    for item in sorted(items, key=lambda item: item.id):
        lists = []
        for run, state in enumerate(item.states[board]):
            for bit, cost in costs:
                if state & bit:
                    taken[run, bit] += cost
                    lists.append(taken[run, bit])
        turns[item] = min(lists)
    return sorted(turns, key=turns.__getitem__)
