"""Oversized input is refused quickly, and large input takes linear time: python tests/perf/bench_limits.py

Each command is a whole process, under a 2 GB limit on its address space. It needs 2 GB of disk.
Exit code 1: a refusal was slow or wrong, or ten times the input took over fifteen times as long.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from openpyxl import Workbook
from openpyxl.styles import PatternFill

from support import Server, command

ROW = "写标题," + "市议会周一决定修缮大桥。" * 30


def limited(root, *flags):
    began = time.perf_counter()
    done = subprocess.run(
        command("BaseCallApi.py", "--root", root, "--model_name", "m", *flags),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9)),
        capture_output=True,
        text=True,
    )
    return time.perf_counter() - began, done


def repeated(path, head, piece, size, tail=""):
    block = piece.encode() * (10**7 // len(piece.encode()))
    with path.open("wb") as file:
        file.writelines([head.encode(), *[block] * (size // len(block)), tail.encode()])
    return path


def workbook(path, rows, wide=False):
    book = Workbook()
    book.active.append(["instruction", "input"])
    for number in range(2, rows + 2):
        book.active.cell(number, 1, "写标题")
        book.active.cell(number, 2, f"第{number}条消息。")
        if wide:
            book.active[f"XFD{number}"].fill = PatternFill("solid", "FFFF00")
    book.save(path)
    return path


def bomb(path):
    book = zipfile.ZipFile(workbook(path, 1), "a", zipfile.ZIP_DEFLATED, compresslevel=1)
    with book, book.open("xl/sharedStrings2.xml", "w") as part:
        part.writelines([b" " * 10**7] * 120)
    return path


def endless(handler):
    handler.send_response(200)
    handler.end_headers()
    with suppress(OSError):
        handler.wfile.writelines([b" " * 10**7] * 300)


def table(path, rows):
    if path.suffix == ".xlsx":
        return workbook(path, rows)
    lines = (f"{ROW}{number}".split(",") for number in range(rows))
    items = [{"instruction": instruction, "input": text} for instruction, text in lines]
    text = "instruction,input\n" + "\n".join(",".join(each.values()) for each in items)
    path.write_text(json.dumps(items) if path.suffix == ".json" else text, "utf-8")
    return path


def main(root, server):
    good, url = True, ["--base_url", server.url]
    record = json.dumps({"instruction": "a", "input": "b" * 900}) + ","
    cases = {
        "a 739 MB JSON file": (lambda: repeated(root / "a.json", "[", record, 739 * 10**6, "{}]"), 2),
        "a 1.1 GB CSV": (lambda: repeated(root / "a.csv", "instruction,input\n", ROW + "\n", 11 * 10**8), 2),
        "a cell of 300 million characters": (
            lambda: repeated(root / "a.csv", "instruction,input\na,", "b", 3 * 10**8),
            2,
        ),
        "a cell of 100 million characters": (
            lambda: repeated(root / "a.csv", "instruction,input\na,", "b", 10**8),
            2,
        ),
        "an xlsx that unpacks to 1.2 GB": (lambda: bomb(root / "a.xlsx"), 2),
        "20,000 rows with a formatted cell in XFD": (lambda: workbook(root / "a.xlsx", 20_000, wide=True), 0),
        "a 3 GB reply": (lambda: table(root / "a.csv", 1), 1),
    }
    for name, (make, code) in cases.items():
        seconds, done = limited(root, *url, "--data_path", path := make(), *["--dry_run"] * (code != 1))
        path.unlink()
        good &= seconds <= 10 and done.returncode == code and "Traceback" not in done.stderr
        print(f"{name}: exit {done.returncode} in {seconds:.1f} s. {done.stderr.strip()[-150:]}", flush=True)
    for suffix in ("csv", "json", "xlsx"):
        runs = [
            limited(root, *url, "--data_path", table(root / f"b.{suffix}", rows), "--dry_run")
            for rows in (1267, 12_670)
        ]
        good &= runs[1][0] <= 15 * runs[0][0] and not any(done.returncode for _, done in runs)
        print(f"{suffix}: 12,670 items take {runs[1][0] / runs[0][0]:.1f} times as long as 1,267", flush=True)
    return good


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Server(lambda call: endless) as running:
        sys.exit(not main(Path(scratch), running))
