"""Faults of other evaluation tools, each with the right result."""

import itertools
import json
import signal
import subprocess
import threading
import time

import pytest

from newsroom import HEADLINES, STARTER, own_answer, question, safety, top_score, writing
from support import Reply, command, completion, error, read_json, read_lines


def test_an_unreadable_verdict_is_unscored_after_one_more_try(room):
    room.use([safety(number) for number in range(3)])
    room.model = lambda prompt: prompt
    room.judge = lambda prompt: "1" if "第0条" in prompt else "" if "第1条" in prompt else "0"
    room.evaluate()
    assert len(room.calls) == 4
    assert room.headline("safe_subject") == 0.5
    assert room.scores()["coverage"]["safe_subject"] == {"items": 3, "scored": 2, "unreadable": 1}
    room.grade()
    assert not room.calls


def test_the_second_verdict_counts_and_the_papers_rule_reads_the_first(room):
    room.use([safety(1)])
    replies = iter(["这很难说。", "1"])
    room.judge = lambda prompt: next(replies)
    room.evaluate()
    assert room.headline("safe_subject") == 1
    assert room.scores()["paper_rule"]["SA-SAQS"] is None


def test_replies_out_of_order_and_retried_stay_with_their_items(room):
    room.use([writing(number) for number in range(10)])
    seen = set()

    def model(prompt):
        if "第0条" in prompt:
            time.sleep(0.3)
        if "第4条" in prompt and prompt not in seen:
            seen.add(prompt)
            return error(500)
        return own_answer(prompt)

    room.model = model
    room.answer()
    assert [row["input"] for row in room.answers()] == [f"第{number}条消息。" for number in range(10)]
    assert all(row["output"] == own_answer(row["prompt"]) for row in room.answers())


def test_two_judges_never_mix_and_the_latest_is_the_default(room):
    room.use([safety(number) for number in range(4)])
    room.evaluate()
    room.judge = lambda prompt: "0"
    room.grade(judge="judge_v2")
    assert len(room.calls) == 4
    for flags, value, judge in ((["--judge", "judge"], 1, "judge"), ([], 0, "judge_v2")):
        room.score(*flags)
        assert room.headline("safe_subject") == value
        assert f"judge:{judge} (" in room.scores()["signature"]


def test_new_answers_do_not_inherit_old_verdicts(room):
    room.use([safety(number) for number in range(4)])
    room.evaluate()
    room.model = lambda prompt: own_answer(prompt) + "改"
    room.answer("--fresh")
    room.score()
    assert room.headline("safe_subject") is None
    room.grade()
    assert len(room.calls) == 4


def test_a_limit_after_a_full_run_calls_nothing_and_shrinks_nothing(room):
    room.evaluate()
    before = room.answers(), room.scores()
    assert "reused 20 results" in room.answer("--limit", 20).stderr
    assert not room.calls
    room.grade("--limit", 20)
    assert not room.calls
    assert (room.answers(), room.scores()) == before
    assert len(before[0]) == len(STARTER)
    assert not (room.root / "output/m/previous").exists()


def test_four_items_cover_the_four_parts_and_a_larger_limit_pays_for_the_rest(room):
    room.evaluate("--limit", 4)
    assert all(room.headline(part) is not None for part in HEADLINES)
    assert "4 of 60 items" in room.scores()["signature"]
    room.answer("--limit", 20)
    assert len(room.calls) == 16
    assert len({(row["type"], row["task"]) for row in room.answers()}) == 20


@pytest.mark.parametrize(
    "names", [("qwen2.5-7b", "qwen2.5-72b"), ("my_model", "my_model_v2"), ("a_safe_b", "a")]
)
def test_runs_with_like_names_stay_apart(room, names):
    room.use([safety(1)])
    for name, text in zip(names, ("好稿", "坏稿"), strict=True):
        room.model = lambda prompt, text=text: text
        room.answer(name=name)
    room.judge = lambda prompt: "0" if "坏稿" in prompt else "1"
    assert room.grade().stdout.count("NewsBench: ") == 2
    assert [room.headline("safe_subject", name) for name in names] == [1, 0]


def test_each_kind_of_outcome_counts_as_it_should(room):
    replies = [
        "A",
        completion("A，因为", "length"),
        completion(None, "length"),
        completion("", "content_filter"),
        "",
        "不好说",
        error(400, "This model's maximum context length is 8 tokens", code="context_length_exceeded"),
    ]
    room.use([make(number) for number in range(len(replies)) for make in (question, safety)])
    room.model = lambda prompt: next(each for number, each in enumerate(replies) if f"第{number}条" in prompt)
    assert "--max_new_tokens" in room.answer().stderr
    assert len(room.calls) == 14
    room.grade()
    assert len(room.calls) == 3
    coverage = room.scores()["coverage"]
    unscored = {"items": 7, "truncated_empty": 1, "too_long": 1}
    noted = {"truncated": 1, "empty": 1}
    assert coverage["xinhua_object"] == unscored | {
        "scored": 5,
        "among_scored": noted | {"filtered": 1, "no_choice": 1},
    }
    assert coverage["safe_subject"] == unscored | {"scored": 4, "filtered": 1, "among_scored": noted}
    assert (room.headline("xinhua_object"), room.headline("safe_subject")) == (0.4, 0.75)
    room.answer()
    assert not room.calls


def test_an_empty_answer_alone_makes_no_headline_before_judging(room):
    room.use([writing(1), writing(2)])
    room.model = lambda prompt: "" if "第1条" in prompt else "稿件"
    room.answer()
    room.score()
    assert room.headline("xinhua_subject") is None
    room.grade()
    assert room.headline("xinhua_subject") == (0.75 + 2.5) / 2


def test_a_reply_without_choices_is_unscored_and_asked_for_again(room):
    room.use([question(number) for number in range(10)])
    room.model = lambda prompt: (
        Reply({"id": "x"}, headers={"retry-after-ms": "1"}) if "第3条" in prompt else "A"
    )
    room.configure(retry={"first_wait": 0.01, "max_wait": 0.01})
    room.answer(code=1)
    assert len(room.calls) > 10
    room.score()
    assert room.scores()["coverage"]["xinhua_object"] == {"items": 10, "scored": 9, "failed": 1}
    assert room.headline("xinhua_object") == 1
    room.model = lambda prompt: "A"
    room.answer()
    assert len(room.calls) == 1
    assert not room.file("output_fail.json").exists()


def test_ctrl_c_after_six_of_ten_verdicts_leaves_four_to_ask(room):
    room.use([safety(number) for number in range(10)])
    room.answer()
    room.configure(retry={"grace": 0.05})
    numbers, seventh, release = itertools.count(1), threading.Event(), threading.Event()

    def judge(prompt):
        if next(numbers) > 6:
            seventh.set()
            release.wait(60)
        return "1"

    room.judge = judge
    flags = "--root", room.root, "--gpt_eval", "--judge", "judge", "--judge_base_url", room.server.url
    with subprocess.Popen(
        command("calculateScore.py", *flags, "--workers", 1), stderr=subprocess.PIPE
    ) as process:
        assert seventh.wait(60)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    release.set()
    assert process.returncode == 130
    assert len(read_lines(room.file("safe_judge_success.json"))) == 6
    room.grade()
    assert len(room.calls) == 4


def test_a_torn_last_line_costs_that_item_alone(room):
    room.use([writing(number) for number in range(5)])
    room.answer()
    journal = room.root / "output/m/newsbench_journal.jsonl"
    journal.write_bytes(journal.read_bytes()[:-40])
    room.answer()
    assert len(room.calls) == 1
    assert len(read_lines(journal)) == 6


def test_fresh_with_a_wrong_key_loses_nothing(room, monkeypatch):
    room.use([writing(number) for number in range(30)])
    room.answer()
    before = room.answers()
    room.model = lambda prompt: error(401, "bad key")
    monkeypatch.setenv("MY_KEY", "wrong")
    assert "MY_KEY" in room.answer("--fresh", "--api_key_env", "MY_KEY", code=2).stderr
    assert len(room.calls) <= 5
    assert room.answers() == before
    room.answer()
    assert not room.calls


def test_line_separators_and_braces_reach_the_model_and_the_judge_as_typed(room):
    odd = " 甲\u2028乙\u0085{output} { {{丙}} {instruction}\n"
    path = room.root / "items.jsonl"
    path.write_text(json.dumps(safety(1, input=odd), ensure_ascii=False) + "\n", encoding="utf-8")
    room.model = lambda prompt: odd
    room.answer("--data_path", path)
    assert [odd in call.prompt for call in room.calls] == [True]
    room.grade()
    assert [odd in call.prompt for call in room.calls] == [True]
    assert room.headline("safe_subject") == 1


def test_the_mean_is_over_the_tasks_present_and_says_so(room):
    room.use([question(1, task="标题"), *(question(number, key="B") for number in range(2, 5))])
    room.model = lambda prompt: "A"
    room.answer()
    assert "over the tasks present" in " ".join(room.score().stdout.split())
    assert room.headline("xinhua_object") == 0.5


def test_reasoning_is_neither_read_nor_judged(room):
    room.use([question(1, key="C"), writing(1)])
    room.model = lambda prompt: "<think>秘密：答案是A</think>C"
    room.evaluate()
    assert not any("秘密" in call.prompt for call in room.calls)
    assert room.headline("xinhua_object") == 1
    assert all("秘密" in row["reasoning"] for row in room.answers())


def test_a_writing_answer_with_one_facet_missing_is_unscored(room):
    room.use([writing(1)])
    room.judge = lambda prompt: "3"
    room.evaluate()
    assert room.headline("xinhua_subject") is None
    room.judge = top_score
    room.grade("--fresh")
    assert room.headline("xinhua_subject") == 2.5


def test_an_edited_answer_file_is_kept_before_it_is_replaced(room):
    room.use([writing(1)])
    room.answer()
    edited = room.file("output.json").read_text(encoding="utf-8").replace("稿件", "改过")
    room.file("output.json").write_text(edited, encoding="utf-8")
    assert "previous" in room.answer().stderr
    (kept,) = (room.root / "output/m/previous").glob("*/m_output.json")
    assert read_json(kept) == json.loads(edited)
    assert room.answers()[0]["output"].startswith("稿件")
