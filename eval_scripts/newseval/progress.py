"""The tally of one step's calls: a bar on a terminal, and one line at the end."""

from __future__ import annotations

import sys

from .models.base import Model, Request, Result
from .notices import notice
from .spend import Usage


class Progress:
    def __init__(self, doing: str, total: int, model: Model) -> None:
        self._doing, self._usage = doing, Usage(model)
        self.failed = 0
        self.first_cause = ""
        self._bar = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            # Replies come in waves, so the time left follows the mean rate and not the latest.
            self._bar = tqdm(
                total=total, desc=doing, unit="call", smoothing=0, miniters=1, dynamic_ncols=True
            )

    @property
    def mean_cost(self) -> float:
        return (self._usage.cost or 0.0) / max(self._usage.calls - self.failed, 1)

    def add(self, request: Request, result: Result) -> float:
        """Count one result, and give its price."""
        cost = self._usage.add(request, result)
        if result.outcome == "failed":
            self.failed += 1
            self.first_cause = self.first_cause or result.cause
        if self._bar is not None:
            price = self._usage.model.price
            spent = f", {self._usage.cost:.4f} {price.currency}" if price else ""
            self._bar.set_postfix_str(f"{self.failed} failed{spent}", refresh=False)
            self._bar.update()
        return cost

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        if self._usage.calls:
            notice(f"{self._doing}: used {self._usage}.")
