"""The one loop of every step that pays: ask, then save, whatever cuts the asking short."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

from .errors import UserError
from .models.base import Request, Result
from .notices import notice
from .runner import Runner, unfinished

_Results = Sequence[Result | None]
_UNREADABLE_AT_MOST = 36
_REPLY_SHOWN = 600


def ask_then_save(
    runners: Sequence[Runner],
    ask: Callable[[], _Results],
    held: Callable[[], _Results],
    save: Callable[[], None],
    kept: str | None,
    unchanged: Callable[[], None] = lambda: None,
) -> bool:
    """False if running again could finish more. Hold the run's lock.

    `held` gives the results that `save` would write. Where there is none among them, files that exist
    are not replaced: `kept` is the notice for that, or None where there is no file yet. `unchanged` is
    called in place of `save`.
    """

    def finish() -> None:
        if kept and (results := held()) and all(map(unfinished, results)):
            notice(kept)
            unchanged()
        else:
            save()

    try:
        results = ask()
    except (UserError, KeyboardInterrupt):
        with suppress(UserError):
            finish() if any(runner.received for runner in runners) else unchanged()
        raise
    finish()
    return not any(map(unfinished, results))


class UnreadableVerdicts:
    """A circuit breaker for `Runner.ask`. It trips if a judge's first replies are all unreadable."""

    def __init__(self, readable: Callable[[Request, Result], bool]) -> None:
        self._readable = readable
        self._unreadable: list[Result] = []
        self._works = False

    def __call__(self, request: Request, result: Result | None) -> bool:
        if not self._works and result and result.outcome in ("ok", "truncated"):
            if self._readable(request, result):
                self._works = True
            else:
                self._unreadable.append(result)
        return self.tripped

    @property
    def tripped(self) -> bool:
        return not self._works and len(self._unreadable) >= _UNREADABLE_AT_MOST

    def ask(self, runner: Runner, requests: list[Request], doing: str, cap_flag: str) -> list[Result | None]:
        results = runner.ask(requests, doing, until=self)
        if not (self.tripped and None in results):
            return results
        # A verdict of an earlier command can still show that this judge is understood.
        if any(
            each and self._readable(request, each) for request, each in zip(requests, results, strict=True)
        ):
            return runner.ask(requests, doing)
        raise self.error(runner.model.id, cap_flag)

    def error(self, judge: str, cap_flag: str) -> UserError:
        example = self._unreadable[-1]
        remedy = (
            f"It was cut off: raise {cap_flag}."
            if example.outcome == "truncated"
            else "Use another judge, or a prompt that asks for the score as docs/replies.md describes."
        )
        return UserError(
            f"No score can be read in any of the first {len(self._unreadable)} replies of {judge}, so the "
            f"rest were not asked for. One ends:\n  {example.text[-_REPLY_SHOWN:]!r}\n{remedy}"
        )
