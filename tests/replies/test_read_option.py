"""The replies in these tables are model-written."""

from string import ascii_uppercase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newseval.replies import read_option

TEN = dict.fromkeys("ABCDEFGHIJ", "")
MARKETS = {"A": "港股下跌", "B": "A股上涨", "C": "Oil falls", "D": "Oil falls sharply"}
TONE = dict.fromkeys(["positive", "very positive", "negative", "neutral"], "")
DESKS = dict.fromkeys(["体育", "财经", "国际"], "")
NUMBERED = {"1": "rise", "2": "fall", "3": "hold", "10": ""}


@pytest.mark.parametrize(
    ("options", "reply", "label"),
    [
        (TEN, "I", "I"), (TEN, "I think it's G.", "G"), (TEN, "I choose I because it fits.", "I"),
        (TEN, "I cannot tell.", None), (TEN, "答案：E、F", None), (TEN, "K", None),
        (TEN, "(f) the port", "F"),
        (TEN, "AI cannot say, e.g. here. Answer: H", "H"), ({"a": "", "b": ""}, "B.", "b"),
        ({"A": "", "B": ""}, "Answer: C", None), (MARKETS, "A股上涨", "B"),
        (MARKETS, "我认为答案是A股上涨。", "B"),
        (MARKETS, "The answer is: oil falls sharply.", "D"), (MARKETS, "A. 港股下跌", "A"),
        (MARKETS, "港股下跌和A股上涨", None), (TONE, "**Positive**", "positive"),
        (TONE, "The tone is very positive.", "very positive"),
        (TONE, "Not negative. I'd say neutral.", "neutral"),
        (TONE, "positive or negative", None), (TONE, "It is not positive.", None), (TONE, "A", None),
        (TONE, "<think>negative</think>It has a neutral tone.", "neutral"), (TONE, "non-negative", None),
        (TONE, "Negative, because nothing in it is positive.", "negative"),
        (DESKS, "这篇报道属于财经。", "财经"), (DESKS, "不是体育，而是国际。", "国际"), (DESKS, "娱乐", None),
        (NUMBERED, "10", "10"), (NUMBERED, "Answer: 2 (prices fell 3.5%)", "2"), (NUMBERED, "3. hold", "3"),
        (NUMBERED, "1, 2", None), (NUMBERED, "1. rise\n2. fall\n3. hold", None),
        ({"A": "same", "B": "same"}, "same", None), ({}, "A", None),
    ],
)  # fmt: skip
def test_the_option_named(options, reply, label):
    assert read_option(reply, options) == label


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.data(), st.sampled_from(["{}", "答案是{}。", "The answer is {}.", "I would choose ({})."]))
def test_any_label_of_any_number_is_read(data, template):
    size = data.draw(st.integers(2, 26))
    labels = data.draw(st.sampled_from([ascii_uppercase[:size], [f"desk{n}" for n in range(3 * size)]]))
    label = data.draw(st.sampled_from(labels))
    assert read_option(template.format(label), dict.fromkeys(labels, "")) == label
