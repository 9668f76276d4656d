"""--batch, against a service on loopback."""

import json
import multiprocessing.connection
import os
import re
import shutil
import signal
from collections import Counter

import pytest

import api_faults
from batch_service import BatchService, MessageBatches
from newseval.messages import UserError
from newseval.models import Request
from newsroom import own_answer, safety
from support import REPO, SCRIPTS, Reply, error, read_json, run, write_json

ITEMS = 12
STEPS = [("create", 1), ("create", 2), ("poll", 1), ("download", 2)]


@pytest.fixture
def service(room, request):
    room.use([*map(safety, range(ITEMS))])
    with getattr(request, "param", BatchService)() as running:
        running.answer = own_answer
        configure(room, running)
        yield running


both = pytest.mark.parametrize("service", [BatchService, MessageBatches], indirect=True)
anthropic = pytest.mark.parametrize("service", [MessageBatches], indirect=True)


def configure(room, service, **batch):
    price = {"input": 1000, "output": 0, "currency": "USD", "date": "2026-01-01"}
    providers = {"compatible": {"batch": {"share_of_price": 0.5, "poll_seconds": 0.01} | batch}}
    providers |= {"anthropic": {"batch": {"poll_seconds": 0.01} | batch}}
    models = {"m": {"provider": "anthropic", "model": "claude-x", "base_url": service.url, "price": price}}
    models = models if isinstance(service, MessageBatches) else {}
    room.configure(prices={"m": price}, providers=providers, models=models, retry={"first_wait": 0.01})


def model_flags(service):
    return "--model_name", "m", *(() if isinstance(service, MessageBatches) else ("--base_url", service.url))


def ask(room, service, *flags, code=0):
    return room.script("BaseCallApi.py", *model_flags(service), *flags, code=code)


def number(prompt):
    return int(re.search(r"第(\d+)条", prompt)[1])


def unlucky(prompt, times):
    return {0: "expired", 1: 500}.get(number(prompt) % 4, "ok") if times == 1 else "ok"


def assert_answered_and_paid_once(room, service):
    assert [row["output"] == own_answer(row["prompt"]) for row in room.answers()] == [True] * ITEMS
    assert Counter(service.billed.values()) == {1: ITEMS}


def test_results_are_the_same_entries_at_half_the_price(room, service):
    assert re.search(r"about (\S+) USD .*\(\S+ with --batch\)", ask(room, service, "--dry_run").stdout)
    assert "without --batch" in ask(room, service, "--dry_run", "--batch").stdout
    ask(room, service, "--batch")
    assert_answered_and_paid_once(room, service)
    [job] = read_json(room.file("newsbench_run.json"))["jobs"].values()
    assert job["usage"]["cost"] == pytest.approx(ITEMS * 0.005)
    service.steps.clear()
    ask(room, service)
    assert not service.steps
    service.answer = lambda prompt: "1"
    room.score("--gpt_eval", "--judge", "judge", "--judge_base_url", service.url, "--batch")
    assert (room.headline("safe_subject"), "chat" in service.steps) == (1, False)


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    "service, step, nth",
    [(BatchService, "upload", 1), (MessageBatches, "list", 2)]
    + [(kind, *step) for kind in (BatchService, MessageBatches) for step in STEPS],
    indirect=["service"],
)
def test_a_kill_at_any_step_submits_nothing_twice_but_what_failed(
    room, service, monkeypatch, when, step, nth
):
    configure(room, service, requests=7)
    service.fate = unlucky

    def kill(reached):
        if reached == step and service.steps.count(step) == nth:
            process.kill()
            multiprocessing.connection.wait([process.sentinel])
            return 503

    setattr(service, when, kill)
    # The fork server does not take over this process's `sys.path`.
    monkeypatch.setenv("PYTHONPATH", f"{SCRIPTS}{os.pathsep}{REPO / 'tests'}")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["warmed_up"])
    flags = "--root", room.root, *model_flags(service), "--batch"
    process = context.Process(target=run, args=("BaseCallApi.py", *flags), daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == -signal.SIGKILL
    ask(room, service, "--batch")
    assert_answered_and_paid_once(room, service)
    assert all(times == 1 + (number(prompt) % 4 < 2) for prompt, times in service.submitted.items())


def test_a_batch_whose_reply_was_lost_is_found_in_the_list(room, service):
    service.after = lambda step: 502 if step == "create" else None
    ask(room, service, "--batch", code=1)
    ask(room, service, "--batch")
    assert_answered_and_paid_once(room, service)
    assert service.steps.count("list") == 2


def foreign(service, size):
    """A colleague's batch in the same workspace."""
    body = {"model": "claude-x", "messages": [{"role": "user", "content": "第99条"}]}
    service.create(json.dumps({"requests": [{"custom_id": f"n{n}", "params": body} for n in range(size)]}))
    del service.billed["第99条"]


@anthropic
@pytest.mark.parametrize("made", [True, False])
def test_a_batch_without_an_id_is_told_from_others_of_its_size(room, service, made):
    foreign(service, ITEMS)
    setattr(service, "after" if made else "before", lambda step: 502 if step == "create" else None)
    ask(room, service, "--batch", code=1)
    service.before = service.after = lambda step: None
    service.polls_needed = 3
    for size in (ITEMS, 1, ITEMS):
        foreign(service, size)
    assert "still in a batch" in ask(room, service, code=1).stderr
    assert "chat" not in service.steps
    ask(room, service, "--batch")
    assert_answered_and_paid_once(room, service)


@anthropic
def test_fresh_does_not_take_an_earlier_batch_of_the_same_requests_for_its_own(room, service):
    ask(room, service, "--batch")
    service.before = lambda step: 502 if step == "create" else None
    ask(room, service, "--batch", "--fresh", code=1)
    service.before, service.answer = lambda step: None, lambda prompt: "new"
    ask(room, service, "--batch", "--fresh")
    assert {row["output"] for row in room.answers()} == {"new"}


@anthropic
def test_anthropics_batch_costs_half(room, service):
    ask(room, service, "--batch")
    [job] = read_json(room.file("newsbench_run.json"))["jobs"].values()
    assert job["usage"]["cost"] == pytest.approx(job["usage"]["input_tokens"] * 1000 / 1e6 / 2)
    assert all("x-api-key" in head and "anthropic-version" in head for _, head in service.requests)


@anthropic
def test_a_batch_that_someone_cancelled_is_not_submitted_again_at_once(room, service):
    service.fate = lambda prompt, times: "canceled" if number(prompt) else "ok"
    ask(room, service, "--batch", "--no_wait", code=1)
    service.batches[0]["cancel_initiated_at"] = "2026-12-31T12:30:00Z"
    assert "11 requests failed" in ask(room, service, "--batch", code=1).stderr
    assert len(service.batches) == 1


@anthropic
def test_a_model_that_no_line_finds_stops_the_run(room, service):
    service.fate = lambda prompt, times: 404
    assert "does not serve claude-x" in ask(room, service, "--batch", code=2).stderr


@anthropic
def test_a_refused_schema_is_left_out_of_the_next_batch(room, service):
    result = service.result
    refused = {"type": "errored", "error": {"error": {"type": "invalid_request_error", "message": "No."}}}
    service.result = lambda body: refused if "format" in body.get("output_config", {}) else result(body)
    service.answer = lambda prompt: '{"unsupported": [], "quality": 4}'
    rows = write_json(
        room.root / "n.json", [{"text": "The ferry made two trips.", "output": "A ferry sailed."}]
    )
    flags = "--benchmark", "newsroom", "--answers", rows, "--gpt_eval", "--judge", "m", "--batch"
    assert "refuses a JSON schema" in room.script("calculateScore.py", *flags).stderr
    assert (len(service.batches), service.billed.total()) == (2, 1)


@anthropic
def test_a_stored_batch_without_an_id_is_collected(room, service):
    stored = REPO / "tests/stored/format_1_open_message_batch"
    shutil.copytree(stored, room.root, dirs_exist_ok=True)
    held = read_json(stored / "service.json")
    service.batches, service.files = (
        held["batches"],
        {name: text.encode() for name, text in held["files"].items()},
    )
    [journal] = room.root.rglob("*_journal.jsonl")
    journal.write_text(journal.read_text().replace(held["url"], service.url.removesuffix("/v1")))
    ask(room, service, "--batch", "--limit", "2")
    assert [row["output"] == own_answer(row["prompt"]) for row in room.answers()] == [True] * 2
    assert "create" not in service.steps


@pytest.mark.parametrize(
    "fault",
    [error(500), api_faults.limited(1), api_faults.drop, api_faults.cut_short, Reply(b"<html>")],
)
def test_the_call_that_makes_a_batch_is_never_repeated(api, server, fault):
    server.reply = lambda call: fault
    with pytest.raises(UserError, match=server.url):
        api.model().batch_service().create("file1", Request("a"), "intent")
    assert len(server.calls) == 1


@pytest.mark.parametrize("step", ["upload", "poll", "download"])
def test_any_other_call_is_retried(room, service, step):
    service.before = lambda reached: 503 if reached == step and service.steps.count(step) == 1 else None
    ask(room, service, "--batch")
    assert_answered_and_paid_once(room, service)


@both
def test_what_is_under_way_is_not_asked_again_even_without_the_flag(room, service):
    service.polls_needed = 2
    assert "still in a batch" in ask(room, service, "--batch", "--no_wait", "--limit", "5", code=1).stderr
    assert "needs 7 calls" in ask(room, service, "--dry_run").stdout
    ask(room, service, code=1)
    assert service.steps.count("chat") == 7
    ask(room, service)
    assert_answered_and_paid_once(room, service)


def test_files_keep_to_the_limits_of_size_and_of_the_queue(room, service):
    configure(room, service, megabytes=0.002)
    service.queue = 2
    ask(room, service, "--batch")
    assert_answered_and_paid_once(room, service)
    assert max(len(service.files[each["input_file_id"]]) for each in service.batches[3:]) <= 2000


@both
def test_a_line_that_is_refused_is_a_failure_and_is_not_resubmitted_at_once(room, service):
    service.fate = lambda prompt, times: 400 if number(prompt) == 3 else "ok"
    assert "1 request failed" in ask(room, service, "--batch", code=1).stderr
    assert max(service.submitted.values()) == 1


def test_max_cost_leaves_out_what_it_cannot_cover(room, service):
    assert "leaves out" in ask(room, service, "--batch", "--no_wait", "--max_cost", "0.3", code=1).stderr
    assert 0 < len(service.submitted) < ITEMS


def test_a_provider_without_the_service_is_named(room, service, monkeypatch):
    service.before = lambda step: 404
    assert "has no batch service" in ask(room, service, "--batch", code=2).stderr
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-none")
    monkeypatch.setenv("DEEPSEEK_BASE_URL", service.url)
    room.configure(models={"m": {"provider": "deepseek", "model": "m", "base_url": service.url}})
    assert "no batch service" in room.script("BaseCallApi.py", "--model_name", "m", "--batch", code=2).stderr


@both
def test_a_batch_that_is_gone_is_given_up_only_on_request(room, service):
    ask(room, service, "--batch", "--no_wait", code=1)
    service.batches.pop()
    assert "--fresh" in ask(room, service, "--batch", code=2).stderr
    ask(room, service, "--batch", "--fresh")
    assert all(row["output"] for row in room.answers())
