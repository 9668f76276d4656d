"""`check.py --log`, as a log grows, is edited, is rotated and breaks."""

import json
import shutil
import signal
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batch_service import BatchService
from checks.conftest import FALSE, SOURCE, TRUE, review
from checks.gate_trials import share_failed
from newseval.tables import csv_bytes, jsonl_bytes, read_rows
from newseval.workflows.check_log import Day, compare_day
from support import REPO, Reply, command, completion, error, read_json


def stories(day, number=10, false=0, **cells):
    return [
        {"id": f"s{day}-{n}", "date": f"2024-03-{day:02}", "text": f"{SOURCE} Ref {day}-{n}."}
        | {"output": FALSE if n < false else TRUE}
        | cells
        for n in range(number)
    ]


@pytest.fixture
def watch(room, judge):
    """Saves the rows as the log, checks it, and gives the report."""

    def watch(rows, *flags, code=0, name="live.jsonl"):
        (room.root / name).write_bytes(rows if isinstance(rows, bytes) else jsonl_bytes(rows))
        watch.done = room.script("check.py", "--log", room.root / name, "--json", *judge, *flags, code=code)
        return json.loads(watch.done.stdout) if watch.done.stdout.startswith("{") else None

    return watch


def counts(report):
    return {day["date"][5:]: (day["stories"], day["serious"]) for day in report["days"]}


def test_a_bad_day_stands_alone_and_its_stories_are_named(room, judge, watch):
    rows = stories(1, false=1) + stories(2)
    watch(rows, "--gate")
    report = watch(rows + stories(3, false=6), "--gate", code=3)
    assert len(room.calls) == 10
    assert report["days"][-1]["kinds"] == {"fact": 6}
    said = room.script("check.py", "--log", room.root / "live.jsonl", *judge, "--gate", code=3).stdout
    assert "s3-0, s3-1, s3-2, s3-3, s3-4, s3-5." in " ".join(said.split())
    assert room.calls == []
    # A day that failed does not become the norm.
    watch(rows + stories(3, false=6) + stories(4, false=6), "--gate", code=3)
    assert "There is no" in room.script("report.py", code=2).stderr
    day = room.root / "output/checks/live/judge/2024-03-03"
    assert "0.4000" in room.score("--benchmark", "newsroom", "--model_name", day).stdout


def test_a_morning_job_gates_the_rest_of_yesterday_once(watch):
    rows = stories(1, 20) + stories(2, 1)
    watch(rows, "--gate")
    rows += stories(2, false=8)[::-1][:-1] + stories(3, 1)
    assert {story["date"] for story in watch(rows, "--gate", code=3)["stories"]} == {"2024-03-02"}
    watch(rows, "--gate")


def test_one_bad_model_does_not_hide_among_good_ones(watch):
    rows = stories(1, 40, false=4, model="old") + stories(2, 40, model="old")
    report = watch(rows + stories(2, 4, false=4, model="New"), "--gate", code=3)
    assert [check["group"] for check in report["gate"]["checks"] if check["outcome"] == "fail"] == [
        "model new"
    ]


def test_require(room, watch):
    for rule in ("accuracy>=0.9", "supported>=9", "latency_p95<=3"):
        watch(stories(1), "--require", rule, code=2)
    assert room.server.calls == []
    watch(stories(1, false=2), "--require", "supported>=0.9")
    watch(stories(1, false=6), "--require", "supported>=0.9", code=3)


@pytest.mark.parametrize("reply", [error(400), error(401), "Looks fine!"], ids=["400", "401", "unreadable"])
def test_a_day_without_verdicts_never_passes(room, watch, reply):
    watch(stories(1, 3), "--gate")
    room.judge = lambda prompt: reply
    rows = stories(1, 3) + stories(2, 3)
    assert watch(rows, "--gate", code=1)["gate"]["outcome"] == "undecided"
    watch(rows, code=1)
    room.judge = review
    watch(rows, "--gate", *["--fresh"] * isinstance(reply, str))


def test_rows_without_a_source_or_an_output_never_pass(watch):
    report = watch(stories(1, 2) + stories(2, 1, text="") + stories(2, 1, output=None), "--gate", code=1)
    assert report["days"][-1]["unchecked"] == 2


def test_a_day_of_empty_stories_fails_though_no_judge_reads_it(watch):
    assert watch(stories(1) + stories(2, output=""), "--gate", code=3)["days"][-1]["kinds"] == {"empty": 10}


def test_edits_repeats_rotation_and_a_mended_date(room, watch):
    first, second = stories(1, 3, false=1), stories(2, 2)
    assert counts(watch(first + first[:1])) == {"03-01": (3, 1)}
    first[0]["output"] = TRUE
    assert (counts(watch(first)), len(room.calls)) == ({"03-01": (3, 0)}, 1)
    # Under one id, a second row hides nothing.
    first.insert(0, first[1] | {"output": FALSE})
    assert counts(watch(first)) == {"03-01": (4, 1)}
    assert counts(watch(second)) == {"03-01": (4, 1), "03-02": (2, 0)}
    second[0]["date"] = "2024-03-03"
    assert (counts(watch(second)), room.calls) == ({"03-01": (4, 1), "03-02": (1, 0), "03-03": (1, 0)}, [])
    resaved = [row | {"date": f"March {row['date'][-2:]}, 2024"} for row in first + second]
    report = watch(
        csv_bytes(resaved, ["output", "id", "text", "date"]), "--run_name", "live", name="live.csv"
    )
    assert (counts(report), room.calls) == ({"03-01": (4, 1), "03-02": (1, 0), "03-03": (1, 0)}, [])
    (room.root / "output/checks/live/judge/days.json").unlink()
    assert (counts(watch(second)), room.calls) == (counts(report), [])


def test_another_log_of_the_same_name_is_not_mixed_in(watch):
    watch(stories(1, 1))
    watch(csv_bytes(stories(1, 1), ["text", "output"]), name="live.csv", code=2)
    assert "--run_name" in watch.done.stderr


@pytest.mark.parametrize("name", ["live.jsonl", "live.csv"])
def test_a_log_that_is_read_while_its_last_row_is_written(watch, name):
    rows = stories(1, 3, false=1)
    rows[-1]["text"] += '\nIt was "over", said José.\nMore follows.'
    whole = jsonl_bytes(rows) if "json" in name else csv_bytes(rows, ["text", "output", "id", "date"])
    cuts = [whole.index("é".encode()) + 1, whole.index(b"More"), whole.rindex(b"hurt"), len(whole) - 3]
    for cut in cuts[:: 2 if "json" in name else 1]:
        watch(whole[:cut] + b"M" * whole[:cut].endswith(b"\n"), name=name)
    assert counts(watch(whole, name=name)) == {"03-01": (3, 1)}


def test_a_broken_row_stops_no_other_and_is_no_pass(watch):
    broken = jsonl_bytes(stories(1, 2)) + b'{"text": "A fi\n' + jsonl_bytes(stories(2, 2))
    assert counts(watch(broken, "--gate", code=2)) == {"03-01": (2, 0), "03-02": (2, 0)}
    assert "line 3" in watch.done.stderr


def test_dates(watch):
    times = ["2024-03-02T01:30:00Z", "2024-03-01T20:30:00-05:00", 1709343000, "Sat, 02 Mar 2024 01:30:00 GMT"]
    times += ["2024-03-01 23:00", None, "soon", "2999-03-09"]
    rows = [row | {"date": time} for row, time in zip(stories(1), times, strict=False)]
    report = watch(rows, "--timezone", "America/New_York")
    assert (counts(report), report["newest"]) == ({"03-01": (7, 0), "03-09": (1, 0)}, "2024-03-01")
    assert "no date in 2 new rows" in watch.done.stderr
    assert counts(watch(rows)) == {"03-01": (4, 0), "03-02": (3, 0), "03-09": (1, 0)}
    assert watch([{"text": SOURCE, "output": TRUE}], name="bare.jsonl")["newest"] == str(date.today())


def test_a_dry_run_and_a_start_date(room, watch):
    watch(stories(1, 2) + stories(2, 3), "--dry_run", "--start_date", "2024-03-02")
    assert watch.done.stdout.startswith("2024-03-02: checking 3 rows needs 3 calls")
    assert not (room.root / "output").exists()


@pytest.mark.slow
def test_two_jobs_at_once_pay_once(room, judge):
    (log := room.root / "live.jsonl").write_bytes(jsonl_bytes(stories(1) + stories(2)))
    with ThreadPoolExecutor() as pool:
        [*pool.map(lambda _: room.script("check.py", "--log", log, *judge, "--gate"), range(2))]
    assert len(room.server.calls) == 20


def test_a_stored_log_is_not_paid_for_again(room, watch):
    shutil.copytree(REPO / "tests/stored/format_1_checks", room.root, dirs_exist_ok=True)
    rows = (room.root / "live.jsonl").read_bytes()
    assert (counts(watch(rows, "--run_name", "live")), room.calls) == ({"03-01": (2, 1)}, [])
    assert (counts(watch(rows + jsonl_bytes(stories(1, 3)[2:]))), len(room.calls)) == ({"03-01": (3, 1)}, 1)


def test_a_stored_log_keeps_its_prompts_and_so_its_history(room, watch):
    """Under today's prompts a new day would have no day to compare with, and pass."""
    shutil.copytree(REPO / "tests/stored/format_1_checks", room.root, dirs_exist_ok=True)
    rows = (room.root / "live.jsonl").read_bytes()
    republished = stories(1, 1, false=1, id="again", date="2024-03-02")
    rows += jsonl_bytes(stories(1, 10)[2:] + republished + stories(2, false=10))
    assert counts(watch(rows, "--run_name", "live", "--gate", code=3)) == {
        "03-01": (10, 1),
        "03-02": (11, 11),
    }
    assert len(room.calls) == 18 and "keeps the prompts" in watch.done.stderr

    watch(rows, "--run_name", "live", "--gate", "--fresh", code=3)
    watch(rows + jsonl_bytes(stories(3, false=10)), "--run_name", "live", "--gate", code=3)
    assert len(room.calls) == 10 and "keeps the prompts" not in watch.done.stderr


def test_a_judge_that_failed_every_story_is_asked_as_before(room, watch):
    room.judge = lambda prompt: error(400)
    watch(stories(1, 2), code=1)
    failed, room.judge = {call.prompt for call in room.calls}, review
    watch(stories(1, 2) + stories(2, 2))
    assert len(room.calls) == 4 and failed < {call.prompt for call in room.calls}


def test_the_page_leads_from_a_count_to_its_story(room, watch, browser):
    false = {"output": f"{FALSE} 1 < 2 <script", "url": "javascript:alert(1)"}
    watch(stories(1, 1, **false) + stories(2, 1), "--gate", "--lang", "zh")
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda fault: faults.append(fault))
    page.goto((room.root / "output/checks/live/judge/report.html").as_uri())
    page.click("a[href$='#fact']")
    assert page.inner_text("mark") == "people died"
    assert "<script" in page.inner_text("#stories")
    assert (page.locator("a[href^=javascript]").count(), faults) == (0, [])
    page.close()


@pytest.mark.slow
def test_a_month_with_a_kill_pays_for_no_finished_call_twice(room, judge, watch):
    rows, asked, held, killed = [], [], threading.Event(), threading.Event()

    def stalling(prompt):
        asked.append(prompt)
        if len(asked) > 9:
            held.set()
            killed.wait(60)
        return review(prompt)

    for day in range(1, 31):
        rows += stories(day, 20, false=10 if day == 22 else day % 3)
        if day == 12:
            (log := room.root / "live.jsonl").write_bytes(jsonl_bytes(rows))
            room.judge = stalling
            job = subprocess.Popen(command("check.py", "--root", room.root, "--log", log, *judge))
            journal = room.root / "output/checks/live/judge/2024-03-12/newsroom_journal.jsonl"
            assert held.wait(60)
            while job.poll() is None and not (journal.exists() and journal.read_bytes().count(b"\n") == 10):
                killed.wait(0.02)
            job.send_signal(signal.SIGKILL)
            assert job.wait() == -signal.SIGKILL
            killed.set()
            room.judge = review
        watch(rows, "--gate", code=3 * (day == 22))
    paid = Counter(call.prompt for call in room.server.calls)
    assert len(paid) == 600
    assert {prompt for prompt in paid if paid[prompt] > 1} == set(asked[9:])
    assert len(read_json(room.root / "output/checks/live/judge/report.json")["days"]) == 30


@pytest.mark.slow
def test_the_gates_error_rates():
    assert share_failed(0.5) >= 0.95
    assert share_failed(0.05) <= 0.05


@pytest.mark.slow
@settings(max_examples=50)
@given(st.integers(1, 300), st.integers(1, 3000), st.floats(0, 1), st.floats(0, 1))
def test_the_gate_is_fishers_exact_test(size, earlier, rate, earlier_rate):
    from scipy.stats import fisher_exact

    table = [[bad := round(size * rate), size - bad], [old := round(earlier * earlier_rate), earlier - old]]
    new, before = (
        Day(name, groups={"": {"checked": sum(row), "serious": row[0], "sources": sum(row)}})
        for name, row in zip("21", table, strict=True)
    )
    worse = fisher_exact(table, "greater").pvalue < 0.02 and bad / size - old / earlier > 0.05
    assert [check["outcome"] for check in compare_day(new, [before], 0.05)] == ["fail" if worse else "pass"]


def test_a_budget_goes_to_the_newest_day_first(room, watch):
    room.configure(prices={"judge": {"input": 1000, "output": 0, "currency": "USD", "date": "2026-01-01"}})
    usage = {"usage": {"prompt_tokens": 10_000, "completion_tokens": 9}}
    room.judge = lambda prompt: Reply(completion(review(prompt)).body | usage)
    report = watch(stories(1, 2) + stories(2, 1), "--gate", "--max_cost", "10")
    assert [day["unchecked"] for day in report["days"]] == [2, 0]


def test_batches_of_all_days_go_out_and_are_collected_later(room):
    room.configure(providers={"compatible": {"batch": {"share_of_price": 0.5}}}, retry={"first_wait": 0.01})
    (log := room.root / "live.jsonl").write_bytes(jsonl_bytes(stories(1, 8) + stories(2, 8, false=8)))
    with BatchService() as service:
        service.answer = review
        flags = "--log", log, "--judge", "judge", "--judge_base_url", service.url, "--batch", "--gate"
        room.script("check.py", *flags, "--no_wait", code=1)
        room.script("check.py", *flags, code=3)
    assert Counter(service.billed.values()) == {1: 16}


def test_a_reviewed_day_gets_a_report_of_its_own(room, watch):
    watch(stories(1, false=3))
    day, sheet = next((room.root / "output/checks/live/judge").glob("*/")), room.root / "ann.csv"
    room.script("review.py", day, "--flagged", "--export", sheet)
    ids = [row.values["id"] for row in read_rows(sheet, {})]
    sheet.write_text("id,verdict\n" + "".join(f"{key},ok\n" for key in ids))
    room.script("review.py", day, "--import", sheet)
    [found] = read_json(day / "review/report.json")["agreement"]
    assert found["headlines"]["supported"]["false_alarms"] == {"count": 3, "of": 3}
    assert not (room.root / "output/report.json").exists()


def test_the_first_gate_of_a_morning_job_sees_yesterday(watch):
    days = [str(date.today() - timedelta(back)) for back in (2, 1, 0)]
    rows = stories(1, 20, date=days[0]) + stories(2, false=8, date=days[1]) + stories(3, 1, date=days[2])
    assert {story["date"] for story in watch(rows, "--gate", code=3)["stories"]} == {days[1]}


def test_a_log_that_rotation_has_just_emptied_is_no_error(watch):
    watch(b"", code=2)
    watch(stories(1), "--gate")
    assert counts(watch(b"", "--gate")) == {"03-01": (10, 0)}


def test_reasoning_before_a_story_in_html_is_not_checked(watch):
    assert counts(watch(stories(1, 1, output=f"<think>{FALSE}</think><p>{TRUE}</p>"))) == {"03-01": (1, 0)}
