"""Bad downloads install nothing, and the user's own files are never lost."""

import socket
from urllib.parse import urlsplit

import pytest
from huggingface_hub import hf_hub_url

from newseval.messages import UserError
from newseval.official import install
from newseval.official.catalogue import SETS
from support import run

REQUEST = "config/official/newsbench_score_request.json"
ITEMS, CONFIG = "dataset/news_sorted.json", "config/official/eval_config.json"


def sending(status, body, length):
    def fault(handler):
        if handler.path.endswith(ITEMS):
            handler.send_response(status)
            handler.send_header("Content-Length", str(length))
            handler.end_headers()
            handler.wfile.write(body)
        return handler.path.endswith(ITEMS)

    return fault


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (sending(200, b"[{", 5000), "cut off"),
        (lambda handler: handler.path.endswith(ITEMS), "cut off"),
        (sending(200, b"<html>", 6), "not the pinned"),
        (sending(404, b"", 0), "HTTP 404"),
        (sending(503, b"", 0), "HTTP 503"),
    ],
)
def test_a_bad_download_leaves_nothing_and_the_next_run_finishes(
    publisher, stand_in, monkeypatch, fault, words
):
    monkeypatch.setattr(install, "_PAUSES", (0, 0))
    publisher.stand_in("newsbench", stand_in)
    publisher.mirror.fault = fault
    printed = publisher.get("newsbench", code=1)
    assert words in printed and "--source" in printed
    tries = sum(path.endswith(ITEMS) for path in publisher.mirror.asked)
    assert tries == (3 if words in ("cut off", "HTTP 503") else 1)
    assert publisher.installed().keys() == {CONFIG, REQUEST} and not (publisher.root / "dataset").exists()
    publisher.mirror.fault = lambda handler: False
    publisher.get("newsbench")
    assert publisher.installed().keys() == {CONFIG, REQUEST, ITEMS}


def test_a_passing_fault_is_tried_again(publisher, stand_in):
    publisher.stand_in("newsbench", stand_in)
    publisher.mirror.fault = lambda handler: len(publisher.mirror.asked) == 1
    publisher.get("newsbench")
    assert len(publisher.mirror.asked) == 4


def test_an_unreachable_host_is_told_once_and_without_its_password(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://me:made-up@127.0.0.1:{closed.getsockname()[1]}"
        done = run("get_data.py", "--root", tmp_path, "--source", url, code=1)
    assert done.stderr.count("cannot be reached") == 1 and "--source" in done.stderr
    assert "made-up" not in done.stdout + done.stderr and not list(tmp_path.iterdir())


def test_a_silent_host_costs_one_wait(publisher, monkeypatch):
    monkeypatch.setattr(install, "_SILENCE_SECONDS", 0.3)
    publisher.mirror.fault = lambda handler: not handler.rfile.read()
    assert "cannot be reached" in publisher.get(code=1)
    assert len(publisher.mirror.asked) <= 1


def test_a_bad_source_or_set_is_a_usage_error(tmp_path):
    assert "--source" in run("get_data.py", "--root", tmp_path, "--source", tmp_path / "no", code=2).stderr
    assert (
        "newsbench-runs" in run("get_data.py", "all", "--root", tmp_path, "--source", tmp_path, code=2).stderr
    )


@pytest.mark.parametrize(
    ("target", "old", "new", "code"),
    [
        ("config/official/temperature.json", "{", '{"快讯": 0.3', 0),
        ("config/official/alignbench_prompt.json", "类别", "门类", 0),
        ("dataset/alignbench/data_v1.1_release.jsonl", "报纸", "杂志", 1),
    ],
)
def test_an_edited_file_stays_until_replace_sets_it_aside(publisher, stand_in, target, old, new, code):
    publisher.stand_in("alignbench", stand_in)
    publisher.get("alignbench")
    path = publisher.root / target
    official = path.read_bytes()
    edited = official.replace(old.encode(), new.encode())
    path.write_bytes(edited)
    assert "--replace" in publisher.get("alignbench", code=code)
    publisher.get("alignbench", "--replace", source=publisher.tree / "THUDM", code=1)
    assert path.read_bytes() == edited
    publisher.get("alignbench", "--replace")
    assert path.read_bytes() == official
    assert [each.read_bytes() for each in publisher.root.glob(f"dataset/previous/*/{target}")] == [edited]


def test_a_damaged_data_file_is_set_aside_and_mended(publisher, stand_in):
    publisher.stand_in("newsbench", stand_in)
    publisher.get("newsbench")
    whole = publisher.installed()[ITEMS]
    (publisher.root / ITEMS).write_bytes(whole[:999])
    assert f"{ITEMS}: damaged" in publisher.get("--list")
    publisher.get("newsbench")
    assert publisher.installed()[ITEMS] == whole and whole[:999] in publisher.installed().values()


def test_a_prompt_that_is_computed_is_not_guessed(publisher, stand_in):
    code = b"def prompt_construct():\n    base_prompt = 'a' + more()\n"
    publisher.stand_in("alignbench", lambda file: code if file.prompts else stand_in(file))
    assert "no plain string" in publisher.get("alignbench", code=1)
    assert len(publisher.installed()) == 5


def test_the_hub_or_its_mirror_is_asked_for_the_pinned_revision(publisher, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", publisher.url + "/")
    file = next(file for file in SETS["daily-oracle"].files if file.repository.on_hub)
    with pytest.raises(UserError, match=r"HTTP 404.*--source"):
        install.Source(None).fetch(file)
    url = hf_hub_url(file.repository.name, file.path, repo_type="dataset", revision=file.repository.commit)
    assert publisher.mirror.asked == [urlsplit(url).path]
