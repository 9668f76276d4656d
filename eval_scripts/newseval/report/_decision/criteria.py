"""What the user asks of a model: `--by`, `--require`, `--max_drop` and `--prefer`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from ...benchmarks.records import Headline
from ...errors import UserError

COST = "cost_per_1000"
FIGURES = ("latency_median", "latency_p95", COST)
"""What a requirement can name beside a headline. Each is an attribute of `Entry`."""

_REQUIREMENT = re.compile(
    r"(?P<name>.+?)\s*(?P<sign>[<>]=?|[≤≥]|=[<>])\s*(?P<symbol>[$¥]?)(?P<number>\d+(?:\.\d*)?|\.\d+)\s*"
    r"(?P<unit>%|[a-z]*)",
    re.IGNORECASE,
)
_CURRENCIES = {"$": "USD", "¥": "CNY"}
_FACTORS = {"": 1, "%": 100, "s": 1, "ms": 1000}


@dataclass(frozen=True)
class Requirement:
    name: str
    at_least: bool
    limit: float
    strict: bool = False
    currency: str | None = None

    @classmethod
    def parse(cls, text: str) -> Requirement:
        match = _REQUIREMENT.fullmatch(unicodedata.normalize("NFKC", text).strip().strip("'\"“”‘’"))
        if not match or re.search("[<>≤≥]", match["name"]):
            raise UserError(
                f'--require {text}: give one name, >= or <=, and a number, as in --require "facts>=0.95". '
                "Keep the quotes, or the shell takes > for a file."
            )
        name, sign, unit = match["name"], match["sign"], match["unit"].lower()
        name, currency = name.lower() if name.lower() in FIGURES else name, None
        if name == COST and len(unit) in (0, 3):
            currency, unit = unit.upper() or _CURRENCIES.get(match["symbol"]), ""
        elif match["symbol"] or unit not in (("", "s", "ms") if name.startswith("latency_") else ("", "%")):
            raise UserError(f"--require {text}: that is no unit of {name}. Give the number alone.")
        limit = float(match["number"]) / _FACTORS[unit]
        return cls(name, ">" in sign or sign == "≥", limit, sign in "<>", currency)

    def holds(self, value: float) -> bool:
        return not self.strict if value == self.limit else (value > self.limit) == self.at_least

    def __str__(self) -> str:
        sign = (">" if self.at_least else "<") + ("" if self.strict else "=")
        return f"{self.name}{sign}{self.limit:g} {self.currency or ''}".rstrip()


@dataclass(frozen=True)
class Criteria:
    by: Sequence[str] = ()
    require: Sequence[Requirement] = ()
    max_drop: float = 0.05
    """A share of each headline's scale."""
    prefer: Literal["cost", "speed"] = "cost"

    def names(self, headline: Headline) -> bool:
        return any(is_called(headline, name) for name in self.by)

    def margin(self, headline: Headline) -> float:
        return self.max_drop * (headline.scale.high - headline.scale.low)

    def check(self, headlines: Iterable[Headline]) -> None:
        """Every name must be one of these headlines', and every limit on its scale."""
        headlines = list(headlines)
        known = ", ".join(dict.fromkeys(each.key for each in headlines))
        for name in self.by:
            if not any(is_called(each, name) for each in headlines):
                raise UserError(
                    f"--by {name} is no headline of these runs. Give --by once for each of: {known}."
                )
        for each in self.require:
            scales = [headline.scale for headline in headlines if is_called(headline, each.name)]
            if not scales and each.name not in FIGURES:
                raise UserError(
                    f"--require {each}: these runs have no {each.name}. "
                    f"They have: {known}, {', '.join(FIGURES)}."
                )
            if scale := next((one for one in scales if not one.low <= each.limit <= one.high), None):
                raise UserError(
                    f"--require {each}: {each.name} runs from {scale.low:g} to {scale.high:g}. "
                    "Give a number between those."
                )


def is_called(headline: Headline, name: str) -> bool:
    return name.strip().casefold() in (
        each.casefold() for each in (headline.key, headline.title, headline.title_zh)
    )
