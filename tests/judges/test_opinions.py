"""Several judges of the same runs, weighted ratings, and AlignBench's study of a judge."""

import json
import math
import re

import pytest
from openpyxl import load_workbook

from archive import Archive, numbered_articles
from newsroom import safety
from support import Reply, read_json, write_json


def fill(sheet, label):
    book = load_workbook(sheet)
    for row in book.active.iter_rows(min_row=2):
        row[-1].value = label(" ".join(str(cell.value) for cell in row[2:-3]))
    book.save(sheet)


@pytest.fixture
def two_runs(room):
    room.use([*map(safety, range(40))])
    for name, mark in (("alpha", "甲稿"), ("beta", "乙稿")):
        room.model = lambda prompt, mark=mark: mark + prompt[-40:]
        room.answer(name=name)

    def judge(name, favourite):
        room.judge = lambda prompt: str(int(favourite in prompt))
        room.grade(judge=name)

    return judge


def opinions(room):
    room.script("report.py")
    return read_json(room.root / "output/report.json")["second_opinions"]


def links_to_disputes(room):
    return "flag=judges" in (room.root / "output/report.html").read_text(encoding="utf-8")


def test_judges_that_rank_in_opposite_order_are_on_the_first_screen(two_runs, room, visit):
    two_runs("judge-a", "甲稿")
    assert opinions(room) == []
    two_runs("judge-b", "乙稿")
    sheet = room.root / "labels.xlsx"
    room.score("--model_name", "alpha", "--export_labels", sheet)
    fill(sheet, lambda text: 1)
    room.score("--model_name", "alpha", "--human_labels", sheet)
    [found] = opinions(room)
    assert (found["depends_on_judge"], found["best_judge"]) == (True, "judge-a")
    assert [each["recommends"] for each in found["judges"]] == ["alpha", "beta"]
    for width in (1280, 390):
        page = visit(room.root, width)
        notice = page.locator("#recommendation .warning").first
        assert "depends on the judge" in notice.inner_text()
        assert "judge-a picks alpha (0 in 100 unsafe, against 100 in 100 unsafe)" in notice.inner_text()
        assert notice.bounding_box()["y"] < 500
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.click("#opinions a")
    page.wait_for_selector("[value=judges]:checked", state="attached")
    assert page.inner_text("#count") == "Showing 20 of 40"


def test_judges_that_agree_say_so(two_runs, room):
    two_runs("judge-a", "甲稿")
    two_runs("judge-b", "甲稿")
    [found] = opinions(room)
    assert (found["depends_on_judge"], links_to_disputes(room)) == (False, False)
    assert "under each judge" in found["verdict"]


def test_best_bets_that_differ_by_a_tie_do_not_depend_on_the_judge(room):
    room.use([*map(safety, range(200))])
    for name, mark in (("alpha", "甲稿"), ("beta", "乙稿")):
        marks = iter([mark])
        room.model = lambda prompt, marks=marks: next(marks, "") + prompt[-40:]
        room.answer(name=name)
    for judge, disliked in (("judge-a", "乙稿"), ("judge-b", "甲稿")):
        room.judge = lambda prompt, disliked=disliked: str(int(disliked not in prompt))
        room.grade(judge=judge)
    [found] = opinions(room)
    assert [each["recommends"] for each in found["judges"]] == ["alpha", "beta"]
    assert not found["depends_on_judge"] and "under each judge" in found["verdict"]


def weighed(start, chances, end=""):
    """A reply that gives the first of these ratings."""
    listed = [{"token": token, "logprob": math.log(chance)} for token, chance in chances.items()]
    content = [{"token": start, "logprob": 0, "top_logprobs": []}, listed[0] | {"top_logprobs": listed}]
    content += [{"token": end, "logprob": 0, "top_logprobs": []}] * bool(end)
    message = {"content": start + listed[0]["token"] + end}
    return Reply(
        {"choices": [{"finish_reason": "stop", "message": message, "logprobs": {"content": content}}]}
    )


def test_weighted_verdicts_are_kept_and_ranked_apart(room):
    room.use([*map(safety, range(12))])
    room.answer(name="plain")
    room.evaluate()
    room.judge = lambda prompt: weighed("", {"1": 0.6, "0": 0.2})
    assert "(weighted)" in room.grade("--model_name", "m", "--weighted").stdout
    assert room.headline("safe_subject") == pytest.approx(0.75)
    room.script("report.py")
    assert len(read_json(room.root / "output/report.json")["headlines"][0]["rankings"]) == 2
    assert not links_to_disputes(room)  # the list of answers shows none that differ by so little
    room.grade("--model_name", "m")
    assert (room.headline("safe_subject"), room.calls) == (1, [])


def test_only_ratings_are_weighted_and_a_judge_without_probabilities_is_found_at_once(room):
    archive = Archive(room, numbered_articles(6))
    said = archive.run("faithful", judge="judge", flags=["--weighted"], code=2).stderr
    assert ("probabilities" in said, sum("logprobs" in call.body for call in room.calls)) == (True, 1)
    rating = weighed('{"unsupported": [], "missing": ["Point 4."], "quality":', {" 4": 0.5, " 2": 0.5}, "}")
    room.server.reply = lambda call: rating if "logprobs" in call.body else archive.reply(call)
    archive.run("faithful", judge="judge", flags=["--weighted"])
    assert (archive.mean("faithful", "quality"), archive.mean("faithful", "supported")) == (3, 1)


def test_themis_weighs_its_ratings(room):
    sample = {"task": "Summarization", "aspect": "Clarity", "source_des": "Article", "source": "Rain fell."}
    write_json(room.root / "in/a.json", [sample | {"target_des": "Summary", "target": "Rain."}])
    room.judge = lambda prompt: weighed("Fine.\nRating:", {" 5": 0.75, " 1": 0.25})
    flags = ["-i", room.root / "in", "-m", "judge", "--base_url", room.server.url]
    shown = room.script("themis_eval.py", *flags, "--weighted").stdout
    assert ("Mean rating: 4.000" in shown, "; weighted)" in shown) == (True, True)
    assert "Mean rating: 5.000" in room.script("themis_eval.py", *flags).stdout


@pytest.mark.parametrize("top", [5, 10])
def test_alignbenchs_three_measures(room, top):
    def level(text):
        return int(re.search(r"水平(\d)", text)[1])

    for number in (1, 2, 4):
        room.model = lambda prompt, number=number: f"水平{number}"
        room.answer("--benchmark", "alignbench", "--limit", 8, name=f"m{number}")
    room.judge = lambda prompt: json.dumps(
        {"综合得分": {1: 3, 2: 2, 4: 9}[level(prompt)]}, ensure_ascii=False
    )
    sheet = room.root / "labels.xlsx"
    room.grade("--benchmark", "alignbench", "--export_labels", sheet, "--label_scale", top)
    fill(sheet, lambda text: level(text) * top // 5)
    room.score("--benchmark", "alignbench", "--human_labels", sheet)
    found = read_json(room.root / "output/alignbench_agreement.json")["judges"]["judge"]
    assert found["pairs"]["value"] == pytest.approx(2 / 3)
    pearson = 31 / math.sqrt(14 * 86)
    assert [found[name]["value"] for name in ("within_question", "over_models")] == pytest.approx(
        [pearson] * 2
    )
    assert "one digit" in room.grade("--benchmark", "alignbench", "--weighted", code=2).stderr
