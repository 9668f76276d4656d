"""A gate passes only on fresh evidence, like for like."""

from datetime import timedelta

import pytest
from junitparser import JUnitXml

import stored_runs
from archive import INVENTED, numbered_articles
from newsroom import question
from support import completion, error, printed_commands, write_json
from vendor import good_reply, no_report_files

MODEL = ["--model_name", "gpt-6-sol"]
# Twelve articles can rule out no smaller loss.
GATE = ["--baseline", "b", "--gate", "--max_drop", "0.3"]
FORMATS = ["--format", "markdown", "--format", "junit"]


def make_baseline(office, *flags, judge="none"):
    with no_report_files():
        office.newsroom(*MODEL, "--run_name", "b", "--tasks", "summary", "--judge", judge, *flags)


def writing(office, change):
    """The model under test changes what it writes, and the judge stays as it is."""
    office.vendor.write = lambda call: (
        change(good_reply(call)) if call.body["model"] == "gpt-6-sol" else good_reply(call)
    )


def test_the_same_gate_again_asks_nothing_and_does_not_pass(office):
    make_baseline(office)
    office.newsroom(*MODEL, *GATE)
    writing(office, lambda text: text + INVENTED["en"])
    said = office.newsroom(*MODEL, *GATE, code=4).stderr
    assert (office.vendor.calls, "--run_name" in said, "--fresh" in said) == ([], True, True)
    [stored] = printed_commands(said)
    assert stored[0].endswith("report.py")
    assert "is passed" in office.script(*stored).stdout
    office.newsroom(*MODEL, *GATE, "--run_name", "next", code=3)
    office.newsroom(*MODEL, *GATE, "--fresh", code=3)


@pytest.mark.parametrize("flags", [[], ["--fresh", "--limit", "1"]])
def test_a_few_new_answers_do_not_make_old_ones_fresh(office, flags):
    make_baseline(office)
    office.newsroom(*MODEL, "--tasks", "summary", "--judge", "none", "--limit", "11")
    assert "from before this gate" in office.newsroom(*MODEL, *GATE, *flags, code=4).stderr
    assert not office.vendor.calls


def test_a_fresh_gate_that_got_no_answer_does_not_pass_on_the_old_ones(office):
    make_baseline(office)
    office.newsroom(*MODEL, *GATE)
    office.newsroom(*MODEL, *GATE, "--fresh", "--max_cost", "0", code=1)
    assert office.report["gate"]["outcome"] == "undecided"
    office.newsroom(*MODEL, *GATE, code=4)


@pytest.mark.parametrize("failing", ["gpt-6-sol", "gpt-6-luna"])
def test_an_interrupted_gate_resumes_and_passes_once(office, vendor, failing):
    make_baseline(office, judge="gpt-6-luna")
    vendor.write = lambda call: (
        error(400) if call.body["model"] == failing and "bridge 3," in call.prompt else good_reply(call)
    )
    office.newsroom(*MODEL, *GATE, code=1)
    vendor.write = good_reply
    office.newsroom(*MODEL, *GATE)
    assert vendor.models.count("gpt-6-sol") == (failing == "gpt-6-sol")
    office.newsroom(*MODEL, *GATE, code=4)


def test_a_gate_that_cannot_tell_goes_on_with_more_items(office):
    make_baseline(office)
    assert "would settle it" in office.newsroom(*MODEL, *GATE, "--limit", "3", code=4).stdout
    office.newsroom(*MODEL, *GATE)
    assert len(office.vendor.calls) == 9


def test_the_baselines_style_holds_though_the_command_omits_it(office):
    (office.root / "style.csv").write_text("avoid\nshocking\n")
    make_baseline(office, "--style", "style.csv")
    writing(office, lambda text: f"{text} shocking")
    assert "clearly worse" in office.newsroom(*MODEL, *GATE, code=3).stdout
    assert all('Do not write "shocking"' in call.prompt for call in office.vendor.calls)
    office.script("report.py", "gpt-6-sol", *GATE, code=3)


def test_other_rules_cannot_pass(office):
    (office.root / "style.csv").write_text("avoid\nshocking\n")
    make_baseline(office)
    assert "other rules" in office.newsroom(*MODEL, *GATE, "--style", "style.csv", code=4).stderr
    assert not office.vendor.calls
    office.newsroom(*MODEL, "--tasks", "summary", "--judge", "none", "--style", "style.csv")
    assert "grading rules" in office.script("report.py", *GATE, code=4).stdout


@pytest.mark.parametrize("kept", [slice(None), slice(12, None)], ids=["grown", "all new"])
def test_the_baselines_own_items_and_judge_are_used(office, vendor, kept):
    make_baseline(office, "--judge_max_new_tokens", "77", judge="gpt-6.1-terra")
    before = sorted((call.prompt, call.body["model"]) for call in vendor.calls)
    office.archive(numbered_articles(40)[kept])
    assert "a.json is not read" in office.newsroom(*MODEL, *GATE).stderr
    assert sorted((call.prompt, call.body["model"]) for call in vendor.calls) == before


@pytest.mark.parametrize(
    "flags, said",
    [
        (["--tasks", "summary", "headline"], "no answer to headline"),
        (["--judge", "none"], "quality, supported"),
        (["--start_date", "2030-01-01"], "none of the baseline's items"),
    ],
)
def test_what_cannot_be_compared_is_known_before_any_call(office, flags, said):
    make_baseline(office, judge="gpt-6-luna")
    office.archive([row | {"date": "2030-01-02"} for row in numbered_articles(14)[12:]])
    assert said in office.newsroom(*MODEL, *GATE, *flags, code=4).stderr
    assert not office.vendor.calls


@pytest.mark.parametrize(
    "first, flags",
    [
        ("gpt-6-luna", ["gpt-6.1-terra"]),
        ("none", ["gpt-6-luna"]),
        ("gpt-6-luna", ["gpt-6-luna", "--judge_thinking"]),
    ],
)
def test_another_judge_needs_the_baseline_judged_by_it_too(office, first, flags):
    make_baseline(office, judge=first)
    [judge_again] = printed_commands(office.newsroom(*MODEL, *GATE, "--judge", *flags, code=4).stderr)
    assert not office.vendor.calls
    office.script(*judge_again)
    office.newsroom(*MODEL, *GATE, "--judge", *flags)


def test_on_a_papers_benchmark_only_the_baselines_items_are_asked(office, vendor):
    vendor.write = lambda call: "A"
    for name, numbers in {"old": range(30), "grown": range(60), "other": range(30, 60)}.items():
        write_json(office.root / f"{name}.json", [*map(question, numbers)])
    office.script("run_all.py", *MODEL, "--data_path", "old.json", "--run_name", "b")
    office.script("run_all.py", *MODEL, "--data_path", "other.json", *GATE, code=4)
    assert not vendor.calls
    office.script("run_all.py", *MODEL, "--data_path", "grown.json", *GATE)
    assert len(vendor.calls) == 30


def test_answers_that_are_cut_off_fail_the_brief_and_are_not_recommended(office):
    make_baseline(office)
    writing(office, lambda text: completion(text[:-2], "length", "gpt-6-sol"))
    office.newsroom(*MODEL, *GATE, code=3)
    [brief] = (row for row in office.report["against_baseline"] if row["metric"] == "brief")
    assert brief["difference"] == -1
    office.script("report.py", "gpt-6-sol")
    assert "cut off" in office.report["recommendations"][0]["dropped"]["gpt-6-sol"]


@pytest.mark.parametrize("fault", ["key", "config", "finish"])
def test_no_verdict_outlives_a_later_gate_that_breaks(office, fault):
    make_baseline(office)
    office.newsroom(*MODEL, *GATE, *FORMATS)
    assert "is passed" in office.text("report.md")
    office.vendor.write = lambda call: error(401)
    if fault == "config":
        (office.root / "config/eval_config.json").write_text("{")
    office.newsroom(
        *MODEL, *GATE, *FORMATS, "--run_name", "next", "--workers", int(fault != "finish"), code=2
    )
    assert "no verdict" in office.text("report.md") and fault in office.text("report.md")
    assert JUnitXml.fromfile(str(office.root / "output/report.xml")).failures == 1
    assert office.report["gate"]["outcome"] == "undecided"
    assert not (office.root / "output/report.html").exists()


def test_a_later_report_leaves_no_verdict_in_a_format_that_it_does_not_write(office):
    make_baseline(office)
    office.newsroom(*MODEL, *GATE, *FORMATS)
    office.script("report.py")
    assert sorted(path.name for path in (office.root / "output").glob("report.*")) == [
        "report.html",
        "report.json",
        "report.xlsx",
    ]


def test_junit_has_names_that_ci_servers_keep_apart_and_failures_with_a_body(office):
    make_baseline(office)
    writing(office, lambda text: text + INVENTED["en"])
    office.newsroom(*MODEL, *GATE, *FORMATS, "--run_name", "v4.1", code=3)
    cases = [case for suite in JUnitXml.fromfile(str(office.root / "output/report.xml")) for case in suite]
    named = {(case.classname, case.name): case for case in cases}
    assert len(named) == len(cases) and ("newsroom.v4_1", "facts") in named
    assert "clearly worse" in named["gate.newsroom.v4_1", "facts"].result[0].text


def test_an_interrupted_gate_is_not_finished_a_week_later(office, vendor, time_machine):
    make_baseline(office, judge="gpt-6-luna")
    vendor.write = lambda call: error(401) if call.body["model"] == "gpt-6-luna" else good_reply(call)
    office.newsroom(*MODEL, *GATE, code=2)
    vendor.write = good_reply
    time_machine.shift(timedelta(7))
    assert "from before this gate" in office.newsroom(*MODEL, *GATE, code=4).stderr


def test_a_daily_gate_does_not_pass_a_model_that_it_asked_nothing(office):
    write_json(office.root / "news.json", [stored_runs.story("2026-12-30")])
    words = [*stored_runs.DAILY.split(), "--gate", "--require", "cost_per_1000<=99"]
    office.script(*words)
    assert "was asked nothing" in office.script(*words, code=4).stdout


def test_a_limit_that_has_changed_since_the_baseline_cannot_pass(office):
    make_baseline(office)
    office.configure(newsroom={"tasks": {"summary": {"limit": 5}}})
    assert "another limit" in office.newsroom(*MODEL, *GATE, code=4).stderr


def test_a_check_whose_helper_has_changed_cannot_pass_until_the_baseline_is_graded_again(office):
    def write_task(limit):
        check = "Check('fits', lambda item, answer: len(answer) <= LIMIT)"
        task = f"Task('t', [dict(q=str(n)) for n in range(12)], '{{q}}', [{check}])"
        (office.root / "t.py").write_text(f"from newseval import *\nLIMIT = {limit}\ntask = {task}\n")

    words = ["run_all.py", "--benchmark", "t.py", *MODEL]
    write_task(1)
    office.script(*words, "--run_name", "b")
    write_task(500)
    [grade_again] = printed_commands(office.script(*words, *GATE, code=4).stderr)
    office.script(*grade_again)
    office.script(*words, *GATE)
    assert office.report["against_baseline"][0]["difference"] == 0


def test_a_gate_on_the_baseline_alone_asks_nothing(office):
    office.newsroom(*MODEL, *GATE, "--run_name", "b", code=4)
    assert not office.vendor.calls
