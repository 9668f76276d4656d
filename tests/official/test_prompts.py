"""With the publishers' prompts installed, the messages are theirs, and stored runs keep their own."""

import json
from dataclasses import replace

import pytest

from newseval.official.catalogue import SETS
from newsroom import Newsroom, writing
from support import Reply, read_json, write_json

ARTICLE = "  ".join(f"word{number}\n" for number in range(600))
SHOWN = " ".join(f"word{number}" for number in range(512))
QUESTION = {
    "question": "Will it {rain}?",
    "date": "2024-05-02",
    "answer": "Yes",
    "title": "Title",
    "text": ARTICLE,
}


@pytest.fixture
def room(publisher, server):
    return Newsroom(publisher.root, server)


@pytest.fixture
def install(publisher, stand_in, monkeypatch):
    def prompts_of(name):
        monkeypatch.setitem(
            SETS, name, replace(SETS[name], files=[each for each in SETS[name].files if each.prompts])
        )
        publisher.stand_in(name, stand_in)
        publisher.get(name)

    return prompts_of


def forecast(room, rows, *flags, name="m"):
    room.model = lambda prompt: "Yes"
    path = write_json(room.root / "questions.json", rows)
    room.answer("--benchmark", "daily-oracle", "--data_path", path, *flags, name=name)
    return [[message["content"] for message in call.body["messages"]] for call in room.calls]


def test_newsbenchs_writing_prompt(room, install):
    rubrics = [
        {"name": name, "system_message": "角色", "instruction": f"{name}的标准\n"}
        for name in ("statement_ability", "logic_ability", "style_consistency", "constraint_achievement_rate")
    ]
    write_json(room.root / "config/official/eval_config.json", {"xinhua_system_message": rubrics})
    room.use([writing(1)])
    room.model = lambda prompt: "稿"
    room.answer(name="old")
    assert "built-in+official@" in room.grade().stdout
    install("newsbench")
    room.grade()
    assert not room.calls
    room.answer()
    room.grade("--model_name", "m")
    rule = "-" * 25
    assert (
        f"角色\n{rule}\nlogic_ability的标准\n{rule}\n只给 Assistant 的回答打分，{{不要}}解释 Assistant。\n"
        "Human:请概括： \n 第1条消息。 \nAssistant:稿\n\n"
    ) in [call.prompt for call in room.calls]


def test_daily_oracles_prompts(room, install):
    install("daily-oracle")
    assert forecast(room, [QUESTION]) == [["You foretell.", "Closed {tf}: Will it {rain}?"]]
    assert "prompts:official@" in room.score("--benchmark", "daily-oracle").stdout
    assert forecast(room, [QUESTION], name="google/gemma-2-2b-it") == [
        ["You foretell. Closed {tf}: Will it {rain}?"]
    ]
    assert (
        forecast(room, [QUESTION], "--eval_setting", "gold-article")[0][1]
        == f"Gold: Will it {{rain}}?\n{SHOWN}"
    )
    news = {"retrieved_news": {"text": [ARTICLE, *"bcdef"], "date": ["2024-05-01"] * 6, "title": ["T"] * 6}}
    [[_, prompt]] = forecast(
        room, [QUESTION | news], "--eval_setting", "open-book", "--cutoff_date", "2024-06-01"
    )
    assert prompt == f"Open: Will it {{rain}}?\n{SHOWN}|b|c|d|e"
    options = {f"choice_{letter}": letter * 2 for letter in "abcd"} | {"answer": "a"}
    assert forecast(room, [QUESTION | options])[0][1].endswith("?\n            (a) aa (b) bb (c) cc (d) dd")


def test_a_chinese_question_keeps_our_prompt_and_the_signature_says_so(room, install):
    install("daily-oracle")
    asked = forecast(room, [QUESTION, QUESTION | {"question": "明天会下雨吗？"}])
    assert sorted(system == "You foretell." for system, _ in asked) == [False, True]
    assert "prompts:built-in+official@" in room.score("--benchmark", "daily-oracle").stdout


def test_a_forecasters_run_goes_on_with_its_prompts(room, install):
    [[system, _]] = forecast(room, [QUESTION])
    install("daily-oracle")
    assert forecast(room, [QUESTION]) == []
    assert [each[0] for each in forecast(room, [QUESTION, QUESTION | {"question": "Will it snow?"}])] == [
        system
    ]
    assert [each[0] for each in forecast(room, [QUESTION], "--fresh")] == ["You foretell."]


def test_the_prompts_install_though_the_questions_cannot_be_reached(publisher, stand_in):
    publisher.stand_in("daily-oracle", lambda file: stand_in(file) if file.prompts else b"")
    assert "daily_oracle_prompts.json: installed" in publisher.get("daily-oracle", code=1)


def test_served_themis_weights_get_their_raw_prompt_unless_they_began_with_ours(room, install):
    def rate(folder):
        flags = ["-i", room.root / "in", "-o", room.root / folder, "--base_url", room.server.url]
        room.script("themis_eval.py", "-m", "PKU-ONELab/Themis", *flags)
        return [(call.path, call.body.get("prompt")) for call in room.calls]

    sample = {
        "task": "T",
        "aspect": "A",
        "source_des": "SD",
        "source": "S",
        "target_des": "TD",
        "target": "X",
    }
    write_json(room.root / "in/a.json", [sample])
    raw = Reply({"choices": [{"text": "Rating: 4", "finish_reason": "stop"}]})
    room.server.reply = lambda call: raw if "prompt" in call.body else "Rating: 4"
    assert rate("old") == [("/v1/chat/completions", None)]
    install("themis")
    assert rate("old") == []
    assert rate("new") == [("/v1/completions", "Rate X for T on A; SD: S; TD")]


def test_themiss_table_has_a_mean_for_each_set_and_the_papers_rows(room):
    sample = {"task": "T", "aspect": "A", "source_des": "SD", "source": "S", "target_des": "TD"}
    for name, people in (("SummEval_Fluency", "123"), ("SummEval_Coherence", "132"), ("QAGS_CNN", "321")):
        rows = [
            sample | {"target": f"text{n}", "human_rating": int(each)} for n, each in enumerate(people, 1)
        ]
        write_json(room.root / f"in/{name}.json", rows)
    room.judge = lambda prompt: "Rating: " + next(n for n in "123" if f"text{n}" in prompt)
    flags = ["-i", room.root / "in", "-o", room.root / "out", "--base_url", room.server.url]
    assert (
        "Themis (the paper)" in room.script("themis_eval.py", "-m", "judge", "--correlation", *flags).stdout
    )
    table = read_json(room.root / "out/correlation_by_set.json")
    assert (table["sets"], table["mean"]) == (
        pytest.approx({"QAGS": -1, "SummEval": 0.75}),
        pytest.approx(-0.125),
    )
    assert table["references"]["Themis"]["mean"] == pytest.approx((0.553 + 0.684) / 2)


def test_a_folder_of_alignbenchs_judgments_is_scored_at_once(room):
    (room.root / "judgment").mkdir(parents=True)
    for name, score in (("a", 7), ("b", 4)):
        row = {
            "question_id": 1,
            "category": "数学计算",
            "subcategory": "初等数学",
            "question": "1+1=?",
            "reference": "2",
        }
        row |= {"model_id": name, "answer": "2", "judgment": f"{{'综合得分': {score}}}", "score": score}
        (room.root / f"judgment/{name}.jsonl").write_text(json.dumps(row) + "\n")
    shown = room.score(
        "--benchmark", "alignbench", "--model_name_or_result_path", room.root / "judgment"
    ).stdout
    assert all(each in shown for each in ("AlignBench: a", "7.0000", "AlignBench: b", "4.0000"))


def test_worker_is_workers(room):
    room.use([writing(1)])
    room.answer("--worker", "2")
    assert len(room.calls) == 1
