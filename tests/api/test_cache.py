"""Calls are marked and ordered so that a provider's prompt cache serves them, and its use is priced."""

import json
from collections import Counter

import pytest

from archive import numbered_articles
from newseval.runs.cost import estimate_tokens
from prompt_cache import PromptCache, billed
from support import error, read_json, read_lines, run, write_json

ARTICLES = 12
WRITERS = ["gpt-6-sol", "claude-sonnet-5-5"]


class Desk:
    """Articles of about 1,100 tokens. The cache forgets after 60 calls."""

    def __init__(self, api):
        self.api, self.uses = api, []
        self.cache = PromptCache(min_tokens=1024, lifetime=60, pace=1)
        self.archive(ARTICLES)
        api.server.reply = self.reply

    def archive(self, size, repeats=240):
        articles = [
            each | {"text": each["text"] + " Work takes weeks." * repeats} for each in numbered_articles(size)
        ]
        write_json(self.api.root / "a.json", articles)

    def reply(self, call):
        judging, (read, written) = '"unsupported"' in call.prompt, self.cache.use(call.body)
        self.uses.append((judging, "read" if read else "written" if written else "plain"))
        text = (
            json.dumps({"unsupported": [], "quality": 4})
            if judging
            else f"A bridge, says {call.body['model']}."
        )
        return billed(call.body, text, read, written)

    def ask(self, script, *flags, code=0):
        self.uses.clear()
        return run(script, "--root", self.api.root, "--benchmark", "newsroom", *flags, code=code)

    def answer(self, *flags, script="BaseCallApi.py", code=0):
        return self.ask(script, "--data_path", self.api.root / "a.json", "--model_name", *flags, code=code)

    def tally(self, judging):
        return Counter(use for verdict, use in self.uses if verdict == judging)

    def usage(self, model):
        [job] = read_json(self.api.root / f"output/{model}/{model}_newsroom_run.json")["jobs"].values()
        return job["usage"]

    @property
    def verdicts(self):
        """How many each run's files hold. One call gives two."""
        files = (next((self.api.root / "output" / name).glob("*opus*.jsonl")) for name in WRITERS)
        return [len(read_lines(file)[1:]) / 2 for file in files]


@pytest.fixture
def desk(api):
    return Desk(api)


@pytest.mark.parametrize(
    "model, share_read, workers", [("gpt-6-sol", 0.1, 2), ("claude-sonnet-5-5", 0.05, 64)]
)
def test_an_article_is_written_once_for_its_tasks_and_priced_so(desk, server, model, share_read, workers):
    said = desk.answer(model, "--workers", workers).stderr
    assert desk.tally(False) == {"written": ARTICLES, "read": 2 * ARTICLES}
    cached = sum({text: estimate_tokens(text) for text in openings(server)}.values())
    usage = desk.usage(model)
    plain = usage["input_tokens"] - 3 * cached
    expected = 2 * (plain + cached * (1.25 + 2 * share_read)) + 10 * usage["output_tokens"]
    assert usage["cost"] == pytest.approx(expected / 1e6)
    assert f"({2 * cached:,} from the cache)" in said


def openings(server):
    return [call.body["messages"][-1]["content"][0]["text"] for call in server.calls]


def test_only_openai_gets_a_key_and_each_article_has_its_own(desk, server):
    desk.answer(*WRITERS, "--judge", "none", script="run_all.py")
    keys = Counter(call.body.get("prompt_cache_key") for call in server.calls)
    assert keys.pop(None) == 3 * ARTICLES and [*keys.values()] == [3] * ARTICLES


@pytest.mark.parametrize("later", [False, True])
def test_the_runs_take_turns_so_that_no_article_expires_between_their_verdicts(desk, later):
    desk.archive(30)
    judge = "--judge", "claude-opus-5-5", "--workers", "2"
    desk.answer(*WRITERS, *(("--judge", "none") if later else judge), script="run_all.py")
    if later:
        desk.ask("calculateScore.py", "--gpt_eval", *judge)
    assert desk.tally(True) == {"written": 30, "read": 5 * 30}
    assert desk.verdicts == [90, 90]


def test_the_judges_instructions_make_a_short_article_long_enough_to_cache(desk):
    desk.archive(4, repeats=130)
    desk.answer(*WRITERS, "--judge", "gpt-6-luna", script="run_all.py")
    assert desk.tally(False) == {"plain": 6 * 4}
    assert desk.tally(True) == {"written": 4, "read": 5 * 4}


def test_nothing_is_written_that_will_not_be_read(desk):
    flags = "--tasks", "summary", "--judge", "claude-opus-5-5"
    desk.answer(*WRITERS, *flags, script="run_all.py")
    assert desk.tally(False) == {"plain": 2 * ARTICLES}
    assert desk.tally(True) == {"written": ARTICLES, "read": ARTICLES}
    desk.answer(*WRITERS, "gpt-6-luna", *flags, script="run_all.py")
    assert desk.tally(True) == {"plain": ARTICLES}


@pytest.mark.parametrize("repeats, price", [(5, {}), (240, {"cache_read": 0.5, "cache_write": 2})])
def test_a_short_article_or_a_dear_cache_goes_unmarked(desk, server, repeats, price):
    desk.archive(2, repeats)
    desk.api.configure(prices={"gpt-6-sol": price})
    desk.answer("gpt-6-sol")
    assert {type(call.body["messages"][0]["content"]) for call in server.calls} == {str}


@pytest.mark.parametrize("model, provider", [("claude", "anthropic"), ("gpt4", "openai")])
def test_the_cache_can_be_turned_off_and_is_in_no_key(desk, model, provider):
    desk.api.configure(providers={provider: {"cache": False}})
    desk.answer(model, "--limit", "18")
    assert desk.tally(False) == {"plain": 18}
    desk.api.configure(providers={provider: {"cache": {}}})
    desk.answer(model)
    assert desk.tally(False) == {"written": 6, "read": 12}


def test_a_server_that_refuses_marks_is_asked_without(desk, server):
    refusal = error(400, "messages.0.content.0.cache_control: Extra inputs are not permitted")
    server.reply = lambda call: refusal if "cache_control" in str(call.body) else desk.reply(call)
    assert "refuses marks" in desk.answer("claude", "--workers", "1").stderr
    assert (len(server.calls), desk.tally(False)) == (1 + 3 * ARTICLES, {"plain": 3 * ARTICLES})


def test_a_budget_holds_although_every_call_writes(desk):
    desk.cache.lifetime = -1
    desk.answer("claude-sonnet-4-6", "--max_cost", "0.08", "--max_new_tokens", "20", code=1)
    assert set(desk.tally(False)) == {"written"}
    assert 0.06 < desk.usage("claude-sonnet-4-6")["cost"] <= 0.08


def test_a_stop_in_one_runs_turn_keeps_the_verdicts_of_all(desk, server):
    flags = *WRITERS, "--judge", "claude-opus-5-5", "--workers", "1"
    broke = error(402, "No credit.")
    server.reply = lambda call: broke if desk.tally(True).total() >= 30 else desk.reply(call)
    desk.answer(*flags, script="run_all.py", code=1)
    assert desk.verdicts == [18, 12]
    server.reply = desk.reply
    desk.answer(*flags, script="run_all.py")
    assert len(desk.uses) == 6 * ARTICLES - 30
