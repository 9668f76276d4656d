"""A function mapped over batches on every core, in order, with only a few batches in memory."""

from __future__ import annotations

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

from ....errors import Unfinished

_In = TypeVar("_In")
_Out = TypeVar("_Out")

# So few batches are done before workers could start.
_FEW = 4
# Windows allows no more in one pool.
_MOST_WORKERS = 61


def map_on_all_cores(function: Callable[[_In], _Out], batches: Iterable[_In]) -> Generator[_Out, None, None]:
    """Close the generator to end the workers early."""
    batches = iter(batches)
    first = list(islice(batches, _FEW))
    cores = min(_cores(), _MOST_WORKERS)
    if len(first) < _FEW or cores == 1:
        yield from map(function, chain(first, batches))
        return
    # Forking is unsafe in a process that has threads, as a whole `run` has.
    pool = ProcessPoolExecutor(cores, multiprocessing.get_context("spawn"), _follow_parent)
    waiting: deque[Future[_Out]] = deque()
    try:
        for batch in chain(first, batches):
            with _interrupts_held():
                waiting.append(pool.submit(function, batch))
            if len(waiting) > 2 * cores:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    except BrokenProcessPool as error:
        raise Unfinished(
            "A tokenizing process was ended from outside, perhaps for lack of memory. Run the command again."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A worker started in here inherits the block, so Ctrl-C cannot break into its start-up."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, which closes the pool, and end with it even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
