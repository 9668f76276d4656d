"""Real small judges: python tests/perf/bench_judges.py [perturb] [weighted]

`perturb` tests the checker and SmolLM2-360M on summaries that RAGTruth's annotators found supported.
`weighted` sets SmolLM2-360M's weighted and plain ratings of 120 Topical-Chat samples against people's.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from newseval.benchmarks.themis.correlation import Point, correlate
from support import REPO, read_json, read_lines, run, write_json

DATA = REPO.parent / "shared" / "data"
JUDGE = "HuggingFaceTB/SmolLM2-360M-Instruct"
# So small a model gives no rating after an analysis, so it is asked for the number alone.
PROMPT = (
    "{source_des}:\n{source}\n\n{target_des}:\n{target}\n\n{aspect}\n"
    "Rate it from 1 (bad) to 5 (good). Reply with one digit."
)


def rate(root, samples, judge, *flags):
    write_json(
        root / "config/eval_config.json",
        {"themis": {"prompt": PROMPT, "prompt_with_addition": "{addition}\n" + PROMPT}},
    )
    path = write_json(root / "samples.json", samples)
    return run(
        "themis_eval.py",
        "--root",
        root,
        "-i",
        path,
        "-o",
        root / "out",
        "-m",
        judge,
        "-mx",
        8,
        *flags,
        process=True,
        timeout=3600,
    )


def perturb(root):
    rows = sorted(read_lines(DATA / "faithfulness/ragtruth.jsonl"), key=lambda row: len(row["article"]))
    fields = {"task": "Summarization", "source_des": "Article", "target_des": "Summary"}
    fields["aspect"] = "Faithfulness: Does the article support all that the summary says?"
    texts = ((row["article"], [each["text"] for each in row["texts"] if each["supported"]]) for row in rows)
    samples = [fields | {"source": article, "target": min(good, key=len)} for article, good in texts if good][
        :12
    ]
    for judge in ("default-checker", JUDGE):
        print(rate(root, samples, judge, "--perturb").stdout, flush=True)


def weighted(root):
    samples = read_json(DATA / "themis/Topical-Chat/Topical-Chat_Interestingness.json")
    segments = sorted(
        {each["seg_id"]: len(each["source"]) for each in samples}.items(), key=lambda each: each[1]
    )
    samples = [each for each in samples if each["seg_id"] in dict(segments[:20])]
    rate(root, samples, JUDGE, "--weighted")
    outputs = [
        each["Evaluation Outputs"][0]
        for each in read_json(root / "out/evaluation_samples.json")["Evaluation"]
    ]
    for name in ("Rating", "Stated Rating"):
        points = [
            Point(output[name], each["human_rating"], str(each["sys_id"]), str(each["seg_id"]))
            for output, each in zip(outputs, samples, strict=True)
            if output["Rating"] is not None
        ]
        found = correlate(points, by_item=True, by_system=False)
        print(
            f"{name}: Spearman {found['Spearman']}, {found['intervals']['Spearman']}, on "
            f"{len(points)} of {len(samples)}"
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("perturb", "weighted"):
        with tempfile.TemporaryDirectory() as scratch:
            {"perturb": perturb, "weighted": weighted}[part](Path(scratch))
