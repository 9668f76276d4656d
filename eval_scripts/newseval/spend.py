"""Tokens and money: estimated before a run, counted during it, and held to a budget."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from .errors import UserError
from .models.base import Model, Request, Result
from .notices import count


def estimate_tokens(text: str) -> int:
    """About four ASCII characters to a token, and one token for any other character."""
    plain = len(text.encode("ascii", "ignore"))
    return len(text) - plain + (plain + 3) // 4


@dataclass
class Usage:
    """What some calls to one model took, or will take."""

    model: Model
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    estimated: bool = False
    seconds: list[float] = field(default_factory=list)
    """Of each call that was timed."""
    times: list[str] = field(default_factory=list)
    """When the results were journalled, where they are read from a journal."""
    batch: bool = False
    """Calls that are still to come will go in a batch."""
    _cost: float | None = field(default=None, init=False, repr=False)
    _other_cost: float = field(default=0.0, init=False, repr=False)
    """What the calls to come would cost without a batch if `batch` is set, and in one if not."""

    def add(self, request: Request, result: Result | None = None) -> float:
        """Count one call, by estimate where there is no result or it reports no usage. Gives its price."""
        self.calls += 1
        if result and result.outcome != "ok" and not result.text and result.input_tokens is None:
            return 0.0
        if result and result.seconds is not None:
            self.seconds.append(result.seconds)
        sent, received = (result.input_tokens, result.output_tokens) if result else (None, None)
        self.estimated |= sent is None or received is None
        if sent is None:
            sent = estimate_tokens((request.system or "") + request.prompt)
        if received is None:
            expected = min(
                request.expected_tokens, request.sampling.max_new_tokens or request.expected_tokens
            )
            received = estimate_tokens(result.reasoning + result.text) if result else expected
        self.input_tokens += sent
        self.output_tokens += received
        return self._charge(sent, received, result)

    def _charge(self, sent: int, received: int, result: Result | None) -> float:
        if not (price := self.model.price):
            return 0.0
        if result:
            cached = (result.cache_read_tokens or 0, result.cache_write_tokens or 0)
            amount = price._of_call(sent, received, *cached, bool(result.batch))
        else:
            written = sent if price.cached_from is not None and sent >= price.cached_from else 0
            amount = price._of_call(sent, received, 0, written, self.batch)
            self._other_cost += price._of_call(sent, received, 0, written, not self.batch)
        self._cost = (self._cost or 0.0) + amount
        return amount

    @property
    def cost(self) -> float | None:
        if not (price := self.model.price):
            return None
        return (
            price.of(self.input_tokens, self.output_tokens) if self._cost is None else round(self._cost, 12)
        )

    @property
    def latency(self) -> dict[str, float] | None:
        """The median and the 95th percentile (nearest rank) of the timed calls, in seconds."""
        if not self.seconds:
            return None
        ordered, calls = sorted(self.seconds), len(self.seconds)
        median = (ordered[(calls - 1) // 2] + ordered[calls // 2]) / 2
        return {"median": round(median, 4), "p95": ordered[math.ceil(calls * 95 / 100) - 1], "calls": calls}

    def as_json(self) -> dict[str, Any]:
        times = sorted(set(self.times), key=lambda time: datetime.fromisoformat(time).timestamp())
        return {
            "calls": self.calls,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cost": self.cost,
            "currency": self.model.price.currency if self.model.price else None,
            "local": self.model.local,
            "latency": self.latency,
            "answered": [times[0], times[-1]] if times else None,
        }

    def __str__(self) -> str:
        if not self.calls:
            return "0 calls"
        about = "about " if self.estimated else ""
        tokens = f"{about}{self.input_tokens:,} tokens in and {self.output_tokens:,} out"
        if price := self.model.price:
            cost = f"{about}{self.cost:.4f} {price.currency} at the prices of {price.date}"
            if self._other_cost and price.batch is not None:
                cost += f" ({self._other_cost:.4f} {'without' if self.batch else 'with'} --batch)"
        else:
            cost = "no charge" if self.model.local else "price unknown"
        took = self.latency
        speed = f"; median {took['median']:.2f} s, 95th percentile {took['p95']:.2f} s" if took else ""
        return f"{count(self.calls, 'call')}, {tokens}, {cost}{speed}"


class Budget:
    """What one command may spend, in each currency that it pays in."""

    def __init__(self, limit: float | None = None) -> None:
        self.limit = limit
        self._spent: dict[str, float] = defaultdict(float)
        self._paid: dict[str, tuple[float, float]] = {}
        """By model id, what its calls have cost, and what they were estimated to."""

    def check(self, model: Model) -> None:
        if self.limit is not None and not model.local and model.price is None:
            raise UserError(
                f"--max_cost needs the price of {model.id}, which is unknown. "
                "Add it to config/eval_config.json (see docs/providers.md), or use --limit."
            )

    def covers(self, model: Model, requests: Collection[Request]) -> int:
        """How many of these requests, from the first, what is left should pay for."""
        if self.limit is None or model.price is None:
            return len(requests)
        if model.id not in self._paid:
            # An estimate can be far out, so one call goes ahead to show what a call really costs.
            return min(len(requests), 1) if self.allows(model, 0) else 0
        real, estimated = self._paid[model.id]
        correction = real / estimated if estimated else 1.0
        usage = Usage(model)
        for request in requests:
            usage.add(request)
            if not self.allows(model, (usage.cost or 0.0) * correction):
                return usage.calls - 1
        return usage.calls

    def pay(self, model: Model, request: Request, amount: float) -> None:
        if self.limit is None or model.price is None:
            return
        self._spent[model.price.currency] += amount
        real, estimated = self._paid.get(model.id, (0.0, 0.0))
        self._paid[model.id] = (real + amount, estimated + (Usage(model).add(request) if amount else 0.0))

    def allows(self, model: Model, amount: float) -> bool:
        if self.limit is None or model.price is None:
            return True
        return self._spent[model.price.currency] + amount < self.limit
