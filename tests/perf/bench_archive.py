"""A large archive, and the cost of the rules: python tests/perf/bench_archive.py [newsroom] [daily] [rules]

Each command is a whole process, against servers on loopback that answer at once. The articles are those of
../shared/data, repeated with a mark of their own.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from oracle.conftest import _write_questions
from perf.bench_local import timed
from support import REPO, Server, command, read_lines, write_json

DATA = REPO.parent / "shared" / "data"
ARTICLES, A_DAY = 100_000, 300


def articles(first, last):
    """The newest are yesterday's."""
    with (DATA / "news/reuters_1987.csv").open(encoding="utf-8-sig") as source:
        rows = list(csv.DictReader(source))
    for number in range(first, last):
        row, age = rows[number % len(rows)], 1 + (ARTICLES + A_DAY - 1 - number) // A_DAY
        yield {
            "date": str(date.today() - timedelta(age)),
            "title": f"{row['title']} {number}",
            "text": f"{row['text']} Ref {number}.",
        }


def archive(root):
    path = root / "dataset/archive.jsonl"
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in articles(0, ARTICLES)))
    return path


def newsroom(root):
    archive(root)
    asked = []
    with Server(lambda call: asked.append(time.perf_counter()) or "A headline") as server:
        began = time.perf_counter()
        cost = timed(
            command(
                "run_all.py",
                "--root",
                root,
                "--benchmark",
                "newsroom",
                "--judge",
                "none",
                "--model_name",
                "m",
                "--base_url",
                server.url,
            )
        )
    print(f"newsroom: the first request after {min(asked) - began:.1f} s; {cost.gigabytes:.2f} GB at most")


def daily(root):
    path, yesterday = archive(root), date.today() - timedelta(1)
    whole = timed(
        command(
            "daily_oracle.py",
            "tokenize",
            "--root",
            root,
            "--news_path",
            path,
            "--output_path",
            root / "whole",
        )
    )
    with Server(_write_questions) as writer, Server(lambda call: "Yes") as model:
        words = ["--root", root, "--model_name", "m", "--base_url", model.url, "--generator", "g"]
        words = command(
            "daily_oracle.py", "daily", *words, "--generator_base_url", writer.url, "--feed", root / "feed"
        )
        write_json(root / "feed/a.json", [*articles(ARTICLES - 5, ARTICLES)])
        timed([*words, "--start_date", str(yesterday - timedelta(1))])
        write_json(root / "feed/b.json", [*articles(ARTICLES, ARTICLES + A_DAY)])
        before = len(writer.calls)
        if profile := os.environ.get("PROFILE"):
            words[1:1] = ["-m", "cProfile", "-o", profile]
        day = timed(words)
    assert len(writer.calls) > before
    print(
        f"daily: one more day in {day.seconds:.1f} s, all indexed in {whole.seconds:.1f} s: "
        f"{day.seconds / whole.seconds:.2f}"
    )


def cpu_seconds(*words):
    process = subprocess.Popen(
        command("calculateScore.py", *words), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, used = os.wait4(process.pid, 0)
    assert not status
    return used.ru_utime + used.ru_stime


def rules(root):
    """Real summaries: three of each article, as a run has three tasks."""
    rows = [
        {"text": f"{row['article']}\n\n{'.' * (place // 3)}", "output": each["text"]}
        for row in read_lines(DATA / "faithfulness/recent_models.jsonl")
        for place, each in enumerate(row["texts"][:15])
    ][:1267]
    cpu_seconds("--root", root, "--benchmark", "newsroom", "--answers", write_json(root / "real.json", rows))
    subprocess.run(["cp", "-r", DATA / "newsbench/runs/Gpt4", root / "output"], check=True)
    subprocess.run(["chmod", "-R", "u+w", root / "output"], check=True)
    ours = min(cpu_seconds("--root", root, "--benchmark", "newsroom") for _ in range(3))
    theirs = min(cpu_seconds("--root", root) for _ in range(3))
    print(
        f"rules: {len(rows):,} answers in {ours:.1f} s of CPU, a NewsBench run in {theirs:.1f} s: "
        f"{ours / theirs:.1f}"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or ("newsroom", "daily", "rules"):
        with tempfile.TemporaryDirectory() as scratch:
            {"newsroom": newsroom, "daily": daily, "rules": rules}[name](Path(scratch))
