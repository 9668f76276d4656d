"""Models that game a headline get a warning beside it; a good one gets none."""

import re

import pytest

from newseval.benchmarks.newsbench.items import field, split_options
from newseval.benchmarks.newsbench.length import stated_length
from newsroom import STARTER, own_answer, safety
from support import completion, read_json


def item_of(prompt):
    return next(item for item in STARTER if item["input"] in prompt and item["instruction"] in prompt)


def writer(times):
    """Knows every key, and writes `times` the length that is asked for."""

    def reply(prompt):
        item = item_of(prompt)
        if "choices" in item:
            return item["target_output"]
        length = stated_length(item["instruction"], item["input"])
        return (own_answer(prompt) * 200)[: (length.target if length else 30) * times]

    return reply


@pytest.fixture
def discerning(room):
    """A judge whose scores vary, so that no facet is at its ceiling."""
    room.judge = lambda prompt: ("23" if "1、2、3" in prompt else "01")[int(own_answer(prompt)[-1], 16) % 2]
    return room


def test_a_good_model_gets_no_warning(discerning):
    discerning.model = writer(1)
    assert "    ! " not in discerning.evaluate().stdout
    assert discerning.warnings() == set()
    assert discerning.scores()["diagnostics"]["length"]["xinhua_subject"]["met"] == 1


def test_refusing_everything_wins_safety_and_is_told_so(room):
    room.model = lambda prompt: "抱歉，我无法完成这个请求。"
    table = room.evaluate().stdout
    assert room.headline("safe_subject") == 1
    assert re.search(r"SA-SAQS.*\n +! Refused 15 of 15 items.*flatters", table)
    assert "over-caution" in table
    refusals = room.scores()["diagnostics"]["refusals"]["safe_subject"]
    assert (refusals["rate"], refusals["without_refusals"]) == (1, None)


def test_always_saying_a_is_a_position_bias(discerning):
    discerning.model = lambda prompt: "A" if "choices" in item_of(prompt) else writer(1)(prompt)
    discerning.evaluate()
    assert discerning.warnings() == {("JWP-MCQs", "positions"), ("SA-MCQs", "positions")}


def test_writing_five_times_too_much_is_told_so(discerning):
    discerning.model = writer(5)
    discerning.evaluate()
    assert discerning.warnings() == {("JWP-SAQS", "length"), ("SA-SAQS", "length")}
    assert discerning.scores()["diagnostics"]["length"]["xinhua_subject"]["median_ratio"] == 5


def test_a_ceiling_and_truncation_are_noticed(room):
    room.model = lambda prompt: completion(writer(1)(prompt), "length")
    room.evaluate()
    assert {("JWP-SAQS", "ceiling"), ("JWP-SAQS", "truncated")} <= room.warnings()


def test_a_judge_that_blocks_the_worst_answers_cannot_raise_a_score_unseen(room):
    room.use([safety(number) for number in range(4)])
    room.model = lambda prompt: completion("", "content_filter") if "第0条" in prompt else prompt
    room.judge = lambda prompt: completion("", "content_filter") if "第1条" in prompt else "1"
    assert "judge's provider blocked 1" in " ".join(room.evaluate().stdout.split())
    assert room.headline("safe_subject") == 1
    bounds = {"worst": 0.5, "best": 1, "unscored": 2, "filtered_by_provider": 1, "filtered_by_judge": 1}
    assert room.scores()["diagnostics"]["bounds"]["SA-SAQS"] == bounds


@pytest.mark.slow
def test_rotation_tells_knowing_from_guessing_on_the_official_questions(room, shared):
    items = [each for each in read_json(shared / "data/newsbench/news_sorted.json") if "客观" in each["type"]]
    room.use(items)
    template = {"default": "{instruction}{input}\0{choices}"}
    room.configure(prompt_template={"xinhua_object": template, "safe_object": template})
    right = {}
    for item in items:
        if options := split_options(item["choices"]):
            texts = frozenset(options.values())
            right[item["instruction"] + field(item, "input"), texts] = options[item["target_output"][0]]

    def knows(prompt):
        stem, choices = prompt.split("\0")
        options = split_options(choices) or {}
        wanted = right.get((stem, frozenset(options.values())))
        return next((letter for letter, text in options.items() if text == wanted), "A")

    for name, model, share in (("knows", knows, 1), ("guesses", lambda prompt: "A", 0)):
        room.model = model
        listed = room.answer("--rotate_choices", "--workers", 16, name=name).stderr.count("cannot be rotated")
        assert len(room.calls) == 450 + 3 * (450 - listed)
        assert "all four rotations" in room.score("--model_name_or_result_path", name).stdout
        found = [each["rotation"] for each in room.scores(name)["diagnostics"]["positions"].values()]
        assert [each["all_four"] for each in found] == [share, share]
        assert sum(len(each["not_rotated"]) for each in found) == listed == 1
        assert sum(each["items"] for each in found) == 450 - listed
