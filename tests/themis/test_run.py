"""Rating a finished run's answers."""

import pytest

from support import Server, completion, read_json, run, write_json

STYLE, TONE = "House style: Short sentences, {no} jargon.", "Tone: Neutral."


@pytest.fixture
def answer(tmp_path):
    def call(reply, *flags):
        with Server(reply) as writer:
            run("BaseCallApi.py", "--root", tmp_path, "--model_name", "m", "--base_url", writer.url, *flags)

    return call


def ratings(tmp_path):
    saved = read_json(tmp_path / "output/m/m_themis_score.json")
    assert list(saved) == ["format_version", "ratings"]
    return saved["ratings"]


def test_written_answers_are_rated_and_no_rating_displaces_another(answer, themis, judge, tmp_path):
    answer(lambda call: "<think>secret</think>rated 4", "--limit", 8)
    answer(lambda call: "rated 2", "--benchmark", "alignbench", "--limit", 3)
    assert "7 calls" in themis("--run", "m", "--aspect", STYLE, "--dry_run").stdout
    done = themis("--run", "m", "--aspect", STYLE)
    assert "Mean rating: 4.000 of 5 (95% interval" in done.stdout and "4 of 4 rated" in done.stdout
    assert len(judge.calls) == 7
    assert all(STYLE in call.prompt and "secret" not in call.prompt for call in judge.calls)
    item = read_json(tmp_path / "output/m/m_output.json")["xinhua_subject"][0]
    assert any(item["instruction"] in call.prompt and item["input"] in call.prompt for call in judge.calls)

    themis("--run", "m", "--aspect", TONE, "--aspect", STYLE, "--aspect", TONE)
    assert len(judge.calls) == 14
    judge.reply = lambda call: "Rating: 5"
    themis("--run", tmp_path / "output/m", "--aspect", TONE, model="judge-b")
    saved = ratings(tmp_path)
    assert [(each["aspect"], each["judge"], each["benchmark"], each["mean"]) for each in saved] == [
        (STYLE, "judge-a", "newsbench", 4),
        (STYLE, "judge-a", "alignbench", 2),
        (TONE, "judge-a", "newsbench", 4),
        (TONE, "judge-a", "alignbench", 2),
        (TONE, "judge-b", "newsbench", 5),
        (TONE, "judge-b", "alignbench", 5),
    ]
    for each in saved:
        assert each["interval"][0] < each["mean"] <= each["interval"][1]
        details = read_json(tmp_path / "output/m" / each["details"])["answers"]
        assert [row["Final Rating"] for row in details] == [each["mean"]] * each["coverage"]["items"]
    # The new files pass for no other run, and disturb no score.
    assert run("calculateScore.py", "--root", tmp_path).stdout.count("NewsBench:") == 1


def test_forecasts_are_not_rated(answer, themis):
    answer(lambda call: "Yes", "--benchmark", "daily-oracle", "--limit", 1)
    assert "Daily Oracle has no written answers" in themis("--run", "m", "--aspect", TONE, code=2).stderr


def test_a_changed_answer_is_rated_again(answer, themis, tmp_path):
    signatures = set()
    for rating in (2, 5):
        answer(lambda call, rating=rating: f"rated {rating}", "--limit", 4, "--fresh")
        themis("--run", "m", "--aspect", TONE)
        [saved] = ratings(tmp_path)
        assert saved["mean"] == rating
        signatures.add(saved["signature"])
    assert len(signatures) == 2


def test_an_empty_answer_is_lowest_and_a_blocked_one_unscored(answer, themis, judge, tmp_path):
    replies = iter(["", completion("", "content_filter"), "rated 5"])
    answer(lambda call: next(replies), "--benchmark", "alignbench", "--limit", 3)
    usual, judge.reply = judge.reply, lambda call: "No idea."
    themis("--run", "m", "--aspect", TONE)
    assert ratings(tmp_path)[0]["mean"] is None
    judge.reply = usual
    themis("--run", "m", "--aspect", TONE, "--fresh")
    [saved] = ratings(tmp_path)
    assert (saved["mean"], saved["coverage"]["filtered"], len(judge.calls)) == (3, 1, 2)
    assert saved["coverage"]["among_scored"] == {"empty": 1}


def test_a_limit_counts_only_its_share_of_the_empty_answers(answer, themis, tmp_path):
    replies = iter(["", "rated 5"] * 12)
    answer(lambda call: next(replies), "--benchmark", "alignbench", "--workers", 1)
    themis("--run", "m", "--aspect", TONE, "--limit", 8)
    assert ratings(tmp_path)[0]["coverage"]["scored"] == 8
    themis("--run", "m", "--aspect", TONE)
    themis("--run", "m", "--aspect", TONE, "--limit", 1)
    assert (ratings(tmp_path)[0]["coverage"]["scored"], ratings(tmp_path)[0]["mean"]) == (24, 3)


@pytest.mark.parametrize(
    ("content", "words"), [([], "is damaged"), ({"format_version": 2}, "later newseval")]
)
def test_a_score_file_that_cannot_be_extended_stops_before_any_call(
    answer, themis, judge, tmp_path, content, words
):
    answer(lambda call: "rated 4", "--limit", 4)
    path = write_json(tmp_path / "output/m/m_themis_score.json", content)
    assert words in themis("--run", "m", "--aspect", TONE, code=2).stderr
    assert not judge.calls and read_json(path) == content
