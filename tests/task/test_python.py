"""The Python API, and the graders through it."""

import subprocess
import sys

import pandas
import pytest

import newseval
from newseval import Check, Choice, Match, ModelSpec, Task, Themis, UserError
from support import SCRIPTS


class Counting:
    def __init__(self, reply):
        self.reply, self.calls = reply, 0

    def __call__(self, prompt):
        self.calls += 1
        return self.reply


def grades(tmp_path, grader, rows, **more):
    """Each row's score and status, where the model says what the row's `say` holds."""
    task = Task("t", rows, "{say}", [grader])
    frame = newseval.evaluate(task, lambda prompt: prompt, root=tmp_path, **more).to_pandas()
    return [
        status if pandas.isna(score) else score
        for score, status in zip(frame.score, frame.status, strict=True)
    ]


def test_a_function_answers_and_another_judges(task, tmp_path):
    result = newseval.evaluate(
        task, lambda prompt: "Short", judge=lambda prompt: 4, root=tmp_path, run_name="a"
    )
    fits = result.headlines["fits"]
    assert (fits.mean, fits.count, result.headlines["clear"].mean, result.finished) == (1, 30, 4, True)
    assert 0.85 < fits.interval[0] < fits.interval[1] == 1
    frame = result.to_pandas()
    assert len(frame) == 60 and set(frame.note) == set(range(30))
    pandas.testing.assert_frame_equal(frame, newseval.load(tmp_path).to_pandas())


def test_a_functions_answers_are_reused_only_under_a_version(task, tmp_path):
    model, judge = Counting("Short"), Counting("3")
    for versions, calls in [
        ({}, 30),
        ({}, 60),
        ({"version": 1}, 90),
        ({"version": 1}, 90),
        ({"version": 2}, 120),
    ]:
        newseval.evaluate(task, model, judge, root=tmp_path, judge_version="j", **versions)
        assert (model.calls, judge.calls) == (calls, 30)


def test_compare_gives_the_paired_test(task, tmp_path):
    good = newseval.evaluate(task, lambda prompt: "Short", root=tmp_path, run_name="good")
    bad = newseval.evaluate(task, lambda prompt: "x" * 30, root=tmp_path, run_name="bad")
    change = newseval.compare(bad, good)["fits"]
    assert (change.verdict, change.difference, change.count) == ("worse", -1, 30)
    assert newseval.compare("good", bad)["fits"].verdict == "better"
    assert newseval.compare(bad, good)["clear"].reason == "no_score"


def test_a_built_in_benchmark_and_a_served_model(room):
    spec = ModelSpec("m", base_url=room.server.url)
    result = newseval.evaluate(
        "NewsBench", spec, ModelSpec("judge", base_url=room.server.url), limit=8, root=room.root
    )
    assert result.headlines["JWP-SAQS"].mean == room.headline("xinhua_subject") == 2.5
    room.evaluate("--limit", 8)
    assert room.calls == []


def test_it_raises_and_warns_on_every_call(task, tmp_path, capsys):
    for wrong in (
        {"task": "no.py"},
        {"model": 3},
        {"limit": 0},
        {"model": "no-such-name"},
        {"run_name": "published@a"},
    ):
        with pytest.raises(UserError):
            newseval.evaluate(**{"task": task, "model": str, "root": tmp_path} | wrong)
    for _ in range(2):
        rows = [{"say": "a"}, {"say": "b"}]
        assert (
            grades(tmp_path, Check("c", lambda item, answer: item["nothing"]), rows) == ["check_failed"] * 2
        )
        assert capsys.readouterr().err.count("KeyError: 'nothing'") == 1


def test_a_function_that_raises_has_failed_and_scores_nothing(task, tmp_path):
    result = newseval.evaluate(task, lambda prompt: "ok" * (1 // int("1." not in prompt)), root=tmp_path)
    assert result.headlines["fits"].unscored == {"failed": 3}
    assert (result.headlines["fits"].mean, result.finished) == (1, False)


def test_check_takes_bools_shares_and_none(tmp_path):
    values = {"a": True, "b": 0.25, "c": None, "d": 7, "e": "yes"}
    found = grades(
        tmp_path, Check("c", lambda item, answer: values[answer]), [{"say": each} for each in values]
    )
    assert found == [1, 0.25, "no_score", "check_failed", "check_failed"]


def test_match_ignores_case_width_and_the_final_stop(tmp_path):
    pairs = [("paris.", "Paris"), ("１２。", 12), ("-5%", "5%"), ("Lyon", "Paris")]
    assert grades(tmp_path, Match("m", "key"), [{"say": say, "key": key} for say, key in pairs]) == [
        1,
        1,
        0,
        0,
    ]


def test_choice_takes_any_number_of_options(tmp_path):
    options = dict(zip("ABCDEF", ["red", "green", "blue", "grey", "pink", "teal"], strict=True))
    pairs = [("The answer is E.", "E"), ("teal", "f"), ("F", "teal"), ("A", "E"), ("No idea", "E")]
    rows = pandas.DataFrame([{"say": say, "key": key} | options for say, key in pairs])
    assert grades(tmp_path, Choice("c", "key", "ABCDEF"), rows) == [1, 1, 1, 0, 0]
    with pytest.raises(UserError, match="item 1: key must name one of the options"):
        grades(tmp_path, Choice("c", "key", "AB"), [{"say": "A", "key": "E"}])


def test_themis_shows_its_judge_the_source_and_the_aspect(tmp_path):
    def judge(prompt):
        assert "The source." in prompt and "Fluency" in prompt
        return "Analysis: it reads well.\nRating: 5"

    grader = Themis("fluent", "Fluency: does it read well?", "source")
    assert grades(tmp_path, grader, [{"say": "Text.", "source": "The source."}], judge=judge) == [5]


def test_rows_of_one_unit_count_as_one(tmp_path):
    rows = [{"article": n // 5, "say": f"{n // 5 % 2} {n}"} for n in range(60)]

    def widths(unit):
        task = Task("t", rows, "{say}", [Check("c", lambda item, answer: answer[0] == "1")], unit=unit)
        a, b = (
            newseval.evaluate(task, each, root=tmp_path / str(unit)) for each in (str, lambda prompt: "1")
        )
        return [high - low for low, high in (a.headlines["c"].interval, newseval.compare(a, b)["c"].interval)]

    assert all(wide > 1.7 * narrow for wide, narrow in zip(widths("article"), widths(None), strict=True))


def test_importing_and_help_load_no_heavy_package():
    code = (
        "import sys, newseval; from newseval.cli import run_command\n"
        "try: run_command('run', ['--help'])\n"
        "except SystemExit: print({'numpy', 'pydantic', 'requests', 'torch'} & set(sys.modules))\n"
        "[getattr(newseval, name) for name in newseval.__all__]\n"
        "print({'numpy', 'openai', 'pandas', 'torch'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=SCRIPTS, capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines()[-2:] == ["set()", "set()"]


def test_a_programs_rows_are_read_as_a_files_are(tmp_path, capsys):
    row = {"Say": "Paris", "KEY": "paris", "background": "The city has been the capital for centuries."}
    assert grades(tmp_path, Match("right", "key"), [row]) == [1]
    assert "the column 'background' is not used" in capsys.readouterr().err
