import pytest

from newsroom import HEADLINES
from support import SMALL_MODEL


@pytest.mark.model
def test_a_real_model_answers_and_judges(room):
    flags = "--model_path", SMALL_MODEL, "--model_name", "m", "--limit", 4, "--max_new_tokens", 8
    room.script("model_infer.py", *flags)
    room.score("--gpt_eval", "--judge", SMALL_MODEL)
    assert all(room.headline(part) is not None for part in HEADLINES)
    assert "constrained=on" in room.scores()["signature"]
    assert "temperature=0.1" in room.scores()["signature"]
