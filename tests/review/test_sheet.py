"""From a spreadsheet of verdicts to the pick and the gate."""

import base64
import csv
import gzip
import re
import shutil

import openpyxl
import pytest

import newseval
from archive import Archive, numbered_articles, retold
from newseval.tables import read_rows
from newsroom import Newsroom
from support import Server, read_json

SUMMARIES = ["--tasks", "summary"]


class Desk(Archive):
    """`twin` is the cheaper, and words its answers so that an editor can tell them."""

    def reply(self, call):
        said = super().reply(call)
        return said + " too" if call.body["model"] == "twin" else said

    def export(self, *flags, name="sheet.xlsx"):
        self.room.script("review.py", "--export", self.room.root / name, *flags)
        return [row.values for row in read_rows(self.room.root / name, {})]

    def send(self, rows, *flags, name="ann.csv", code=0):
        """`rows` are each an id, a verdict and perhaps a note."""
        with (path := self.room.root / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["ID", "Verdict", "Note"], *([*row, ""][:3] for row in rows)])
        return self.room.script("review.py", "--import", path, *flags, code=code)

    def stored(self, name):
        return read_json(self.room.file("newsroom_labels.json", name))["labels"]


@pytest.fixture
def desk(room):
    return Desk(room, numbered_articles(40))


@pytest.fixture(scope="module")
def judged_output(tmp_path_factory):
    with Server() as server:
        room = Newsroom(tmp_path_factory.mktemp("judged"), server)
        Desk(room, numbered_articles(40)).run("faithful", "twin", judge="judge", flags=SUMMARIES)
    return room.root / "output"


@pytest.fixture
def pair(desk, judged_output):
    """A desk that has run `faithful` and `twin`, and judged them."""
    shutil.copytree(judged_output, desk.room.root / "output")
    return desk


@pytest.fixture
def single(desk, judged_output):
    """The same with `faithful` alone."""
    shutil.copytree(judged_output / "faithful", desk.room.root / "output/faithful")
    return desk


def against_twin(rows):
    return [[row["id"], "serious" if row["answer"].endswith("too") else "ok"] for row in rows]


def test_labels_overturn_the_pick_and_fail_the_gate(pair):
    gate = "report.py", "twin", "--baseline", "faithful", "--gate", "--by", "supported", "--max_drop", "0.2"
    assert pair.advice["best_bet"] == "twin"
    pair.room.script(*gate)
    rows = pair.export("--limit", 30)
    assert [*rows[0]][:5] == ["id", "article", "answer", "verdict", "note"]
    assert (len(rows), len({row["article"] for row in rows[:2]})) == (30, 1)
    said = pair.send(against_twin(rows)[::-1]).stdout
    assert (pair.advice["run"], pair.advice["rests_on_labels"]) == ("faithful", True)
    assert "The judge misses faults of twin" in said
    assert "By the judge alone" in said
    found = {one["run"]: one["headlines"]["supported"] for one in pair.report["agreement"]}
    assert (found["twin"]["judge"], found["twin"]["missed"]) == (1, {"count": 15, "of": 15})
    assert found["twin"]["corrected"] < 0.05
    assert not {row["id"] for row in rows} & {row["id"] for row in pair.export(name="next.csv")}
    pair.room.script(*gate, code=3)
    pair.room.script("report.py", "twin", "--require", "supported>=0.5", "--gate", code=3)
    assert newseval.recommend(newseval.load(pair.room.root)).run == "faithful"
    assert newseval.compare("twin", "faithful", pair.room.root)["supported"].verdict == "worse"


def test_labels_of_one_run_alone_are_enough_to_put_it_out(pair):
    pair.send(against_twin(pair.export("twin")))
    assert pair.advice["best_bet"] == "faithful"
    assert "faithful has no labels of its own" in pair.advice["because"]
    pair.room.script("report.py", "twin", "--baseline", "faithful", "--gate", "--by", "supported", code=3)


def test_a_new_run_without_labels_can_still_pass_a_labelled_baseline(pair):
    pair.send([row["id"], "ok"] for row in pair.export("faithful", "--limit", 20))
    flags = "--baseline", "faithful", "--gate", "--by", "supported", "--max_drop", "0.1"
    assert "both go by the judge's scores" in pair.room.script("report.py", "twin", *flags).stdout
    pair.room.script("report.py", "twin", *flags, "--per", "desk")
    assert [group["group"] for group in pair.advice["groups"]] == ["city", "county"]


def test_labels_without_a_judge_give_a_pick(desk):
    desk.run("faithful", "twin", "silent", flags=SUMMARIES)
    assert desk.advice["obstacle"] == "no_judge"
    rows = desk.export("--limit", 30)
    desk.send(against_twin(rows[:6]))
    assert (desk.advice["best_bet"], "count once there are 20" in desk.advice["because"]) == (None, True)
    desk.send(against_twin(rows[6:]))
    assert (desk.advice["run"], desk.advice["decided_by"]) == ("faithful", ["supported"])
    desk.run("later", flags=[*SUMMARIES, "--baseline", "faithful", "--gate", "--max_drop", "0.1"])


def test_flagged_answers_show_their_marks_and_an_editor_clears_them(desk):
    desk.run("inventor", judge="judge", flags=SUMMARIES)
    rows = desk.export("--flagged")
    assert len(rows) == round(40 * (1 - desk.mean("inventor", "supported")))
    assert all("disgrace" in row["flagged"] and "No one says so" in row["flagged"] for row in rows)
    desk.send(
        [row["id"], "Minor "] for row in [*rows, *desk.export("--limit", 40, name="all.xlsx")][len(rows) :]
    )
    [found] = (one["headlines"]["supported"] for one in desk.report["agreement"])
    assert (found["corrected"], found["false_alarms"]) == (1, {"count": len(rows), "of": len(rows)})


def test_editors_who_disagree_are_both_kept_and_one_may_think_again(single):
    ids = [row["id"] for row in single.export()]
    single.send([key, "ok"] for key in ids)
    single.send([[ids[0], "严重", "=1+1 <b>"], [ids[1], "无误"]], name="bo.csv")
    [editors] = single.report["editors"]
    assert (editors["editors"], editors["pairs"], editors["same"]) == (["ann", "bo"], 2, 1)
    assert single.report["agreement"][0]["headlines"]["supported"]["corrected"] == pytest.approx(39.5 / 40)
    assert [one["note"] for one in single.stored("faithful") if one.get("note")] == ["=1+1 <b>"]
    assert (
        "changes 1 earlier label" in single.send([[ids[0], "ok"]], "--editor", "bo", name="again.csv").stderr
    )
    assert (len(single.stored("faithful")), single.report["editors"][0]["same"]) == (42, 2)


def test_a_copy_of_a_sheet_is_no_second_editor(single):
    rows = [[row["id"], "serious" if place < 2 else "ok"] for place, row in enumerate(single.export())]
    single.send(rows[:30])
    for _ in range(2):  # filled further, and saved under another name
        assert "repeats 30 labels by ann" in single.send(rows, name="ann (1).csv").stderr
        assert (len(single.stored("faithful")), single.report["editors"][0]["pairs"]) == (40, 0)
    single.send(rows[:30], "--editor", "bo", name="copy.csv")
    assert single.report["editors"][0]["pairs"] == 30


def test_a_sheet_and_its_copy_in_one_command_count_once(single):
    rows = [[row["id"], "ok"] for row in single.export()]
    (copy := single.room.root / "copy.csv").write_text("id,verdict\n" + "\n".join(map(",".join, rows)))
    assert "Saved 40 labels by ann." in single.send(rows, copy).stdout
    assert (len(single.stored("faithful")), single.report["editors"]) == (40, [])


def test_a_faulty_sheet_is_named_by_row_and_saves_nothing(single):
    first, second, third = (row["id"] for row in single.export("--limit", 3))
    said = single.send([[first, "ok"], [second, "1"]], code=2).stderr
    assert "ann.csv" in said
    assert "row 3: the verdict must be ok, minor or serious" in said
    assert not single.room.file("newsroom_labels.json", "faithful").exists()
    said = single.send([[first, "ok"], ["n1x2", "ok"], [third, "", "Unsure."]]).stderr
    assert "no such item" in said
    assert "a note but no verdict" in said
    assert (
        "someone's work"
        in single.room.script("review.py", "--export", single.room.root / "ann.csv", code=2).stderr
    )


def test_runs_that_gave_one_answer_share_its_label(desk):
    desk.run("faithful", "other", judge="judge", flags=SUMMARIES)
    rows = desk.export()
    assert [row["answer"] for row in rows] == [retold(row["article"]) for row in rows]
    desk.send([row["id"], "ok"] for row in rows)
    assert len(rows) == len(desk.stored("faithful")) == len(desk.stored("other")) == 40


def test_a_research_benchmark_has_its_rubric_and_scale_in_the_sheet(room):
    flags, sheet = ("--benchmark", "alignbench"), room.root / "sheet.xlsx"
    room.judge = lambda prompt: "{'综合得分': 8}"
    room.answer(*flags)
    room.grade(*flags)
    room.script("review.py", "--export", sheet)
    book = openpyxl.load_workbook(sheet)
    header, *rows = book.active.iter_rows()
    for row in (dict(zip((cell.value for cell in header), row, strict=True)) for row in rows):
        assert (row["scale"].value, bool(row["rubric"].value)) == ("1 to 10", True)
        row["verdict"].value = 5
    book.save(sheet)
    room.script("review.py", "--import", sheet)
    [total, *_] = read_json(room.root / "output/report.json")["headlines"]
    assert total["rankings"][0]["rows"][0]["score"] == pytest.approx(5)
    assert read_json(room.root / "output/report.json")["recommendations"][0]["decided_by"] == ["总分"]


def test_a_tasks_labels_count_in_a_report_that_never_loads_the_task(room):
    items = [{"topic": f"number {n}"} for n in range(30)]
    (task := room.root / "task.py").write_text(
        "from newseval import Rubric, Task\n"
        f"task = Task('notes', {items}, 'Write on {{topic}}', [Rubric('clear', 'Rate 1 to 5: {{answer}}')])\n"
    )
    room.judge = lambda prompt: "5"
    room.answer("--benchmark", task)
    room.grade("--benchmark", task)
    sheet = room.root / "sheet.csv"
    assert "--benchmark FILE.py" in room.script("review.py", "--export", sheet, code=2).stderr
    room.script("review.py", "--benchmark", task, "--export", sheet, "--limit", 20)
    sheet.write_text("id,verdict\n" + "".join(f"{row.values['id']},2\n" for row in read_rows(sheet, {})))
    room.script("review.py", "--benchmark", task, "--import", sheet)
    room.script("report.py", "--require", "clear>=4", "--gate", code=3)


@pytest.mark.parametrize("judge", ["judge", "none"])
def test_what_only_a_rule_flagged_is_no_sample_of_the_other_answers(desk, judge):
    desk.room.server.reply = lambda call: (
        desk.reply(call)
        + " for 77 days" * bool(call.body["model"] == "twin" and re.search(r"bridge \d?[05],", call.prompt))
    )
    desk.run("twin", judge=judge, flags=SUMMARIES)
    flagged = desk.export("--flagged")
    desk.send([row["id"], "serious"] for row in flagged)
    assert (len(flagged), desk.advice["rests_on_labels"]) == (8, False)
    desk.send([row["id"], "ok"] for row in desk.export("--limit", 12, name="random.xlsx"))
    assert desk.report["agreement"][0]["headlines"]["supported"]["corrected"] == pytest.approx(32 / 40)


def test_an_answer_that_lacks_a_facet_is_named(room):
    room.evaluate()
    room.script("review.py", "--export", sheet := room.root / "sheet.csv")
    key = next(row.values["id"] for row in read_rows(sheet, {}) if row.values["facet"] == "logic_ability")
    sheet.write_text(f"id,facet,verdict\n{key},logic_ability,2\n")
    assert f"leaves out 1 answer, such as {key}" in room.script("review.py", "--import", sheet).stderr


def test_labels_follow_the_same_answers_into_a_new_run_and_no_further(pair, capsys):
    pair.send(against_twin(pair.export("--limit", 30)))
    gate = [*SUMMARIES, "--baseline", "faithful", "--gate", "--by", "supported", "--max_drop", "0.1"]
    pair.run("twin", judge="judge", flags=[*gate, "--run_name", "again"], code=3)
    pair.room.script("report.py", "again", *gate[2:], code=3)
    assert pair.advice["run"] == "faithful"
    pair.run("other", judge="judge", flags=gate)
    pair.room.server.reply = lambda call: pair.reply(call).replace(" too", " as well")
    said = pair.run("twin", judge="judge", flags=[*gate, "--fresh"]).stderr
    assert "no longer has, and are left out. They are of 15 answers." in said
    assert newseval.compare("twin", "faithful", pair.room.root)["supported"].verdict == "cannot_tell"
    assert "They are of 15 answers." in capsys.readouterr().err


def test_a_run_that_is_named_after_the_sheet_is_told_where_to_go(desk):
    assert "no file twin. Check the path, and name runs before" in desk.send([], "twin", code=2).stderr


def test_a_note_is_in_the_report_before_labels_correct_a_score(desk):
    desk.run("inventor", flags=SUMMARIES)
    desk.send([[desk.export("--flagged")[0]["id"], "serious", "The mayor was away."]])
    page = (desk.room.root / "output/report.html").read_text(encoding="utf-8")
    items = gzip.decompress(base64.b64decode(re.search(r"H4sI[\w+/=]+", page)[0])).decode()
    assert (desk.advice["rests_on_labels"], items.count("ann: The mayor was away.")) == (False, 1)
