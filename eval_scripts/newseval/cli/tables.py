"""Scores as tables for a terminal."""

from __future__ import annotations

import textwrap
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ..benchmarks.records import CAUSES, Headline, coverage
from ..stats import Estimate
from ..steps.score import Evaluation

_WIDTH = 110


def format_table(header: Sequence[str], rows: Sequence[Sequence[str | Estimate | None]]) -> list[str]:
    """The header, a rule, then a line for each row, aligned also where the text is Chinese."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return [
        "  ".join(
            text + " " * (width - _width(text)) for text, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def show_scores(evaluation: Evaluation, path: Path) -> None:
    scores = evaluation.scores
    header = ["", "Score", "Max", "95% interval", "Items scored"]
    lines = format_table(header, [_headline_row(headline) for headline in scores.headlines])
    print(f"\n{evaluation.benchmark.title}: {evaluation.run.name}\n", *lines[:2], sep="\n")
    for headline, line in zip(scores.headlines, lines[2:], strict=True):
        print(line)
        warnings = [f"! {caveat.text}" for caveat in scores.caveats if caveat.headline == headline.key]
        for remark in [*_remarks(headline), *warnings]:
            print(textwrap.fill(remark, _WIDTH, initial_indent="    ", subsequent_indent="      "))
    for table in scores.tables:
        if table.rows:
            print("", *format_table(table.header, table.rows), sep="\n")
    if any(record.status == "not_judged" for headline in scores.headlines for record in headline.records):
        print("\nSome answers have no verdict yet. --gpt_eval has a judge grade them.")
    print(f"\nSignature: {evaluation.signature}\nScores: {path}")


def _headline_row(headline: Headline) -> list[str]:
    result, total = headline.estimate, len(headline.records)
    return [
        headline.title if headline.title == headline.key else f"{headline.title} ({headline.key})",
        f"{result.value:.4f}" if result else "-",
        f"{headline.scale.high:g}",
        f"{result.low:.3f} to {result.high:.3f}" if result else "-",
        f"{result.items if result else 0:,} of {total:,}",
    ]


def _remarks(headline: Headline) -> list[str]:
    counts = coverage(headline.records)
    groups = {"unscored": counts, "scored, but": counts.get("among_scored", {})}
    return [
        f"{name}: {causes}"
        for name, group in groups.items()
        if (
            causes := "; ".join(
                f"{group[cause]:,} {words}" for cause, words in CAUSES.items() if cause in group
            )
        )
    ]


def _cell(value: str | Estimate | None) -> str:
    if isinstance(value, Estimate):
        return f"{value.value:.2f} ({value.low:.2f}-{value.high:.2f}) n={value.items}"
    return "-" if value is None else value


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
