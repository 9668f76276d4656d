"""One pace for all workers, which follows what the provider has just been accepting."""

from __future__ import annotations

import math
import time
from collections import deque
from threading import Event, Lock

# All in seconds.
_WINDOW = 1.0
_PEAK_MEMORY = 3.0
_CEILING_LIFTS = 7.0
_CALM_AFTER = 10.0
_GLANCE = 0.05


class Throttle:
    """Idle until the first refusal; from then on it spaces requests evenly.

    The pace is a little above the rate accepted in the last second: twice that while nothing is refused, and
    barely above it once a tenth is. So it settles just over a real limit, and stray refusals cost little.

    Refusals in a row show a provider that counts in windows, or counts refused requests too, where going
    over is costly. They set a ceiling just under the best rate seen, which lifts again in a few seconds.
    """

    def __init__(self, halt: Event) -> None:
        self._halt = halt
        self._turn = Lock()
        self._lock = Lock()
        self._starts: deque[float] = deque()
        self._refusals: deque[float] = deque()
        self._last_start = self._held_until = self._paced_since = self._paced_until = -math.inf
        self._rate = self._peak = self._peak_at = self._ceiling_at = 0.0
        self._ceiling = math.inf

    def wait(self) -> None:
        """Return when the next request may start, or the run halts."""
        with self._turn:
            while (delay := self.try_start(time.monotonic())) > 0:
                if self._halt.wait(min(delay, _GLANCE)):
                    return

    def try_start(self, now: float) -> float:
        """Count a request as started and give 0, or give the time until its turn."""
        with self._lock:
            self._forget(now)
            due = (
                now
                if now > self._paced_until
                else max(self._last_start + 1 / self._pace(now), self._held_until)
            )
            if due > now:
                return due - now
            # Oversleeping a little must not lower the rate.
            self._last_start = max(due, now - 0.002)
            self._starts.append(now)
            return 0.0

    def refused(self, now: float, wait: float) -> None:
        """Note a rate limit. While nothing at all gets through, every worker sits out the wait."""
        with self._lock:
            self._forget(now)
            if now > self._paced_until:
                self._paced_since, self._peak, self._ceiling = now, 0, math.inf
            self._paced_until = max(self._paced_until, now + wait + _CALM_AFTER)
            self._refusals.append(now)
            self._rate = 0.0
            if not self._accepted():
                self._held_until = max(self._held_until, now + wait)
            # The refusals of the first, unpaced burst say nothing about the rate.
            elif now - self._paced_since > _WINDOW / 2:
                self._watch_for_ceiling(now)

    def _watch_for_ceiling(self, now: float) -> None:
        if self._accepted() >= self._peak or now - self._peak_at > _PEAK_MEMORY:
            self._peak, self._peak_at = self._accepted(), now
        three_in_a_row = len(self._refusals) >= 3 and self._refusals[-3] > self._starts[-4]
        if three_in_a_row:
            self._ceiling, self._ceiling_at = 0.96 * self._peak / _WINDOW, now

    def _pace(self, now: float) -> float:
        refused_share = len(self._refusals) / max(len(self._starts), 1)
        rate = (self._accepted() * max(2 - 10 * refused_share, 1.05) + 2) / _WINDOW
        # Without refusals a quiet second means busy workers, not a lower limit.
        self._rate = rate if self._refusals else max(rate, self._rate)
        lifted = min((now - self._ceiling_at) / _CEILING_LIFTS, 2) ** 4
        return min(self._rate, self._ceiling * math.exp(lifted))

    def _accepted(self) -> int:
        return max(len(self._starts) - len(self._refusals), 0)

    def _forget(self, now: float) -> None:
        for times in (self._starts, self._refusals):
            while times and times[0] < now - _WINDOW:
                times.popleft()
