"""Who gets which answer."""

import shutil
from collections import Counter
from itertools import cycle, groupby

import pytest

from archive import Archive, numbered_articles
from decision_simulation import pick_of
from label_simulation import judged_run, reviewed
from newseval.comparison.criteria import Criteria
from newseval.config import Settings
from newseval.review.queue import cards_of, in_order
from newseval.workflows.reporting import ReportOptions
from newseval.workflows.review import open_queue
from newsroom import Newsroom
from support import Server


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    with Server() as server:
        room = Newsroom(tmp_path_factory.mktemp("judged"), server)
        Archive(room, numbered_articles(40)).run("inventor", judge="judge")
    return room.root


@pytest.fixture
def opened(judged, tmp_path):
    settings = Settings(shutil.copytree(judged, tmp_path / "root"))
    return lambda limit: open_queue(settings, ReportOptions(Criteria()), [], None, None, limit, False)


def test_editors_get_different_answers_but_for_a_small_overlap(opened):
    queue, got, idle = opened(60), {"ann": [], "bo": []}, set()
    for editor in cycle(got):
        if card := queue.next(editor):
            assert queue.next(editor) is card
            queue.label(editor, card.id, "ok")
            got[editor].append(card)
        elif (idle := idle | {editor}) == got.keys():
            break
    assert len({*got["ann"], *got["bo"]}) == queue.progress("ann").done == 60
    assert 3 <= len({*got["ann"]} & {*got["bo"]}) <= 8
    assert queue.decide().benchmarks[0].editors["pairs"] == len(got["ann"]) + len(got["bo"]) - 60


def test_one_editor_reads_each_article_once_and_may_go_on(opened):
    queue, articles = opened(50), []
    while card := queue.next("ann"):
        queue.label("ann", card.id, "ok")
        articles.append(card.article)
    assert len(articles) == 50
    assert len([*groupby(articles)]) == len({*articles}) < 40
    queue.extend(20)
    assert (queue.next("ann") is not None, queue.progress("ann").limit) == (True, 70)


def test_skipping_and_undoing_outlast_nothing_but_labels_outlast_a_restart(opened):
    queue = opened(3)
    for _ in range(10):
        queue.skip("ann", (skipped := queue.next("ann")).id)
    assert (queue.undo("ann"), queue.next("ann")) == ([], skipped)
    queue.label("ann", skipped.id, "serious", note="No.", marks=[(0, 3)])
    again = opened(3)
    assert again.progress("ann").own == 1
    [label] = again.undo("ann")
    assert (label.verdict, label.note, label.marks, again.next("ann").id) == (
        "serious",
        "No.",
        [[0, 3]],
        skipped.id,
    )
    assert opened(3).progress("ann").done == 0


@pytest.mark.parametrize(
    "given",
    [{}, {"verdict": "bad"}, {"scores": {"supported": 2}}, {"verdict": "ok", "marks": [(0, 10**6)]}],
    ids=str,
)
def test_a_faulty_label_is_refused(opened, given):
    queue = opened(3)
    with pytest.raises(ValueError, match=r"\w"):
        queue.label("ann", queue.next("ann").id, **given)
    assert queue.progress("ann").done == 0


def test_every_run_is_drawn_and_at_most_a_fifth_of_its_labels_go_to_flagged_answers():
    runs = [
        judged_run(name, [n % 100 >= flagged for n in range(4000)])
        for name, flagged in (("a", 10), ("b", 70))
    ]
    groups = in_order(cards_of(runs, pick_of(runs)).values(), {"a", "b"}, 1000)
    drawn = Counter((card.record.answer.text, card.record.score) for group in groups for card in group)
    assert drawn["b", 0] + drawn["b", 1] == pytest.approx(200, abs=30)
    assert drawn["a", 0] / (drawn["a", 0] + drawn["a", 1]) == pytest.approx(0.1, abs=0.03)
    assert drawn["b", 0] / (drawn["b", 0] + drawn["b", 1]) == pytest.approx(0.2, abs=0.06)


def test_a_run_leaves_the_queue_once_labels_put_it_out():
    truth = [[1, 1, 1, 1, 0] * 40, [1, 1, 1, 0, 1] * 40, [0] * 200]
    runs = [judged_run(name, [1] * 200) for name in "abc"]
    pick = reviewed(runs, truth, 150)
    assert [run.name for run in pick.worth_labelling] == ["a", "b"]


def test_an_unsure_pick_on_few_labels_asks_for_more_labels():
    runs = [judged_run(name, [1] * 200) for name in "ab"]
    assert reviewed(runs, [[1, 0] * 100] * 2, 30).next_step.kind == "label"
