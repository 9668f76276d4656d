"""How well the newsroom's rules work: python tests/perf/bench_facts.py [tuning]

The rules were tuned on one half of the articles, chosen by a hash. This reports on the other half.
"""

import hashlib
import json
import random
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "eval_scripts"))

import numpy as np
import planted
from planted import plantings
from scipy.stats import spearmanr

from archive import breaches
from newseval.benchmarks.newsroom.rules import work
from newseval.benchmarks.newsroom.rules.facts import invented
from newseval.stats import BINARY, estimate

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
TUNING = "tuning" in sys.argv


def in_half(article):
    return (hashlib.sha256(article.encode()).digest()[0] % 2 == 0) == TUNING


def news(language):
    return [(text, title) for text, title in planted.news(DATA, language) if in_half(text)]


def labelled(name):
    lines = (DATA / "faithfulness" / f"{name}.jsonl").read_bytes().splitlines()
    return [row for row in map(json.loads, lines) if in_half(row["article"])]


def share(pairs):
    """The share of (article, outcome) pairs, with an interval that counts articles."""
    articles, outcomes = zip(*pairs, strict=True)
    found = estimate({(): [*map(float, outcomes)]}, BINARY, None, {(): articles})
    return f"{found.value:.1%} [{found.low:.1%}, {found.high:.1%}] of {len(outcomes):,}"


def rank_correlation(rows, passes):
    """Spearman's, between the models' shares by `passes` and by the labels, resampling articles."""
    table = defaultdict(dict)
    for place, row in enumerate(rows):
        for each in row["texts"]:
            table[each["system"]][place] = (passes(row["article"], each["text"]), each["supported"])
    cells = np.array(
        [[own.get(n, (np.nan, np.nan)) for n in range(len(rows))] for own in table.values()], float
    )

    def correlation(places):
        return spearmanr(*np.nanmean(cells[:, places], axis=1).T).statistic

    draws = np.random.default_rng(0).integers(len(rows), size=(1000, len(rows)))
    low, high = np.nanpercentile([*map(correlation, draws)], [2.5, 97.5])
    return f"{correlation(np.arange(len(rows))):.2f} [{low:.2f}, {high:.2f}] over {len(table)} models"


def main():
    for language in planted.NEWS:
        articles = news(language)
        for error in planted.ERRORS:
            flagged = [
                (text, bool(invented(text, answer))) for text, answer in plantings(error, language, articles)
            ]
            print(f"{language}, planted {error.__name__}: flagged {share(flagged)}")
        titled = [(text, title) for text, title in articles if title]
        print(
            f"{language}, published headlines: flagged {share((a, bool(invented(a, t))) for a, t in titled)}"
        )
        for part in ("language", "topic", "copied"):
            off = ((a, part in breaches(a, work(t), language, None)) for a, t in titled)
            print(f"{language}, published headlines: fail on {part} {share(off)}")
        others = zip(titled, random.Random(0).sample(titled, len(titled)), strict=True)
        off = ((a, "topic" in breaches(a, t, language, 1000)) for (a, _), (b, t) in others if a != b)
        print(f"{language}, another article's headline: off the topic {share(off)}")
    subtle = labelled("subtle_errors")
    for label, keys in (("faithful texts", ("headline", "summary")), ("flawed summaries", ("flawed",))):
        texts = [(row["article"], row[key]) for row in subtle for key in keys]
        print(f"subtle_errors: {label} flagged {share((a, bool(invented(a, t))) for a, t in texts)}")
    for name in ("ragtruth", "faithbench", "recent_models", "qags_xsum", "summedits_news", "uhgeval_clauses"):
        rows = labelled(name)
        flagged = {True: [], False: []}
        for row in rows:
            for each in row["texts"]:
                flagged[each["supported"]].append(
                    (row["article"], bool(invented(row["article"], each["text"])))
                )
        print(f"{name}: unsupported caught {share(flagged[False])}; supported flagged {share(flagged[True])}")
        if name in ("ragtruth", "faithbench", "recent_models"):
            print(f"{name}: rank correlation {rank_correlation(rows, lambda *pair: not invented(*pair))}")


if __name__ == "__main__":
    main()
