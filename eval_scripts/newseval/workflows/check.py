"""Checking copy against its sources: what counts as an error, and `check.py` on one draft."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ..benchmarks.newsroom import articles
from ..benchmarks.newsroom.benchmark import build
from ..benchmarks.newsroom.briefs import CHECKS, Briefs
from ..config import Settings
from ..core.aggregate import by_classifier, grade_answer
from ..core.benchmark import Benchmark, Options
from ..core.codec import Job
from ..core.judge import Judging, verdicts_label
from ..core.records import CAUSES, Answer, Flag, Item, digest, saved_result
from ..core.score import NO_JUDGE
from ..language import detect_language, language_of, nearest_passage
from ..messages import Unfinished, UserError
from ..models import candidates
from ..models.base import Backend, Model, ModelRetired, ModelSpec
from ..news.exports import read_document
from ..news.markup import plain_text
from ..runs.cost import Usage
from ..runs.folder import Run
from ..runs.journal import Journal
from ..runs.runner import Policy

FOLDER = "checks"
"""Under `output/`. Its runs lie too deep for a report to take them for models."""
ANY_TASK = "story"
_LONGEST, _TOO_SHORT_TO_DETECT = 1_000_000, 200
_RULES_NOTE = (
    "The rules see only numbers, dates, quotations and names that the source lacks. They cannot see a "
    "negation, a swapped speaker or an allegation given as fact; a judge can."
)
_CLASSIFIER_NOTE = "A classifier only screens: many of its flags are false alarms."
_MARKUP_NOTE = "Captions, embeds and metadata are not checked."
_LOCAL_JUDGE = threading.Lock()


@dataclass(frozen=True)
class DraftError:
    kind: str
    severity: Literal["serious", "minor"]
    quote: str
    """`draft[start:end]`. It is empty for an error that has no place."""
    start: int
    end: int
    reason: str
    evidence: str
    """The source's words, if any are about the same thing."""
    evidence_guessed: bool
    """They are the nearest passage, since the grader named none."""
    found_by: Literal["judge", "rules"]


@dataclass(frozen=True)
class DraftCheck:
    outcome: Literal["clean", "serious", "unchecked"]
    """A draft with only minor errors is clean. One that the judge gave no verdict on never is."""
    errors: list[DraftError]
    missing: list[str]
    """What the judge thinks that a reader must also be told."""
    judge: str | None
    note: str
    """Why it is unchecked, or what the check cannot see."""
    draft: str
    """As it was checked: without markup, or a model's reasoning."""


class Checker:
    """The newsroom's `facts` and `supported`, on answers that were written elsewhere."""

    def __init__(self, settings: Settings, judge: ModelSpec | None, policy: Policy, options: Options) -> None:
        self.benchmark, self.policy, self._briefs = build(settings, options), policy, Briefs(settings)
        self.judge = None if judge and judge.name.lower() == NO_JUDGE else judge
        self.label = verdicts_label(self.judge.name, self.benchmark) if self.judge else NO_JUDGE

    def answer(self, key: str, article: Item, output: Any, task: str = "", model: str = "") -> Answer:
        """A task that the config lacks is checked as a summary is. No length is asked of any."""
        briefs, article = self._briefs, articles.with_language(article, self.benchmark.settings)
        result = saved_result({"output": output, "model": model}, "output")
        written, name = result.text if result else "", briefs.named(task)
        language = detect_language if len(written) > _TOO_SHORT_TO_DETECT else language_of
        if language(written) != language(article["text"]):
            name = "translate"
        target = detect_language(written) if name and briefs.tasks[name].language == "target" else None
        item = briefs.item(article, name or "summary", target) or article | {"limit": None}
        checks = [check for check in item.get("checks", CHECKS) if check != "length"]
        item |= {"task": briefs.named(task) or task or ANY_TASK, "checks": checks, "imported": True}
        return Answer(key, item, "", result)

    def save(self, run: Run, source: str, answers: list[Answer], **notes: Any) -> None:
        """As a run of imported answers, which the other commands can open."""
        with run.locked():
            run.manifest.update(notes, answers_from=source)
            if not self.judge:
                run.manifest["latest_judge"] = NO_JUDGE
            self.benchmark.codec.write_answers(run, Job([], f"{source}@"), answers)

    def judging(self, run: Run, lenders: Sequence[Run] = (), like: Run | None = None) -> Checking:
        assert self.judge
        return Checking(self.benchmark, self.judge, run, self.policy, lenders, like)

    def results(self, answers: list[Answer], run: Run | None) -> Iterator[DraftCheck]:
        """By the run's verdicts. The judge outranks the rules: beside it, what they alone flag is minor."""
        benchmark, verdicts = self.benchmark, {}
        if run and self.judge:
            benchmark = benchmark.as_judged(run, self.label)
            verdicts = benchmark.codec.read_verdicts(run, self.label)
        classifier = by_classifier(verdicts)
        graders = {grader.name: grader for grader in benchmark.graders if grader.takes(classifier)}
        used = [name for name in ("facts", "supported", "quality") if name in graders]
        for answer in answers:
            rules, *judged = (
                grade_answer(graders[name], answer, verdicts) for name in (used if self.judge else used[:1])
            )
            deciding, flags = judged[0] if judged else rules, judged[0].flags if judged else ()
            if deciding.status in ("empty", "refused"):
                flags = (Flag(0, 0, deciding.status, "The model wrote no story."),)
            errors = [_error(flag, answer, "judge" if deciding.verdicts else "rules") for flag in flags]
            for flag in rules.flags:
                if not any(flag.start < other.end and other.start < flag.end for other in flags):
                    outranked = judged and deciding.score is not None
                    errors.append(_error(replace(flag, severity="minor") if outranked else flag, answer))
            errors.sort(key=lambda error: (error.severity != "serious", error.start))
            outcome: Any = "serious" if any(error.severity == "serious" for error in errors) else "clean"
            note = _CLASSIFIER_NOTE if classifier else "" if judged else _RULES_NOTE
            if deciding.score is None:
                outcome, note = "unchecked", CAUSES[deciding.status]
                if not answer.has_text:
                    note = "the row has no source or no output"
            missing = [
                flag.reason for record in judged[1:] for flag in record.flags if flag.kind == "missing"
            ]
            yield DraftCheck(outcome, errors, missing, self.label if self.judge else None, note, answer.text)


def _error(flag: Flag, answer: Answer, found_by: Literal["judge", "rules"] = "rules") -> DraftError:
    source, quote = answer.item["text"], answer.text[flag.start : flag.end]
    place = flag.start, flag.end
    span = flag.evidence or (nearest_passage(source, answer.text, place) if quote else None)
    evidence, guessed = source[span[0] : span[1]] if span else "", bool(span) and not flag.evidence
    return DraftError(flag.kind, flag.severity, quote, *place, flag.reason, evidence, guessed, found_by)


class Checking(Judging):
    """It also takes what the journals of `lenders` hold, and a new run takes the prompts of `like`."""

    def __init__(
        self,
        benchmark: Benchmark,
        spec: ModelSpec,
        run: Run,
        policy: Policy,
        lenders: Sequence[Run],
        like: Run | None,
    ) -> None:
        super().__init__(benchmark, spec, run, policy)
        self._lenders, self._like = () if policy.fresh else lenders, like

    @property
    def _peers(self) -> list[Run]:
        return [self._like] if self._like else []

    def earlier_prompts_notice(self, model: Model) -> str:
        return "The judge keeps the prompts of the earlier checks. --fresh checks anew, with today's."

    def prepare(self, journal: Journal, limit: int | None = None) -> Any:
        for lender in self._lenders:
            journal.entries = lender.journal().entries | journal.entries
        return super().prepare(journal, limit)

    def run(self, limit: int | None = None) -> bool:
        """False, or Unfinished, where the judge failed."""
        try:
            return super().run(limit)
        except ModelRetired:
            raise
        except UserError as error:
            raise Unfinished(str(error)) from None

    def plan_for(self, answers: list[Answer]) -> Usage:
        self.expected = answers
        return self.plan()


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """A second hook or cron job waits for the first, and then finds its verdicts paid for."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".check.lock"):
        yield


def _text(given: str | Path, what: str) -> str:
    if isinstance(given, str) and os.path.isfile(given):
        raise UserError(f"The {what} {given!r} names a file. Give its text, or the file as a Path.")
    text = read_document(given) if isinstance(given, Path) else plain_text(given)
    name = given if isinstance(given, Path) else f"The {what}"
    if len(text) > _LONGEST:
        raise UserError(f"{name} is too long: the limit is {_LONGEST:,} characters. Give one story's {what}.")
    if not any(map(str.isalnum, text)):
        raise UserError(f"{name} has no text, so nothing was checked. Give the {what}.")
    return text.replace("\r\n", "\n")


def _prepared(checker: Checker, sources: Sequence[str | Path], draft: str | Path) -> tuple[Run, list[Answer]]:
    """Each draft has a run of its own, so that checks neither wait for each other nor slow down in time."""
    text, written = "\n\n".join(_text(each, "source").strip() for each in sources), _text(draft, "draft")
    key = digest(text, written)
    run = Run(checker.benchmark.settings.output / FOLDER / "drafts" / key[:2] / key, "draft", "newsroom")
    return run, [checker.answer(key, articles.article_of({"text": text}) or {}, written)]


def plan_draft(checker: Checker, sources: Sequence[str | Path], draft: str | Path) -> str:
    run, answers = _prepared(checker, sources, draft)
    return str(checker.judging(run).plan_for(answers)) if checker.judge else "0 calls"


def check_draft(checker: Checker, sources: Sequence[str | Path], draft: str | Path) -> DraftCheck:
    run, answers = _prepared(checker, sources, draft)
    finished, note = True, "the judge gave no verdict"
    if checker.judge:
        model: Model = candidates(checker.judge, checker.benchmark.settings)[0]
        # Threads would each load the weights.
        alone = _LOCAL_JUDGE if model.local and isinstance(model, Backend) else nullcontext()
        with alone, taking_turns(run.folder):
            checker.save(run, "draft", answers)
            try:
                finished = checker.judging(run).run()
            except Unfinished as error:
                finished, note = False, str(error).rstrip(".")
    result = next(checker.results(answers, run if finished else None))
    if not finished:
        return replace(result, note=note)
    is_plain = draft.suffix.lower() in ("", ".txt") if isinstance(draft, Path) else plain_text(draft) == draft
    if is_plain or result.outcome == "unchecked":
        return result
    return replace(result, note=f"{result.note} {_MARKUP_NOTE}".strip())
