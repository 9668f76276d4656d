"""Pairs of made-up models on NewsBench's cells. For the docs' table: python tests/report_simulation.py"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "eval_scripts"))

from newseval.comparison.leaderboards import LEVEL, paired_difference
from newseval.stats import BINARY, Scale

WRITING = Scale(0.75, 2.5)
# The number of items in each cell of the official set, in full and under --limit 100.
DESIGNS = {
    "JWP-SAQS": (WRITING, [78, 80, 80, 80, 80], [5, 5, 5, 5, 5]),
    "JWP-MCQs": (BINARY, [39, 40, 40, 40, 41], [5, 5, 5, 5, 5]),
    "SA-SAQS": (
        BINARY,
        [4, 8, 12, *[13] * 7, *[14] * 5, *[15] * 6, *[16] * 9],
        [1] * 25,
    ),
    "SA-MCQs": (BINARY, [47, 47, 51, 52, 53], [5, 5, 5, 5, 5]),
}


def _scores(chance, scale, quality):
    met = chance.random(quality.shape) < quality
    # In writing, three facets are near their ceiling of 3, and one is met or not.
    return 1.0 * met if scale.binary else (6 + chance.binomial(3, 0.7 + 0.3 * quality) + met) / 4


def simulate(scale, sizes, lead=0.0, alike=0.5, trials=1000, seed=0):
    """The share of comparisons called significant, and the share of intervals that hold the truth.

    Cells differ in how hard they are. On a share `alike` of the items the models get the same score;
    on the rest they are drawn apart, with the first one's chance of a good answer higher by `lead`.
    """
    chance = np.random.default_rng(seed)
    quality = np.tile(chance.uniform(0.5, 0.98, len(sizes)).repeat(sizes), (trials, 1))
    gaps = _scores(chance, scale, quality) - _scores(chance, scale, quality - lead)
    gaps[chance.random(gaps.shape) < alike] = 0
    truth = (1 - alike) * lead * (1 if scale.binary else (3 * 0.3 + 1) / 4)
    significant = covered = 0
    for cells in zip(*(cell.tolist() for cell in np.split(gaps, np.cumsum(sizes)[:-1], 1)), strict=True):
        result = paired_difference(dict(enumerate(cells)), scale)
        significant += result.p < LEVEL
        covered += result.low <= truth <= result.high
    return significant / trials, covered / trials


if __name__ == "__main__":
    print("| Headline | Items | Equal: significant | Equal: covered | Unequal: covered | Unequal: found |")
    print("|---|---|---|---|---|---|")
    for name, (scale, *designs) in DESIGNS.items():
        for sizes in designs:
            equal = [simulate(scale, sizes, 0, alike) for alike in (0, 0.5, 0.9)]
            unequal = [simulate(scale, sizes, 0.2, alike) for alike in (0, 0.5, 0.9)]
            figures = max(equal)[0], min(c for _, c in equal), min(c for _, c in unequal), unequal[1][0]
            print(f"| {name} | {sum(sizes)} | {' | '.join(f'{figure:.1%}' for figure in figures)} |")
