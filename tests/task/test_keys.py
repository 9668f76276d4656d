"""Keys as spreadsheets and pandas save them."""

import newseval
from newseval import Choice, Match, Task


def scores(tmp_path, grader, pairs, question="How many?"):
    """The score of each (answer, key)."""
    rows = [{"n": n, "question": question, "key": key} for n, (_, key) in enumerate(pairs)]
    task = Task("t", rows, "{n} {question}", [grader])
    result = newseval.evaluate(task, lambda prompt: pairs[int(prompt.split()[0])][0], root=tmp_path)
    return {pairs[row.n]: row.score for row in result.to_pandas().itertuples()}


def test_numbers_match_by_value(tmp_path):
    same = [
        ("80", "80.0"), ("80.0", 80), ("2.5", "2,5"), ("2,5。", 2.5), ("2.5", "2.50"), ("1000", "1,000"),
        ("1,234.5", "1.234,50"), ("12 500", "12500.0"), ("−3", "-3.0"), ("15 %", "15.0%"), ("+5", "5"),
        ("$15.5", "$15.50"), ("80 kg", "80.0kg"), (".5", "0,5"), ("0.00001", 1e-5), ("0.3", 0.1 + 0.2),
        ("８０", "80,00"), ("007", "007"), ("1.2.3", "1.2.3"), ("0", "0.0"),
        ("**Paris**.", "paris"), ("**80.0.**", 80),
    ]  # fmt: skip
    different = [
        ("1", "1,000"), ("1.234", "1,234"), ("7", "007"), ("5", "-5.0"), ("15", "15.0%"), ("0.15", "15%"),
        ("25", "2,5"), ("€15", "$15"), ("80 g", "80 kg"), ("v1.1", "v1.10"), ("100000", "1e5"),
        ("12345678901234567891", "12345678901234567890"), ("1.2", "1, 2"), ("1.2.3", "1.2.30"),
        ("**Paris** or **Lyon**", "Paris"), ("2**3", "23"),
    ]  # fmt: skip
    found = scores(tmp_path, Match("m", "key"), same + different)
    assert found == dict.fromkeys(same, 1) | dict.fromkeys(different, 0)


def test_a_version_keeps_its_last_zero(tmp_path):
    expected = {("3.1", "3.10"): 0, ("3.10", "3.1"): 0, ("3.10.", "3.10"): 1, ("3", "3.0"): 1}
    assert scores(tmp_path, Match("m", "key"), [*expected], "Which version added it?") == expected


def test_a_choices_key_may_be_saved_as_a_decimal(tmp_path):
    expected = {("2", "2.0"): 1, ("3", "2,0"): 0}
    assert scores(tmp_path, Choice("c", "key", "123"), [*expected]) == expected
