"""How far a judge agrees with people, and a judged mean corrected by their labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean
from typing import Any

from .stats import Estimate, Scale

FEWEST_LABELS = 20
_LONGEST_KAPPA_SCALE = 5


def agree(judge: Sequence[float], human: Sequence[float], scale: Scale) -> dict[str, Any]:
    """Exact agreement, the measure that fits the scale, and the bias: above 0 the judge is the kinder."""
    steps = int(scale.high - scale.low) + 1
    measure = "kappa" if scale.binary else "weighted_kappa" if steps <= _LONGEST_KAPPA_SCALE else "spearman"
    figures = {"labels": len(human), "too_few": len(human) < FEWEST_LABELS, "measure": measure}
    if figures["too_few"]:
        return figures | {"exact": None, "value": None, "bias": None, "reason": "too few"}
    figures["exact"] = fmean(one == other for one, other in zip(judge, human, strict=True))
    figures["bias"] = fmean(judge) - fmean(human)
    if len({*judge, *human}) == 1 or (measure == "spearman" and 1 in (len(set(judge)), len(set(human)))):
        return figures | {"value": None, "reason": "undefined: the scores do not vary"}
    if measure == "spearman":
        from scipy.stats import spearmanr

        return figures | {"value": float(spearmanr(judge, human).statistic)}
    from sklearn.metrics import cohen_kappa_score

    points = list(range(int(scale.low), int(scale.high) + 1))
    kappa = cohen_kappa_score([*map(int, judge)], [*map(int, human)], labels=points, weights="quadratic")
    return figures | {"value": float(kappa)}


@dataclass(frozen=True)
class Sample:
    weight: float
    """The item's share of the headline. The shares add up to 1."""
    judge: float
    human: float | None
    stratum: Hashable = None
    """Items of one stratum had the same chance of being labelled."""


def corrected_mean(samples: Sequence[Sample], scale: Scale) -> Estimate | None:
    """What people would score, by prediction-powered inference with power tuning.

    PPI++ (Angelopoulos et al., 2023), with the labelled items among the judged ones: `power` times
    the judge's mean over all items, plus the labelled items' mean of `human - power * judge`.
    None where a stratum has no label.
    """
    import numpy as np
    from scipy.special import stdtrit

    strata: dict[Hashable, list[Sample]] = defaultdict(list)
    for sample in samples:
        strata[sample.stratum].append(sample)
    stands_for, spread, means = [], [], np.zeros(2)
    for members in strata.values():
        labelled = np.array(
            [(each.weight, each.judge, each.human) for each in members if each.human is not None]
        )
        if not len(labelled):
            return None
        weights, scores = labelled[:, 0] / labelled[:, 0].sum(), labelled[:, 1:]
        share = sum(each.weight for each in members)
        stands_for.append(share * weights)
        spread.append(scores - weights @ scores)
        means += share * (weights @ scores)
    weight, (judge, human) = np.concatenate(stands_for), np.concatenate(spread).T
    judge_on_labelled, human_on_labelled = means
    freedom = len(weight) - len(strata) - 1
    if freedom < 1:
        return None

    all_weights, all_judge = np.array([(each.weight, each.judge) for each in samples]).T
    judge_mean = all_weights @ all_judge
    variation = weight**2 @ judge**2
    # The power that makes the interval narrowest. At 0 the judge is ignored; at 1 it is trusted.
    power = float(np.clip(weight**2 @ (judge * human) / variation, 0, 1)) if variation > 1e-18 else 0.0
    value = float(
        np.clip(human_on_labelled + power * (judge_mean - judge_on_labelled), scale.low, scale.high)
    )

    residual = human - power * judge
    # A few labels often miss a rare disagreement, so one is allowed for: a flip, or a quarter-scale.
    unseen = ((scale.high - scale.low) * (1 if scale.binary else 0.25)) ** 2 * np.mean(weight**2)
    variance = (weight**2 @ residual**2 + unseen) * len(weight) / freedom
    variance += power**2 * (all_weights**2 @ (all_judge - judge_mean) ** 2)
    variance += 2 * power * max(weight @ (judge * residual), 0) * (all_weights @ all_weights)
    margin = float(stdtrit(min(freedom, 1 / (weight @ weight)), 0.975)) * sqrt(variance)
    return Estimate(value, max(value - margin, scale.low), min(value + margin, scale.high), len(weight))
