"""The runner and its journal, over a real API model."""

import time

import pytest

import api_faults
from newseval.journal import Journal
from newseval.models import ModelSpec, Request
from newseval.runner import Policy, Runner
from newseval.settings import Settings

REQUESTS = [Request(str(number)) for number in range(8)]


def runner(api, journal):
    return Runner(ModelSpec("deepseek", workers=4), Settings(api.root), journal, Policy())


def test_ctrl_c_while_a_result_is_written_keeps_those_behind_it(api, server, tmp_path):
    server.reply = lambda call: "a" if int(call.prompt) < 4 else api_faults.hang
    with Journal.locked(tmp_path, "test") as journal:

        def add_then_interrupt(*record):
            del journal.add
            journal.add(*record)
            deadline = time.monotonic() + 20
            while len(server.calls) < 8 and time.monotonic() < deadline:
                time.sleep(0.01)
            raise KeyboardInterrupt

        journal.add = add_then_interrupt
        with pytest.raises(KeyboardInterrupt):
            runner(api, journal).ask(REQUESTS, "Asking")
    assert len(Journal(tmp_path, "test").entries) == 4


def test_a_torn_last_line_costs_that_request_alone(api, server, tmp_path):
    server.reply = lambda call: f"{call.prompt}\u2028"
    for _ in range(2):
        with Journal.locked(tmp_path, "test") as journal:
            results = runner(api, journal).ask(REQUESTS, "Asking")
        assert len(Journal(tmp_path, "test").entries) == 8
        journal.path.write_bytes(journal.path.read_bytes()[:-30])
    assert [result.text for result in results] == [f"{number}\u2028" for number in range(8)]
    assert len(server.calls) == 9
