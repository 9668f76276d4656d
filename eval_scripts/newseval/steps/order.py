"""The one seeded order from which `--limit` takes its items."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from ..benchmarks.base import Benchmark
from ..benchmarks.records import Item, digest


def limited(benchmark: Benchmark, items: Sequence[Item]) -> list[int]:
    """The places of the items within the limit, in the file's order.

    The order takes one item from each group in turn, and depends on the items' content alone. So a
    larger limit only adds items, and two models with one limit get the same ones.
    """
    limit = benchmark.options.limit
    if limit is None:
        return list(range(len(items)))
    strata = [benchmark.strata(item) for item in items]

    def spread(places: list[int], path: tuple[str, ...]) -> list[int]:
        if len(path) == len(strata[places[0]]):
            return sorted(places, key=lambda place: benchmark.item_id(items[place]))
        groups = defaultdict(list)
        for place in places:
            groups[strata[place][: len(path) + 1]].append(place)
        turns = zip_longest(
            *(spread(groups[group], group) for group in sorted(groups, key=lambda g: digest(*g)))
        )
        return [place for turn in turns for place in turn if place is not None]

    return sorted(spread(list(range(len(items))), ())[:limit]) if items else []
