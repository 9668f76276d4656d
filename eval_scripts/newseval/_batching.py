"""Asking through a batch service, so that no crash pays twice.

A file is uploaded, which is free. Then the intent is journalled, the batch is made, and its id is journalled.
An intent without an id is looked for among the provider's batches before anything is submitted again.
"""

from __future__ import annotations

import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

from .errors import UserError
from .journal import Journal, Source, _Submission
from .models.base import Model, Request, Result
from .notices import count, notice
from .spend import Budget, Usage

if TYPE_CHECKING:
    from .models.api._batch_service import Batch, BatchService

_SUBMISSIONS = 3
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 60.0


def affordable(requests: Mapping[str, Request], model: Model, budget: Budget) -> dict[str, Request]:
    """No call can go ahead to show the real price, so the budget goes by the estimate."""
    usage, kept = Usage(model, batch=True), dict[str, Request]()
    for key, request in requests.items():
        usage.add(request)
        if not budget.allows(model, usage.cost or 0.0):
            notice(f"--max_cost {budget.limit:g} leaves out {count(len(requests) - len(kept), 'request')}.")
            break
        kept[key] = request
    return kept


class Batching:
    """One model's batches in one journal. `take` journals a result."""

    def __init__(
        self,
        service: BatchService,
        journal: Journal,
        source: Source,
        take: Callable[[str, Result], None],
        fresh: bool,
    ) -> None:
        self._service, self._journal, self._source, self._take = service, journal, source, take
        self._fresh, self._most = fresh, service.limits.requests
        self._queue_is_short = False
        self._tries: Counter[str] = Counter()
        self._settled: set[str] = set()
        self._said: dict[str, tuple[str, int]] = {}

    def run(self, wanted: Mapping[str, Request], wait: bool) -> None:
        """Collect what has ended, and submit what is wanted and not under way."""
        pause = _FIRST_PAUSE
        while True:
            for submission in self._journal._open_batches(self._source):
                self._look_at(submission)
            busy = self._journal._under_way(self._source) | self._settled
            due = {
                key: request
                for key, request in wanted.items()
                if key not in busy and self._tries[key] < _SUBMISSIONS
            }
            submitted = False
            for part in self._parts(due):
                if not (self._queue_is_short and self._journal._open_batches(self._source)):
                    self._submit(part, due)
                    submitted = True
            if not (wait and self._journal._open_batches(self._source)):
                return
            time.sleep(pause := _FIRST_PAUSE if submitted else min(1.5 * pause, _LONGEST_PAUSE))

    def tell_what_is_left(self, wanted: Mapping[str, Request]) -> None:
        if under_way := self._journal._under_way(self._source):
            notice(f"{count(len(under_way), 'request')} still in a batch. Run the same command later.")
        ended = (self._journal.entries.get(key) for key in wanted if key not in under_way)
        if causes := [each.result.cause for each in ended if each and each.result.outcome == "failed"]:
            notice(
                f"{count(len(causes), 'request')} failed (the first: {causes[0]}). Run the same command "
                "again to ask for those alone."
            )

    def _parts(self, due: Mapping[str, Request]) -> Iterator[dict[str, bytes]]:
        """The lines of each file: one kind of request, within the provider's limits."""
        kinds = defaultdict(list)
        for key, request in due.items():
            kinds[request.raw, request.scale].append(key)
        for keys in kinds.values():
            part: dict[str, bytes] = {}
            size = 0
            for key in keys:
                line = self._service.line(key, due[key])
                if part and (
                    len(part) == self._most or size + len(line) > self._service.limits.megabytes * 1e6
                ):
                    yield part
                    part, size = {}, 0
                part[key], size = line, size + len(line)
            yield part

    def _submit(self, part: dict[str, bytes], requests: Mapping[str, Request]) -> None:
        from .models.api._batch_service import Refused

        like, intent = requests[next(iter(part))], uuid.uuid4().hex
        file = self._service.upload(b"".join(part.values()))
        self._journal._note_batch(
            intent, source=vars(self._source), file=file, keys=[*part], raw=like.raw, scale=like.scale
        )
        try:
            batch = self._service.create(file, like, intent)
        except Refused:
            self._journal._note_batch(intent, ended=True)
            raise
        self._journal._note_batch(intent, id=batch.id)
        notice(
            f"Submitted {count(len(part), 'request')} as the batch {batch.id}, which can take a day. "
            "You can stop this command, and run it again later."
        )

    def _look_at(self, submission: _Submission) -> None:
        from .models.api._batch_service import Refused

        try:
            batch = self._service.get(submission.id) if submission.id else self._service.find(submission.file)
            if batch and not submission.id:
                self._journal._note_batch(submission.intent, id=batch.id)
            if batch and not batch.final:
                return self._tell(batch, submission)
            if batch and not batch.rejected:
                self._collect(batch, submission)
        except Refused as error:
            if error.status != 404:
                raise
            if not self._fresh:
                raise UserError(
                    f"{self._source.endpoint} does not have the batch {submission.id}, or "
                    "its results. Use the "
                    "key that submitted it. If it is gone, --fresh gives it up and asks again."
                ) from None
            batch = None
        self._journal._note_batch(submission.intent, ended=True)
        if batch and batch.rejected:
            if len(submission.keys) == 1 or all(
                each.get("code") != "token_limit_exceeded" for each in batch.errors
            ):
                raise self._service.rejection(batch)
            notice(f"The batch {batch.id} exceeds the account's queue, so smaller ones go one by one.")
            self._queue_is_short = True
            self._most = min(self._most, len(submission.keys) // 2)

    def _collect(self, batch: Batch, submission: _Submission) -> None:
        left = set(submission.keys)
        self._tries.update(left)
        like = Request("", raw=submission.raw, scale=tuple(submission.scale))
        for key, result, passing in self._service.results(batch, like):
            if key in left:
                left.remove(key)
                self._keep(key, result)
                self._settled |= set() if passing else {key}
        for key in left:
            self._keep(
                key, Result("failed", cause=f"the batch ended as {batch.status} without it", batch=batch.id)
            )
        if batch.status == "cancelled":
            # Someone wanted it stopped.
            self._settled |= set(submission.keys)

    def _keep(self, key: str, result: Result) -> None:
        """Unless a command that was killed has done so, or a failure would displace an answer."""
        held = self._journal.entries.get(key)
        if held and (
            held.result.batch == result.batch or (result.outcome == "failed" != held.result.outcome)
        ):
            return
        self._take(key, result)

    def _tell(self, batch: Batch, submission: _Submission) -> None:
        if self._said.get(batch.id) != (batch.status, batch.done):
            self._said[batch.id] = batch.status, batch.done
            notice(
                f"The batch {batch.id} is {batch.status}: {batch.done:,} of {len(submission.keys):,} done."
            )
