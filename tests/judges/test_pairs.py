"""--pairwise, through the script and into the report."""

import pytest

from archive import Archive, numbered_articles
from newseval.core.records import Answer
from newseval.judge_checks.pairs import Pair, summarise
from newseval.models.base import Result
from newsroom import question, writing
from support import read_json, read_lines


@pytest.fixture
def compare(room):
    room.use([*map(writing, range(20)), question(1)])
    for name, text in (("new", "较长的好稿件"), ("old", "旧稿")):
        room.model = lambda prompt, text=text: text
        room.answer(name=name)

    def call(judge, *flags):
        room.judge = judge
        shown = room.grade("--model_name", "new", "--pairwise", "old", *flags).stdout
        return read_json(room.file("newsbench_vs_old.json", "new")), shown

    return call


def prefers_new(prompt):
    return "A" if prompt.index("好稿件") < prompt.index("旧稿") else "B"


def test_each_written_pair_is_judged_in_both_orders_once(compare, room, visit):
    saved, _ = compare(prefers_new)
    assert len(room.calls) == 40
    figures = [saved[name] for name in ("win_rate", "order_consistency", "longer_won", "conclusion")]
    assert figures == [1, 1, 1, "better"]
    assert saved["interval"][0] > 0.8
    assert compare(prefers_new)[0] == saved
    assert not room.calls
    room.script("report.py")
    assert "The judge prefers new to old." in visit(room.root).inner_text("#pairs")


def test_a_judge_that_always_says_a_decides_nothing(compare):
    saved, shown = compare(lambda prompt: "A")
    assert (saved["win_rate"], saved["order_consistency"], saved["conclusion"]) == (0.5, 0, None)
    assert "Warning: The judge changed its verdict with the order" in shown


def test_the_report_leaves_out_a_comparison_of_earlier_answers(compare, room):
    compare(prefers_new)
    room.model = lambda prompt: "重写的稿件"
    room.answer("--fresh", name="old")
    assert "earlier answers" in room.script("report.py", "new", "old").stderr
    assert read_json(room.root / "output/report.json")["pairs"] == []


def test_headlines_against_the_editors(room):
    archive = Archive(room, numbered_articles(12))
    archive.run("faithful", "editor")
    room.server.reply = lambda call: "tie"
    room.grade("--benchmark", "newsroom", "--model_name", "faithful", "--pairwise", "editor")
    saved = read_json(room.file("newsroom_vs_editor.json", "faithful"))
    assert (saved["items"], saved["ties"], saved["conclusion"], len(room.calls)) == (
        12,
        12,
        "cannot_tell",
        24,
    )


def test_only_the_named_tasks_are_compared(room):
    Archive(room, numbered_articles(4)).run("faithful", "lead")
    room.server.reply = lambda call: "tie"
    flags = ("--model_name", "faithful", "--pairwise", "lead", "--tasks", "headline")
    room.grade("--benchmark", "newsroom", *flags)
    assert (read_json(room.file("newsroom_vs_lead.json", "faithful"))["items"], len(room.calls)) == (4, 8)
    said = room.grade("--benchmark", "newsroom", *flags[:-1], "alert", "--articles", 2, code=2).stderr
    assert "faithful and lead have no written" in said and "choose articles to answer" in said


def test_gpt4s_stored_verdicts_give_the_known_figures(shared):
    pairs = []
    for row in read_lines(shared / "data/judges/llmbar_pairwise.jsonl"):
        preferred = str(row["human"])
        ours, theirs = (
            Answer(row["id"], {}, "", Result("ok", text or "-"))
            for text in (row["output_1"], row["output_2"])
        )
        stored = row["judges"].get("GPT-4/Vanilla_NoRules") or [None, None]
        # People's choice is put first, so that the win rate is the agreement with them.
        letters = [{"1": "A", "2": "B"}, {"1": "B", "2": "A"}]
        if preferred == "2":
            ours, theirs, stored, letters = theirs, ours, stored[::-1], letters[::-1]
        replies = [Result("ok", names.get(each, "?")) for each, names in zip(stored, letters, strict=True)]
        pairs.append(Pair(ours, theirs, row["input"]).graded(replies))
    found = summarise(pairs)
    assert (found["items"], round(found["win_rate"], 3)) == (879, 0.775)
    assert round(1 - found["order_consistency"], 3) == 0.122
