"""Misbehaving replies for `support.Server`, shared by the API tests and the API benchmark."""

import gzip
import socket
import threading
import time

from support import Reply, error


def drop(handler):
    handler.close_connection = True
    handler.connection.shutdown(socket.SHUT_RDWR)


def hang(handler):
    """Say nothing until the client gives up."""
    handler.close_connection = True
    handler.connection.recv(1)


def cut_short(handler):
    handler.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"choices": [')
    drop(handler)


def _trickle(start):
    def reply(handler):
        handler.close_connection = True
        handler.wfile.write(start)
        for _ in range(3000):
            handler.wfile.write(b" ")
            time.sleep(0.02)

    return reply


trickle_body = _trickle(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n")
trickle_unsized_body = _trickle(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
trickle_headers = _trickle(b"HTTP/1.1 200 OK\r\nX-Padding: a")


def _flood(start):
    def reply(handler):
        handler.close_connection = True
        handler.wfile.write(start)
        for _ in range(3000):
            handler.wfile.write(b" " * 10**6)

    return reply


huge = _flood(b"HTTP/1.1 200 OK\r\nContent-Length: 3000000000\r\n\r\n")
endless = _flood(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
compressed = Reply(gzip.compress(b" " * 10**6) * 20, headers={"Content-Encoding": "gzip"})

PASSING_FAULTS = [error(429), error(500), error(503), drop, trickle_body, error(200), cut_short]


class RateLimit:
    """`allows()` is true `rate` times a second, counted in one of the ways that providers use."""

    KINDS = ("token bucket", "fixed window", "sliding window", "sliding window that counts refusals")

    def __init__(self, rate, kind="token bucket", burst=None, clock=time.monotonic):
        self._rate, self._kind, self._burst, self._clock = rate, kind, burst or rate, clock
        self._lock = threading.Lock()
        self._tokens, self._last, self._times = self._burst, clock(), []
        self.refusals = 0

    def allows(self):
        with self._lock:
            now = self._clock()
            if self._kind == "token bucket":
                self._tokens = min(self._burst, self._tokens + (now - self._last) * self._rate)
                self._last, allowed = now, self._tokens >= 1
                self._tokens -= allowed
            else:
                start = int(now) if self._kind == "fixed window" else now - 1
                self._times = [each for each in self._times if each >= start]
                allowed = len(self._times) < self._rate
                if allowed or self._kind.endswith("refusals"):
                    self._times.append(now)
            self.refusals += not allowed
            return allowed


def limited(retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Reply({"error": {"message": "Slow down.", "code": "rate_limit_exceeded"}}, 429, headers)
