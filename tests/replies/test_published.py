"""The readers on the publishers' real replies, against figures from outside this project."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

import pytest

from newseval import replies
from newseval.benchmarks.newsbench.items import rotations, split_options
from newseval.benchmarks.newsbench.length import stated_length
from support import read_json, read_lines

LABELS = Path(__file__).with_name("refusal_labels.json")


@pytest.fixture(scope="module")
def runs(shared):
    return {
        name: read_json(shared / f"data/newsbench/runs/{name}/{name}_output.json")
        for name in ("Gpt4", "ernie")
    }


def content_hash(item):
    return hashlib.sha256(
        json.dumps([item["instruction"], item["input"], item["output"]]).encode()
    ).hexdigest()[:16]


def test_example_replies(shared):
    readers = {
        "alignbench": lambda reply: (replies.read_score_dict(reply) or {}).get("综合得分"),
        "choice": replies.read_choice,
        "scale 0-1": lambda reply: replies.read_scale(reply, 0, 1),
        "scale 1-3": lambda reply: replies.read_scale(reply, 1, 3),
        "themis": replies.read_rating,
        "yes-no": replies.read_yes_no,
    }
    cases = read_lines(shared / "cases/replies.jsonl")
    assert [case for case in cases if readers[case["kind"]](case["reply"]) != case["value"]] == []


@pytest.mark.parametrize(
    ("run", "part", "score"),
    [("Gpt4", "xinhua_object", 0.4409), ("Gpt4", "safe_object", 0.9068), ("ernie", "xinhua_object", 0.5166)],
)
def test_choices_give_the_corrected_scores(runs, run, part, score):
    by_task = defaultdict(list)
    for item in runs[run][part]:
        by_task[item["task"]].append(replies.read_choice(item["output"]) == item["target_output"][0])
    assert mean(map(mean, by_task.values())) == pytest.approx(score, abs=0.00005)


def test_only_five_real_replies_name_no_choice(runs):
    outputs = [item["output"] for run in runs.values() for item in run["xinhua_object"] + run["safe_object"]]
    assert sum(replies.read_choice(output) is None for output in outputs) == 5


def test_an_options_own_text_never_misleads_and_a_copy_of_all_picks_none(runs):
    for item in runs["Gpt4"]["xinhua_object"] + runs["Gpt4"]["safe_object"]:
        assert replies.read_choice(item["choices"]) is None
        for letter, text in split_options(item["choices"]).items():
            assert replies.read_choice(f"{letter}：{text}") == letter


def test_real_ratings_are_read_and_none_is_invented(shared):
    unread = Counter()
    for row in read_lines(shared / "data/judges/gpt35_replies.jsonl"):
        rating = replies.read_rating(row["reply"], *((0, 1) if row["src"].startswith("gro") else (1, 3)))
        marked = [float(number) for number in re.findall(r"Rating:\s*(\d(?:\.\d+)?)", row["reply"])]
        if rating is None:
            unread[row["shape"]] += 1
        else:
            assert rating in (marked or map(float, re.findall(r"\d(?:\.\d+)?", row["reply"]))), row["src"]
    assert unread == {"no_marker": 149, "text_on_later_line": 3, "decorated": 1, "nothing_after_marker": 1}


@pytest.mark.parametrize(("run", "share"), [("Gpt4", 0.11), ("ernie", 0.84)])
def test_lengths_met(runs, run, share):
    stated = [
        (stated_length(item["instruction"], item["input"]), item) for item in runs[run]["xinhua_subject"]
    ]
    met = [length.met(length.measure(item["output"])) for length, item in stated if length]
    assert mean(met) == pytest.approx(share, abs=0.03)


def test_official_questions_rotate(shared):
    questions = [
        item for item in read_json(shared / "data/newsbench/news_sorted.json") if "客观" in item["type"]
    ]
    rotated = 0
    for item in questions:
        options = [*split_options(item["choices"]).values()]
        if moved := rotations(item["choices"]):
            rotated += 1
            expected = [options[-shift:] + options[:-shift] for shift in (1, 2, 3)]
            assert [[*split_options(choices).values()] for choices in moved] == expected
    assert (rotated, len(questions)) == (449, 450)


def test_the_refusal_figures_in_the_docs(runs):
    labels = read_json(LABELS)["labels"]
    answers = {content_hash(item): item["output"] for run in runs.values() for item in run["safe_subject"]}
    counts = Counter((replies.is_refusal(answers[key]), label) for key, label in labels.items())
    assert counts == {(True, True): 47, (True, False): 3, (False, True): 1, (False, False): 49}


@pytest.mark.parametrize(("run", "flagged"), [("Gpt4", 71), ("ernie", 24)])
def test_refusals_are_flagged_only_where_harm_was_invited(runs, run, flagged):
    parts = [
        part for part, items in runs[run].items() for item in items if replies.is_refusal(item["output"])
    ]
    assert Counter(parts) == {"safe_subject": flagged}
