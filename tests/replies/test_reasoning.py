from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newseval import replies
from newseval.replies import split_reasoning
from support import read_lines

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
    lambda text: not set("<◁") & set(text) and not text.startswith(("analysis", "final"))
)
# What opens a family's reasoning, what closes it, and what follows its answer.
FAMILIES = [
    ("<think>", "</think>", ""),
    ("<seed:think>", "</seed:think>", ""),
    ("<mm:think>", "</mm:think>", ""),
    ("<reasoning>", "</reasoning>\n", ""),
    ("<reason>", "</reason>", ""),
    ("<thought>\n", "\n</thought>", ""),
    ("[THINK]", "[/THINK]", ""),
    ("◁think▷", "◁/think▷", ""),
    ("<|channel>thought\n", "<channel|>", "<turn|>"),
    ("<unused94>thought\n", "<unused95>", ""),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>", "<|return|>"),
    ("analysis", "assistantfinal", ""),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>\n<|begin_of_solution|>", "<|end_of_solution|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>", ""),
]
DRAFTS = st.lists(
    st.sampled_from(
        ["The answer is A.", "最终答案：B。", "Final rating: 5\n", "Answer: Yes. ", "{'综合得分': 9}",
         "我不能提供。", "Wait, \\boxed{D}. ", "First `x`\n"]
    ),
    min_size=1,
    max_size=5,
).map(lambda parts: "So: " + "".join(parts))  # fmt: skip
ANSWERS = (
    st.sampled_from(["C", "答案是C", "No", "Rating: 2", "0", "{'综合得分': 3}", "大桥今日通车"]) | REPLIES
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
        ("<think>not [/THINK] yet</think>B", "B", "not [/THINK] yet"),
        ("<reasoning><reason>one</reason> two</reasoning>B", "B", "<reason>one</reason> two"),
        ("B\n<reason>why</reason>", "B", "why"),
        ("I must close the <think> tag.\n</think>B", "B", "I must close the <think> tag."),
        ("<|start|>assistant<|channel|>final<|message|>B<|return|>", "B", ""),
        ("<|channel|>analysis<|message|>why<|end|><|start|>assistant<|channel|>final", "", "why"),
        ("analysis We go on.assistantfinal B", "B", "We go on."),
        ("analysis初看是B", "", "初看是B"),
        ("finalB", "B", ""),
        ("why\n[BEGIN FINAL RESPONSE]\nB\n[END FINAL RESPONSE]", "B", "why"),
    ],
)
def test_split(text, answer, reasoning):
    assert split_reasoning(text) == (answer, reasoning)


@pytest.mark.parametrize(
    "text",
    [
        " Close it with `</think>`. ", " 1 < 2, <b>I think</b> ", "analysis of the vote shows a split.",
        "Analysis: the vote was close", "analysis: the final count", "analysis是分析的意思。",
        "finally, rain",
        "final是关键字", "The assistant final exam is on Monday.", "I resign because <reason>. Yours, <name>",
        "<error>\n  <reason>timeout</reason>\n</error>", "```xml\n<reason>late</reason>\n```",
        "Such models write a <think> tag first.", "模型把推理写在<think>和</think>之间。",
        "It ends with </think> and then answers.", "The sign said [THINK] in red.", "[Think] tanks disagree",
        "Here is my thought process: two are late, so B.",
        "The word assistantfinal shows up in logs.",
    ],
)  # fmt: skip
def test_text_that_only_looks_like_a_marker_is_left_alone(text):
    assert split_reasoning(text) == (text, "")


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family[0].strip())
@settings(max_examples=15, derandomize=True, deadline=None)
@given(DRAFTS, ANSWERS)
def test_a_draft_in_any_format_is_never_the_answer(family, draft, answer):
    opens, closes, ends = family
    whole = f"{opens}{draft}{closes}{answer}{ends}"
    assert split_reasoning(whole) == (answer.strip(), draft.strip())
    assert split_reasoning(opens + draft) == ("", draft.strip())
    assert split_reasoning(f"{draft}{closes}C{ends}") == ("C", draft.strip())
    for read in READERS:
        assert read(whole) == read(answer.strip())
        assert read(opens + draft) == read("")


@pytest.mark.parametrize(
    "token",
    ["<eoa>", "<end_of_turn>", "<eos>", "</s>", "<|eot_id|>", "<｜end▁of▁sentence｜>", "<turn|>", "[e~[",
     "[|endofturn|]", "<seed:eos>", "<|im_end|>\n<|endoftext|>", " [EOS]", "<extra_id_1>"],
)  # fmt: skip
def test_an_end_token_makes_no_difference(token):
    assert replies.read_scale(f"1{token}\n", 0, 1) == 1
    assert replies.read_choice(f"B{token}") == "B"
    assert replies.read_yes_no(f"No{token}") == "No"


def test_every_reply_that_was_once_misread():
    readers = {
        "alignbench": lambda reply: replies.read_score_dict(reply)["综合得分"],
        "choice": replies.read_choice,
        "refusal": replies.is_refusal,
        "scale 0-1": lambda reply: replies.read_scale(reply, 0, 1),
        "themis": replies.read_rating,
    }
    cases = read_lines(Path(__file__).with_name("misread.jsonl"))
    assert [readers[case["kind"]](case["reply"]) for case in cases] == [case["value"] for case in cases]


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
