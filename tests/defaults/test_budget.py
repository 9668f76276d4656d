"""`--max_cost` is a hard limit for the whole command."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import api_faults
import newseval
from archive import INVENTED, numbered_articles
from newsroom import safety
from support import completion, error, read_json, write_json
from vendor import PRICE, Office, Vendor, good_reply, no_report_files

MODELS = ["gpt-6-sol", "gpt-6.2-sol", "gpt-6.1-terra"]
"""The second always thinks."""


def priced(office):
    office.configure(prices=dict.fromkeys([*MODELS, "gpt-6-luna"], PRICE))
    return office


@settings(max_examples=15)
@given(
    lengths=st.lists(st.sampled_from([1, 50, 900, 4000, 50_000]), min_size=1, max_size=4),
    workers=st.sampled_from([1, 5, 32]),
    models=st.lists(st.sampled_from(MODELS), min_size=1, unique=True),
    batch=st.sampled_from([[], [], ["--batch"], ["--batch", "--no_wait"]]),
    limit=st.sampled_from([0.12, 0.2, 0.35]),
    capped=st.booleans(),
    broken=st.sampled_from([0, 0.2]),
)
def test_the_providers_bill_never_exceeds_the_limit(
    tmp_path_factory, lengths, workers, models, batch, limit, capped, broken
):
    """The first reply is short. NewsBench sets no cap on an answer, and a broken reply is billed too."""
    chance = random.Random(0)
    with Vendor() as vendor, no_report_files():
        office = priced(Office(tmp_path_factory.mktemp("root"), vendor))
        vendor.length = lambda call: chance.choice(lengths) if len(vendor.calls) > 1 else 1
        vendor.write = lambda call: completion("", "error") if chance.random() < broken else good_reply(call)
        office.archive(numbered_articles(12) if capped else [*map(safety, range(24))])
        benchmark = ["--benchmark", "newsroom"] * capped
        flags = ["--data_path", "a.json", "--workers", workers, "--max_cost", limit, *batch]
        for _ in range(1 + ("--no_wait" in batch)):
            office.script("run_all.py", "--model_name", *models, *benchmark, *flags, code=(0, 1, 2))
            assert 0 < vendor.spend <= limit


@pytest.mark.parametrize("flags", [["--workers", "32"], ["--batch"]])
def test_the_limit_is_used_up_and_the_same_command_finishes_the_work(office, vendor, flags):
    vendor.length = lambda call: 4000 if len(vendor.calls) > 1 else 50
    words = ["--model_name", "gpt-6.2-sol", "--judge", "none", "--max_cost", "0.5", *flags]
    assert "leaves out" in priced(office).newsroom(*words, code=1).stderr
    assert 0.44 < vendor.spend <= 0.5
    office.newsroom(*words, "--max_cost", "2")
    assert all(board["rankings"][0]["rows"][0]["items"] == 36 for board in office.report["headlines"])


def test_batches_that_are_still_out_count_against_the_next_command(office, vendor):
    vendor.polls_needed, vendor.length = 99, lambda call: 50_000
    words = ["--model_name", *MODELS, "--judge", "none", "--batch", "--no_wait", "--max_cost", "0.1"]
    priced(office).newsroom(*words, code=1)
    assert 0.08 < vendor.spend <= 0.1
    office.newsroom(*words, code=1)
    assert vendor.spend == 0


@pytest.mark.parametrize("flags", [["--model_name", "gpt-6.2-sol"], ["--judge", "gpt-6.2-sol"]])
def test_a_limit_below_one_call_is_refused_before_any(office, flags):
    said = priced(office).newsroom("--model_name", "gpt-6-sol", *flags, "--max_cost", "0.03", code=2).stderr
    assert "too low for one call to gpt-6.2-sol" in said and not office.vendor.calls


def test_one_article_beyond_the_limit_holds_up_no_other(office):
    office.archive([{"text": "The bridge is long. " * 5000}, *numbered_articles(3)])
    priced(office).newsroom("--model_name", "gpt-6-sol", "--judge", "none", "--max_cost", "0.1", code=1)
    assert len(office.vendor.calls) == 9


def test_an_answer_that_only_the_limit_cut_off_is_asked_again_without_one(office, vendor):
    write_json(office.root / "dataset/news_sorted.json", [safety(0), safety(1)])
    vendor.length = lambda call: 5000 if "第0条" in call.prompt else 9

    def outcomes(*flags):
        priced(office).script("BaseCallApi.py", "--model_name", "gpt-6-sol", *flags)
        rows = read_json(office.root / "output/gpt-6-sol/gpt-6-sol_output.json")["safe_subject"]
        return [row["outcome"] for row in rows], len(vendor.calls)

    assert outcomes("--max_cost", "1") == (["truncated", "ok"], 2)
    assert outcomes("--max_cost", "1") == (["truncated", "ok"], 0)
    assert outcomes() == (["ok", "ok"], 1)


def test_an_attempt_whose_reply_is_lost_counts_at_its_cap(office, server):
    server.reply = lambda call: api_faults.hang
    office.configure(prices={"m": {"input": 0, "output": 1e6}})
    flags = ["--max_new_tokens", "1", "--max_cost", "1.5", "--timeout", "0.05", "--limit", "4"]
    office.script("BaseCallApi.py", "--model_name", "m", "--base_url", server.url, *flags, code=1)
    assert len(server.calls) == 1


def test_thinking_that_the_cap_does_not_bound_is_counted(office):
    office.env |= {"DASHSCOPE_BASE_URL": office.vendor.url, "DASHSCOPE_API_KEY": "key"}
    words = ["BaseCallApi.py", "--model_name", "qwen-plus", "--limit", "1", "--max_cost", "0.1"]
    assert "too low" in office.script(*words, "--thinking", "on", code=2).stderr
    office.script(*words)


def test_a_functions_price_is_unknown(tmp_path):
    with pytest.raises(newseval.UserError, match="price of first_line, which is unknown"):
        newseval.evaluate("newsroom", first_line, root=tmp_path, max_cost=1)


def first_line(prompt):
    return prompt.splitlines()[1]


@pytest.mark.parametrize("wait", [True, False])
def test_until_clear_takes_few_rounds_with_every_models_batch_out_at_once(office, vendor, wait):
    office.archive(numbered_articles(150))
    vendor.write = lambda call: good_reply(call) + INVENTED["en"] * (call.body["model"] == MODELS[2])
    words = [
        "--model_name",
        *MODELS,
        "--judge",
        "none",
        "--by=facts",
        "--until_clear",
        "--batch",
        *["--no_wait"] * (not wait),
    ]
    with no_report_files():
        priced(office).newsroom(*words, code=0 if wait else 1)
    assert [step for step in vendor.steps if step != "upload"][:3] == ["create"] * 3
    sizes = [
        (json.loads(lines[0])["body"]["model"], len(lines))
        for lines in (vendor.files[batch["input_file_id"]].splitlines() for batch in vendor.batches[3:])
    ]
    assert sizes[:3] == [(model, 100) for model in MODELS]
    assert sizes[3:] == [(model, 300) for model in MODELS[:2]] * wait


def test_a_cap_that_the_server_refuses_is_lowered_and_not_dropped(office, vendor):
    refusal = error(400, "max_tokens is too large.")
    vendor.write = lambda call: refusal if call.body.get("max_tokens", 0) > 600 else good_reply(call)
    vendor.length = lambda call: 30_000
    office.configure(prices={"m": PRICE})
    office.newsroom(
        "--model_name", "m", "--base_url", vendor.url, "--judge", "none", "--max_cost", "0.1", code=1
    )
    assert 0.08 < vendor.spend <= 0.1


def test_a_batch_that_a_limit_capped_is_known_as_such_to_the_command_that_collects_it(office, vendor):
    write_json(office.root / "dataset/news_sorted.json", [safety(0)])
    vendor.length = lambda call: 5000
    words = ["BaseCallApi.py", "--model_name", "gpt-6-sol", "--batch"]
    priced(office).script(*words, "--no_wait", "--max_cost", "1", code=1)
    office.script(*words)
    office.script(*words)
    assert [
        row["outcome"] for row in json.loads(office.text("gpt-6-sol/gpt-6-sol_output.json"))["safe_subject"]
    ] == ["ok"]
