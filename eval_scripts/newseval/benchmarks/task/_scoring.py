"""From a task's grades to headlines, breakdowns and warnings. It runs none of the user's code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..base import Scores, Table
from ..diagnostics import Diagnostics
from ..records import Headline, coverage

_GROUPS_SHOWN = 30


def summarise(headlines: list[Headline], checks: Diagnostics) -> Scores:
    groups: dict[str, set[str]] = {}
    for headline in headlines:
        checks.refusals(headline.key, headline)
        checks.bounds(headline)
        checks.truncation(headline)
        if headline.judged:
            checks.ceiling(headline.key, headline, {headline.key: headline.scale})
        for record in headline.records:
            for group, name in record.groups.items():
                groups.setdefault(group, set()).add(name)
    means = {group: [each.by(group) for each in headlines] for group in groups}
    content: dict[str, Any] = {
        "scores": {each.key: each.estimate and each.estimate.value for each in headlines},
        "breakdowns": {
            group: {
                headline.key: {
                    name: {"score": mean.value, "interval": mean.interval, "items": mean.items}
                    for name, mean in found.items()
                }
                for headline, found in zip(headlines, means[group], strict=True)
            }
            for group in groups
        },
        "coverage": {each.key: coverage(each.records) for each in headlines},
        "diagnostics": checks.content,
    }
    tables = [_table(group, sorted(names), headlines, means[group]) for group, names in groups.items()]
    return Scores(headlines, content, tables, checks.caveats)


def _table(group: str, names: list[str], headlines: Sequence[Headline], means: list[Any]) -> Table:
    rows = [[name, *(found.get(name) for found in means)] for name in names[:_GROUPS_SHOWN]]
    if rest := len(names) - len(rows):
        rows.append([f"and {rest:,} more, in the score file", *[""] * len(headlines)])
    return Table([f"By {group}", *(each.title for each in headlines)], rows)
