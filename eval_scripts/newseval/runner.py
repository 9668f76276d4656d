"""Makes asking safe: each result is journalled as it arrives, and only what is missing is asked."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from threading import Event
from typing import TypeVar

from ._batching import Batching, affordable
from .errors import Unfinished, UserError
from .journal import Journal, Source
from .models import candidates, canonical_name
from .models._keys import Keys, reread
from .models.base import Model, ModelSpec, ModelUnavailable, Request, Result
from .notices import count, notice, notice_once
from .progress import Progress
from .settings import Settings
from .spend import Budget, Usage

T = TypeVar("T")


@dataclass(frozen=True)
class Policy:
    """What holds for all the asking in one command."""

    fresh: bool = False
    budget: Budget = field(default_factory=Budget)
    batch: bool = False
    """Ask through the provider's batch service."""
    wait: bool = True
    """For the batches to end."""


def unfinished(result: Result | None) -> bool:
    """Whether running the command again could give this request a result."""
    return result is None or result.outcome == "failed"


class Runner:
    """One named model and one journal."""

    def __init__(self, spec: ModelSpec, settings: Settings, journal: Journal, policy: Policy) -> None:
        self._spec, self._journal, self._policy = spec, journal, policy
        self._name = f"{'judge' if spec.judge else 'model'}:{canonical_name(spec.name, settings)}"
        self._choices = candidates(spec, settings)
        self._several = len(self._choices) > 1
        last = journal.sources.get(self._name)
        pinned = [model for model in self._choices if last and model.id == last.id]
        self._pinned = bool(pinned) and not policy.fresh
        if self._pinned and last:
            self._choices = pinned
            self.model._continue_from(last.endpoint)
        self._hashes: Keys | None = None
        self._known_keys: dict[Request, str] = {}
        self._misread: set[str] = set()
        self._stale: list[str] = []
        self._renewed: set[str] = set()
        self._until: Callable[[Request, Result], bool] | None = None
        self._enough = False
        self.received = 0
        """How many results this runner has journalled."""

    @property
    def model(self) -> Model:
        """The first of the name's ids that is not known to be gone."""
        return self._choices[0]

    @property
    def has_results(self) -> bool:
        """Whether the journal holds any from this name."""
        return self._name in self._journal.sources

    def saved(self, requests: Sequence[Request]) -> list[Result | None]:
        """What the journal holds for each request. Calls nothing."""
        entries = [self._journal.entries.get(key) for key in self._keys(requests)]
        return [entry.result if entry else None for entry in entries]

    def plan(self, requests: Sequence[Request]) -> Usage:
        """What `ask` would still have to pay for. Calls nothing."""
        return self._estimate(self._unsent(self._pending(requests, self._keys(requests))).values())

    def check(self) -> None:
        """Raise for a missing key, package or price, before anything is loaded or paid for."""
        self._with_fallback(lambda: self.model.check())
        self._policy.budget.check(self.model)
        if self._in_batches:
            self.model._batch_service()
        elif self._policy.batch:
            notice_once(f"{self.model.id} runs on this machine, so --batch changes nothing for it.")

    def ask(
        self, requests: Sequence[Request], doing: str, until: Callable[[Request, Result], bool] | None = None
    ) -> list[Result | None]:
        """A result for each request, in order; None where the budget ran out first.

        `until` sees each new result. Once it says True, nothing new starts, and the rest are None too.
        """
        self._until, self._enough = until, False
        self._with_fallback(lambda: self._ask(requests, doing))
        keys = self._keys(requests)
        stale = set(keys) - self._renewed if self._policy.fresh else set()
        return [None if key in stale else each for key, each in zip(keys, self.saved(requests), strict=True)]

    def usage(self, requests: Sequence[Request]) -> Usage:
        """What the saved results of these requests took, whenever they were asked."""
        usage = Usage(self.model)
        for key, request in dict(zip(self._keys(requests), requests, strict=True)).items():
            if entry := self._journal.entries.get(key):
                usage.add(request, entry.result)
                if not unfinished(entry.result):
                    usage.times.append(entry.time)
        return usage

    @property
    def _in_batches(self) -> bool:
        return self._policy.batch and not self.model.local

    @property
    def _source(self) -> Source:
        return Source(self._name, self.model.id, self.model.endpoint)

    def _unsent(self, pending: dict[str, Request]) -> dict[str, Request]:
        under_way = self._journal._under_way(self._source)
        return {key: request for key, request in pending.items() if key not in under_way}

    def _with_fallback(self, action: Callable[[], T]) -> T:
        while True:
            try:
                return action()
            except ModelUnavailable as error:
                if self._pinned and self._several:
                    raise UserError(
                        f"{error}\nThis run's results came from {self.model.id}, and a run never mixes "
                        "models. They are kept; pass --fresh to ask the next model for everything."
                    ) from None
                if len(self._choices) == 1:
                    raise
                gone = self._choices.pop(0)
                notice_once(f"{gone.id} is not available, so {self._spec.name} means {self.model.id}.")

    def _keys(self, requests: Sequence[Request]) -> list[str]:
        def keys() -> list[str]:
            if not self._hashes or self._hashes.model is not self.model:
                self._hashes, self._known_keys = self._as_made(requests), {}
                self._choices[0] = self._hashes.model
            return [self._known_keys.get(request) or self._key(self._hashes, request) for request in requests]

        return self._with_fallback(keys) if requests else []

    def _as_made(self, requests: Sequence[Request]) -> Keys:
        """A run that was made before a rule of its provider was corrected goes on as it was made."""
        current, entries = Keys(self.model), self._journal.entries

        def begun(hashes: Keys) -> bool:
            return any(
                key in entries and not unfinished(entries[key].result) for key in map(hashes.of, requests)
            )

        earlier = self.model._as_first_released() if entries and not self._policy.fresh else None
        if not earlier or begun(current) or not begun(Keys(earlier)):
            return current
        notice_once(
            f"What is sent to {earlier.id} about thinking has been corrected since this run was made. "
            "The run goes on as it was; --fresh asks for all of it the new way."
        )
        return Keys(earlier)

    def _key(self, hashes: Keys, request: Request) -> str:
        """Its stored result is read by today's rules. The file stays as it is."""
        key = self._known_keys[request] = hashes.of(request)
        if entry := self._journal.entries.get(key):
            result = reread(self.model, request, entry.result)
            if unfinished(result) and not unfinished(entry.result):
                self._misread.add(key)
            if result is not entry.result:
                self._journal.entries[key] = replace(entry, result=result)
        return key

    def _pending(self, requests: Sequence[Request], keys: list[str]) -> dict[str, Request]:
        def wanted(key: str) -> bool:
            entry = self._journal.entries.get(key)
            if entry is None or (self._policy.fresh and key not in self._renewed):
                return True
            # A local model measures an overlong prompt for free, and its window may have grown.
            return unfinished(entry.result) or (entry.result.outcome == "too_long" and self.model.local)

        return {key: request for key, request in zip(keys, requests, strict=True) if wanted(key)}

    def _ask(self, requests: Sequence[Request], doing: str) -> None:
        keys = self._keys(requests)
        pending = self._pending(requests, keys)
        model = self.model
        if pending:
            model.check()
            self._policy.budget.check(model)
        reused = [self._journal.entries[key] for key in set(keys) - set(pending)]
        if times := sorted(entry.time[:16] for entry in reused):
            when = " to ".join(dict.fromkeys([times[0], times[-1]])).replace("T", " ")
            notice(f"{doing}: reused {count(len(times), 'result')} of {model.id} from {when}.")
            if others := sorted({entry.endpoint for entry in reused} - {model.endpoint}):
                notice_once(
                    f"Results from {', '.join(others)} are among them, and this is {model.endpoint}. "
                    "If that was another model, pass --fresh."
                )
        if misread := [request for key, request in pending.items() if key in self._misread]:
            notice(
                f"{doing}: an earlier release took {count(len(misread), 'failed request')} for answered"
                f"{self._quote(misread, 'Asking again costs')}."
            )
        if elsewhere := {
            each.source["endpoint"]
            for each in self._journal._batches.values()
            if each.source["id"] == model.id
        } - {model.endpoint}:
            notice_once(
                f"Warning: a batch at {', '.join(sorted(elsewhere))} is not collected. Run "
                "that command again."
            )
        if unsent := self._unsent(pending):
            quote = self._quote(list(unsent.values()), "That costs")
            notice(f"{doing}: {count(len(unsent), 'request')} to {model.id}{quote}.")
        if self._journal._open_batches(self._source) or (pending and self._in_batches):
            self._collect_batches(pending, doing)
            pending = {} if self._in_batches else self._unsent(self._pending(requests, keys))
        if pending:
            self._collect(pending, doing)
        self._warn_of_reasoning(requests, keys)

    def _quote(self, requests: Sequence[Request], words: str) -> str:
        price = self.model.price
        return f". {words} about {self._estimate(requests).cost:.4f} {price.currency}" if price else ""

    def _estimate(self, requests: Iterable[Request]) -> Usage:
        usage = Usage(self.model, batch=self._in_batches)
        for request in requests:
            usage.add(request)
        return usage

    def _warn_of_reasoning(self, requests: Sequence[Request], keys: list[str]) -> None:
        entries = self._journal.entries
        reasoned = [key for key in set(keys) if key in entries and entries[key].result.reasoning]
        if reasoned and not self.model.classifier and self.model.sent(requests[0]).get("thinking") is False:
            notice_once(
                f"Warning: thinking is off, but {self.model.id} reasoned in {len(reasoned):,} of its "
                "replies. The reasoning is kept apart, but spends the cap. The model or its server ignores "
                'the switch: set its "thinking" in the config (see docs/providers.md), or turn thinking on.'
            )

    def _collect(self, pending: dict[str, Request], doing: str) -> None:
        """Without a budget this is one round. With one, each round starts what it still covers."""
        budget, left = self._policy.budget, dict(pending)
        self._stale = list(pending) if self._policy.fresh else []
        with closing(Progress(doing, len(pending), self.model)) as progress:
            while size := budget.covers(self.model, left.values()):
                before = len(left)
                try:
                    self._round(list(islice(left, size)), left, progress)
                except UserError as error:
                    if type(error) is UserError and before < len(pending):
                        raise Unfinished(str(error)) from None
                    raise
                if len(left) == before or self._enough:
                    break
        again = "the command again without --fresh" if self._renewed else "the same command again"
        if progress.failed:
            notice(
                f"{count(progress.failed, 'request')} failed (the first: {progress.first_cause}). "
                f"Run {again} to ask for those alone."
            )
        if left and budget.limit is not None and not self._enough:
            notice(f"Stopped at --max_cost {budget.limit:g} with {len(left):,} left. Run {again} to go on.")

    def _collect_batches(self, pending: dict[str, Request], doing: str) -> None:
        """Without `--batch` too, a batch that is under way is collected, and never asked for beside."""
        budget, source = self._policy.budget, self._source
        self.model._prepare(list(pending.values()))
        self._stale = list(pending) if self._policy.fresh else []
        wanted = affordable(pending, self.model, budget) if self._in_batches else {}
        with closing(Progress(doing, len(pending), self.model)) as progress:

            def take(key: str, result: Result) -> None:
                self._record(key, source, result)
                request = pending.get(key, Request(""))
                budget.pay(self.model, request, progress.add(request, result))

            batching = Batching(self.model._batch_service(), self._journal, source, take, self._policy.fresh)
            batching.run(wanted, self._in_batches and self._policy.wait)
        batching.tell_what_is_left(wanted)

    def _round(self, keys: list[str], left: dict[str, Request], progress: Progress) -> None:
        model, budget, source = self.model, self._policy.budget, self._source
        requests, stop = [left[key] for key in keys], Event()
        left_at_the_end = len(left) - len(keys)

        def take(index: int, result: Result) -> None:
            self._record(keys[index], source, result)
            del left[keys[index]]
            budget.pay(model, requests[index], progress.add(requests[index], result))
            # A worker may have one request in flight and one result on its way here.
            under_way = min(2 * self._spec.workers, len(left) - left_at_the_end)
            if self._until and self._until(requests[index], result):
                self._enough = True
            if self._enough or not budget.allows(model, under_way * progress.mean_cost):
                stop.set()

        finished = None
        with closing(model.generate(requests, stop)) as results:
            try:
                for finished in results:
                    take(*finished)
            except KeyboardInterrupt as interrupt:
                # Where Ctrl-C struck here and not in the model, that may still hold finished results.
                if finished and keys[finished[0]] in left:
                    take(*finished)
                take(*results.throw(interrupt))
                for finished in results:
                    take(*finished)
                raise

    def _record(self, key: str, source: Source, result: Result) -> None:
        if result.outcome != "failed":
            # Not before a first success, so that --fresh with a bad key hides nothing.
            self._journal.supersede(self._stale)
            self._renewed.update(self._stale)
            self._stale, self._pinned = [], True
        if not (self._stale and key in self._journal.entries):
            self._journal.add(key, source, result)
            self.received += 1
