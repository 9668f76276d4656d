import random
from datetime import date

import pytest

from newseval.benchmarks.daily_oracle.questions import Languages
from newseval.benchmarks.daily_oracle.topics import draw, fit_for_questions
from newseval.messages import UserError
from newseval.news.articles import Article, load_articles

LONG = "港口恢复通航。" * 20_000  # beyond the csv module's limit for a cell
CLEAN = [
    {
        "date": f"2024-03-{day:02}",
        "title": f"渡轮 {number}",
        "text": f' Ferry {number}, "late" {{again}}\n渡轮晚点 ' + LONG * ((day, number) == (1, 0)),
        "url": f"https://example.org/{day}/{number}",
        "source_domain": "example.org",
    }
    for day in (1, 2, 3)
    for number in range(4)
]


def article(text, title=""):
    return Article(date(2024, 3, 1), title, text, "", "")


@pytest.mark.parametrize("seed", range(3))
def test_a_messy_export_gives_the_articles_of_a_clean_file(tmp_path, write_csv, capsys, seed):
    spellings = ["2024年3月{}日", "March {}, 2024", "2024-03-0{}T23:30:00-08:00"]
    rows = [*CLEAN, CLEAN[1], {**CLEAN[2], "title": ""}, {**CLEAN[3], "url": CLEAN[3]["url"] + "?feed=1"}]
    rows = [{**row, "date": spellings[n % 3].format(row["date"][-1])} for n, row in enumerate(rows)]
    rows += [{**CLEAN[0], "text": ""}, {**CLEAN[0], "date": "unknown", "text": " \n"}]
    random.Random(seed).shuffle(rows)
    headers = ["发布时间", "Headline", "BODY", "Link", "Source Domain"]
    rows = [dict(zip(headers, row.values(), strict=True)) for row in rows]

    messy = load_articles(write_csv(tmp_path / "messy.csv", rows, "gb18030", delimiter=";"))

    assert "left out 3 repeats and 2 rows without text" in capsys.readouterr().err
    assert messy == load_articles(write_csv(tmp_path / "clean.csv", CLEAN))
    assert sorted((each.row() for each in messy), key=lambda row: row["url"]) == CLEAN


def test_a_range_includes_both_ends(tmp_path, write_csv):
    path = write_csv(tmp_path / "news.csv", [*CLEAN, {**CLEAN[1], "date": "4 March 2024"}])
    assert load_articles(path, date(2024, 3, 2), date(2024, 3, 3)) == load_articles(path)[4:12]


def test_a_date_that_reads_two_ways_needs_the_flag(tmp_path, write_csv):
    path = write_csv(tmp_path / "news.csv", [{"date": "02/03/2024", "text": "Ferry"}])
    with pytest.raises(UserError, match=r"row 2.*--date_order"):
        load_articles(path)
    assert load_articles(path, date_order="dmy") == [Article(date(2024, 3, 2), "", "Ferry", "", "")]
    assert load_articles(path, date_order="mdy")[0].date == date(2024, 2, 3)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"date": "2024-03-01", "story": "Ferry"}, "no column text"),
        ({"date": "2024-03-01", "text": ""}, "empty in every row"),
        ({"date": "2024-02-30", "text": "Ferry"}, "row 2.*not a real date"),
    ],
)
def test_unusable_news_is_explained(tmp_path, write_csv, row, message):
    with pytest.raises(UserError, match=message):
        load_articles(write_csv(tmp_path / "news.csv", [row]))


def test_each_language_has_its_own_limits(config):
    fit = [article("a" * 801), article("a" * 9999), article("港" * 251), article("港" * 3999)]
    unfit = [article("a" * 800), article("a" * 10_000), article("港" * 250), article("港" * 4000)]
    opinion = article("a" * 900, "Opinion: ferries")
    assert fit_for_questions([*unfit, opinion, *fit], Languages.read(config)) == fit


def test_a_draw_follows_the_seed_and_survives_a_late_article():
    articles = [article(f"story {number}") for number in range(50)]
    drawn = draw(articles, 3, "0")
    assert drawn == draw(articles[::-1], 3, "0") != draw(articles, 3, "1")
    assert len(set(drawn) & set(draw([article("late"), *articles], 3, "0"))) >= 2
