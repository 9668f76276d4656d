"""The sections below the scores: the judges, time and cost, scores by group and over time, and the method."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from statistics import fmean
from typing import Any
from urllib.parse import quote

from markupsafe import Markup

from ..comparison.findings import (
    BenchmarkFindings,
    Breakdown,
    Findings,
    JudgeTest,
    Opinion,
    SecondOpinions,
    Trend,
    decline,
    trends,
)
from ..comparison.leaderboards import Leaderboard, width
from ..comparison.runs import Cost, RunSummary
from ..stats import Estimate, Scale
from . import charts
from .blocks import (
    PAGE,
    Block,
    Box,
    Cell,
    Figure,
    Fold,
    Heading,
    Only,
    Paragraph,
    Span,
    Table,
    Terms,
    Text,
    bold,
    small,
    spaced,
)
from .evidence import link, other_verdicts
from .wording import Wording

_LINE_BREAK = Markup("<br>")


def card_title(title: str, aside: str = "") -> Span:
    return Span(spaced(title, small(aside)), tag="h4")


def run_name(run: RunSummary, say: Wording) -> Text:
    return [run.label, Only(PAGE, [" ", Span(say("baseline"), "tag")])] if run.baseline else run.label


def _swatch(colour: str, style: str = "") -> Only:
    return Only(PAGE, [Span("", style, "i", css=f"background:{colour}")])


def _colours(found: BenchmarkFindings) -> dict[str, str]:
    """Each run has one colour in all of a benchmark's charts."""
    return {run.name: charts.line_colour(place) for place, run in enumerate(found.runs)}


def _figure(value: float | None, form: str) -> str:
    return "–" if value is None else form.format(value).replace("-", "−")


# The judges

# The share of a kind's planted errors that a judge must catch to be said to catch that kind.
_MOST = 0.8


def errors(findings: Findings, say: Wording) -> Iterator[Block]:
    for found in findings.benchmarks:
        if not (runs := [run for run in found.runs if run.error_rates]):
            continue
        kinds = sorted(dict.fromkeys(kind for run in runs for kind in run.error_rates), key="minor".__eq__)
        yield from (Heading(found.benchmark.title), Paragraph(say("errors.intro"), "intro"))
        for judge in dict.fromkeys(run.evaluation.judge for run in runs):
            rows = []
            for run in (run for run in runs if run.evaluation.judge == judge):
                rates = [run.error_rates.get(kind) for kind in kinds]
                shares = (_share(rate["rate"], rate["interval"], say) if rate else "–" for rate in rates)
                rows.append([run_name(run, say), f"{run.error_rates['minor']['items']:,}", *shares])
            header = [*say.columns("run answers"), *(say(f"error.{kind}") for kind in kinds)]
            yield Box(
                "card", [card_title(say("judged_by", judge=judge)), Table(header, rows, "stack shares")]
            )


def judge_tests(findings: Findings, say: Wording) -> Iterator[Block]:
    for found in (found for found in findings.benchmarks if found.judge_tests):
        yield Heading(found.benchmark.title)
        yield from (catches(test, say) for test in found.judge_tests)


def catches(test: JudgeTest, say: Wording) -> Box:
    rows: list[list[Text]] = []
    groups: dict[str, list[str]] = {"sees": [], "mild": [], "misses": [], "untested": []}
    for kind, found in test.kinds.items():
        name, caught, serious, group = say.get(f"error.{kind}", kind), found.caught, found.serious, "untested"
        if caught and serious:
            group = "misses" if caught.rate < _MOST else "mild" if serious.rate < _MOST else "sees"
            shares = (
                [say("test.count", n=one.count, of=found.judged), _share(one.rate, one.interval, say)]
                for one in (caught, serious)
            )
            rows.append([name, str(found.planted), *shares])
        groups[group].append(name)
    verdict = [
        say(f"test.{group}", kinds=say("comma").join(names)) for group, names in groups.items() if names
    ]
    unread = sum(found.planted - found.judged for found in test.kinds.values())
    notes = [say("test.how", n=test.answers, run=test.run), say("test.unread", n=unread) if unread else ""]
    card: list[Block] = [card_title(say("judged_by", judge=test.judge)), Paragraph(say.sentences(verdict))]
    card += [Table(say.columns("error planted caught serious"), rows, "stack shares")] if rows else []
    return Box("card", [*card, Paragraph(say.sentences(notes), "hint foot")])


def _share(value: float, interval: Sequence[float], say: Wording) -> Text:
    share, bounds = say.share(value, interval)
    return [share, Only(PAGE, [small(bounds)]), Only(~PAGE, [f" ({bounds})"])]


def pairs(findings: Findings, say: Wording) -> Iterator[Block]:
    for found in (found for found in findings.benchmarks if found.head_to_head):
        boxes = []
        for result in found.head_to_head:
            claim, details = say(f"pairs.{result.conclusion or 'none'}", a=result.run, b=result.other), []
            if result.win_rate is not None and result.interval is not None:
                value, interval = say.share(result.win_rate, result.interval)
                rate = say("with_interval", value=value, interval=interval, items=say.items(result.items))
                details.append(say("pairs.rate", rate=rate, **result.model_dump()))
                for name, share in (("order", result.order_consistency), ("longer", result.longer_won)):
                    details.append("" if share is None else say(f"pairs.{name}", share=f"{share:.0%}"))
                details += (one.get("text_zh" if say.lang == "zh" else "text", "") for one in result.warnings)
            style = "conclusion winner" if result.conclusion in ("better", "worse") else "conclusion open"
            boxes.append(Box(style, [Paragraph(claim, "claim"), Paragraph(say.sentences(details))]))
        yield Heading(found.benchmark.title)
        yield Box("card", boxes)


def opinions(findings: Findings, say: Wording) -> Iterator[Block]:
    for found in findings.benchmarks:
        if not found.opinions:
            continue
        yield Heading(found.benchmark.title)
        yield Paragraph(judges_verdict(found.opinions, say), "intro")
        for opinion in found.opinions.opinions:
            first, *others = (_judges_ranking(board, say) for board in opinion.boards)
            card: list[Block] = [card_title(opinion.judge), replace(first, continued=others)]
            if accuracy := found.opinions.accuracy.get(opinion.judge):
                shares = {"exact": f"{accuracy.exact:.0%}", "error": f"{accuracy.error:.0%}"}
                labels = say("opinions.labels", judge=opinion.judge, n=accuracy.labels, **shares)
                card.append(Paragraph(labels, "hint"))
            yield Box("card", card)
        if any(other_verdicts(found, score) for board in found.boards for score in board.scores):
            address = f"#evidence?board={quote(found.benchmark.name)}&flag=judges"
            yield Paragraph(Span(say("opinions.disputes"), link=address))


def judges_verdict(found: SecondOpinions, say: Wording) -> str:
    """Whether it matters which judge is asked."""
    parts, picked = [], {one.choice for one in found.deciding}

    def choice(one: Opinion) -> str:
        """With how each judge's pick fares under this judge."""
        scores = [each.score for each in one.boards[0].standings if each.score.name in picked]
        scores.sort(key=lambda score: score.name != one.choice)
        results = say("against_it").join(map(say.result, scores))
        text = say(
            "opinions.choice" if one.choice else "opinions.no_choice", judge=one.judge, name=one.choice
        )
        return say("in_unit", what=text, unit=results) if results else text

    if found.depends_on_judge:
        measure = say.quoted(found.deciding[0].boards[0].standings[0].score)
        choices = say("semicolon").join(map(choice, found.deciding))
        parts.append(say("opinions.depends", choices=choices, measure=measure))
    elif found.comparable:
        parts.append(say("opinions.same"))
    return say.sentences([*parts, say("opinions.best", judge=found.best_judge) if found.best_judge else ""])


def _judges_ranking(board: Leaderboard, say: Wording) -> Table:
    title, scale, rows = say.title(board.metric), board.metric.scale, []
    for standing in board.standings:
        found = standing.estimate
        score = Cell(say.figure(found.value, scale), "number", label=title)
        rows.append([standing.score.name, standing.rank, score, say.interval(found.interval, scale)])
    return Table([title, *say.columns("rank score interval")], rows)


def agreement(findings: Findings, say: Wording) -> Iterator[Block]:
    """The judge against editors' labels, and the editors against each other."""
    if any(found.agreement for found in findings.benchmarks):
        yield Paragraph(say("agreement.intro"), "intro")
    for found in (found for found in findings.benchmarks if found.agreement):
        yield Heading(found.benchmark.title)
        for metric in (board.metric for board in found.boards):
            figures = {run: own["headlines"].get(metric.key) for run, own in found.agreement.items()}
            if any(own and own["labels"] for own in figures.values()):
                rows = [_corrected(run, metric.key, own, say) for run, own in figures.items() if own]
                header = say.columns("run labels by_judge corrected interval missed false_alarms")
                yield Box("card", [card_title(say.title(metric)), Table(header, rows)])
        if editors := found.editors:
            yield Paragraph(
                say("agreement.editors" if editors["pairs"] else "agreement.no_overlap", **editors)
            )
        rows = [
            [run.name, say.title(run.scores[name].metric) if name in run.scores else say.name(name), *cells]
            for run, own in found.agreement.items()
            for name, facet in own["facets"].items()
            if (cells := _facet_agreement(facet, say))
        ]
        if rows:
            table = Table(say.columns("run facet labels exact measure bias"), rows)
            yield Fold(say("agreement.facets"), [Paragraph(say("agreement.scale"), "hint"), table], "pairs")


def _corrected(run: RunSummary, key: str, found: Mapping[str, Any], say: Wording) -> list[Any]:
    scale = run.scores[key].metric.scale
    row = [
        run.name,
        str(found["labels"]),
        "–" if found["judge"] is None else say.figure(found["judge"], scale),
    ]
    corrected: list[Text] = [say("too_few"), ""]
    if not found["too_few"]:
        corrected = [bold(say.figure(found["corrected"], scale)), say.interval(found["interval"], scale)]
    counts = (found[name] for name in ("missed", "false_alarms"))
    return [
        *row,
        *corrected,
        *(say("some_of", n=one["count"], of=one["of"]) if one["of"] else "–" for one in counts),
    ]


def _facet_agreement(found: Mapping[str, Any], say: Wording) -> list[str]:
    if found["too_few"]:
        return []
    measure = say(f"measure.{found['measure']}") + " " + _figure(found["value"], "{:.2f}")
    return [
        str(found["labels"]),
        _figure(found["exact"], "{:.0%}"),
        measure,
        _figure(found["bias"], "{:+.2f}"),
    ]


# Time and cost. Amounts in two currencies are never set side by side.


def costs(findings: Findings, say: Wording) -> Iterator[Block]:
    intro: list[Block] = [Only(PAGE, [Paragraph(say("cost.intro"), "intro")])]
    for found in findings.benchmarks:
        runs = [run for run in found.runs if run.answering or run.judging]
        runs.sort(key=lambda run: (not _currency(run), _currency(run), run.cost_per_1000 or 0))
        if not (columns := _cost_columns(runs, say)):
            continue
        plots, names = list(_cost_charts(found, say)), [run_name(run, say) for run in runs]
        card: list[Block] = [Table([say("c.run"), *columns], [*zip(names, *columns.values(), strict=True)])]
        if plots:
            card.append(Only(PAGE, [Box("plots", plots), Paragraph(say("cost.chart"), "hint foot")]))
        yield from (*intro, Heading(found.benchmark.title), Box("card", card))
        intro = []


def _currency(run: RunSummary) -> str:
    return (run.cost_per_1000 is not None and run.answering and run.answering.currency) or ""


def _cost_columns(runs: list[RunSummary], say: Wording) -> dict[str, list[str]]:
    """By their titles, with a column of prices for each currency."""
    columns: dict[str, list[str]] = {}

    def add(title: str, costs: list[Cost | None], amounts: list[float | None]) -> None:
        currencies = dict.fromkeys(cost.currency for cost in costs if cost and cost.currency)
        for place, currency in enumerate(currencies or [None]):
            cells = columns[say("in_unit", what=title, unit=currency) if currency else title] = []
            for cost, amount in zip(costs, amounts, strict=True):
                if amount is None:
                    cells.append("" if place else say.cost(cost))
                else:
                    cells.append(say.money(amount) if cost and cost.currency == currency else "")

    answering = [run.answering for run in runs]
    if any(answering):
        add(say("c.cost_per_1000"), answering, [run.cost_per_1000 for run in runs])
    if any(run.latency_median is not None for run in runs):
        columns[say("c.latency_median")] = [say.seconds(run.latency_median) for run in runs]
        columns[say("c.latency_p95")] = [say.seconds(run.latency_p95) for run in runs]
    judging, generating = [run.judging for run in runs], [run.generating for run in runs]
    for title, paid in (("c.cost", answering), ("c.judging", judging), ("c.generating", generating)):
        if any(cost and cost.amount is not None for cost in paid):
            add(say(title), paid, [cost.amount if cost else None for cost in paid])
    return columns


def _cost_charts(found: BenchmarkFindings, say: Wording) -> Iterator[Figure]:
    """One for each set of runs that are ranked together and priced in one currency."""
    for board in found.boards:
        for ranking in () if board.repeats_items else board.rankings:
            for currency in sorted({_currency(standing.score.run) for standing in ranking.standings} - {""}):
                priced = [one for one in ranking.standings if _currency(one.score.run) == currency]
                if len(priced) > 1:
                    axis = say("in_unit", what=say("c.cost_per_1000"), unit=currency)
                    if charts.logarithmic([one.score.run.cost_per_1000 or 0 for one in priced]):
                        axis = say("cost.logarithmic", axis=axis)
                    caption = spaced(say.title(board.metric), small(say.ranking(board, ranking)))
                    yield Figure(
                        caption, [charts.against_cost(priced, _colours(found)), Paragraph(axis, "hint axis")]
                    )


# Scores by group

# A cell with fewer items gets little colour, since its score is mostly luck.
_FEW_ITEMS = 10
# The distance from a table's average, as a share of the scale, at which colour is at its deepest.
_DEEPEST = 0.25
# A heat map with more rows starts folded.
_LONG_TABLE = 12


def breakdowns(findings: Findings, say: Wording) -> Iterator[Block]:
    if any(found.breakdowns for found in findings.benchmarks):
        yield Paragraph(say("heat.intro"), "intro")
        legend = [
            Span([_swatch(charts.heat(-0.8)), say("heat.below")]),
            Span([_swatch(charts.heat(0.8)), say("heat.above")]),
            Span([Span("0.50", "few", "em"), " ", say("heat.few", n=_FEW_ITEMS)]),
            Span([Markup('<input type="checkbox" id="intervals"> '), say("heat.intervals")], tag="label"),
        ]
        yield Paragraph(legend, "legend")
    for found in (found for found in findings.benchmarks if found.breakdowns):
        groups, tiles = defaultdict(list), []
        for breakdown in found.breakdowns:
            groups[breakdown.group].append(breakdown)
        for group, tables in groups.items():
            short = all(len(table.rows) <= _LONG_TABLE for table in tables)
            maps = Box("maps", [_heat_map(table, say) for table in tables])
            size = f"--maps:{len(tables)}; --runs:{sum(len(table.runs) for table in tables)}"
            style = "card" if short else "card long"
            tiles.append(Fold(card_title(say.by(group)), [maps], style, open=short, css=size))
        yield Heading(found.benchmark.title)
        yield Box("tiles", sorted(tiles, key=lambda tile: not tile.open))


def _heat_map(table: Breakdown, say: Wording) -> Figure:
    def share(cell: Estimate, scale: Scale) -> float:
        return (cell.value - scale.low) / width(scale)

    metric, rows = table.board.metric, []
    average = fmean(share(cell, row.scale) for row in table.rows for cell in row.cells if cell)
    for row in sorted(table.rows, key=lambda row: say.place(row.name)):
        out_of = "" if row.scale == metric.scale else f"/{row.scale.high:g}"
        cells = [Cell(spaced(say.name(row.name), small(out_of)))]
        for run, cell in zip(table.runs, row.cells, strict=True):
            if cell is None:
                cells.append(Cell("–", "few"))
                continue
            few = cell.items < _FEW_ITEMS
            position = min(max((share(cell, row.scale) - average) / _DEEPEST, -1), 1)
            interval = small([f"{cell.low:.2f}–{cell.high:.2f}", _LINE_BREAK, say.items(cell.items)])
            items = link(run.scores[metric.key], group=table.group, name=row.name)
            colour = f"background:{charts.heat(position / 4 if few else position)}"
            value = Span([f"{cell.value:.2f}", interval], link=items)
            cells.append(Cell(value, "few" if few else "", colour))
        rows.append(cells)
    header = [Cell(""), *(Cell(run.name, css=f"width:{99 // len(table.runs)}%") for run in table.runs)]
    caption = spaced(say.title(metric), small(say.ranking(table.board, table.ranking)))
    return Figure(caption, [Table(header, rows, "heat")], f"--runs:{len(table.runs)}")


# Scores over time

# The longest history, in days, that is drawn by day and by week.
_BY_DAY, _BY_WEEK = 35, 200


def curves(findings: Findings, say: Wording) -> Iterator[Block]:
    for found in findings.benchmarks:
        # A run that answered one type of question under several retrieval cutoffs gets a chart of them all.
        sweeps = defaultdict(list)
        for trend in (trend for board in found.boards for trend in trends(board)):
            sweeps[trend.score.name, trend.score.metric.key.rpartition("/")[2]].append(trend)
        for (name, _), monthly in sweeps.items():
            if sum("/cutoff_" in trend.score.metric.key for trend in monthly) > 1:
                unit, lines = _in_steps(monthly)
                colours = [charts.line_colour(place) for place in range(len(lines))]
                title = card_title(say("curves.sweep", name=name))
                hint = Paragraph(say(f"curves.{unit}"), "hint")
                legend = _legend([say.title(line.score.metric) for line in lines], colours)
                yield Box("card curves sweep", [title, hint, charts.curves(lines, colours), legend])
        for board in filter(trends, found.boards):
            yield Box("card curves", [*_curves(board, _colours(found), say)])


def _curves(board: Leaderboard, palette: Mapping[str, str], say: Wording) -> Iterator[Block]:
    unit, lines = _in_steps(trends(board))
    names, cutoffs = [line.score.name for line in lines], any(line.cutoff for line in lines)
    colours = [palette[name] for name in names]
    yield card_title(say.title(board.metric))
    yield Paragraph(say.sentences([say(f"curves.{unit}"), say("curves.cutoff") if cutoffs else ""]), "hint")
    yield charts.curves(lines, colours)
    if unit == "month" and (found := decline(board)):
        change = _figure(found["change"], "{:+.2f}%")
        yield Paragraph(say("curves.decline", first=found["from"], last=found["to"], change=change))

    columns = {say("c.cutoff"): [line.cutoff or "–" for line in lines]} if cutoffs else {}
    for name in lines[0].yoy:
        if any(line.yoy[name] is not None for line in lines):
            columns[say(f"yoy.{name}")] = [_figure(line.yoy[name], "{:+.1f}%") for line in lines]
    if columns:
        runs = [[_swatch(palette[name], "line"), name] for name in names]
        yield Table([say("c.run"), *columns], list(zip(runs, *columns.values(), strict=True)))
    else:
        yield _legend(names, colours)

    periods = sorted({period for line in lines for period in line.smoothed}, reverse=True)
    header = [Cell(say(f"c.{unit}")), *(Cell(name, "number", f"color:{palette[name]}") for name in names)]
    rows = [[period, *(_figure(line.smoothed.get(period), "{:.3f}") for line in lines)] for period in periods]
    yield Fold(say("curves.values"), [Table(header, rows, "")], "pairs values")


def _legend(names: Sequence[str], colours: Sequence[str]) -> Paragraph:
    keys = [bold([_swatch(colour, "line"), name]) for name, colour in zip(names, colours, strict=True)]
    return Paragraph(keys, "legend")


def _in_steps(monthly: list[Trend]) -> tuple[str, list[Trend]]:
    """By the `day`, `week` or `month`, as suits the length of the history. Only months are smoothed."""
    days = {record.answer.item["date"] for trend in monthly for record in trend.score.metric.records}
    span = (date.fromisoformat(max(days)) - date.fromisoformat(min(days))).days
    if span > _BY_WEEK:
        return "month", monthly
    unit, lines = "day" if span <= _BY_DAY else "week", []
    for trend in monthly:
        scores = defaultdict(list)
        for key, score in trend.score.scored.items():
            day = date.fromisoformat(trend.score.records[key].answer.item["date"])
            scores[day - timedelta(day.weekday() if unit == "week" else 0)].append(score)
        lines.append(replace(trend, smoothed={day.isoformat(): fmean(scores[day]) for day in sorted(scores)}))
    return unit, lines


def method(findings: Findings, say: Wording) -> Iterator[Block]:
    def facts(pairs: list[tuple[str, str]]) -> list[Block]:
        return [Box("facts", [Span(spaced(small(title), Span(value, tag="code"))) for title, value in pairs])]

    yield Paragraph(say("method.test"), "intro")
    yield Paragraph(say("method.interval"), "intro")
    signatures: list[tuple[Text, list[Block]]] = []
    keys = []
    for found in findings.benchmarks:
        title = found.benchmark.title
        aside: Text = [_LINE_BREAK, small(title)] if len(findings.benchmarks) > 1 else ""
        signatures += [([run.name, aside], facts(say.signature(run.signature))) for run in found.runs]
        keys.append((title, facts([(say.title(board.metric), board.metric.key) for board in found.boards])))
    yield Fold(card_title(say("method.signatures")), [Terms(signatures, "signatures")], "card")
    yield Fold(card_title(say("method.keys")), [Terms(keys, "signatures")], "card")


def variants(findings: Findings, say: Wording) -> Iterator[Block]:
    """A grid of models by variants for each deciding metric, and the best bet's prompts as typed."""
    for found in findings.benchmarks:
        pick = found.pick
        if not (tried := {run: variant for run in pick.runs if (variant := run.evaluation.variant)}):
            continue
        grid = {(variant.model_in(run.name), variant.name): run for run, variant in tried.items()}
        models, names = ([*dict.fromkeys(side)] for side in zip(*grid, strict=True))
        tags = dict.fromkeys(pick.set_aside, Span(say("variants.aside"), "tag"))
        tags |= {pick.best_bet: Span(say("variants.bet"), "tag good")} if pick.best_bet else {}
        yield from (Heading(found.benchmark.title), Paragraph(say("variants.intro"), "intro"))
        for name in names:
            first, *others = (variant for variant in tried.values() if variant.name == name)
            if any(other != first for other in others):
                yield Paragraph(say("variants.differs", name=name))
        for board in pick.boards or [board for board in found.boards if board.rankings]:
            cells: dict[RunSummary | None, Text] = {
                run: spaced(tags.get(run, ""), say.result(standing.score))
                for run in tried
                if (standing := board.standing(run))
            }
            rows = [[model, *(cells.get(grid.get((model, name)), "–") for name in names)] for model in models]
            title = card_title(say.measure(board.scores[0]))
            yield Box("card", [title, Table([say("c.which"), *names], rows)])
        if pick.best_bet and (best := tried.get(pick.best_bet)):
            parts = [(say("variants.system"), best.system_prompt)]
            parts += [(say.name(task), prompt) for task, prompt in best.prompts.items()]
            parts += [(say("variants.temperature"), _figure(best.temperature, "{:g}").strip("–"))]
            # One click selects the whole of a prompt.
            terms: list[tuple[Text, Sequence[Block]]] = [
                (title, [Span(text, "text", "div", css="user-select:all")]) for title, text in parts if text
            ]
            title = card_title(say("variants.prompt", name=pick.best_bet.name))
            hint = Paragraph(say("variants.fields" if terms else "variants.usual"), "hint foot")
            yield Only(PAGE, [Box("card", [title, Terms(terms, "signatures"), hint])])
