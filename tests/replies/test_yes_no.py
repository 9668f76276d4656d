"""The replies in these tables are model-written."""

import pytest

from newseval.replies import read_yes_no

# Each template says {x}; {y} is the opposite.
ENGLISH = [
    "{x}!", "**{x}**", '"{x}"', "({x})", "{x}\n{x}", "Answer: {x}", "**Answer:** {x}.", '{{"answer": "{x}"}}',
    "\\boxed{{{x}}}", "<answer>{x}</answer>", "{x}, it will.", "{x} - the vote is close.",
    "{x}—the vote is close.", "{x} because talks stalled.", "{x}\n\nThere is no sign of a deal.",
    "The answer is {x}.", "The answer is most likely '{x}'.", "My prediction: {x}", "I would say {x}.",
    "I lean towards {x}.", "Probably {x}.", "Based on the articles, {x}.", "Talks have stalled.\n\n{x}",
    "No deal has been signed so far. Answer: {x}", "Yes or No? {x}.", "Answer (Yes/No): {x}",
    "You asked for 'Yes' or 'No'. {x}.", "{y}. Wait, actually {x}.", "Answer: {y}\nOn second thought, {x}.",
    "At first I thought {y}, but my final answer is {x}.", "The answer is not {y}, it is {x}.",
    "{x}. If talks resume, the answer would be {y}.", "{x} is my forecast.",
    "I cannot predict the future, but if I had to guess, {x}.",
    "I can't know for sure but my best guess is {x}.", "No doubt about it: {x}.",
    "{x}. Some analysts say {y}.", "{x}\n\nQuestion: Will it rain?\nAnswer: {y}", "答案：{x}",
    "<think>{y}?</think>{x}", "{x}, the No. 1 seed is injured.",
    'The minister said "the answer is {y}, for now". Forecast: {x}', "Will it pass? {x}.", "Leaning {x}.",
    "My answer would have to be {x}.", "{x}. {y} would require a vote.", "{x}. 2024 data agree.",
    'The answer to the question "Will it pass?" is {x}.', "So the answer to this question is {x}.",
]  # fmt: skip


@pytest.mark.parametrize("template", ENGLISH)
def test_english(template):
    for x, y in (("Yes", "No"), ("No", "Yes")):
        for case in (str, str.lower, str.upper):
            reply = template.format(x=case(x), y=case(y))
            assert read_yes_no(reply) == x, reply


@pytest.mark.parametrize(
    "reply",
    [
        "是", "是的。", "是的，不会有变化。", "会的", "对", "能。", "答案：是", "答案是：会",
        "答案是肯定的。", "我认为会。", "很可能会。", "是否会通过？会。", "会不会延期？我认为会。",
        "会在年底前完成。", "综合来看，会发生。", "True", "Answer: true", "Yes it will",
        "不会。等等，应该会。", "【答案】是",
    ],
)  # fmt: skip
def test_yes(reply):
    assert read_yes_no(reply) == "Yes"


@pytest.mark.parametrize(
    "reply",
    [
        "否", "不", "不是。", "不会的", "不，会推迟。", "不能", "没有", "答案是：否", "答案是否",
        "答案是不会。", "答案是否定的。", "我预测不会发生。", "大概率不会。", "不会在年底前完成。",
        "会议已经推迟，所以不会。", "False.", "Probably not.", "No way.", "I don't think so.", "No it won't",
        '{"answer": false}',
    ],
)  # fmt: skip
def test_no(reply):
    assert read_yes_no(reply) == "No"


@pytest.mark.parametrize(
    "reply",
    [
        "", "Maybe", "Yes or No", "Yes/No", "Yes and no.", "Yes\nNo", "Yes: 40%\nNo: 60%",
        "Answer: Yes or No", "No one knows.", "No information is given.", "There is no way to tell.",
        "I can't say yes or no.", "I cannot say yes.", "Nobody knows", "November", "Yesterday it rose.",
        "No. 10 declined to comment.", "No, I cannot predict the future.", "The answer is no longer clear.",
        "The Yes campaign leads.", "Yes if talks resume, no if they fail.", "That may be true.",
        "会议尚未召开。", "是否通过尚不清楚。", "不确定", "不知道。", "不能确定。", "对不起，我无法预测。",
        "是或否", "会不会", "会吗？", "可能会，也可能不会。", "答案是：", "不会有人知道。", "这取决于机会。",
        "<think>Yes",
    ],
)  # fmt: skip
def test_neither(reply):
    assert read_yes_no(reply) is None
