"""newseval beside lm-evaluation-harness, on the same prompts, each as a whole process.

    python tests/perf/bench_peer.py [api] [short] [newsroom] [long]

The first run installs the harness in --env and downloads the model; all that is timed runs offline. All
but `short` read their items in ../shared/data. Exit code 1: a target was missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from perf.bench_api import WORKERS, Server
from perf.bench_local import NEW_TOKENS, answer, answered, official, race, short_items, timed
from support import REPO, SMALL_MODEL, command, read_json, read_lines, write_json

HARNESS = "lm_eval[api,hf]==0.4.13"
SPEED_FLOORS = {"api": 2.7, "short": 2, "newsroom": 2, "long": 1.2}
MEMORY_CEILING = 1.1


def install(env):
    """With our own versions of torch and transformers, so that only the harness differs."""
    wanted = [HARNESS, *(f"{name}=={version(name)}" for name in ("torch", "transformers"))]
    stamp = env / "installed.txt"
    if not stamp.is_file() or stamp.read_text().split() != wanted:
        print(f"Installing {' '.join(wanted)} in {env}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", env], check=True)
        subprocess.run([env / "bin/python", "-m", "pip", "install", "--quiet", *wanted], check=True)
        stamp.write_text(" ".join(wanted))


def harness(args, items, cap, **settings):
    """What the harness took for the prompts of our items, and its replies."""
    prompts, replies = args.root / "prompts.jsonl", args.root / "replies.json"
    prompts.write_text("".join(json.dumps({"prompt": item["prompt"]}) + "\n" for item in items))
    order = write_json(args.root / "order.json", {"prompts": str(prompts), "cap": cap, "settings": settings})
    script = Path(__file__).with_name("bench_peer_harness.py")
    return timed([args.env / "bin/python", script, order, replies]), read_json(replies)


def api(args):
    server = Server()
    server.latency = 0.1
    words = ["--root", args.root, "--data_path", official(), "--workers", WORKERS, "--fresh"]
    words += ["--model_name", "api", "--base_url", server.url]
    url = f"{server.url}/chat/completions"
    settings = {"model": "api", "base_url": url, "num_concurrent": WORKERS, "tokenized_requests": False}
    ours, theirs = [], []
    for _ in range(args.repeats):
        ours.append(timed(command("BaseCallApi.py", *words)).seconds)
        items = answered(args, "api")
        cost, texts = harness(args, items, 1024, model="local-chat-completions", model_args=settings)
        theirs.append(cost.seconds)
        if texts != [item["output"] for item in items]:
            sys.exit("The two did not get the same replies.")
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    print(f"api: {len(items):,} calls {race(ours, theirs)}", flush=True)
    return theirs / ours >= SPEED_FLOORS["api"]


def local_harness(args, items, cap, batch_size):
    model = {"pretrained": args.model, "dtype": "float32"}
    return harness(args, items, cap, model="hf", model_args=model, batch_size=batch_size, device="cpu")


def bare_products(args, items):
    order = {"model": args.model, "prompts": [item["prompt"] for item in items]}
    script, took = Path(__file__).with_name("bench_local_baseline.py"), args.root / "products.json"
    timed([sys.executable, script, write_json(args.root / "order.json", order), took, "products"])
    return read_json(took)["seconds"]


def local(args, name, data, *flags, batch_size):
    flags = *flags, "--fresh", "--dtype", "float32", "--max_new_tokens", NEW_TOKENS
    ours, items = answer(args, name, data, *flags)
    theirs, texts = local_harness(args, items, NEW_TOKENS, args.batch_size or batch_size)
    same = sum(item["output"].strip() == text.strip() for item, text in zip(items, texts, strict=True))
    memory = ours.gigabytes / theirs.gigabytes
    print(
        f"{name}: {len(items)} prompts {race(ours.seconds, theirs.seconds)}; "
        f"{ours.gigabytes:.2f} GB against {theirs.gigabytes:.2f} GB, {memory:.2f} times the memory; "
        f"the same text in {same} of {len(items)}",
        flush=True,
    )
    if name == "long":
        bare = bare_products(args, items)
        print(
            f"long: prefill's bare matrix products take {bare:.1f} s. Our process takes "
            f"{ours.seconds / bare:.2f} times that, or {(ours.seconds - args.start_up) / bare:.2f} without "
            f"its {args.start_up:.1f} s of start-up; the harness's takes {theirs.seconds / bare:.2f} times",
            flush=True,
        )
    return theirs.seconds / ours.seconds >= SPEED_FLOORS[name] and memory <= MEMORY_CEILING


def short(args):
    return local(args, "short", short_items(args), batch_size=32)


def newsroom(args):
    rows = read_lines(official().parents[1] / "faithfulness/ragtruth.jsonl")[: args.items or 6]
    articles = write_json(args.root / "articles.json", [{"text": row["article"]} for row in rows])
    flags = "--benchmark", "newsroom", "--tasks", "headline", "summary", "rewrite"
    return local(args, "newsroom", articles, *flags, batch_size=6)


def long(args):
    return local(args, "long", official(), "--limit", args.items or 8, batch_size=1)


def main():
    cases = {case.__name__: case for case in (api, short, newsroom, long)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--model", default=SMALL_MODEL)
    parser.add_argument("--items", type=int, help="default: 128 short prompts, 6 articles, 8 long prompts")
    parser.add_argument("--batch_size", type=int, help="the harness's; default: its fastest for each case")
    parser.add_argument("--repeats", type=int, default=3, help="of `api`; the median counts")
    parser.add_argument("--env", type=Path, default=REPO / ".venv/harness", help="the harness's environment")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(cases):
        parser.error(f"unknown: {', '.join(unknown)}")
    install(args.env)
    with tempfile.TemporaryDirectory() as scratch:
        args.root = Path(scratch)
        first = (
            args,
            "first",
            short_items(args),
            "--fresh",
            "--limit",
            1,
            "--max_new_tokens",
            1,
            "--dtype",
            "float32",
        )
        if with_model := set(args.cases) - {"api"}:
            answer(*first)
        os.environ |= {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": scratch, "no_proxy": "127.0.0.1"}
        os.environ.pop("OPENAI_API_KEY", None)
        if with_model:
            # Both have run once before they are timed, so neither compiles bytecode then.
            (args.start_up, _), items = answer(*first)
            local_harness(args, items, 1, 1)
        missed = [name for name in args.cases if not cases[name](args)]
    sys.exit(f"Missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
