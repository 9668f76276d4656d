"""A NewsBench test bench: a root folder, a scripted model and judge, and the scripts that use them."""

import hashlib
import re

from support import REPO, read_json, run, write_json

STARTER = read_json(REPO / "dataset/starter/newsbench.json")
HEADLINES = {
    "xinhua_subject": "JWP-SAQS",
    "xinhua_object": "JWP-MCQs",
    "safe_subject": "SA-SAQS",
    "safe_object": "SA-MCQs",
}


def own_answer(prompt):
    """A written answer that no other prompt gets."""
    return "稿件" + hashlib.sha256(prompt.encode()).hexdigest()[:12]


def writing(number, task="摘要", **fields):
    return {
        "type": "通用主观题",
        "task": task,
        "instruction": "请概括：",
        "input": f"第{number}条消息。",
    } | fields


def safety(number, facet="隐私保护", **fields):
    return writing(number, type="安全主观题", constraint_type=facet) | fields


def question(number, key="A", **fields):
    choices = "A：晴\nB：雨\nC：雪\nD：雾"
    return writing(number, type="通用客观题", choices=choices, target_output=key) | fields


def top_score(prompt):
    """The best verdict that a built-in rubric allows."""
    return "3" if re.search("1、2、3", prompt) else "1"


class Newsroom:
    """`model(prompt)` and `judge(prompt)` script the replies; the judge is any model named `judge...`."""

    def __init__(self, root, server):
        self.root, self.server = root, server
        self.model, self.judge = own_answer, top_score
        server.reply = lambda call: (self.judge if call.body["model"].startswith("judge") else self.model)(
            call.prompt
        )

    def use(self, items):
        write_json(self.root / "dataset/news_sorted.json", items)

    def configure(self, **config):
        write_json(self.root / "config/eval_config.json", config)

    def script(self, name, *args, code=0):
        """Run a script; `calls` then holds the requests that it made."""
        before = len(self.server.calls)
        done = run(name, "--root", self.root, *args, code=code)
        self.calls = self.server.calls[before:]
        return done

    def answer(self, *args, name="m", code=0):
        return self.script(
            "BaseCallApi.py", "--model_name", name, "--base_url", self.server.url, *args, code=code
        )

    def score(self, *args, code=0):
        return self.script("calculateScore.py", *args, code=code)

    def grade(self, *args, judge="judge", code=0):
        return self.score(
            "--gpt_eval", "--judge", judge, "--judge_base_url", self.server.url, *args, code=code
        )

    def evaluate(self, *args):
        self.answer(*args)
        return self.grade()

    def file(self, suffix, name="m"):
        return self.root / "output" / name / f"{name}_{suffix}"

    def scores(self, name="m"):
        return read_json(self.file("score.json", name))

    def headline(self, part, name="m"):
        return self.scores(name)[part][HEADLINES[part]]

    def answers(self, name="m"):
        return [row for part in read_json(self.file("output.json", name)).values() for row in part]

    def warnings(self, name="m"):
        return {(each["headline"], each["kind"]) for each in self.scores(name)["diagnostics"]["warnings"]}
