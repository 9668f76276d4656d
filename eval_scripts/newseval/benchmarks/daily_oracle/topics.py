"""The `topics` step, which chooses each day's articles: one from each hot topic, or a few at random."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, NonNegativeFloat, PositiveFloat, PositiveInt

from ... import tables
from ...config import Settings
from ...language import language_of, tokens
from ...messages import UserError, count, notice
from ...news.articles import COLUMNS, Article, articles_on, digest, load_articles
from ...paths import command
from ...runs.folder import Run
from ...tables import DateOrder
from .drafts import Draft, Selection
from .questions import Languages, check_range

_DAYS_NAMED = 10


class TopicSettings(BaseModel, frozen=True):
    articles_per_day: PositiveInt
    dimensions: PositiveInt
    eps: PositiveFloat
    min_samples: PositiveInt
    max_mean_distance: NonNegativeFloat


class Choice(NamedTuple):
    """`topic_size` is how many of the day's articles tell this one's story; 0 if it was drawn at random."""

    article: Article
    topic_size: int = 0


def days_from(start: date, end: date) -> list[date]:
    check_range(start, end)
    return [start + timedelta(offset) for offset in range((end - start).days + 1)]


def selected_file(output: Path, day: date) -> Path:
    return output / day.isoformat() / "articles_selected.csv"


def write_topics(
    settings: Settings,
    news: Path,
    output: Path,
    days: Sequence[date],
    seed: int = 0,
    date_order: DateOrder | None = None,
) -> dict[date, list[Choice]]:
    """Write each day's choices to its `selected_file`, which `load_articles` reads like any other news."""
    articles = load_articles(news, days[0], days[-1], date_order=date_order)
    chosen = select_articles(settings, articles, days, "selected", seed)
    for day, choices in chosen.items():
        rows = [choice.article.row() | {"topic_size": choice.topic_size} for choice in choices]
        path, data = selected_file(output, day), tables.csv_bytes(rows, [*COLUMNS, "topic_size"])
        if path.is_file() and path.read_bytes() != data:
            Run(path.parent, "", "daily-oracle").keep(path, "differs, and may have been edited")
        tables.write_bytes(path, data)
    return chosen


def blank_drafts(
    settings: Settings,
    source: Path,
    folder: Path,
    wanted: Mapping[Selection, Collection[date]],
    seed: int,
    date_order: DateOrder | None,
    quota: Mapping[str, int] | None = None,
) -> list[Draft]:
    """A draft for each article of the wanted days, for `generate` to fill in.

    `source` is the news, or the folder that `topics` wrote. What `topics` chose for a day stands, whether
    it is there or in `folder`, so a user can edit it.
    """
    if not source.exists():
        raise UserError(f"{source} does not exist. Give the news file as --input_path.")
    left = {selection: set(days) for selection, days in wanted.items() if days}
    topics = source if source.is_dir() else folder
    chosen = [day for day in sorted(left.get("selected", ())) if selected_file(topics, day).is_file()]
    drafts = [Draft(article, "selected") for day in chosen for article in _read_selected(topics, day)]
    if chosen:
        notice(f"Took the articles of {count(len(chosen), 'day')} from {topics}, where `topics` left them.")
        left["selected"] -= set(chosen)
    missing = {day for days in left.values() for day in days}
    if missing and source.is_dir():
        if left.get("random") or not chosen:
            raise UserError(
                f"{source} is a folder. Give the news file as --input_path, or, for --article_selection "
                f"selected, a folder that `{command('oracle')} topics` has filled for these dates."
            )
        notice(f"{source} has no articles for {count(len(missing), 'day')} (the first: {min(missing)}).")
    elif missing:
        news = articles_on(source, missing, date_order)
        for selection, days in left.items():
            found = select_articles(settings, news, days, selection, seed, quota) if days else {}
            drafts += [Draft(choice.article, selection) for day in found for choice in found[day]]
    return sorted(drafts, key=lambda draft: draft.day)


def _read_selected(output: Path, day: date) -> list[Article]:
    rows = tables.read_rows(selected_file(output, day), COLUMNS, required=("text",))
    cells = [{name: tables.text(row.values.get(name)) for name in COLUMNS if name != "date"} for row in rows]
    return [Article(day, **row) for row in cells if row["text"].strip()]


def fit_for_questions(articles: Iterable[Article], languages: Languages) -> list[Article]:
    """The articles within their language's length limits whose titles do not mark them as opinion."""
    return [article for article in articles if _is_fit(article, languages)]


def _is_fit(article: Article, languages: Languages) -> bool:
    limits = languages.limits_for(article.text)
    banned = any(mark in article.title for mark in limits.banned_in_title)
    return limits.longer_than < len(article.text) < limits.shorter_than and not banned


def draw(articles: Iterable[Article], number: int, seed: str) -> list[Article]:
    """`number` articles at random.

    Each article's lot comes from the seed, its date and its text alone. So the draw is the same on any
    machine and for any range of days, and a late addition to a day displaces at most one article.
    """
    return sorted(articles, key=lambda article: digest(f"{seed}\n{article.date}\n{article.text}"))[:number]


def select_articles(
    settings: Settings,
    articles: Iterable[Article],
    days: Collection[date],
    selection: Selection,
    seed: int = 0,
    quota: Mapping[str, int] | None = None,
) -> dict[date, list[Choice]]:
    """The choices of each of these days that has an article fit for questions, oldest first.

    A day's choices depend on its own articles and the seed alone. With a `quota`, each language is chosen
    from apart, and gets the number that it names, or else `articles_per_day`.
    """
    rules, days = settings.read(TopicSettings, "daily_oracle", "topics"), set(days)
    in_range = [article for article in articles if article.date in days]
    fit = fit_for_questions(in_range, Languages.read(settings))
    notice(
        f"From {min(days)} to {max(days)}, {len(fit):,} of {count(len(in_range), 'article')} suit questions "
        "by length and title (daily_oracle.languages in the config)."
    )
    pools: dict[str, dict[date, list[Article]]] = {}
    for article in fit:
        language: str = "" if quota is None else language_of(article.text)
        pools.setdefault(language, {}).setdefault(article.date, []).append(article)
    chosen: dict[date, list[Choice]] = {}
    for language, pool in sorted(pools.items()):
        if not (number := (quota or {}).get(language, rules.articles_per_day)):
            continue
        own = {day: _choose(pool[day], selection, rules, number, seed) for day in sorted(pool)}
        for day, choices in own.items():
            chosen.setdefault(day, []).extend(choices)
        which = f" ({language})" if len(pools) > 1 else ""
        thin = [day for day, choices in own.items() if len(choices) < number]
        _notice_days(f"Fewer than {number} articles{which} suit questions", thin)
        filled = [day for day in own if selection == "selected" and not own[day][-1].topic_size]
        _notice_days(f"Fewer than {number} hot topics{which} were found, so random articles fill in,", filled)
    _notice_days("No article suits questions", sorted(days - set(chosen)))
    return dict(sorted(chosen.items()))


def _notice_days(what: str, days: Sequence[date]) -> None:
    if days:
        more = f" and {len(days) - _DAYS_NAMED:,} more" if len(days) > _DAYS_NAMED else ""
        notice(f"{what} on {count(len(days), 'day')}: {', '.join(map(str, days[:_DAYS_NAMED]))}{more}.")


def _choose(
    articles: list[Article], selection: Selection, rules: TopicSettings, number: int, seed: int
) -> list[Choice]:
    hot = _hot_topics(articles, rules)[:number] if selection == "selected" else []
    taken = {choice.article for choice in hot}
    others = (article for article in articles if article not in taken)
    # With one seed for both kinds, a quiet day would give each of them the same articles.
    return hot + [Choice(article) for article in draw(others, number - len(hot), f"{selection} {seed}")]


def _hot_topics(articles: list[Article], rules: TopicSettings) -> list[Choice]:
    """The central article of each tight cluster, largest first: TF-IDF, PCA, then DBSCAN by cosine."""
    # Texts with no term at all would look alike, and form a cluster.
    worded = [(article, terms) for article in articles if (terms := Counter(tokens(article.text)))]
    if len(worded) < rules.min_samples:
        return []
    vectors, topics = text_vectors([terms for _, terms in worded], rules.dimensions), []
    for members in clusters(vectors, rules.eps, rules.min_samples):
        # Rounded, so that the last bits of one machine's arithmetic do not settle a tie.
        likeness = ((vectors[members] @ vectors[members].sum(axis=0) - 1) / max(1, len(members) - 1)).round(9)
        if (mean_distance := 1 - float(likeness.mean())) <= rules.max_mean_distance:
            topics.append((Choice(worded[members[likeness.argmax()]][0], len(members)), mean_distance))
    return [choice for choice, _ in sorted(topics, key=lambda topic: (-topic[0].topic_size, topic[1]))]


def text_vectors(texts: Sequence[Counter[str]], dimensions: int) -> np.ndarray:
    """A unit vector for each text: its TF-IDF, reduced by PCA unless the texts are too few for that."""
    numbers: dict[str, int] = {}
    terms = np.array([numbers.setdefault(term, len(numbers)) for text in texts for term in text])
    sizes = np.array([len(text) for text in texts])
    starts = sizes.cumsum() - sizes
    idfs = np.log((1 + len(texts)) / (1 + np.bincount(terms))) + 1
    weights = np.array([count for text in texts for count in text.values()]) * idfs[terms]
    weights /= np.sqrt(np.add.reduceat(weights**2, starts)).repeat(sizes)

    def centred(vector: np.ndarray) -> np.ndarray:
        return vector - vector.mean() if len(texts) >= dimensions else vector

    def times_cosines(vector: np.ndarray) -> np.ndarray:
        """PCA needs only these products, so the matrix of every pair's cosine is never made."""
        by_term = np.bincount(terms, weights * centred(vector).repeat(sizes))
        return centred(np.add.reduceat(weights * by_term.take(terms), starts))

    variances, components = _largest_eigenpairs(times_cosines, len(texts), dimensions)
    if variances.max() < 1e-9:
        # Identical texts have no components.
        return np.ones((len(texts), 1))
    vectors = components * np.sqrt(variances.clip(0))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def _largest_eigenpairs(
    times: Callable[[np.ndarray], np.ndarray], size: int, number: int
) -> tuple[np.ndarray, np.ndarray]:
    """Lanczos's method for a symmetric matrix, which `times` multiplies a vector by."""
    random = np.random.default_rng(0)
    basis, projected, rest = np.zeros((0, size)), np.zeros((0, 0)), random.normal(size=size)
    while True:
        done = len(basis)
        more = min(number + 20, size - done)
        basis, projected = np.pad(basis, [(0, more), (0, 0)]), np.pad(projected, (0, more))
        for step in range(done, done + more):
            basis[step] = rest / np.linalg.norm(rest)
            # The noise gives a new direction where the old ones have run out.
            rest, known = times(basis[step]) + random.normal(0, 1e-14, size), basis[: step + 1]
            projected[step, : step + 1] = along = known @ rest
            rest -= along @ known
            rest -= (known @ rest) @ known
        values, vectors = (found[..., -number:] for found in np.linalg.eigh(projected))
        if len(basis) == size or (done and np.linalg.norm(rest) * abs(vectors[-1]).max() < 1e-12):
            return values, basis.T @ vectors


def clusters(vectors: np.ndarray, eps: float, min_samples: int) -> Iterator[list[int]]:
    """DBSCAN on unit vectors by cosine distance. A point at the edge of two clusters joins the first."""
    free = np.ones(len(vectors), bool)
    for first in range(len(vectors)):
        reached = [first] if free[first] else []
        for point in reached:
            near = 1 - vectors @ vectors[point] <= eps
            if near.sum() >= min_samples:
                free[first] = False
                reached += np.flatnonzero(near & free).tolist()
                free[near] = False
        if reached and not free[first]:
            yield sorted(reached)
