import re

import pytest

from support import run


@pytest.fixture
def sample():
    def make(target="rated 4", **changes):
        fields = {"task": "Summarization", "aspect": "Clarity: Easy to follow.", "source_des": "Article"}
        return fields | {"source": "Rain fell.", "target_des": "Summary", "target": target} | changes

    return make


@pytest.fixture
def judge(server):
    """A server that gives the target `rated 4` a 4."""

    def reply(call):
        asked = re.search(r"rated (\S+)", call.prompt)
        return f"It reads well.\nRating: {asked[1]}" if asked else "I cannot say."

    server.reply = reply
    return server


@pytest.fixture
def themis(judge, tmp_path):
    """The script, with that server as its model."""

    def call(*args, model="judge-a", **settings):
        flags = ["--root", tmp_path, "--model", model, "--base_url", judge.url]
        return run("themis_eval.py", *flags, *args, **settings)

    return call


@pytest.fixture
def rate(themis, tmp_path):
    """The script, from `in` to `out`."""
    return lambda *args, **settings: themis("-i", tmp_path / "in", "-o", tmp_path / "out", *args, **settings)
