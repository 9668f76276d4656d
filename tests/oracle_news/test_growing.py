"""A news file that grows, and one with a bad date somewhere."""

import json
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newseval.benchmarks.daily_oracle import retrieval
from newseval.messages import UserError
from newseval.news import build
from newseval.news.articles import load_articles
from newseval.news.index import Index, Query, search
from newseval.tables import jsonl_bytes

WORDS = ["ferry", "bridge", "harvest", "vote", "storm", "court", "the", "渡轮", "大桥", "bank " * 300]
DAYS = [date(2024, 3, day) for day in range(1, 6)]
articles = st.tuples(
    st.sampled_from(DAYS), st.lists(st.sampled_from(WORDS), min_size=1, max_size=6).map(" ".join)
)


def append(path, *rows):
    with path.open("ab") as file:
        file.write(jsonl_bytes({"date": str(day), "text": text} for day, text in rows))
    return path


def stored(path):
    """The date and the text of each article, in the index's order."""
    index = Index(path)
    columns = index.json_columns(np.arange(len(index.lengths)))
    return [tuple(map(json.loads, pair)) for pair in zip(columns["date"], columns["text"], strict=True)]


def content(path):
    index = Index(path)
    seen = [index.articles_before(day.toordinal() + 1) for day in DAYS]
    queries = [Query([word.split()[0], "ferri", "bridg"], visible) for word in WORDS for visible in seen]
    return stored(path), [*index.mean_lengths, *index.mean_idfs], [*search(index, queries, 10)]


@settings(max_examples=25, deadline=None)
@given(st.lists(articles, min_size=3, max_size=14, unique=True))
def test_an_extended_index_equals_one_built_at_once_to_the_last_bit(rows):
    with TemporaryDirectory() as folder:
        news, third = Path(folder, "news.jsonl"), len(rows) // 3
        grown = retrieval.tokenize_news(append(news, *rows[:third]), Path(folder, "grown"))
        with mock.patch.object(build, "stamp", side_effect=AssertionError):
            for more in (rows[third : 2 * third], rows[2 * third :], []):
                retrieval.tokenize_news(append(news, *more), grown.parent)
        assert content(grown) == content(retrieval.tokenize_news(news, Path(folder)))
        assert stored(grown) == [(str(each.date), each.text) for each in load_articles(news)]


def test_any_other_change_builds_the_index_again(tmp_path, capsys):
    news = append(tmp_path / "news.jsonl", (DAYS[0], "ferry"))
    index = retrieval.tokenize_news(news, tmp_path)
    retrieval.tokenize_news(append(news, (DAYS[0], "ferry")), tmp_path)
    news.write_bytes(news.read_bytes().replace(b"ferry", b"storm"))
    retrieval.tokenize_news(append(news, (DAYS[1], "vote")), tmp_path)
    assert capsys.readouterr().err.count("is made again") == 2
    assert [text for _, text in stored(index)] == ["storm", "vote"]
    with pytest.raises(UserError, match=r"(?s)news\.jsonl.*line 4"):
        retrieval.tokenize_news(append(news, ("soon", "court")), tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["news.jsonl", index.name]


def test_an_index_without_ranks_as_the_first_release_wrote_it_is_built_again(tmp_path):
    news = append(tmp_path / "news.jsonl", (DAYS[0], "ferry"))
    index = retrieval.tokenize_news(news, tmp_path)
    index.write_bytes(index.read_bytes().replace(b'"ranks"', b'"other"'))
    retrieval.tokenize_news(append(news, (DAYS[1], "vote")), tmp_path)
    assert [text for _, text in stored(index)] == ["ferry", "vote"]


@pytest.mark.parametrize("bad", ["2023-02-30", "n/a", "", "0000-00-00", "03/04/2023", "上周"])
def test_a_bad_date_stops_only_the_days_that_it_may_belong_to(tmp_path, capsys, bad):
    rows = [("2023-01-01", "a"), (bad, "b"), ("2023-12-01", "c"), (DAYS[0], "d")]
    news = append(tmp_path / "news.jsonl", *rows)
    assert [each.text for each in load_articles(news, DAYS[0], DAYS[1])] == ["d"]
    assert "left out 1 row whose date cannot be read (the first is line 2" in capsys.readouterr().err
    assert len(stored(retrieval.tokenize_news(news, tmp_path, strict=False))) == 3
    with pytest.raises(UserError, match="line 2"):
        load_articles(news, date(2023, 1, 1), DAYS[1])
