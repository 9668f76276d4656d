"""A benchmark: what to ask, who grades it, and how to count."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

from ..config import Keys, Settings
from ..messages import notice_once
from ..models.base import Model, ModelSpec, Request, Sampling
from ..paths import command
from ..runs.folder import Run
from ..runs.migrations import verdict_prompts
from ..tables import Given
from .codec import Codec, Job, file_job_name, source_of
from .graders import Grader
from .records import Answer, Item, Scores, Verdicts, digest


@dataclass(frozen=True)
class Baseline:
    """What a gated run takes over from the run that it is held against."""

    manifest: Mapping[str, Any]
    items: Mapping[str, Item] | None
    """By id, those that it answered. None where the same command asks it too."""


@dataclass(frozen=True)
class Options:
    """The flags that say what to ask and count. Each benchmark reads those that concern it."""

    data_path: Path | None = None
    rows: Given | None = None
    """A program's own, in place of a file. Only a task and the newsroom take them."""
    limit: int | None = None
    sampling: Sampling = field(default_factory=Sampling)
    """What is set here replaces the benchmark's own settings for the model under test."""
    system_prompt: str | None = None
    judge_max_new_tokens: int | None = None
    model_type: str | None = None
    rotate_choices: bool = False
    eval_setting: str | None = None
    start_date: date | None = None
    end_date: date | None = None
    cutoff_date: date | None = None
    """The cutoff of retrieval."""
    knowledge_cutoff: str | None = None
    """The model's, as YYYY-MM."""
    date_order: Literal["dmy", "mdy"] | None = None
    tasks: Sequence[str] | None = None
    target_language: str | None = None
    articles: int | None = None
    style: Path | None = None
    weighted: bool = False
    """Score the judge's ratings by their expectation."""
    baseline: str | None = None
    """The run that `--baseline` names."""
    held_to: Baseline | None = None
    run: Run | None = None
    """The run whose saved options hold where none is given."""


BENCHMARK_OPTIONS = {
    **dict.fromkeys(("eval_setting", "cutoff_date", "knowledge_cutoff"), ("daily-oracle",)),
    **dict.fromkeys(("start_date", "end_date"), ("daily-oracle", "newsroom")),
    **dict.fromkeys(("tasks", "target_language", "articles", "style"), ("newsroom",)),
}
"""The options that only these benchmarks read."""


@dataclass(frozen=True)
class Sample:
    """What the steps need to know about an item.

    >>> Sample("9f2c41d07be35a68", strata=("headline",)).selected
    True
    """

    id: str
    """A hash of what makes this item the same in any file."""
    strata: tuple[str, ...] = ()
    """The groups, widest first, over which `--limit` spreads its items."""
    selected: bool = True
    """Whether the options ask for it now. An item that is left out keeps its saved answer."""


@dataclass(frozen=True, eq=False)
class Benchmark:
    """A value that `Task.benchmark` builds, and so does each paper's module. To vary one, use `replace`:

    plain = Task("quiz", "quiz.csv", "{question}", [Match("right", "key")]).benchmark(settings, options)
    titled = replace(plain, title="The weekly quiz")
    """

    name: str
    title: str
    settings: Settings
    options: Options
    build: Callable[[Settings, Options], Benchmark]
    """The function that built it."""
    codec: Codec
    sample: Callable[[Item], Sample]
    aggregate: Callable[[list[Answer], Verdicts], Scores]
    """A pure function of the saved answers and verdicts."""

    # Answering
    load: Callable[[], list[Job]] = list
    """Reads and checks the items that the options name."""
    requests: Callable[[Item, Model | None], list[Request]] = lambda item, model: []
    """An item's request, and then those of its rotations. Without a model, they are for a chat API."""
    prompts_name: Callable[[Model], str] = lambda model: ""
    prompt_keys: Sequence[Keys] = ()
    """Where the config holds the prompts. A run saves those."""
    rewordings: Mapping[str, Callable[[str], Callable[[Item], str | None]]] = field(default_factory=dict)
    """By task, what checks a variant's prompt, and gives the function that words that task's items by it."""
    own_models: Mapping[str, Callable[[Benchmark, ModelSpec], tuple[list[Job], ModelSpec]]] = field(
        default_factory=dict
    )
    """By the name of a reference model, what gives the jobs that it can answer, and the model."""
    read_table: Callable[[Path], list[Item]] = lambda path: []
    """An item for each row of `--answers`, with the row's `output` and `model`."""
    table_job: Callable[[Path, list[Item]], Job] = lambda path, items: Job(items, path.name)

    # Grading
    graders: Sequence[Grader] = ()
    judged: bool = False
    """Its runs may hold a judge's verdicts."""
    decided_by: Sequence[str] = ()
    """The keys of the metrics that choose a model, where not all do. The others are guards."""
    judge_prompts_name: Callable[[Sequence[Grader]], str] = lambda graders: ""
    """Checks the prompts of the graders that a judge serves, and names them in the signature."""
    judge_prompt_keys: Sequence[Keys] = ()
    question: Callable[[Answer], str | None] = lambda answer: None
    """What a written answer was asked, without any model's markup. None for an item that has a key."""

    # Saving and showing
    remembered: tuple[str, ...] = ()
    """The keys of a run's manifest that it reads from `options.run`."""
    remember: Callable[[dict[str, Any], bool], None] = lambda manifest, answered: None
    """Puts them into a manifest, when the run is answered or scored."""
    save_grades: Callable[[Run, Scores], None] = lambda run, scores: None
    """Keeps what a report needs and cannot work out itself."""
    shown: Callable[[Item], dict[str, str] | None] = lambda item: None
    """The item's texts for a reader, by their titles. None leaves the choice to the report."""
    source_text: Callable[[Item], str] = lambda item: ""
    """The text that a flag in an answer is held against."""
    official_data: Mapping[str, str] = field(default_factory=dict)
    """The name of each published set, by the digest of its items."""
    confidential: bool = False
    """Its items may be unpublished, so a command names the hosts that get them."""

    @cached_property
    def jobs(self) -> list[Job]:
        return self.load()

    def rubrics(self, item: Item) -> dict[str, Grader]:
        """By name, the graders whose score for this item a person can check."""
        return {
            grader.name: grader for grader in self.graders if grader.applies(item) and grader.rubric(item)
        }

    def with_saved_options(self, run: Run) -> Benchmark:
        """This benchmark, with what the run remembers in place of the options that were not given."""
        if self.options.run or self.options.held_to or any(key in run.manifest for key in self.remembered):
            return self.build(self.settings, replace(self.options, run=run))
        return self

    def under(self, settings: Settings) -> Benchmark:
        return self if settings is self.settings else self.build(settings, self.options)

    def as_judged(self, run: Run, judge: str) -> Benchmark:
        """Under the prompts of the run's verdicts, which graders with other prompts would take for none."""
        settings, keys = self.settings, self.judge_prompt_keys
        prompts = verdict_prompts(run.manifest, judge, settings.shipped(keys))
        return self.under(settings.with_shipped(keys, prompts, run.manifest_path)) if prompts else self

    def has_own(self, spec: ModelSpec) -> bool:
        """Whether this names one of its reference models, and nothing of the user's."""
        return spec.name.lower() in self.own_models and not (
            spec.model or self.settings.get("models", spec.name)
        )

    def is_own(self, data: str) -> bool:
        """Whether the items of this name in a signature are the user's, and neither published nor ours."""
        return source_of(data) not in ("starter", *self.official_data.values())

    def within_limit(self, items: Sequence[Item], limit: int | None = None) -> list[int]:
        """The places of the items within this limit, or else within `--limit`, in the file's order."""
        held = self.options.held_to.items if self.options.held_to else None
        samples = {
            place: sample
            for place, sample in enumerate(map(self.sample, items))
            if sample.selected and (held is None or sample.id in held)
        }
        places, limit = list(samples), limit or self.options.limit
        return places if limit is None else [places[chosen] for chosen in first(limit, [*samples.values()])]


def first(limit: int | None, samples: Sequence[Sample]) -> list[int]:
    """The places of the first `limit` samples in the one order that `--limit` follows.

    The order takes one item from each stratum in turn, and depends on the items' content alone. So a
    larger limit only adds items, and two models with one limit get the same ones.
    """

    def spread(places: list[int], depth: int) -> list[int]:
        if depth == len(samples[places[0]].strata):
            return sorted(places, key=lambda place: samples[place].id)
        groups = defaultdict(list)
        for place in places:
            groups[digest(*samples[place].strata[: depth + 1])].append(place)
        turns = zip_longest(*(spread(groups[group], depth + 1) for group in sorted(groups)))
        return [place for turn in turns for place in turn if place is not None]

    return sorted(spread(list(range(len(samples))), 0)[:limit]) if samples else []


def data_file(benchmark: Benchmark, installed: Path, starter: Path) -> Path:
    """The items named by `--data_path`, else the installed set, else the starter set."""
    if benchmark.options.data_path:
        return benchmark.options.data_path
    if installed.exists():
        return installed
    notice_once(
        f"Using the model-written {benchmark.title} starter set, whose scores compare with nothing "
        f"published. `{command('data')} {benchmark.name}` installs the real one."
    )
    own = benchmark.settings.dataset / "starter" / starter.name
    return own if own.exists() else starter


def data_name(source: str, ids: Iterable[str], official: Mapping[str, str] | None = None) -> str:
    """The name of a published set, whatever its order or file, or else the source. A digest follows it."""
    content = digest(*sorted(set(ids)))[:8]
    return f"{(official or {}).get(content, source)}@{content}"


def file_job(benchmark: Benchmark, path: Path, items: list[Item], name: str = "main") -> Job:
    source = "starter" if benchmark.settings.is_starter(path) else path.name
    ids = [benchmark.sample(item).id for item in items]
    data = data_name(source, ids, benchmark.official_data)
    return Job(items, data, name, ids, file_job_name(path, benchmark.settings.root))
