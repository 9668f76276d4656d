"""One pace for all workers, which follows what the provider has just been accepting."""

from __future__ import annotations

import time
from collections import deque
from threading import Event, Lock

_WINDOW = 1.0
_CALM_AFTER = 10.0
_GLANCE = 0.05


class Throttle:
    """Idle until the first refusal. From then on it spaces requests evenly, a little above the rate
    accepted in the last second: twice that rate while nothing is refused, and barely above it once a
    tenth is. So it settles just over a real limit, and stray refusals cost little.
    """

    def __init__(self, halt: Event) -> None:
        self._halt = halt
        self._turn = Lock()
        self._lock = Lock()
        self._starts: deque[float] = deque()
        self._refusals: deque[float] = deque()
        self._last_start = self._paced_until = self._held_until = 0.0

    def wait(self) -> None:
        """Return when the next request may start, or the run halts."""
        with self._turn:
            while True:
                now = time.monotonic()
                with self._lock:
                    due = self._due(now)
                    if due <= now:
                        # Oversleeping a little must not lower the rate.
                        self._last_start = max(due, now - 0.002)
                        self._starts.append(now)
                        return
                if self._halt.wait(min(due - now, _GLANCE)):
                    return

    def refused(self, wait: float) -> None:
        """Note a rate limit. While nothing at all gets through, every worker sits out the wait."""
        now = time.monotonic()
        with self._lock:
            self._forget(now)
            self._refusals.append(now)
            self._paced_until = max(self._paced_until, now + wait + _CALM_AFTER)
            if len(self._refusals) >= len(self._starts):
                self._held_until = max(self._held_until, now + wait)

    def _due(self, now: float) -> float:
        self._forget(now)
        if now > self._paced_until:
            return now
        accepted = max(len(self._starts) - len(self._refusals), 0)
        refused_share = len(self._refusals) / max(len(self._starts), 1)
        rate = (accepted * max(2 - 10 * refused_share, 1.05) + 2) / _WINDOW
        return max(self._last_start + 1 / rate, self._held_until)

    def _forget(self, now: float) -> None:
        for times in (self._starts, self._refusals):
            while times and times[0] < now - _WINDOW:
                times.popleft()
