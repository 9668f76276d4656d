"""Opening a run for asking."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..journal import Journal
from ..runs import Run


@contextmanager
def opened(run: Run) -> Iterator[Journal]:
    """The run's journal, under its lock."""
    with Journal.locked(run.folder, run.benchmark) as journal:
        run.reload()
        if not journal.entries and (run.manifest["jobs"] or run.manifest["judges"]):
            # The files were copied without their journal, so they are all that is left of what was paid.
            run.manifest["files"].clear()
        yield journal
