"""Daily Oracle: forecasting questions that are made from each day's news.

Dai, Teehan and Ren, arXiv 2411.08324; github.com/agentic-learning-ai-lab/daily-oracle.

    {"id": "…", "type": "mc", "setting": "gold-article", "date": "2024-03-12", "answer": "b",
     "question": "Who will …?", "choice_a": "…", …, "category": "Sports", "articles": [ … ]}

A question is true/false (`tf`) or multiple choice (`mc`). The model sees it alone (closed book), with
retrieved news (open book), or with its source (gold article). `articles` holds what the setting shows.
This module loads the questions and writes the prompts, and `scoring` counts the replies.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ... import paths
from ...config import Settings
from ...core.benchmark import Benchmark, Options, Sample, data_file, data_name, file_job
from ...core.codec import Job, file_job_name
from ...core.records import Answer, Item, Scores
from ...core.templates import Template, prompts_name
from ...language import language_of
from ...messages import UserError, count, notice_once
from ...models.base import Model, Request, Sampling
from ...replies.choice import movable
from .files import NAME, TITLE, OracleCodec, answered_items, in_starter_folder, job_name
from .questions import (
    CLOSED,
    GOLD,
    LETTERS,
    OPEN,
    Languages,
    check_range,
    choices_of,
    cutoff_of,
    in_dates,
    in_place_of_pickle,
    load_questions,
    open_book,
    shown_articles,
)
from .scoring import rotated, score

_QUESTION_FILE = re.compile(r"(?!.*_tokenized)(?:rag_|(?:tf|mc)_questions).*\.(?:csv|tsv|jsonl?|xlsx)")
_SOURCES_NAMED = 4
_SAMPLING = Sampling(temperature=0, max_new_tokens=1024)

_OWN_KEY = ("daily_oracle", "forecast")
# The fields that each of our templates may use, and must. None can name the answer or a summary.
_OWN_FIELDS = {
    "system": ((), ()),
    "tf": (("question",), ("question",)),
    "mc": (("question", "choices"), ("question", "choices")),
    "article": (("number", "date", "title", "text"), ("text",)),
    CLOSED: (("task",), ("task",)),
    OPEN: (("articles", "task"), ("articles", "task")),
    GOLD: (("title", "text", "task"), ("text", "task")),
}
_OFFICIAL_KEYS = {
    name: ("daily_oracle", f"official_{name}")
    for name in ("system", "closed_tf", "closed_mc", "open_tf", "open_mc", "gold_tf", "gold_mc")
}
_OFFICIAL_ARTICLES = tuple(f"article_{letter}" for letter in "abcde")
_OFFICIAL_FIELDS = ("question", *(f"choice_{letter}" for letter in LETTERS), "article", *_OFFICIAL_ARTICLES)
_OFFICIAL_WORDS = 512


def build(settings: Settings, options: Options, files: Sequence[Path] = ()) -> Benchmark:
    """`files` are the question files, in place of those that the options name."""
    check_range(options.start_date or date.min, options.end_date or date.max)
    prompts = Prompts(settings, options.rotate_choices)

    def sample(item: Item) -> Sample:
        day = item["date"]
        return Sample(item["id"], (item["type"], day[:4], day[:7]), in_dates(options, day))

    def table_job(path: Path, items: list[Item]) -> Job:
        name = job_name(f"{items[0]['setting']}/imported", path, settings.root)
        return file_job(benchmark, path, items, name)

    def remember(manifest: dict[str, Any], answered: bool) -> None:
        if options.knowledge_cutoff:
            manifest.setdefault("options", {})["knowledge_cutoff"] = options.knowledge_cutoff

    benchmark: Benchmark = Benchmark(
        NAME,
        TITLE,
        settings,
        options,
        partial(build, files=files),
        codec=OracleCodec(settings, options),
        sample=sample,
        aggregate=lambda answers, verdicts: _aggregate(answers, options),
        load=lambda: _load_jobs(benchmark, files),
        requests=prompts.requests,
        prompts_name=lambda model: prompts.name(benchmark.jobs),
        prompt_keys=[_OWN_KEY, *_OFFICIAL_KEYS.values()],
        read_table=partial(answered_items, options),
        table_job=table_job,
        remembered=("options",),
        remember=remember,
    )
    return benchmark


def files_of_jobs(benchmark: Benchmark) -> list[Path]:
    """The question file of each job, where the options name the files."""
    names = {file_job_name(path, benchmark.settings.root): path for path in _question_files(benchmark)}
    return [path for job in benchmark.jobs for name, path in names.items() if job.name.endswith(name)]


def _load_jobs(benchmark: Benchmark, files: Sequence[Path]) -> list[Job]:
    """A job for each file that has a question within the dates."""
    loaded = {path: _load(benchmark, path) for path in files or _question_files(benchmark)}
    jobs, without_articles = [], 0
    for path, items in loaded.items():
        if wanted := [item for item in items if in_dates(benchmark.options, item["date"])]:
            ids = [item["id"] for item in items]
            data = data_name("starter" if in_starter_folder(path) else path.name, ids)
            jobs.append(Job(items, data, job_name(items[0]["setting"], path, benchmark.settings.root), ids))
            without_articles += sum(item.get("articles") == [] for item in wanted)
    if not jobs:
        days = [item["date"] for items in loaded.values() for item in items]
        raise _none_in_dates(f"The questions in {next(iter(loaded)).parent}", days)
    if without_articles:
        notice_once(f"No article can be shown with {count(without_articles, 'question')}, asked without any.")
    return jobs


def _none_in_dates(what: str, days: list[str]) -> UserError:
    return UserError(
        f"{what} run from {min(days)} to {max(days)}, with none from --start_date to --end_date. Widen those."
    )


def _question_files(benchmark: Benchmark) -> list[Path]:
    def in_folder(folder: Path) -> list[Path]:
        named = (path for path in folder.glob("*") if _QUESTION_FILE.fullmatch(path.name))
        return sorted((path for path in named if path.stat().st_size), reverse=True)

    installed = benchmark.settings.dataset / "daily_oracle"
    if not benchmark.options.data_path and not in_folder(installed):
        # A folder that holds no question file is no installed set.
        installed /= "tf_questions.csv"
    path = data_file(benchmark, installed, paths.STARTER / "daily_oracle")
    if not path.is_dir():
        return [in_place_of_pickle(path, ".jsonl", "retrieve")]
    if found := in_folder(path):
        return found
    raise UserError(f"{path} holds no tf_questions*, mc_questions* or rag_* file. Name the file itself.")


def _load(benchmark: Benchmark, path: Path) -> list[Item]:
    options, languages = benchmark.options, Languages.read(benchmark.settings)
    setting = options.eval_setting or CLOSED
    if setting != OPEN:
        # The user cannot be asked to mend a row of the publisher's.
        published = path.absolute().parent == benchmark.settings.dataset / "daily_oracle"
        return load_questions(path, setting, languages, options.date_order, strict=not published)
    if in_starter_folder(path):
        return _with_starter_news(path, languages, options)
    setting = open_book(cutoff_of(path, options.cutoff_date))
    return load_questions(path, setting, languages, options.date_order)


def _with_starter_news(path: Path, languages: Languages, options: Options) -> list[Item]:
    """The starter set comes with its news, so open book needs no earlier `retrieve`."""
    from .retrieval import news_for, tokenize_news

    items = load_questions(path, CLOSED, languages, options.date_order)
    cutoff = options.cutoff_date or date.fromisoformat(max(item["date"] for item in items))
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        found = news_for(tokenize_news(path.parent / "news.csv", Path(folder)), items, cutoff)
    shown = (shown_articles({"retrieved_news": news}, OPEN, languages) for news in found)
    return [
        item | {"setting": open_book(cutoff), "articles": articles}
        for item, articles in zip(items, shown, strict=True)
    ]


class Prompts:
    """The paper's prompts where they are installed and suit the question, and otherwise our own."""

    def __init__(self, settings: Settings, rotate_choices: bool) -> None:
        self._settings, self._rotate_choices = settings, rotate_choices

    def requests(self, item: Item, model: Model | None) -> list[Request]:
        orders = [choices_of(item), *self._rotations(item)]
        if not self._takes_official(item):
            messages = [self._own_messages(item, order) for order in orders]
        else:
            is_gemma = bool(model and "gemma" in model.id.lower())
            messages = [self._official_messages(item, order, is_gemma) for order in orders]
        return [Request(prompt, _SAMPLING, system, expected_tokens=5) for system, prompt in messages]

    def name(self, jobs: list[Job]) -> str:
        own = prompts_name(self._settings, [_OWN_KEY])
        is_official = [self._takes_official(item) for job in jobs for item in job.items]
        if not any(is_official):
            return own
        official, _, content = prompts_name(self._settings, _OFFICIAL_KEYS.values()).partition("@")
        origins = set(official.split("+"))
        if not all(is_official):
            origins.add(own.partition("@")[0])
        return f"{'+'.join(sorted(origins))}@{content}"

    def _rotations(self, item: Item) -> list[dict[str, str]]:
        choices = choices_of(item)
        if not self._rotate_choices or not choices:
            return []
        if len(choices) == len(LETTERS) and movable(list(choices.values())):
            return [rotated(choices, shift) for shift in range(1, len(LETTERS))]
        notice_once(f"Question {item['id']} cannot be rotated, and is asked once: {item['question'][:40]!r}")
        return []

    def _takes_official(self, item: Item) -> bool:
        """The original has no Chinese prompts, and none for fewer than four options."""
        return bool(self._official) and len(choices_of(item)) in (0, len(LETTERS)) and _language(item) == "en"

    def _own_messages(self, item: Item, choices: Mapping[str, str]) -> tuple[str | None, str]:
        templates, articles = self._own[_language(item)], item.get("articles")
        listed = "\n".join(f"({letter}) {text}" for letter, text in choices.items())
        task = templates[item["type"]].fill({"question": item["question"], "choices": listed})
        if not articles:
            prompt = templates[CLOSED].fill({"task": task})
        elif item["setting"] == GOLD:
            prompt = templates[GOLD].fill(articles[0] | {"task": task})
        else:
            numbered = (article | {"number": str(number)} for number, article in enumerate(articles, 1))
            shown = "\n\n".join(map(templates["article"].fill, numbered))
            prompt = templates[OPEN].fill({"articles": shown, "task": task})
        return templates["system"].fill({}), prompt

    def _official_messages(
        self, item: Item, choices: Mapping[str, str], is_gemma: bool
    ) -> tuple[str | None, str]:
        """Articles that are lacking from the five stay blank. Gemma takes no system message."""
        texts = [" ".join(article["text"].split()[:_OFFICIAL_WORDS]) for article in item.get("articles", ())]
        setting = "closed" if not texts else "gold" if item["setting"] == GOLD else "open"
        values = dict.fromkeys(_OFFICIAL_FIELDS, "") | dict(zip(_OFFICIAL_ARTICLES, texts, strict=False))
        values |= {f"choice_{letter}": text for letter, text in choices.items()}
        values |= {"question": item["question"], "article": "".join(texts[:1])}
        system = self._official["system"].fill(values)
        prompt = self._official[f"{setting}_{item['type']}"].fill(values)
        return (None, f"{system} {prompt}") if is_gemma else (system, prompt)

    @cached_property
    def _own(self) -> dict[str, dict[str, Template]]:
        return {
            language: {
                name: Template(self._settings, *_OWN_KEY, language, name, fields=fields, needs=needs)
                for name, (fields, needs) in _OWN_FIELDS.items()
            }
            for language in ("en", "zh")
        }

    @cached_property
    def _official(self) -> dict[str, Template]:
        """Empty where they are not installed, or where the user has written English prompts."""
        settings = self._settings
        if settings.origin(*_OWN_KEY, "en") == "user" or not settings.get(*_OFFICIAL_KEYS["system"]):
            return {}
        return {
            name: Template(settings, *key, fields=_OFFICIAL_FIELDS) for name, key in _OFFICIAL_KEYS.items()
        }


def _language(item: Item) -> str:
    return language_of(" ".join([item["question"], *choices_of(item).values()]))


def _aggregate(answers: list[Answer], options: Options) -> Scores:
    within = [answer for answer in answers if in_dates(options, answer.item["date"])]
    if not within:
        raise _none_in_dates("The saved answers", [answer.item["date"] for answer in answers])
    saved = options.run.manifest.get("options", {}) if options.run else {}
    scores = score(within, options.knowledge_cutoff or saved.get("knowledge_cutoff"))
    # Jobs overlap and grow by the day, so the signature names the questions that were really scored.
    sources = sorted({answer.item["source"] for answer in within})
    named = "+".join(sources) if len(sources) <= _SOURCES_NAMED else count(len(sources), "file")
    ids = {answer.id for answer in within}
    limits = {"start_date": options.start_date, "end_date": options.end_date}
    dates = {name: day and day.isoformat() for name, day in limits.items()}
    provenance = {"data": f"{data_name(named, ids)} ({len(ids)} items)"}
    provenance |= {name: day for name, day in dates.items() if day}
    return replace(scores, content=scores.content | dates, provenance=provenance)
