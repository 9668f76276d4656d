"""The benchmarks that `--benchmark` can name. Each loads only when it is used."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..settings import Settings
    from .base import Benchmark, Options

BENCHMARKS = {
    "newsbench": "newsbench.benchmark:NewsBench",
    "alignbench": "alignbench:AlignBench",
    "daily-oracle": "daily_oracle.benchmark:DailyOracle",
    "newsroom": "newsroom._benchmark:Newsroom",
}


def open_benchmark(name: str, settings: Settings, options: Options) -> Benchmark:
    """`name` is one of BENCHMARKS."""
    module, kind = BENCHMARKS[name].split(":")
    return getattr(import_module(f"{__name__}.{module}"), kind)(settings, options)


def _built_in(name: str) -> str | None:
    """The benchmark that a name stands for, in any case and with either dash."""
    name = name.lower().replace("_", "-")
    return name if name in BENCHMARKS else None
