"""A large archive, and the cost of the rules: python tests/perf/bench_archive.py [newsroom] [daily] [rules]

Each command is a whole process, against servers on loopback that answer at once. The articles are those of
../shared/data, long enough for questions, and repeated with a mark of their own.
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
        rows = [row for row in csv.DictReader(source) if len(row["text"]) > 800]
    for number in range(first, last):
        row, age = rows[number % len(rows)], 1 + (ARTICLES + A_DAY - 1 - number) // A_DAY
        yield {
            "date": str(date.today() - timedelta(age)),
            "title": f"{row['title']} {number}",
            "text": f"{row['text']} Ref {number}.",
        }


def archive(root, first=0):
    path = root / "dataset/archive.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in articles(first, ARTICLES)))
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
    day, small = one_more_day(root / "large", 0), one_more_day(root / "small", ARTICLES - 3 * A_DAY)
    news = ["--news_path", root / "large/dataset/archive.jsonl", "--output_path", root / "whole"]
    whole = timed(command("daily_oracle.py", "tokenize", *news)).seconds
    print(
        f"daily: all indexed in {whole:.1f} s. One more day takes {day:.1f} s ({day / whole:.2f}), of which "
        f"{day - small:.1f} s ({(day - small) / whole:.2f}) is owed to the archive's size."
    )


def one_more_day(root, first):
    archive(root, first)
    yesterday = date.today() - timedelta(1)
    with Server(_write_questions) as writer, Server(lambda call: "Yes") as model:
        words = ["--root", root, "--model_name", "m", "--base_url", model.url, "--generator", "g"]
        words = command(
            "daily_oracle.py", "daily", *words, "--generator_base_url", writer.url, "--feed", root / "feed"
        )
        write_json(root / "feed/a.json", [*articles(ARTICLES - 5, ARTICLES)])
        timed([*words, "--start_date", str(yesterday - timedelta(1))])
        write_json(root / "feed/b.json", [*articles(ARTICLES, ARTICLES + A_DAY)])
        before = len(writer.calls)
        day = timed(words)
    assert len(writer.calls) > before
    return day.seconds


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
