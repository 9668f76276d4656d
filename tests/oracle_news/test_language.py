import pytest
from hypothesis import given
from hypothesis import strategies as st

from newseval.benchmarks.daily_oracle.questions import Languages
from newseval.config import Settings
from newseval.language import language_of, tokens
from newseval.messages import UserError
from support import write_json


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("", "en"),
        ("Will the port of 宁波舟山 reopen by May?", "en"),
        ("Café prices rose – again", "en"),
        ("OpenRiver 会在5月发布 RiverPhone 吗？", "zh"),
        ("港口重开", "zh"),
    ],
)
def test_a_foreign_name_does_not_change_the_language(text, language):
    assert language_of(text) == language


def test_the_excerpt_is_512_words_or_800_characters(config):
    excerpt = Languages.read(config).excerpt
    assert excerpt("tide\n\n" * 600) == "tide\n\n" * 511 + "tide"
    assert excerpt(" tide" * 512 + "\n") == " tide" * 512 + "\n"
    assert excerpt("潮汐" * 500) == "潮汐" * 400
    assert excerpt("") == ""


def test_limits_come_from_the_config(tmp_path):
    file = tmp_path / "config" / "eval_config.json"
    write_json(file, {"daily_oracle": {"languages": {"en": {"excerpt_length": 2}}}})
    assert Languages.read(Settings(tmp_path)).excerpt("one two three ") == "one two"
    write_json(file, {"daily_oracle": {"languages": {"zh": {"longer_than": "long"}}}})
    with pytest.raises(UserError, match=r"daily_oracle\.languages\.zh\.longer_than"):
        Languages.read(Settings(tmp_path))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Will the banks' RATES be rising in 2024?", ["bank", "rate", "rise"]),
        ("Zürich’s ｃａｆé", ["zurich", "cafe"]),
        ("港口重开，雨。OPEC会议", ["opec", "港口", "口重", "重开", "雨", "会议"]),
        ("?! 42", []),
    ],
)
def test_tokens(text, expected):
    assert tokens(text) == expected


@given(st.text(st.characters(max_codepoint=127)))
def test_the_fast_path_for_ascii_agrees_with_the_general_one(text):
    assert tokens(text) == tokens(text + "。")


@given(st.text(st.characters(exclude_categories=[])))
def test_any_text_gives_terms_that_an_index_can_store(text):
    assert all(term.encode().splitlines() == [term.encode()] for term in tokens(text))
