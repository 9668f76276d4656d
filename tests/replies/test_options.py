import pytest
from hypothesis import given
from hypothesis import strategies as st

from newseval.benchmarks.newsbench.items import read_key, rotations, split_options

TEXTS = {"A": "A股上涨", "B": "维生素C：新发现", "C": "Plan B. Again", "D": "C919首飞"}


@pytest.mark.parametrize(
    "layout",
    [
        "A:{A}\nB:{B}\nC:{C}\nD:{D}",
        "A：{A}\r\nC：{C}\r\nB：{B}\r\nD：{D}\r\n",
        "A；  {A}   \nB:\u3000{B}     C：{C}\n\nD. {D}",
        "A：{A} B：{B} C：{C} D：{D}",
        "(A) {A}\n(B) {B}\n(C) {C}\n(D) {D}",
        "Ａ、{A}\nＢ、{B}\nＣ、{C}\nＤ、{D}",
        "A {A}\nB {B}\nC {C}\nD {D}",
    ],
)
def test_untidy_layouts(layout):
    choices = layout.format(**TEXTS)
    assert split_options(choices) == TEXTS
    moved = layout.format(A=TEXTS["D"], B=TEXTS["A"], C=TEXTS["B"], D=TEXTS["C"])
    assert rotations(choices)[0] == moved


def test_labels_with_no_space_or_no_mark():
    assert split_options("A.甲B.乙C.丙D.丁") == dict(zip("ABCD", "甲乙丙丁", strict=True))
    assert split_options("A：甲\nB：乙\nC：丙\nD丁") == dict(zip("ABCD", "甲乙丙丁", strict=True))


@pytest.mark.parametrize(
    "choices", ["", "-", "甲\n乙", "A:甲", "A:甲\nC:丙", "A:甲\nB:乙\nB:丙\nC:丁", "A:甲\nB:\nC:丙\nD:丁"]
)
def test_what_cannot_be_split(choices):
    assert (split_options(choices), rotations(choices)) == ({}, [])


@pytest.mark.parametrize(
    "last",
    [
        "以上都不对", "以上说法均正确", "都不是", "A和B", "A、C都对", "AB都对", "选项A的反面",
        "None of the above", "Both A and B", "甲", " 甲 ", "丁\nE:戊",
    ],
)  # fmt: skip
def test_options_that_depend_on_their_place_do_not_rotate(last):
    assert rotations(f"A:甲\nB:乙\nC:丙\nD:{last}") == []


def test_two_options_split_but_do_not_rotate():
    assert split_options("A:甲\nB:乙\n-\n-\n") == {"A": "甲", "B": "乙"}
    assert rotations("A:甲\nB:乙\n-\n-\n") == []


def test_a_key_that_names_no_option():
    assert [read_key(key, "A:甲\nB:乙\nC:丙\nD:丁")[0] for key in ("", "E")] == [None, None]


@given(
    st.lists(st.text("甲乙丙丁，。“”12", min_size=1), min_size=4, max_size=4, unique=True),
    st.permutations("ABCD"),
    st.sampled_from("ABCD"),
)
def test_the_key_follows_its_text_through_every_letter(texts, order, key):
    choices = "\n".join(f"{letter}：{text}" for letter, text in zip(order, texts, strict=True))
    moved = zip(rotations(choices), ("ABCD" * 2)["ABCD".index(key) + 1 :], strict=False)
    assert [split_options(new)[letter] for new, letter in moved] == [texts[order.index(key)]] * 3
