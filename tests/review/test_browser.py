"""The review page in a real browser, against the server in a process of its own."""

import re
import shutil
from urllib.parse import urlsplit

import pytest

from archive import numbered_articles
from newseval.tables import jsonl_bytes, write_bytes
from newsroom import writing
from reviewing import Editor, judged_runs, saved_labels, serving
from support import read_json, run, write_json

PHONE = {"viewport": {"width": 390, "height": 664}, "has_touch": True, "is_mobile": True}
MARKUP = "<img src=x onerror=alert(1)></script>"
ODD = f"😀👩‍👩‍👧 𠮷野家说市长辞职。\r\n{MARKUP} The mayor resigned today."


def best_bet(root):
    run("report.py", "--root", root)
    return read_json(root / "output/report.json")["recommendations"][0]["best_bet"]


@pytest.mark.slow
def test_two_editors_label_by_keyboard_and_a_killed_server_loses_nothing(tmp_path, browser):
    """The judge misses all of the liar's errors, and faults the honest model for a third of its answers."""
    rows = []
    for number, article in enumerate(numbered_articles(12)):
        honest = f"The council will mend bridge {number}{' shortly' * (number % 3 == 0)}."
        liar = f"The council refused to mend bridge {number}."
        rows += [article | {"model": "honest", "output": honest}, article | {"model": "liar", "output": liar}]
    judged_runs(
        tmp_path, rows, lambda prompt: [{"quote": "shortly", "reason": "No."}] * ("shortly" in prompt)
    )
    assert best_bet(tmp_path) == "liar"
    acknowledged = set()

    def label(*editors):
        for editor in editors:
            answer, name = editor.text("answer"), editor.text("editor")
            verdict, key = ("serious", "3") if "refused" in answer else ("ok", "1")
            editor.page.keyboard.type(f"n{answer}\n{key}")
            acknowledged.add((name, "liar" if "refused" in answer else "honest", verdict, answer))
        for editor in editors:
            editor.wait()
            assert editor.page.is_hidden("#trouble")

    def saved():
        return {(one["editor"], one["run"], one["verdict"], one["note"]) for one in saved_labels(tmp_path)}

    with (
        serving(tmp_path, "--port", 0) as first,
        Editor(browser, first.url, "Ann") as ann,
        Editor(browser, first.url, "小波") as bo,
    ):
        for _ in range(10):
            label(ann, bo)
        first.process.kill()
        first.process.wait()
        assert len(acknowledged) == 20
        assert saved() == acknowledged
        done = len({answer for *_, answer in acknowledged})
        assert 18 <= done < 20

        unsaved = ann.text("answer")
        ann.press("n", "x", "Enter", "2")
        assert "Not saved. The server does not answer" in ann.text("trouble")
        assert (ann.text("answer"), ann.page.input_value("#note")) == (unsaved, "x")

        with serving(tmp_path, "--port", urlsplit(first.url).port, "--limit", done + 1) as second:
            ann.press("Enter")
            assert "out of date" in ann.text("trouble")
            ann.page.goto(second.url)
            ann.wait()
            assert ann.text("count") == f"{done} of {done + 1} · 10 yours"
            ann.page.fill("#note", "")
            ann.press("Escape")
            while ann.page.is_visible("#desk"):
                label(ann)
            assert "honest" in ann.page.text_content("#decision .claim")
            with ann.page.context.expect_page() as opened:
                ann.page.click("text=Open the full report")
            opened.value.wait_for_selector("#filters")
            assert "honest" in opened.value.text_content("#recommendation .claim")
            ann.page.click("text=Label 20 more")
            ann.wait()
            assert ann.text("count").startswith(f"{done + 1} of 24")
    assert saved() == acknowledged
    assert best_bet(tmp_path) == "honest"


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Three long articles with three answers each, full of emoji and markup, and a server on them."""
    root = tmp_path_factory.mktemp("odd")
    texts = [f"🚧 {MARKUP} " + f"{one['text']}\n" * 40 + "The mayor stays." for one in numbered_articles(3)]
    rows = [
        {"text": text, "title": MARKUP, "model": name, "output": f"{ODD} ({name})"}
        for text in texts
        for name in "xyz"
    ]
    error = {"quote": "mayor resigned", "evidence": "The mayor stays.", "reason": MARKUP, "kind": "fact"}
    judged_runs(root, rows, lambda prompt: [error])
    return root


@pytest.fixture
def desk(odd, tmp_path):
    shutil.copytree(odd, tmp_path, dirs_exist_ok=True)
    with serving(tmp_path, "--port", 0) as running:
        yield running.url


def test_marks_notes_undo_and_a_failed_save(tmp_path, desk, browser):
    with Editor(browser, desk, MARKUP, pauses=False) as editor:
        page, first = editor.page, editor.text("answer")
        assert first.startswith(ODD)
        assert page.locator("img").count() == 0
        assert page.locator("mark").all_text_contents() == ["The mayor stays", "mayor resigned"]
        assert MARKUP in editor.text("judged")
        assert editor.text("which").startswith("New article")
        page.click("#judged >> text=See it in the article")
        place = page.evaluate("document.getElementById('article').scrollTop")
        assert place > 500

        editor.press("ArrowLeft", "ArrowLeft")
        assert "".join(page.locator(".compared").all_text_contents()).endswith("The mayor resigned today.")

        word = page.locator("#answer").get_by_text
        for each in ("市长", "👩‍👩‍👧", "onerror", "onerror"):
            word(each, exact=True).click()
        word("The", exact=True).hover()
        page.mouse.down()
        word("resigned", exact=True).hover()
        page.mouse.up()
        page.wait_for_selector("#answer mark .own")
        editor.press("n", "s", "1", "Enter")
        marked = page.locator(".own").all_text_contents()

        # A folder in the place of each file of labels makes the save fail.
        blocked = [tmp_path / f"output/{name}/{name}_newsroom_labels.json" for name in "xyz"]
        for path in blocked:
            path.mkdir()
        editor.press("3")
        assert editor.text("trouble").startswith("Not saved.")
        for path in blocked:
            path.rmdir()
        page.reload()
        editor.wait()
        assert (editor.text("answer"), page.locator(".own").all_text_contents()) == (first, marked)
        page.click("#judged >> text=See it in the article")
        editor.press("Enter")
        [label] = saved_labels(tmp_path)
        assert (label["editor"], label["verdict"], label["note"]) == (MARKUP, "serious", "s1")
        assert [first[start:end] for start, end in label["marks"]] == ["👩‍👩‍👧", "市长", "The mayor resigned"]
        assert editor.text("which") == "The same article · answer 2"
        assert page.evaluate("document.getElementById('article').scrollTop") == place
        assert (page.input_value("#note"), page.locator(".own").count()) == ("", 0)

        editor.press("u")
        assert saved_labels(tmp_path) == []
        assert (page.input_value("#note"), page.locator(".own").all_text_contents()) == ("s1", marked)
        editor.press("s")
        assert editor.text("answer") != first

        # A key that is held repeats for as long as it is down.
        for _ in range(3):
            page.keyboard.down("1")
            editor.wait()
        page.keyboard.up("1")
        assert len(saved_labels(tmp_path)) == 1


@pytest.mark.slow
def test_on_a_phone_all_is_in_sight_and_a_double_tap_labels_one_answer(tmp_path, desk, browser):
    with Editor(browser, desk, "Ann", **PHONE) as editor:
        page = editor.page
        for part in ("#article", "#reading", "[value=serious]", "#note", "#controls .undo"):
            box = page.locator(part).bounding_box()
            assert box["x"] + box["width"] <= 390 and box["y"] + box["height"] <= 664 and box["height"] >= 40
        page.locator("#answer").get_by_text("today").tap()
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#answer span'))")
        page.tap("#mark")
        # The second tap comes as the next answer appears, however slow the machine is.
        page.evaluate(
            """new MutationObserver((_, observer) => {
                observer.disconnect();
                document.querySelector("[value=serious]").click();
            }).observe(document.getElementById("answer"), { childList: true })"""
        )
        page.tap("[value=serious]")
        editor.wait()
        assert [[ODD[start:end] for start, end in one["marks"]] for one in saved_labels(tmp_path)] == [
            ["😀", "today"]
        ]
        assert page.locator("#rows [aria-pressed=true]").count() == 0


@pytest.mark.slow
def test_newsbench_shows_each_facets_rubric_and_scale_in_chinese(tmp_path, browser):
    for name in "ab":
        rows = [writing(number) | {"output": f"{name} 的第{number}则简讯。"} for number in range(2)]
        write_json(tmp_path / f"output/{name}/{name}_output.json", {"xinhua_subject": rows})
    with (
        serving(tmp_path, "--port", 0, "--lang", "zh") as running,
        Editor(browser, running.url, "小波") as editor,
    ):
        assert re.search("请概括.*条消息", editor.text("article"))
        rubrics = []
        for key in ("9", "1", "Backspace", "2", "3", "1"):
            editor.press(key)
            rubrics.append(editor.page.text_content(".rubric[open]"))
        assert len(set(rubrics)) == 4
        assert all("1分：" in rubric for rubric in rubrics)
        assert saved_labels(tmp_path) == []
        editor.press("0")
        assert [label["score"] for label in saved_labels(tmp_path)] == [2, 3, 1, 0]
        assert editor.text("last") == "上一条已保存：2 · 3 · 1 · 0"


TASK = """
from newseval import Rubric, Task

task = Task("pitch", "items.jsonl", "Pitch a story on {topic}.", [Rubric("punch", "Rate {answer}", (0, 100))])
"""


@pytest.mark.slow
def test_a_tasks_wide_scale_is_typed_and_a_settled_pick_is_announced_without_a_name(room, browser):
    (room.root / "pitch.py").write_text(TASK)
    write_bytes(room.root / "items.jsonl", jsonl_bytes({"topic": f"bridge {n}"} for n in range(40)))
    for name, quality in (("alpha", "Sharp"), ("beta", "Dull")):
        room.model = lambda prompt, quality=quality: f"{quality}: {prompt}"
        room.answer("--benchmark", room.root / "pitch.py", name=name)
    flags = ["--port", 0, "--benchmark", room.root / "pitch.py"]
    with serving(room.root, *flags) as running, Editor(browser, running.url, "Ann") as editor:
        page = editor.page
        assert re.fullmatch(r"What was askedPitch a story on bridge \d+\.", editor.text("article"))
        assert "punch: from 0 to 100Rate …" in editor.text("judged")
        editor.press("1", "0", "1", "Enter")
        assert saved_labels(room.root) == []
        score = 95 if "Sharp" in editor.text("answer") else 10
        page.fill("#rows input", "")
        editor.press("Escape", *str(score), "Enter")
        assert [label["score"] for label in saved_labels(room.root)] == [score]
        assert page.is_hidden("#settled")

        def post(action, **values):
            return page.request.post(running.url + action, data={"editor": "Bo", **values}).json()["card"]

        card = post("next")
        for _ in range(60):
            card = post("label", card=card["id"], scores={"punch": 95 if "Sharp" in card["answer"] else 10})
        page.reload()
        page.wait_for_selector("#settled")
        assert not re.search("alpha|beta", page.content())
        page.click("text=See the decision")
        assert page.text_content("#decision .claim") == "Use alpha."
        page.click("text=Go on labelling")
        page.wait_for_selector("#desk")
