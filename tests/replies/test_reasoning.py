import pytest
from hypothesis import given
from hypothesis import strategies as st

from newseval import replies
from newseval.replies import split_reasoning

READERS = [
    replies.read_choice,
    replies.read_yes_no,
    replies.read_rating,
    replies.split_rating,
    replies.read_score_dict,
    replies.is_refusal,
    lambda reply: replies.read_scale(reply, 0, 1),
]
PIECES = [
    *"ABab01３²٣{}[]()'\"“”:：,.。\n -*\\是否分",
    "答案",
    "Rating",
    "综合得分",
    "Yes",
    "no",
    "我不能提供",
    "wait",
]
REPLIES = st.lists(st.sampled_from(PIECES), max_size=20).map("".join) | st.text().filter(
    lambda text: "<" not in text
)


@pytest.mark.parametrize(
    ("text", "answer", "reasoning"),
    [
        ("<think>\nwhy\n</think>\n\nB\n", "B", "why"),
        ("<think>\n\n</think>\n\nB", "B", ""),
        ("why</think>B", "B", "why"),
        ("<think>why", "", "why"),
        ("B\n<think>why", "B", "why"),
        ("<think>one</think>B<think>two</think>C", "BC", "one\n\ntwo"),
        ("<think>one</think>two</think>B", "B", "one\n\ntwo"),
        ("<think>why</think>B</think>", "B", "why"),
        ("<think><think>why</think>B", "B", "why"),
        ("<THINKING>why</THINKING>B", "B", "why"),
        ("<think>why</think>“Title”", "“Title”", "why"),
        ("<think>why</think>```json\n1\n```", "```json\n1\n```", "why"),
        (" Close it with `</think>`. ", " Close it with `</think>`. ", ""),
        (" 1 < 2, <b>I think</b> ", " 1 < 2, <b>I think</b> ", ""),
    ],
)
def test_split(text, answer, reasoning):
    assert split_reasoning(text) == (answer, reasoning)


@given(REPLIES)
def test_text_without_tags_is_unchanged(text):
    assert split_reasoning(text) == (text, "")


@given(REPLIES, REPLIES)
def test_reasoning_never_changes_what_is_read(reasoning, answer):
    for read in READERS:
        assert read(f"<think>{reasoning}\n</think>{answer}") == read(answer)
        assert read(f"<think>\n{reasoning}") == read("")


@pytest.mark.parametrize(
    "loop",
    [" ", "\n", "A、", "选项A", "1", "{", "{'综合得分': ", "“", "Rating: ", "no ", "我不能", "<think>"],
)
def test_a_model_that_loops_is_read_to_the_end(loop):
    reply = loop * (200_000 // len(loop)) + "</think>" * (loop == "<think>")
    assert replies.read_choice(reply + "\n最终答案：C") == "C"
    assert replies.read_rating(reply + "end.\nRating: 4") == 4
    assert replies.read_yes_no(reply + "\nAnswer: Yes") == "Yes"
    assert replies.read_score_dict(reply + "。\n{'综合得分': 6}") == {"综合得分": 6}
    assert not replies.is_refusal(reply)
