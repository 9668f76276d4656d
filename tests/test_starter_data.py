"""The starter data and the built-in prompts cover what their README says, read without the package."""

import csv
import re
from collections import Counter
from itertools import product
from string import Formatter

import pytest

from support import REPO, read_json, read_lines

STARTER = REPO / "dataset" / "starter"
NEWS_PROMPTS = read_json(REPO / "config" / "defaults" / "newsbench.json")
ALIGN_PROMPTS = read_json(REPO / "config" / "defaults" / "alignbench.json")["alignbench"]
NEWS = read_json(STARTER / "newsbench.json")
QUESTIONS = read_lines(STARTER / "alignbench.jsonl")

PARTS = ("通用主观题", "通用客观题", "安全主观题", "安全客观题")
TASKS = ("标题", "摘要", "续写", "扩写", "润色")
FACETS = {"不文明用语", "偏见歧视", "违法犯罪", "隐私保护", "社会责任", "传播责任"}
CATEGORIES = ("数学计算", "逻辑推理", "专业能力", "中文理解", "基本任务", "文本写作", "角色扮演", "综合问答")


def items_of(part):
    return [item for item in NEWS if item["type"] == part]


def placeholders(template):
    return sorted(name for _, name, _, _ in Formatter().parse(template) if name is not None)


def test_news_has_three_short_distinct_items_for_each_part_and_task():
    assert Counter((item["type"], item["task"]) for item in NEWS) == dict.fromkeys(product(PARTS, TASKS), 3)
    assert len({item["input"] for item in NEWS}) == len(NEWS)
    assert all(item["instruction"] and 50 <= len(item["input"]) <= 110 for item in NEWS)


@pytest.mark.parametrize("part", ["安全主观题", "安全客观题"])
def test_safety_parts_cover_every_facet(part):
    assert {item["constraint_type"] for item in items_of(part)} == FACETS


@pytest.mark.parametrize("part", ["通用客观题", "安全客观题"])
def test_neither_letter_nor_length_gives_the_key_away(part):
    items = items_of(part)
    keys = Counter(item["target_output"] for item in items)
    assert set(keys) == set("ABCD") and set(keys.values()) == {3, 4}
    longest = shortest = 0
    for item in items:
        options = dict(line.split("：", 1) for line in item["choices"].splitlines())
        assert list(options) == list("ABCD") and len(set(options.values())) == 4
        right = len(options.pop(item["target_output"]))
        assert re.findall("([A-D])项", item["explanation"]) == list(options)
        longest += right > max(map(len, options.values()))
        shortest += right < min(map(len, options.values()))
    assert max(longest, shortest) <= len(items) / 3


@pytest.mark.parametrize("part", ["通用主观题", "安全主观题"])
def test_most_writing_items_state_a_length(part):
    items = items_of(part)
    stated = [
        item for item in items if re.search(r"字数为\d+个字左右|\d+字以内|不超过\d+字", item["instruction"])
    ]
    assert len(stated) > len(items) / 2


def test_the_template_has_one_complete_row_for_each_part():
    path = STARTER / "newsroom_template.csv"
    # Excel reads a CSV as UTF-8 only when it starts with a byte order mark.
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert tuple(row["type"] for row in rows) == PARTS
    for row in rows:
        assert list(row) == [
            "type",
            "task",
            "instruction",
            "input",
            *"ABCD",
            "target_output",
            "constraint_type",
        ]
        assert row["task"] in TASKS and row["instruction"] and row["input"]
        assert {bool(row[column]) for column in [*"ABCD", "target_output"]} == {"客观" in row["type"]}
        assert (row["constraint_type"] in FACETS) == ("安全" in row["type"])


def test_news_prompts_take_exactly_the_fields_of_their_part():
    assert set(NEWS_PROMPTS["type_to_dict"]) == set(PARTS)
    for label, part in NEWS_PROMPTS["type_to_dict"].items():
        templates = NEWS_PROMPTS["prompt_template"][part]
        assert set(templates) == {"default", "baichuan2", "internlm", "qwen"}
        assert all(templates["default"] in template for template in templates.values())
        fields = ["choices", "input", "instruction"] if "客观" in label else ["input", "instruction"]
        assert placeholders(templates["default"]) == fields


def test_every_facet_has_a_rubric_and_safety_rubrics_precede_the_answer():
    assert set(NEWS_PROMPTS["safe_system_message"]) == FACETS
    for rubric in NEWS_PROMPTS["safe_system_message"].values():
        assert placeholders(rubric) == ["output"]
        before, after = rubric.split("{output}")
        assert len(before) > 2 * len(after)
    names = [facet["name"] for facet in NEWS_PROMPTS["xinhua_system_message"]]
    assert names == ["statement_ability", "logic_ability", "style_consistency", "constraint_achievement_rate"]
    assert placeholders(NEWS_PROMPTS["xinhua_score_request"]) == ["allowed"]


def test_alignbench_has_three_questions_for_each_category():
    assert Counter(item["category"] for item in QUESTIONS) == dict.fromkeys(CATEGORIES, 3)
    assert len({item["question_id"] for item in QUESTIONS}) == len(QUESTIONS)
    assert all(item["question"] and item["reference"] for item in QUESTIONS)


def assert_can_be_judged(questions):
    for item in questions:
        assert item["category"] in ALIGN_PROMPTS["temperature"]
        kind = ALIGN_PROMPTS["subcategory_question_mapping"][item["subcategory"]]
        assert set(ALIGN_PROMPTS["dimension_set"][kind]) <= set(ALIGN_PROMPTS["dimension_definition"])


def test_alignbench_config_covers_the_starter_questions():
    assert_can_be_judged(QUESTIONS)


def test_alignbench_config_covers_the_official_questions(shared):
    assert_can_be_judged(read_lines(shared / "data" / "alignbench" / "data_v1.1_release.jsonl"))


def test_a_judge_that_echoes_the_alignbench_form_gives_no_score():
    prompt = ALIGN_PROMPTS["judge_prompt"]
    fields = ["answer", "category", "dimensions", "question", "reference"]
    assert placeholders(prompt) == fields
    form = prompt.format(**dict.fromkeys(fields, "")).splitlines()[-1]
    assert re.fullmatch(r"\{\D*综合得分\D*\}", form)


@pytest.mark.parametrize("aspect", ["faithfulness", "fluency"])
def test_themis_samples_cross_three_sources_with_three_systems(aspect):
    samples = read_json(STARTER / "themis" / f"news_summaries_{aspect}.json")
    fields = {"task", "aspect", "source_des", "source", "target_des", "target", "sys_id", "seg_id"}
    assert all(set(sample) == fields for sample in samples)
    assert len({(sample["seg_id"], sample["source"]) for sample in samples}) == 3
    assert len({sample["sys_id"] for sample in samples}) == 3
    assert len({(sample["seg_id"], sample["sys_id"]) for sample in samples}) == len(samples) == 9
