"""The findings as data: `report.json`, `report.xml` for a CI server, and the workbook's sheets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from typing import Any

from junitparser import Failure, JUnitXml, Skipped, TestCase, TestSuite

from .. import __version__
from ..comparison.findings import DIMENSION, BenchmarkFindings, Findings, SecondOpinions, decline, trends
from ..comparison.leaderboards import Change, Comparison, Difference, Leaderboard
from ..comparison.pick import Pick
from ..comparison.runs import RunScore, RunSummary
from ..core.records import coverage
from ..stats import Estimate
from .blocks import Block, Heading, Table, printable
from .decision import advise, gate_check, gate_claim, when_answered
from .details import judges_verdict
from .evidence import item_fields
from .scores import conclude
from .wording import Wording

# report.json. Its keys are the same in every language, and the manual describes them.

FORMAT_VERSION = 1
_Json = dict[str, Any]


def report_content(findings: Findings, say: Wording) -> _Json:
    lists: dict[str, list[_Json]] = {}
    for found in findings.benchmarks:
        for name, rows in _lists(found, say).items():
            lists.setdefault(name, []).extend({"benchmark": found.benchmark.name} | row for row in rows)
    return {
        "format_version": FORMAT_VERSION,
        "newseval": __version__,
        "lang": say.lang,
        "baseline": findings.baseline,
        "recommendations": lists.pop("recommendations"),
        "second_opinions": lists.pop("second_opinions"),
        "gate": _gate(findings, say),
        **lists,
        "comparisons_left_out": sum(len(board.comparisons) for board in findings.boards)
        - len(lists["comparisons"]),
        "skipped": [_fields(skipped, "benchmark name part error") for skipped in findings.skipped],
    }


def _fields(source: object, names: str) -> _Json:
    return {name: getattr(source, name) for name in names.split()}


def recommendation(found: BenchmarkFindings, say: Wording) -> _Json:
    advice = advise(found, say)
    return _pick(found.pick) | {
        "because": say.sentences(advice.because),
        "dropped": {dropped.run.name: dropped.text(say) for dropped in advice.dropped},
        "per": found.pick.criteria.per,
        "groups": [{"group": name} | _pick(pick) for name, pick in found.picks.items()],
    }


def _pick(pick: Pick) -> _Json:
    step = pick.next_step
    return {
        "run": pick.choice and pick.choice.name,
        "best_bet": pick.best_bet and pick.best_bet.name,
        **_fields(pick, "confidence level obstacle rests_on_labels"),
        "shortlist": [run.name for run in pick.shortlist],
        "confidences": {run.name: chance for run, chance in pick.confidences.items()},
        "decided_by": [board.metric.key for board in pick.boards],
        "why_not": {run.name: why.cause for run, why in pick.why_not.items()},
        "next_step": step and vars(step) | {"runs": [run.name for run in step.runs]},
    }


def _lists(found: BenchmarkFindings, say: Wording) -> dict[str, list[_Json]]:
    boards = found.boards
    return {
        "recommendations": [recommendation(found, say)],
        "second_opinions": [_second_opinions(found.opinions, say)] if found.opinions else [],
        "runs": [_run(run) for run in found.runs],
        "headlines": [_metric(board, say) for board in boards],
        "comparisons": [
            _comparison(pair)
            for board in boards
            for ranking in board.rankings
            for pair in ranking.main_comparisons
        ],
        "against_baseline": [_change(change) for board in boards for change in board.changes],
        "breakdowns": [
            {"metric": table.board.metric.key, "by": table.group, "name": row.name, "run": run.name}
            | _estimate(cell)
            for table in found.breakdowns
            for row in table.rows
            for run, cell in zip(table.runs, row.cells, strict=True)
            if cell
        ],
        "error_rates": [
            {"run": run.name, "judge": run.evaluation.judge, "kind": kind} | rate
            for run in found.runs
            for kind, rate in run.error_rates.items()
        ],
        "trends": [
            {"metric": board.metric.key, "run": trend.score.name, "knowledge_cutoff": trend.cutoff}
            | _fields(trend, "smoothed yoy")
            for board in boards
            for trend in trends(board)
        ],
        "declines": [
            {"metric": board.metric.key} | figures for board in boards if (figures := decline(board))
        ],
        "ratings": [
            {"run": run.name} | _fields(rating, "aspect judge mean interval") for run, rating in found.ratings
        ],
        "agreement": [{"run": run.name} | figures for run, figures in found.agreement.items()],
        "editors": [dict(found.editors)] if found.editors else [],
        "pairs": [result.model_dump(exclude={"answers"}) for result in found.head_to_head],
        "judge_tests": [test.model_dump(exclude={"identity"}) for test in found.judge_tests],
        "references": [model.model_dump() for model in found.published],
    }


def _gate(findings: Findings, say: Wording) -> _Json | None:
    if not (gate := findings.gate):
        return None
    checks = [
        _fields(check, "benchmark run name group outcome") | {"text": gate_check(check, findings, say)}
        for check in gate.checks
    ]
    return {
        "outcome": gate.outcome,
        "checks": checks,
        "answered": [when_answered(run, say) for run in gate.runs],
    }


def _second_opinions(found: SecondOpinions, say: Wording) -> _Json:
    judges = [
        {
            "judge": opinion.judge,
            "recommends": opinion.choice,
            "scores": {
                board.metric.key: {
                    standing.score.name: standing.estimate.value for standing in board.standings
                }
                for board in opinion.boards
            },
            "against_labels": asdict(found.accuracy[opinion.judge]) if found.accuracy else None,
        }
        for opinion in found.opinions
    ]
    return {
        "depends_on_judge": found.depends_on_judge,
        "verdict": judges_verdict(found, say),
        "best_judge": found.best_judge,
        "judges": judges,
    }


def _run(run: RunSummary) -> _Json:
    costs = _fields(run, "answering judging generating" if run.generating else "answering judging")
    return {
        "name": run.name,
        "model": run.evaluation.provenance["model"],
        "signature": run.signature,
        "cost": {name: cost and asdict(cost) for name, cost in costs.items()},
        **_fields(run, "cost_per_1000 latency_median latency_p95 answered"),
        **({"variant": asdict(variant)} if (variant := run.evaluation.variant) else {}),
    }


def _metric(board: Leaderboard, say: Wording) -> _Json:
    rankings = [
        {
            "judge": ranking.judge,
            "rows": [
                _score(standing.score, say)
                | {"rank": [standing.best, standing.worst], "differs": standing.differs}
                for standing in ranking.standings
            ],
        }
        for ranking in board.rankings
    ]
    return {
        "metric": board.metric.key,
        "title": say.title(board.metric),
        "scale": [board.metric.scale.low, board.metric.scale.high],
        "note": say.note(board.metric) or None,
        "conclusions": [conclusion.text(say) for conclusion in conclude(board, say)],
        "rankings": rankings,
        "unscored": [_score(score, say) for score in board.unscored],
    }


def _score(score: RunScore, say: Wording) -> _Json:
    return {
        "run": score.name,
        **_estimate(score.metric.estimate),
        "coverage": coverage(score.metric.records),
        "warnings": [{"kind": caveat.kind, "text": say.caveat(caveat)} for caveat in score.caveats],
    }


def _estimate(found: Estimate | None) -> _Json:
    if found is None:
        return {"score": None, "interval": None, "items": 0}
    return {"score": found.value, "interval": found.interval, "items": found.items}


def _difference(gap: Difference | None) -> _Json:
    if gap is None:
        return {"items": 0, "difference": None, "interval": None}
    return {"items": gap.items, "difference": gap.value, "interval": gap.interval}


def _comparison(pair: Comparison) -> _Json:
    rest = pair.without_refusals
    return {
        "metric": pair.metric.key,
        "a": pair.a.name,
        "b": pair.b.name,
        **_difference(pair.difference),
        "p": pair.p,
        "p_uncorrected": pair.difference.p,
        "significant": pair.significant,
        "winner": pair.winner and pair.winner.name,
        **_fields(pair, "reason unscored bounds differs"),
        "without_refusals": rest and _difference(rest) | {"p_uncorrected": rest.p},
    }


def _change(change: Change) -> _Json:
    pair = change.comparison
    return {
        "metric": change.score.metric.key,
        "run": change.score.name,
        **_fields(change, "verdict reason"),
        **_difference(pair.difference if pair else None),
        "p": pair and pair.p,
        "lost": [item for item, _ in pair.changed(-1)] if pair else [],
        "gained": [item for item, _ in pair.changed(1)] if pair else [],
    }


# report.xml: the gate's checks, and a case for each score


def render_junit(findings: Findings, say: Wording) -> str:
    """With `--gate`, its checks alone can fail. Without, a score that is below the baseline's fails."""
    suites = []
    if gate := findings.gate:
        cases = [
            _case(
                f"gate.{_class(one.benchmark, one.run)}",
                f"{one.name} ({one.group})" if one.group else one.name,
                gate_check(one, findings, say),
                one.outcome,
            )
            for one in gate.checks
        ]
        suites.append(("gate", cases or [_case("gate", "baseline", gate_claim(gate, say), "undecided")]))
    for found in findings.benchmarks:
        name, advice = found.benchmark.name, advise(found, say)
        cases = [_case(name, "recommendation", say.sentences([advice.claim, *advice.because]), "pass")]
        for board in found.boards:
            cases += [_score_case(name, board, score, say, can_fail=not gate) for score in board.scores]
        suites.append((name, cases))
    return _junit_document(suites)


def render_no_verdict(reason: str) -> str:
    return _junit_document([("gate", [_case("gate", "verdict", reason, "undecided")])])


def _junit_document(suites: list[tuple[str, list[TestCase]]]) -> str:
    document = JUnitXml("newseval")
    for name, cases in suites:
        suite = TestSuite(name)
        suite.add_testcases(cases)
        document.add_testsuite(suite)
    document.update_statistics()
    return document.tostring().decode()


def _class(benchmark: str, run: str) -> str:
    """A CI server takes a dot for the end of a package's name."""
    return f"{benchmark}.{run.replace('.', '_')}"


def _score_case(
    benchmark: str, board: Leaderboard, score: RunScore, say: Wording, can_fail: bool
) -> TestCase:
    change = next((change for change in board.changes if change.score is score), None)
    if score.metric.estimate is None:
        text, outcome = say.coverage(score.metric), "skip"
    elif change and change.comparison and change.verdict == "worse":
        text, outcome = say.explained(change.comparison), "fail" if can_fail else "pass"
    else:
        text, outcome = say.estimate(score.metric.estimate, score.metric.scale), "pass"
    text = say.sentences([say("about", name=score.run.label, text=text), *map(say.caveat, score.caveats)])
    return _case(_class(benchmark, score.name), board.metric.key, text, outcome)


def _case(group: str, name: str, text: str, outcome: str) -> TestCase:
    case, text = TestCase(printable(name), printable(group)), printable(text)
    if outcome != "pass":
        result = Skipped(text) if outcome == "skip" else Failure(text, outcome)
        result.text = text
        case.result = [result]
    case.system_out = text
    return case


# report.xlsx, with figures stored as numbers

_Row = list[Any]
_Columns = dict[str, dict[RunSummary, Any]]
# For each run and metric. A long run can lose thousands; report.json has every id.
_LOST_ITEMS_LISTED = 500


def sheets(findings: Findings, say: Wording) -> Iterator[Block]:
    def table(columns: str, rows_of: Callable[[BenchmarkFindings, Wording], Iterable[_Row]]) -> Table:
        rows = [[found.benchmark.title, *row] for found in findings.benchmarks for row in rows_of(found, say)]
        return Table(say.columns(f"benchmark {columns}"), rows)

    tables = {
        say("sheet.conclusions"): table("metric group conclusion", _conclusion_rows),
        say("h.recommendation"): table("run conclusion", _advice_rows),
    }
    for found in findings.benchmarks:
        tables |= _benchmark_sheets(found, say)
    tables |= {
        say("sheet.scores"): table(
            "key group judge rank run score low high scored items warnings", _score_rows
        ),
        say("pairs"): table("key run against items difference low high p p_alone verdict", _pair_rows),
        say("h.baseline"): table("key run verdict items difference low high conclusion", _change_rows),
        say("sheet.lost"): table("key run id item baseline_score score baseline_answer answer", _lost_rows),
        say("h.breakdowns"): table("key by name run score low high items", _breakdown_rows),
        say("h.errors"): table("judge run error share low high answers", _error_rows),
        say("h.ratings"): table("aspect judge run score low high", _rating_rows),
        say("sheet.references"): table("name key score data judge source", _published_rows),
    }
    for title, sheet in tables.items():
        if sheet.rows:
            yield from (Heading(title), sheet)


def _benchmark_sheets(found: BenchmarkFindings, say: Wording) -> dict[str, Table]:
    """A row for each run. Where the first metric is the total of the others, it is broken down here too."""
    has_total = any(board.repeats_items for board in found.boards)

    def total_by(group: str) -> _Columns:
        parts: _Columns = {}
        for table in found.breakdowns:
            for row in (
                table.rows if has_total and table.group == group and table.board is found.boards[0] else ()
            ):
                cells = zip(table.runs, row.cells, strict=True)
                parts.setdefault(row.name, {}).update({run: cell.value for run, cell in cells if cell})
        return {name: parts[name] for name in sorted(parts, key=say.place)}

    def by_run(columns: _Columns) -> Table:
        # The judge stands beside a run, since scores under two judges do not compare.
        if found.benchmark.judged:
            judges = {
                run: {score.judge for score in run.scores.values() if score.judge} for run in found.runs
            }
            columns = {
                say("c.judge"): {run: say.judge(", ".join(sorted(judges[run]))) for run in judges}
            } | columns
        columns = columns | {say("c.model"): {run: run.evaluation.provenance["model"] for run in found.runs}}
        rows = [[run.name, *(column.get(run) for column in columns.values())] for run in found.runs]
        return Table([say("c.run"), *columns], rows)

    columns: _Columns = {
        board.metric.key: {standing.score.run: standing.estimate.value for standing in board.standings}
        for board in found.boards
    }
    columns |= total_by("category")
    costs = {run: run.answering for run in found.runs if run.answering}
    columns[say("c.cost")] = {
        run: say.cost(cost) if cost.amount is None else cost.amount for run, cost in costs.items()
    }
    columns[say("c.cost_per_1000")] = {run: run.cost_per_1000 for run in costs}
    columns[say("c.currency")] = {run: cost.currency for run, cost in costs.items()}
    for name in ("latency_median", "latency_p95"):
        title = say("in_unit", what=say(f"c.{name}"), unit=say("seconds", n="").strip())
        columns[title] = {run: getattr(run, name) for run in costs}
    tables = {found.benchmark.title: by_run(columns)}
    if dimensions := total_by(DIMENSION):
        tables[say("sheet.dimensions", benchmark=found.benchmark.title)] = by_run(dimensions)
    return tables


def _figures(found: Estimate | None) -> _Row:
    return [found.value, found.low, found.high, found.items] if found else [None, None, None, 0]


def _conclusion_rows(found: BenchmarkFindings, say: Wording) -> Iterator[_Row]:
    for board in found.boards:
        for conclusion in conclude(board, say):
            yield [say.title(board.metric), say.ranking(board, conclusion.ranking), conclusion.text(say)]


def _advice_rows(found: BenchmarkFindings, say: Wording) -> Iterator[_Row]:
    advice = advise(found, say)
    yield [found.pick.best_bet and found.pick.best_bet.name, say.sentences([advice.claim, *advice.because])]
    yield from ([dropped.run.name, dropped.text(say)] for dropped in advice.dropped)


def _score_rows(found: BenchmarkFindings, say: Wording) -> Iterator[_Row]:
    for board in found.boards:
        ranked = [
            (say.letter(board, ranking), standing.rank, standing.score, standing.differs)
            for ranking in board.rankings
            for standing in ranking.standings
        ]
        for group, rank, score, differs in [*ranked, *(("", "", score, []) for score in board.unscored)]:
            setup = say("differs", what=say.setup(differs)) if differs else ""
            warnings = say.sentences([*map(say.caveat, score.caveats), setup])
            figures = [*_figures(score.metric.estimate), len(score.metric.records)]
            yield [board.metric.key, group, say.judge(score.judge), rank, score.name, *figures, warnings]


def _pair_rows(found: BenchmarkFindings, say: Wording) -> Iterator[_Row]:
    for pair in (pair for board in found.boards for pair in board.comparisons):
        gap = pair.difference
        figures = [gap.items, gap.value, *gap.interval, pair.p, gap.p]
        yield [pair.metric.key, pair.a.name, pair.b.name, *figures, say.outcome(pair)]


def _change_rows(found: BenchmarkFindings, say: Wording) -> Iterator[_Row]:
    for change in (change for board in found.boards for change in board.changes):
        gap, score = change.comparison and change.comparison.difference, change.score
        figures: _Row = [gap.items, gap.value, *gap.interval] if gap else [0, None, None, None]
        yield [score.metric.key, score.name, say(f"verdict.{change.verdict}"), *figures, say.change(change)]


def _lost_rows(found: BenchmarkFindings, say: Wording) -> Iterator[_Row]:
    changes = (change for board in found.boards if not board.repeats_items for change in board.changes)
    for pair in (change.comparison for change in changes if change.comparison):
        for key in pair.changed(-1)[:_LOST_ITEMS_LISTED]:
            now, before = pair.a.records[key], pair.b.records[key]
            item = "\n\n".join(item_fields(now.answer.item).values())
            answers = [before.answer.text, now.answer.text]
            yield [pair.metric.key, pair.a.name, key[0], item, before.score, now.score, *answers]


def _breakdown_rows(found: BenchmarkFindings, say: Wording) -> Iterator[_Row]:
    for table in found.breakdowns:
        for row in sorted(table.rows, key=lambda row: say.place(row.name)):
            for run, cell in zip(table.runs, row.cells, strict=True):
                yield [
                    table.board.metric.key,
                    say.by(table.group),
                    say.name(row.name),
                    run.name,
                    *_figures(cell),
                ]


def _error_rows(found: BenchmarkFindings, say: Wording) -> Iterator[_Row]:
    for run in found.runs:
        for kind, rate in run.error_rates.items():
            figures = rate["rate"], *rate["interval"], rate["items"]
            yield [run.evaluation.judge, run.name, say(f"error.{kind}"), *figures]


def _rating_rows(found: BenchmarkFindings, say: Wording) -> Iterator[_Row]:
    for run, rating in found.ratings:
        yield [rating.aspect, rating.judge, run.name, rating.mean, *(rating.interval or ())]


def _published_rows(found: BenchmarkFindings, say: Wording) -> Iterator[_Row]:
    for model in found.published:
        for key, score in model.scores.items():
            yield [model.model, key, score, model.data, model.judge, model.source]
