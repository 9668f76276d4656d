"""Asking: what each setting shows, which files a run keeps, and what bad question files are told."""

import json
import re
from collections import Counter

import pytest

from newseval.benchmarks.catalog import open_benchmark
from newseval.benchmarks.daily_oracle.questions import Languages
from newseval.benchmarks.daily_oracle.topics import fit_for_questions
from newseval.config import Settings
from newseval.core.benchmark import Options
from newseval.core.score import all_runs, evaluate
from newseval.language import language_of
from newseval.news.articles import load_articles
from newseval.paths import STARTER
from support import SMALL_MODEL, completion, error, read_json, run, write_json

SETTINGS = ("closed-book", "open-book", "gold-article")


def tf(number, date="2024-03-05", answer="Yes", **more):
    return {"question": f"Will event {number} happen?", "answer": answer, "date": date, **more}


def mc(number, answer="a", **more):
    options = {f"choice_{letter}": "right" if letter == answer else f"wrong {letter}" for letter in "abcd"}
    return {"question": f"Who wins race {number}?", **options, "answer": answer, "date": "2024-03-05", **more}


def retrieved(row, texts, date="2024-02-01"):
    news = {"text": texts, "title": ["Title"] * len(texts), "date": [date] * len(texts)}
    return row | {"retrieved_news": news}


def test_the_starter_set_runs_in_all_three_settings_through_the_main_scripts(tmp_path, server):
    server.reply = lambda call: "(c)" if "(c)" in call.prompt else "否"
    common = ("--benchmark", "daily-oracle", "--root", tmp_path)
    model = ("--model_name", "m", "--base_url", server.url)
    for script, setting in zip(("BaseCallApi.py", "BaseCallApi.py", "run_all.py"), SETTINGS, strict=True):
        assert "starter set" in run(script, *common, *model, "--eval_setting", setting).stderr
    run("calculateScore.py", *common)
    scores = read_json(tmp_path / "output/m/m_daily-oracle_score.json")
    for setting in ("closed-book", "open-book/cutoff_2025-04-24", "gold-article"):
        assert (scores[setting]["tf"]["accuracy"], scores[setting]["mc"]["accuracy"]) == (0.5, 0.25)
        assert scores[setting]["tf"]["without_articles"] == 0
    assert len(server.calls) == 3 * 48
    assert "data:starter@" in scores["signature"]


def test_the_starter_set_is_balanced_and_its_retrieval_finds_each_story_but_not_its_outcome(tmp_path):
    settings = Settings(tmp_path)
    news = load_articles(STARTER / "daily_oracle" / "news.csv")
    sources = {str(article.date): article for article in fit_for_questions(news, Languages.read(settings))}
    jobs = open_benchmark("daily-oracle", settings, Options(eval_setting="open-book")).jobs
    items = [item for job in jobs for item in job.items]
    keys = Counter((language_of(item["question"]), item["answer"]) for item in items)
    assert keys == {
        (language, key): 6 if key in ("Yes", "No") else 3
        for language in ("en", "zh")
        for key in ("Yes", "No", *"abcd")
    }
    for item in items:
        source = sources[item["date"]]
        earlier = [
            other
            for other in news
            if other.date < source.date and other.source_domain == source.source_domain
        ]
        assert earlier[-1].text in [shown["text"] for shown in item["articles"][:2]]
        assert all(shown["date"] < item["date"] for shown in item["articles"])


def test_closed_book_shows_the_question_and_nothing_else_of_its_row(desk):
    secrets = {name: f"SECRET {name}" for name in ("title", "text", "summary", "keypoint", "url", "category")}
    desk.write("yes.csv", [tf(1, answer="Yes", **secrets)])
    desk.write("no.csv", [tf(1, answer="No")])
    (call,) = desk.eval("--input_path yes.csv")
    assert "SECRET" not in json.dumps(call.body)
    assert "Will event 1 happen?" in call.prompt and "Never refuse" in call.body["messages"][0]["content"]
    assert call.body["temperature"] == 0
    assert desk.eval("--input_path no.csv") == []

    prompt = {"daily_oracle": {"forecast": {"en": {"closed-book": "{text} {task}"}}}}
    write_json(desk.root / "config/eval_config.json", prompt)
    assert desk.eval("--input_path yes.csv", code=2) == []
    assert "{text}" in desk.err


def test_gold_article_shows_the_start_of_the_source_as_typed(desk):
    english = "{task} { " + " ".join(f"w{n}" for n in range(3, 600))
    rows = [tf(1, text=english), tf(2, text="甲" * 800 + "乙") | {"question": "会下雨吗？"}, tf(3, text="")]
    desk.write("q.csv", rows)
    prompts = [
        call.prompt for call in desk.eval("--input_path q.csv --eval_setting gold-article --workers 1")
    ]
    assert "{task} { w3" in prompts[0] and "w512\n" in prompts[0] and "w513" not in prompts[0]
    assert "甲" * 800 in prompts[1] and "乙" not in prompts[1] and "是或否" in prompts[1]
    assert desk.scores()["gold-article"]["tf"]["without_articles"] == 1
    assert "w512" not in "".join(path.read_text("utf-8") for path in desk.root.glob("output/m/m_*"))


def test_open_book_shows_five_articles_and_pools_the_two_sides_of_each_cutoff(desk):
    texts = [f"story{n}" for n in range(10)]
    write_json(desk.root / "cutoff_2024-03-01/rag_after_q.jsonl", retrieved(tf(1), texts))
    write_json(desk.root / "cutoff_2024-03-01/rag_before_q.jsonl", retrieved(tf(2, "2024-01-01", "No"), []))
    write_json(desk.root / "cutoff_2024-02-15/rag_after_q.jsonl", retrieved(tf(1), texts[:2]))
    flags = "--eval_setting open-book --output_path out --input_path"
    (call,) = desk.eval(f"{flags} cutoff_2024-03-01/rag_after_q.pkl")
    assert re.findall(r"story\d", call.prompt) == texts[:5]
    (call,) = desk.eval(f"{flags} cutoff_2024-03-01/rag_before_q.jsonl")
    assert call.prompt.startswith("Question") and "1 question, asked without any" in desk.err
    desk.eval(f"{flags} cutoff_2024-02-15")
    scores = desk.scores()
    both, other = (scores[f"open-book/cutoff_{day}"]["tf"] for day in ("2024-03-01", "2024-02-15"))
    assert (both["accuracy"], both["without_articles"], other["accuracy"]) == (0.5, 1, 1)
    (row,) = desk.read("out/open-book/m/cutoff_2024-03-01/rag_after_q.csv")
    assert row["pred_m"] == "Yes" and json.loads(row["retrieved_news"])["text"] == texts


def test_open_book_warns_of_an_article_from_the_day_of_the_answer(desk):
    write_json(desk.root / "q.json", [retrieved(tf(1), ["spoiler"], "2024-03-05")])
    desk.eval("--eval_setting open-book --input_path q.json")
    assert "may give the answer away" in desk.err


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--input_path q.csv --eval_setting open-book", "daily_oracle.py retrieve --news_path"),
        ("--input_path q.csv --eval_setting gold-article", "has no `text`"),
        ("--input_path q.pkl --eval_setting open-book", "is a pickle"),
        ("--input_path q.csv --start_date 2025-01-01", "from 2024-03-05 to 2024-03-05"),
        ("--input_path q.csv --start_date 2025-01-01 --end_date 2024-01-01", "Swap them"),
        ("--input_path q.csv --knowledge_cutoff 2024-13", "YYYY-MM"),
        ("--input_path q.csv --output_path q.pkl", "is a file"),
        ("--input_path .", "holds no tf_questions"),
    ],
)
def test_bad_set_up_is_explained_before_any_call(desk, flags, remedy):
    desk.write("q.csv", [tf(1)])
    (desk.root / "q.pkl").write_bytes(b"\x80\x04N.")
    assert desk.eval(flags, code=2) == []
    assert remedy in desk.err
    assert not (desk.root / "output").exists()


def test_a_forgotten_benchmark_flag_does_not_pay_for_newsbench(desk):
    assert desk(f"api {desk.model} --eval_setting open-book", code=2) == []
    assert "--benchmark daily-oracle" in desk.err


def test_all_faults_of_a_file_are_listed_by_row(desk):
    blank = dict.fromkeys(["choice_a", "choice_b", "choice_c", "choice_d"], "")
    rows = [mc(1), mc(2, "e"), mc(3, question=" "), mc(4, date="soon"), mc(5, choice_a=""), mc(6, **blank)]
    desk.write("q.csv", rows)
    desk.eval("--input_path q.csv", code=2)
    assert sorted(re.findall(r"row (\d)", desk.err)) == list("34567")


def test_a_date_that_reads_two_ways_needs_a_flag(desk):
    desk.write("q.csv", [tf(1, "02/03/2024")])
    desk.eval("--input_path q.csv", code=2)
    assert "--date_order" in desk.err
    desk.eval("--input_path q.csv --date_order dmy")
    assert desk.scores()["closed-book"]["tf"]["monthly"] == {"2024-03": 1}


def test_the_type_comes_from_the_columns_and_never_from_the_path(desk):
    desk.write(
        "platform/tf_questions.csv", [mc(1), mc(2, "b") | {"answer": "(B)"}, mc(3, "a") | {"answer": "Right"}]
    )
    desk.eval("--input_path platform/tf_questions.csv")
    assert list(desk.scores()["closed-book"]) == ["mc"]
    assert desk.scores()["closed-book"]["mc"]["by_answer"] == {"A": 1, "B": 0}


def test_files_of_one_name_displace_nothing_and_a_shared_question_counts_once(desk):
    desk.write("a/q.csv", [tf(1), tf(2, answer="No")])
    desk.write("b/q.csv", [tf(2, "5 March 2024", "no"), tf(3), tf(4)])
    desk.eval("--input_path a/q.csv --output_path out")
    assert len(desk.eval("--input_path b/q.csv --output_path out")) == 2
    figures = desk.scores()["closed-book"]["tf"]
    assert (figures["accuracy"], figures["coverage"]["items"]) == (0.75, 4)
    assert len(desk.read("out/closed-book/m/q.csv")) == 3
    (kept,) = desk.root.glob("output/m/previous/*/q.csv")
    assert len(desk.read(kept)) == 2


def test_predictions_go_beside_their_own_questions_and_no_file_is_read_twice(desk):
    desk.write("q/tf_questions_b.csv", [tf(1, "2023-01-01")])
    desk.write("q/tf_questions_a.csv", [tf(2)])
    desk.eval("--input_path q --output_path out --start_date 2024-01-01")
    [written] = desk.root.glob("out/closed-book/m/*")
    assert (written.name, desk.read(written)[0]["question"]) == ("tf_questions_a.csv", tf(2)["question"])
    desk.eval("--eval_setting open-book --output_path out --limit 1 --run_name starter")
    assert desk.err.count("news.csv: 24 articles") == 2  # once for each of the two question files


def test_dates_and_limits_narrow_the_asking_and_shrink_no_file(desk):
    desk.write("q.csv", [tf(month, f"2024-0{month}-10") for month in range(1, 7)])
    flags = "--input_path q.csv --output_path out"
    assert len(desk.eval(f"{flags} --start_date 2024-02-10 --end_date 2024-03-10")) == 2
    assert len(desk.eval(flags)) == 4
    files = [*desk.root.glob("output/m/m_daily-oracle_*-*.jsonl"), desk.root / "out/closed-book/m/q.csv"]
    whole = [path.read_bytes() for path in files]
    assert desk.eval(f"{flags} --start_date 2024-05-01 --limit 1") == []
    assert [path.read_bytes() for path in files] == whole
    assert list(desk.scores()["closed-book"]["tf"]["monthly"]) == ["2024-05", "2024-06"]
    assert "start_date:2024-05-01" in desk.scores()["signature"]
    desk.score()
    assert desk.scores()["closed-book"]["tf"]["coverage"]["items"] == 6
    assert not (desk.root / "output/m/previous").exists()


def test_one_limit_is_spread_over_both_files(desk):
    assert len(desk.eval("--limit 1 --output_path out")) == 1
    assert len(desk.eval("--limit 6")) == 5
    assert [counts["items"] for counts in desk.scores()["coverage"].values()] == [3, 3]


def test_installed_questions_are_the_default_and_mixing_in_the_starter_set_is_flagged(desk):
    desk.eval("--limit 2")
    desk.write("dataset/daily_oracle/tf_questions_2020-01-01_2026-07-18.csv", [tf(1, category="Sports")])
    desk.write("dataset/daily_oracle/mc_questions_2020-01-01_2026-07-18.csv", [mc(1), mc(2, choice_a="")])
    assert len(desk.eval()) == 2
    assert "starter" not in desk.err and "left out 1 faulty row" in desk.err
    assert desk.scores()["closed-book"]["tf"]["by_category"]["Sports"] == 1
    assert ("closed-book/tf", "mixed_starter") in desk.warnings()


def test_a_refusal_is_wrong_and_a_failure_is_unscored_also_in_the_exported_file(desk):
    replies = ["Yes.", "I cannot predict future events.", error(400), completion("", "content_filter"), ""]
    desk.server.reply = lambda call: replies[int(re.search(r"\d", call.prompt)[0])]
    desk.write("q.csv", [tf(n) for n in range(5)])
    desk.eval("--input_path q.csv --output_path out", code=1)
    before = desk.scores()
    figures = before["closed-book"]["tf"]
    assert (figures["accuracy"], figures["refusal_rate"], figures["coverage"]["failed"]) == (0.25, 0.25, 1)
    bounds = before["diagnostics"]["bounds"]["closed-book/tf"]
    assert (bounds["worst"], bounds["best"], bounds["filtered_by_provider"]) == (0.2, 0.4, 1)
    assert desk.warnings() == {("closed-book/tf", "refusals"), ("closed-book/tf", "bounds")}

    desk.score("--model_name_or_result_path out/closed-book/m/q.csv")
    assert desk.scores() == before
    desk.write(
        "copy.csv", [row | {"pred_other": row["pred_m"]} for row in desk.read("out/closed-book/m/q.csv")]
    )
    desk.score("--model_name_or_result_path copy.csv")
    assert desk.scores("other")["closed-book"]["tf"]["accuracy"] == 0.25
    replies[2] = "Yes"
    assert len(desk.eval("--input_path q.csv")) == 1
    assert desk.scores()["closed-book"]["tf"]["accuracy"] == 0.4


def test_always_no_gets_half_and_a_warning(desk):
    desk.server.reply = lambda call: "No"
    desk.write("q.csv", [tf(n, answer=("Yes", "No")[n % 2]) for n in range(24)])
    desk.eval("--input_path q.csv")
    assert desk.scores()["closed-book"]["tf"]["by_answer"] == {"No": 1, "Yes": 0}
    assert "Favours No" in desk.out


@pytest.mark.parametrize(
    ("reply", "all_four", "warned"),
    [
        (lambda call: re.search(r"(\(.\)) right", call.prompt)[1], 1, False),
        (lambda call: "Right.", 1, False),
        (lambda call: "(a)", 0, True),
    ],
)
def test_rotation_tells_knowledge_from_a_favourite_letter(desk, reply, all_four, warned):
    desk.server.reply = reply
    desk.write("q.csv", [*(mc(n, "abcd"[n % 4]) for n in range(16)), mc(16, choice_d="None of the above")])
    assert len(desk.eval("--input_path q.csv --rotate_choices")) == 16 * 4 + 1
    rotation = desk.scores()["diagnostics"]["positions"]["closed-book/mc"]["rotation"]
    assert (rotation["items"], rotation["all_four"], len(rotation["not_rotated"])) == (16, all_four, 1)
    assert bool(desk.warnings()) == warned


def test_the_run_remembers_its_knowledge_cutoff(desk):
    desk.eval("--knowledge_cutoff 2025-03")
    benchmark = open_benchmark("daily-oracle", Settings(desk.root), Options())
    scores = evaluate(benchmark, *all_runs(benchmark)).scores
    assert scores.content["knowledge_cutoff"] == "2025-03"
    assert scores.content["closed-book"]["tf"]["yoy"]["post_cutoff"] == 0
    assert scores.metrics[0].records[0].groups == {
        "month": "2024-02",
        "year": "2024",
        "category": "Business",
    }
    desk.score("--knowledge_cutoff 2024-1")
    desk.score()
    assert desk.scores()["knowledge_cutoff"] == "2024-01"


def test_a_damaged_answer_file_is_named_and_restored_unpaid(desk):
    desk.write("q.csv", [tf(1)])
    desk.eval("--input_path q.csv")
    (path,) = desk.root.glob("output/m/m_daily-oracle_*-*.jsonl")
    path.write_bytes(path.read_bytes()[:-9])
    desk.score(code=2)
    assert f"{path.name}, line 2" in desk.err
    assert desk.eval("--input_path q.csv") == []
    assert desk.scores()["closed-book"]["tf"]["accuracy"] == 1


@pytest.mark.model
@pytest.mark.slow
def test_a_real_model_answers_in_all_three_settings(tmp_path):
    pytest.importorskip("transformers")
    for setting in SETTINGS:
        flags = f"--eval_setting {setting} --run_name small --limit 2 --max_new_tokens 4"
        run("daily_oracle.py", "eval", "--model_name", SMALL_MODEL, *flags.split(), "--root", tmp_path)
    coverage = read_json(tmp_path / "output/small/small_daily-oracle_score.json")["coverage"]
    assert [counts["scored"] for counts in coverage.values()] == [1] * 6
