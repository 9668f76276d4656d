"""A test bench for the review page: judged runs, the server as a process, and an editor at the page."""

import json
import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass

from newseval.tables import jsonl_bytes, write_bytes
from support import Server, command, read_json, run


def judged_runs(root, rows, judge=lambda prompt: []):
    """A row has the article's `text`, a `model` and its `output`. `judge(prompt)` lists the errors."""
    write_bytes(root / "answers.jsonl", jsonl_bytes(rows))
    with Server(lambda call: json.dumps({"unsupported": judge(call.prompt), "quality": 4})) as server:
        table = ["--benchmark", "newsroom", "--answers", root / "answers.jsonl"]
        judging = ["--gpt_eval", "--judge", "judge", "--judge_base_url", server.url]
        run("calculateScore.py", "--root", root, *table, *judging)


@dataclass
class Serving:
    process: subprocess.Popen
    url: str


@contextmanager
def serving(root, *flags):
    words = command("review.py", "--root", root, *flags)
    with subprocess.Popen(words, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            url = next((match[0] for line in process.stdout if (match := re.search(r"http://\S+", line))), "")
            assert url, "the server ended before it printed its address"
            yield Serving(process, url)
        finally:
            process.kill()


class Editor:
    """One person's browser. `trouble` gathers script errors, breaches of the policy and outside requests."""

    def __init__(self, browser, url, name, pauses=True, **device):
        """Without `pauses`, the page does not wait after each answer for a double tap to pass."""
        self.page, self.trouble = browser.new_context(**device).new_page(), []
        self.page.set_default_timeout(30_000)
        self.page.on("pageerror", self.trouble.append)
        self.page.context.on("console", lambda line: "Policy" in line.text and self.trouble.append(line.text))
        self.page.context.on("request", lambda one: "//127.0.0.1:" in one.url or self.trouble.append(one.url))
        if not pauses:
            self.page.add_init_script("{ const after = setTimeout; setTimeout = (run) => after(run); }")
        self.page.goto(url)
        self.page.fill("#name", name)
        self.page.keyboard.press("Enter")
        self.wait()

    def wait(self):
        """Until the page takes the next key."""
        self.page.wait_for_selector("body[aria-busy=false]")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.wait()

    def text(self, name):
        return self.page.text_content(f"#{name}")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.page.context.close()
        assert not self.trouble


def saved_labels(root):
    """Each with the name of its run."""
    files = sorted((root / "output").glob("*/*_labels.json"))
    return [row | {"run": path.parent.name} for path in files for row in read_json(path)["labels"]]
