"""How well and how fast the default checker works: python tests/perf/bench_checker.py PART [CACHE]

PART is `calibrate` (on the tuning half of the articles), `accuracy` (on the other half), `ranks`,
`planted` or `speed`. CACHE is a file that keeps the classifier's outputs between parts.
"""

import json
import random
import shelve
import sys
import tempfile
import time
from pathlib import Path
from threading import Event

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "eval_scripts"))

import numpy as np
import planted
from bench_facts import DATA, in_half, news, plantings, rank_correlation, share
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from newseval.benchmarks.newsroom.rules import work
from newseval.config import Settings
from newseval.models.base import ModelSpec
from newseval.models.classifier import Passages, check_request
from newseval.models.classifier.model import ClassifierModel

SETS = ("ragtruth", "qags_xsum", "summedits_news")
SETTINGS = Settings(Path(tempfile.mkdtemp()))
NAME = SETTINGS.get("models", "default-checker", "model")
CHECKER = ClassifierModel(NAME, ModelSpec(NAME, judge=True), SETTINGS)


def rows_of(name):
    return [*map(json.loads, (DATA / "faithfulness" / f"{name}.jsonl").read_bytes().splitlines())]


class Scorer:
    def __init__(self, cache):
        self.cache, self.classifier = cache, CHECKER.load()

    def log_odds(self, article, answer):
        pairs = [claim.pair for claim in Passages(article).claims(work(answer))]
        missing = [pair for pair in dict.fromkeys(pairs) if repr(pair) not in self.cache]
        self.cache.update(zip(map(repr, missing), self.classifier.log_odds(missing), strict=True))
        return np.array([self.cache[repr(pair)] for pair in pairs])

    def chances(self, article, answer):
        return np.array([*map(CHECKER.profile.calibration.chance, self.log_odds(article, answer))])


def calibrate(scorer):
    """The line under which the product of an answer's sentences' chances best predicts its label."""
    sets = [
        [
            (scorer.log_odds(row["article"], text["text"]), text["supported"])
            for row in rows_of(name)
            if not in_half(row["article"])
            for text in row["texts"]
        ]
        for name in SETS
    ]

    def loss(line):
        chances = (
            [(expit(line[0] * odds + line[1]).prod(), label) for odds, label in answers] for answers in sets
        )
        return sum(
            np.mean([-np.log(1e-9 + (p if label else 1 - p)) for p, label in answers]) for answers in chances
        )

    print("slope {:.2f}, intercept {:.2f}".format(*minimize(loss, [0.5, 1.0]).x))


def accuracy(scorer):
    for name in SETS:
        rows = [row for row in rows_of(name) if in_half(row["article"])]
        scored = [
            [
                (row["article"], text["supported"], scorer.chances(row["article"], text["text"]))
                for text in row["texts"]
            ]
            for row in rows
        ]
        table = [np.array([(label, chances.prod()) for _, label, chances in texts]) for texts in scored]
        draws = np.random.default_rng(0).integers(len(table), size=(1000, len(table)))
        low, high = np.percentile(
            [roc_auc_score(*np.vstack([table[n] for n in draw]).T) for draw in draws], [2.5, 97.5]
        )
        labels, chances = np.vstack(table).T
        flagged = [
            (article, not label) for texts in scored for article, label, found in texts if (found < 0.5).any()
        ]
        print(
            f"{name}: AUC {roc_auc_score(labels, chances):.3f} [{low:.2f}, {high:.2f}] of {len(labels)}; "
            f"mean chance {chances.mean():.2f}, supported {labels.mean():.2f}; "
            f"real among flagged {share(flagged)}",
            flush=True,
        )


def ranks(scorer):
    for name in ("ragtruth", "faithbench", "recent_models"):
        rows = random.Random(0).sample([row for row in rows_of(name) if in_half(row["article"])], 15)
        print(f"{name}: {rank_correlation(rows, lambda *pair: scorer.chances(*pair).prod())}", flush=True)


def planted_errors(scorer):
    articles = random.Random(0).sample(news("en"), 400)
    for error in planted.ERRORS:
        pairs = plantings(error, "en", articles)[:100]
        print(
            f"{error.__name__}: {share((a, (scorer.chances(a, b) < 0.5).any()) for a, b in pairs)}",
            flush=True,
        )


def speed(_):
    """Against a float32 pipeline on every sentence and every chunk of 300 words. Both are loaded first."""
    from transformers import pipeline

    rows = random.Random(0).sample(rows_of("ragtruth"), 6)
    answers = [(row["article"], row["texts"][place]["text"]) for place, row in enumerate(rows)]
    classifier, baseline = (
        CHECKER.load(),
        pipeline("text-classification", NAME, dtype="float32", device="cpu"),
    )
    CHECKER.load = lambda: classifier
    start = time.perf_counter()
    list(CHECKER.generate([check_request(*pair) for pair in answers], Event()))
    middle = time.perf_counter()
    for article, answer in answers:
        words = article.split()
        chunks = [" ".join(words[first : first + 300]) for first in range(0, len(words), 300)]
        pairs = [
            {"text": chunk, "text_pair": claim.text}
            for claim in Passages(article).claims(answer)
            for chunk in chunks
        ]
        baseline(pairs, truncation=True, max_length=512)
    ours, theirs = middle - start, time.perf_counter() - middle
    print(f"{theirs / ours:.1f} times as fast: {ours:.1f} s against {theirs:.1f} s")


if __name__ == "__main__":
    parts = {
        "calibrate": calibrate,
        "accuracy": accuracy,
        "ranks": ranks,
        "planted": planted_errors,
        "speed": speed,
    }
    with shelve.open(sys.argv[2] if sys.argv[2:] else str(SETTINGS.root / "cache")) as kept:
        parts[sys.argv[1]](Scorer(kept))
