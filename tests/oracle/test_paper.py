"""The paper's analyses over time and over retrieval cutoffs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import linregress

from newseval.benchmarks.daily_oracle.scoring import slopes
from support import REPO, read_json


def test_the_published_months_give_the_papers_overall_decline(desk, shared):
    desk(f"oracle trends --input_path {shared}/data/daily-oracle/monthly_accuracy.csv --end_date 2024-12-31")
    assert ("2024-12: -21.55%" in desk.out, "2024-12: -11.33%" in desk.out) == (True, True)


def test_slopes_refusals_and_the_decline_of_runs(desk):
    rows = [
        {"date": f"2024-{month:02}-05", "answer": "Yes", "question": f"Will {month} {n}?"}
        | {"pred_a": "Yes" if n < 10 - max(month - 6, 0) else "I cannot predict the future.", "pred_b": "Yes"}
        for month in range(1, 12)
        for n in range(10)
    ]
    desk.score(
        f"--model_name_or_result_path {desk.write('predictions.csv', rows)} --knowledge_cutoff 2024-06"
    )
    found = desk.scores("a")["closed-book"]["tf"]
    assert [found["slopes"][name]["slope"] for name in ("pre_cutoff", "post_cutoff")] == pytest.approx(
        [0, -0.1]
    )
    assert (found["decline"], found["accuracy_without_refusals"]) == (-50, 1)
    assert [found["monthly_refusal_rate"][month] for month in ("2024-01", "2024-11")] == [0, 0.5]
    desk("report")
    assert read_json(desk.root / "output/report.json")["declines"][0]["change"] == -25
    desk("oracle trends")
    assert "2024-01 to 2024-11: -25.00%" in desk.out


def test_trends_refuses_dates_in_the_wrong_order(desk):
    desk("oracle trends --start_date 2025-01-01 --end_date 2024-01-01", code=2)
    assert "Swap them" in desk.err


def test_a_sweep_asks_under_each_cutoff_and_draws_one_chart(desk, visit):
    starter = REPO / "dataset/starter/daily_oracle"
    days = sorted({row["date"] for row in desk.read(starter / "news.csv")})
    questions = desk.write("tf.csv", desk.read(next(starter.glob("tf_*"))))
    line = f"oracle sweep {desk.model} --input_path {questions} --news_path {starter}/news.csv"
    desk(f"{line} --cutoff_dates {days[1]} {days[-1]}")
    expected = {"closed-book", "gold-article", *(f"open-book/cutoff_{day}" for day in (days[1], days[-1]))}
    assert expected <= desk.scores().keys()
    assert desk(f"{line} --cutoff_dates {days[1]} {days[-1]}") == []
    assert visit(desk.root).locator(".sweep .legend b").count() == 4


@given(st.lists(st.integers(0, 100), min_size=3, max_size=12))
def test_a_slope_is_the_least_squares_one(percents):
    monthly = {f"2024-{month:02}": percent / 100 for month, percent in enumerate(percents, 1)}
    found = slopes(monthly, None)["average"]
    assert found["slope"] == pytest.approx(linregress(range(len(percents)), percents).slope / 100, abs=1e-9)
    assert found["interval"][0] <= found["slope"] <= found["interval"][1]


def test_a_missing_prediction_is_unscored_and_one_means_yes(desk):
    predictions = ["NaN", "nan", "None", "#N/A", "1", "0"]
    rows = [
        {"date": f"2024-01-0{n}", "answer": "Yes", "pred_m": cell} for n, cell in enumerate(predictions, 1)
    ]
    desk.score(f"--model_name_or_result_path {desk.write('predictions.csv', rows)}")
    found = desk.scores()["closed-book"]["tf"]
    assert (found["accuracy"], found["coverage"]["scored"]) == (0.5, 2)
