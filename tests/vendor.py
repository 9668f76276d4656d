"""A vendor on loopback that keeps to caps, retires models, and adds up what it bills."""

import json
import re
from threading import Lock
from unittest import mock

from archive import retold
from batch_service import BatchService
from newseval.config import merge
from oracle.conftest import _write_questions
from support import Call, completion, error, run, text_of, write_json

PRICE = {"input": 2, "output": 10, "currency": "USD", "date": "2026-01-01"}
NO_WAITS = {
    "retry": {"first_wait": 0.002, "max_wait": 0.01},
    "providers": {"openai": {"batch": {"poll_seconds": 0.001}}},
    "daily_oracle": {"feeds": {"seconds_between": 0}},
}


def good_reply(call):
    """As a newsroom's writer and judge, and as Daily Oracle's generator and forecaster."""
    prompt = call.prompt
    if "<article>" in prompt:
        return _write_questions(call)
    if '"unsupported"' in prompt:
        return json.dumps({"unsupported": [], "quality": 4})
    if "Rating:" in prompt:
        return "Rating: 4"
    article = re.match(r"Article:\n(.*)", prompt)
    return retold(article[1]) if article else "(a)" if "(a)" in prompt else "Yes"


class Vendor(BatchService):
    """`write(call)` gives a text or a Reply, and `length(call)` the tokens that a reply wants."""

    def __init__(self):
        super().__init__()
        self.write, self.length = good_reply, lambda call: 20
        self.retired, self.calls, self.spend, self._lock = (), [], 0.0, Lock()

    def reply(self, body, in_batch):
        call = Call("batch" if in_batch else "chat", {}, body)
        with self._lock:
            self.calls.append(call)
            if body["model"].startswith(self.retired):
                return error(404, f"The model {body['model']} does not exist.", code="model_not_found")
            reply, wanted = self.write(call), self.length(call)
            received = min(wanted, body.get("max_tokens") or body.get("max_completion_tokens") or wanted)
            if isinstance(reply, str):
                reply = completion(reply, "stop" if received == wanted else "length", body["model"])
            if reply.status == 200:
                # As many tokens as any tokenizer could make of it.
                sent = sum(len(text_of(each).encode()) + 8 for each in body["messages"])
                reply.body["usage"] |= {"prompt_tokens": sent, "completion_tokens": received}
                self.spend += (sent * PRICE["input"] + received * PRICE["output"]) / 1e6 / (1 + in_batch)
        return reply

    @property
    def models(self):
        return [call.body["model"] for call in self.calls]


def no_report_files():
    """For a command whose report no test reads: writing it takes longer than all the asking."""
    return mock.patch("newseval.report.write.write_report", return_value=[])


class Office:
    """A root folder, whose OpenAI is the vendor."""

    def __init__(self, root, vendor):
        self.root, self.vendor = root, vendor
        self.env = {"OPENAI_BASE_URL": vendor.url, "OPENAI_API_KEY": "key-of-openai-0123456789"}
        self.configure()

    def configure(self, **config):
        write_json(self.root / "config/eval_config.json", merge(NO_WAITS, config))

    def script(self, *words, code=0):
        """The vendor's `calls` and `spend` are then this command's."""
        self.vendor.calls, self.vendor.spend = [], 0.0
        rooted = [*words, *(["--root", self.root] if "--root" not in words else [])]
        return run(*rooted, code=code, env=self.env, cwd=self.root)

    def newsroom(self, *flags, code=0):
        return self.script(
            "run_all.py", "--benchmark", "newsroom", "--data_path", "a.json", *flags, code=code
        )

    def archive(self, articles):
        write_json(self.root / "a.json", articles)

    def text(self, name):
        return (self.root / "output" / name).read_text(encoding="utf-8")

    @property
    def report(self):
        return json.loads(self.text("report.json"))
