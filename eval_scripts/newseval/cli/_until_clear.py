"""`run_all.py --until_clear`, for one benchmark's runs."""

from __future__ import annotations

from collections.abc import Sequence

from ..notices import count, notice
from ..report._decision.criteria import Criteria
from ..report._decision.rounds import GROWTH, LOCAL_GROWTH, ask_until_clear, sizes
from ..report.entries import Entry, _entry
from ..steps._pipeline import Pipeline


def ask_in_rounds(work: Sequence[Pipeline], criteria: Criteria) -> list[Pipeline]:
    """Gives those that have answers."""
    local = any(usage.model.local for each in work for usage in each.plan(check=False).values())
    answered: set[Pipeline] = set()

    def ask(pipeline: Pipeline, size: int) -> Entry | None:
        notice(f"{pipeline.run.name}: up to {count(min(size, pipeline.size), 'item')}.")
        if pipeline.ask(size):
            answered.add(pipeline)
        if not pipeline.finished or pipeline not in answered:
            return None
        return _entry(pipeline.run.name, pipeline.benchmark, pipeline.run, pipeline.scored_by, False)

    rounds = sizes(max(each.size for each in work), LOCAL_GROWTH if local else GROWTH)
    if ask_until_clear(work, rounds, ask, criteria):
        _say_what_was_saved(work)
    else:
        notice("The rounds end here, since some requests failed. The same command takes them up again.")
    return [each for each in work if each in answered]


def _say_what_was_saved(work: Sequence[Pipeline]) -> None:
    saved = [
        f"Stopping early saved {each.run.name} {doing} that needs {usage}."
        for each in work
        for doing, usage in each.plan(check=False).items()
        if usage.calls
    ]
    print(*saved or ["Every item was asked, so --until_clear saved nothing."], sep="\n")
