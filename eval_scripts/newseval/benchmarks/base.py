"""What a benchmark must say: what to ask, which files to keep, and how to count."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, ClassVar, Literal

from ..errors import UserError
from ..models.base import Request, Sampling
from ..notices import notice_once
from ..paths import command
from ..runs import Run
from ..settings import Settings
from ..stats import Estimate, Scale
from .records import Answer, Headline, Item, Verdicts, digest


@dataclass(frozen=True)
class Options:
    """The flags that say what to ask and count. Each benchmark reads those that concern it."""

    data_path: Path | None = None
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


@dataclass(frozen=True)
class Job:
    """Items that are answered together and saved together. A job displaces no other of the run."""

    items: list[Item]
    data: str
    """Names the items in the signature."""
    name: str = "main"
    ids: Sequence[str] = ()
    """The items' ids, where they are already worked out."""


@dataclass(frozen=True)
class Facet:
    """One thing that a judge grades."""

    scale: Scale
    rubric: str


@dataclass(frozen=True)
class Caveat:
    """Something that a reader should know before trusting a headline."""

    headline: str
    kind: str
    text: str
    text_zh: str


@dataclass(frozen=True)
class Table:
    """A breakdown for the terminal. None is a mean with nothing behind it."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | Estimate | None]]


@dataclass(frozen=True)
class Scores:
    headlines: list[Headline]
    content: dict[str, Any]
    """The score file, to which the scoring step adds the intervals, warnings and signature."""
    tables: list[Table] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    made: Mapping[str, str] = field(default_factory=dict)
    """Fields of the signature that the benchmark knows better than the run's manifest does."""


class Benchmark(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    score_suffix: ClassVar[str]
    official_data: ClassVar[Mapping[str, str]] = {}
    """The name of each published set, by the digest of its items."""
    judged: ClassVar[bool] = False
    asks_twice: ClassVar[bool] = False
    """Whether an unreadable verdict is asked for once more."""
    remembered: ClassVar[tuple[str, ...]] = ()
    """Options that describe the model. A run keeps them, and they hold until they are given anew."""

    def __init__(self, settings: Settings, options: Options) -> None:
        self.settings, self.options = settings, options

    # Asking

    @abstractmethod
    def jobs(self) -> list[Job]:
        """Load and check the items that the options name."""

    @abstractmethod
    def item_id(self, item: Item) -> str:
        """A hash of what makes this item the same in any file."""

    def selected(self, item: Item) -> bool:
        """Whether the options ask for this item now. One that is left out keeps its saved answer."""
        return True

    @abstractmethod
    def strata(self, item: Item) -> tuple[str, ...]:
        """The groups, widest first, over which `--limit` spreads its items."""

    @abstractmethod
    def requests(self, item: Item, local: bool) -> list[Request]:
        """The item's request, followed by those of its rotations, if any."""

    @abstractmethod
    def prompts(self, local: bool) -> str:
        """Names the answering prompts in the signature."""

    # Files

    @abstractmethod
    def run_name(self, file_name: str) -> str | None:
        """The run whose answers or verdicts a file of this name holds, if any."""

    @abstractmethod
    def write_answers(self, run: Run, job: Job, answers: list[Answer]) -> Path:
        """Save the answers, the failed and unasked too, and give the main file's path."""

    @abstractmethod
    def read_answers(self, run: Run) -> list[Answer]:
        """The answers of all the run's jobs."""

    def adopt(self, path: Path) -> list[Run]:
        """The runs in a file that the user names for scoring."""
        name = self.run_name(path.name)
        if name is None:
            raise UserError(f"{path} is not named like a {self.title} result. Name the run's folder instead.")
        return [Run(path.parent, name, self.name)]

    # Judging. A benchmark without a judge leaves these as they are.

    def facets(self, item: Item) -> dict[str, Facet]:
        """What a judge grades in an answer to this item."""
        return {}

    def question(self, answer: Answer) -> str:
        """What was asked, without any one model's markup."""
        return answer.prompt

    def judge_requests(self, answer: Answer) -> dict[str, Request]:
        """A request for each of the item's facets."""
        return {}

    def judge_prompts(self) -> str:
        """Checks the judge's prompts, and names them in the signature."""
        return ""

    def read_verdict(self, facet: str, reply: str) -> float | None:
        return None

    def judged_part(self, item: Item) -> str:
        """The items of one part never mix two judges."""
        return self.name

    def judges(self, run: Run) -> dict[str, Path]:
        """The judges whose verdicts the run holds, each with one of its files."""
        return {}

    def read_verdicts(self, run: Run, judge: str) -> Verdicts:
        return {}

    def write_verdicts(self, run: Run, judge: str, part: str, answers: list[Answer], found: Verdicts) -> None:
        """Save the verdicts on one part's answers."""
        raise NotImplementedError

    # Scoring

    @abstractmethod
    def score(self, answers: list[Answer], verdicts: Verdicts) -> Scores:
        """A pure function of the saved records."""

    # Helpers

    def remember(self, run: Run) -> None:
        """Put the `remembered` options that were given into the run's manifest."""
        for name in self.remembered:
            if (value := getattr(self.options, name)) is not None:
                run.manifest.setdefault("options", {})[name] = value

    def recalling(self, run: Run) -> Benchmark:
        """This benchmark, with what the run remembers in place of the options that were not given."""
        kept = run.manifest.get("options", {})
        lacking = {name: kept.get(name) for name in self.remembered if getattr(self.options, name) is None}
        return type(self)(self.settings, replace(self.options, **lacking)) if any(lacking.values()) else self

    def data_file(self, installed: Path, starter: Path) -> Path:
        """The items named by `--data_path`, else the installed set, else the starter set."""
        if self.options.data_path:
            return self.options.data_path
        if installed.exists():
            return installed
        notice_once(
            f"Using the model-written {self.title} starter set, whose scores compare with nothing "
            f"published. `{command('data')} {self.name}` installs the real one."
        )
        own = self.settings.dataset / "starter" / starter.name
        return own if own.exists() else starter

    def data_name(self, source: str, ids: Iterable[str]) -> str:
        """`official` for a published set, whatever its order or file; else the source, with a digest."""
        content = digest(*sorted(set(ids)))[:8]
        return f"{self.official_data.get(content, source)}@{content}"

    def job(self, path: Path, items: list[Item], name: str = "main") -> Job:
        source = "starter" if "starter" in path.parts[-3:-1] else path.name
        ids = [*map(self.item_id, items)]
        return Job(items, self.data_name(source, ids), name, ids)
