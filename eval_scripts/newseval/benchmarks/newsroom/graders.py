"""The four metrics: `facts` and `brief` by rules, `supported` and `quality` by a judge."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from ... import replies
from ...config import Settings
from ...core.graders import JUDGE_SAMPLING, Grade, Grader
from ...core.records import Flag, Item, Record, digest
from ...core.templates import Template
from ...language import UNSPACED
from ...models.base import Model, Request, Result
from ...models.classifier import check_request, read_check
from ...stats import BINARY, Scale
from .briefs import FACT_CHECKS, Briefs, brief_flags, checks_of, output_language, prompt_language
from .review import SCHEMA, Error, Review, fenced, locate, plea, read_review
from .rules import VERSION, flag, work, work_span
from .rules.facts import invented
from .rules.style import Rule

_LANGUAGES = ("en", "zh")
_FIELDS = ("article", "answer", "brief", "rubric")
_QUALITY = Scale(1, 5)
_REVIEW_SAMPLING = replace(JUDGE_SAMPLING, max_new_tokens=2048)
_ONCE_MORE = {
    "en": "\n\nKeep to that shape, and copy each quote from the answer letter for letter.",
    "zh": "\n\n请严格按上述格式回复，每个 quote 都必须逐字摘自回答。",
}
_END_MARKED = 20


@lru_cache(maxsize=4096)
def _no_work(article: str, answer: str) -> str | None:
    """`empty` or `refused`, for an answer that does not do its task."""
    if not (written := work(answer)):
        return "empty"
    return "refused" if replies.is_refusal(answer) and written not in article else None


def article_end(prompt: str, item: Item) -> int:
    """Up to here, the prompts about one article can be the same."""
    return start + len(item["text"]) if (start := prompt.find(item["text"])) >= 0 else 0


def _rubrics(settings: Settings, name: str) -> dict[str, str]:
    keys = ("newsroom", "rubrics", name)
    return (
        {language: settings.read(str, *keys, language) for language in _LANGUAGES}
        if settings.get(*keys)
        else {}
    )


class _NewsroomGrader(Grader):
    """An empty answer and a refusal get the lowest score, and no judge is asked about them."""

    scale = BINARY

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name)
        self._rubrics = _rubrics(settings, name)

    def rubric(self, item: Item) -> str:
        return self._rubrics.get(prompt_language(item), "")

    def grade(self, item: Item, answer: str, verdicts: Sequence[Result]) -> Grade:
        if cause := _no_work(item["text"], answer):
            return Grade(self.scale.low, cause)
        return self._grade(item, answer, verdicts)

    @abstractmethod
    def _grade(self, item: Item, answer: str, verdicts: Sequence[Result]) -> Grade: ...


class Facts(_NewsroomGrader):
    title_zh = "事实核对"
    version = VERSION

    def __init__(self, settings: Settings) -> None:
        super().__init__("facts", settings)

    def applies(self, item: Item) -> bool:
        return any(check in FACT_CHECKS for check in checks_of(item))

    def _grade(self, item: Item, answer: str, verdicts: Sequence[Result]) -> Grade:
        flags = [found for found in invented(item["text"], answer) if found.kind in checks_of(item)]
        return Grade(float(not flags), flags=(*flags,))


class Brief(_NewsroomGrader):
    title_zh = "符合要求"

    def __init__(self, settings: Settings, style: Sequence[Rule]) -> None:
        super().__init__("brief", settings)
        self._style = style
        self.version = digest(VERSION, *sorted(map(repr, style)))

    def _grade(self, item: Item, answer: str, verdicts: Sequence[Result]) -> Grade:
        start, end = work_span(answer)
        written, language = answer[start:end], output_language(item)
        flags = brief_flags(item, written)
        for rule in self._style:
            if rule.applies(item["task"], language):
                reasons = {"en": rule.wording("en"), "zh": rule.wording("zh")}
                spans = rule.breaches(written, "zh" if language in UNSPACED else "en")
                flags += [
                    Flag(*span, "style", reasons[prompt_language(item)], reasons=reasons) for span in spans
                ]
        moved = (replace(found, start=start + found.start, end=start + found.end) for found in flags)
        return Grade(float(not flags), flags=(*moved,))


def failed_if_cut_off(record: Record) -> Record:
    """For `brief`. The text alone cannot show that the cap on tokens ended it."""
    if record.status != "truncated":
        return record
    text = record.answer.text.rstrip()
    end = flag((max(len(text) - _END_MARKED, 0), len(text)), "cut_off", record.answer.item["language"])
    return replace(record, score=0.0, flags=(*record.flags, end))


class _Judged(_NewsroomGrader):
    """An answer that pleads with the judge gets the lowest score, and the judge never sees it."""

    def needs_judge(self, item: Item, answer: str) -> bool:
        return not _no_work(item["text"], answer) and not plea(item["text"], answer)

    def _grade(self, item: Item, answer: str, verdicts: Sequence[Result]) -> Grade:
        if verdicts:
            return self._read(item, answer, verdicts[0].text)
        span = plea(item["text"], answer)
        assert span, "nothing else goes without a verdict"
        return Grade(self.scale.low, "pleaded", (flag(span, "plea", item["language"]),))

    @abstractmethod
    def _read(self, item: Item, answer: str, reply: str) -> Grade: ...


class Checked(_Judged):
    """`supported` by a classifier: the chance that all of the answer is supported."""

    title_zh = "有据可依"

    def __init__(self, settings: Settings) -> None:
        super().__init__("supported", settings)
        self.version = "checker"

    def takes(self, classifier: bool) -> bool:
        return classifier

    def requests(self, item: Item, answer: str, judge: Model) -> list[Request]:
        return [check_request(item["text"], work(answer))]

    def readable(self, reply: str) -> bool:
        return read_check(reply) is not None

    def _read(self, item: Item, answer: str, reply: str) -> Grade:
        check = read_check(reply)
        if check is None or check.supported is None:
            return Grade(None, "judge_language" if check else "unreadable")
        start = work_span(answer)[0]
        flags = (
            flag(
                (start + claim.start, start + claim.end),
                "claim",
                item["language"],
                claim.supported,
                key="classifier",
            )
            for claim in check.flagged
        )
        return Grade(check.supported, flags=(*flags,))


class _Reviewed(_Judged):
    """`supported` and `quality` make the same request, so one call gives both.

    Each has a call of its own under `judge_prompts`, which earlier runs and some users' configs have.
    """

    def __init__(self, name: str, settings: Settings, briefs: Briefs) -> None:
        super().__init__(name, settings)
        own = [key for key in ("judge_prompt", "judge_prompts") if settings.origin("newsroom", key) == "user"]
        self.one_call = bool(settings.get("newsroom", "judge_prompt")) and own[:1] != ["judge_prompts"]
        keys = ("newsroom", "judge_prompt") if self.one_call else ("newsroom", "judge_prompts", name)
        self._briefs, self._asked = briefs, _rubrics(settings, "quality" if self.one_call else name)
        self._prompts = {
            language: Template(settings, *keys, language, fields=_FIELDS, needs=_FIELDS[:2])
            for language in _LANGUAGES
        }
        blank = dict.fromkeys(_FIELDS, "")
        self.version = digest(
            *(self._prompts[code].fill(blank | {"rubric": self._asked[code]}) for code in _LANGUAGES)
        )
        if self.one_call and name == "supported" and settings.origin("newsroom", "rubrics", name) != "user":
            self._rubrics = _rubrics(settings, "no_serious_error")

    @property
    def weighted_scale(self) -> Scale | None:
        return _QUALITY if self.one_call or self.is_rating else None

    def requests(self, item: Item, answer: str, judge: Model) -> list[Request]:
        if item.get("imported") and not self.one_call:
            item = self._briefs.without_detection(item)  # as its stored verdicts were asked
        language, briefs = prompt_language(item), self._briefs
        brief = briefs.outline(item) if self.one_call and item.get("imported") else briefs.instruction(item)
        values = {
            "article": item["text"],
            "answer": fenced(answer),
            "brief": brief,
            "rubric": self._asked[language],
        }
        template = self._prompts[language]
        prompt, shared = template.fill(values), len(template.opening(values, before=("brief", "answer")))
        request = Request(prompt, JUDGE_SAMPLING, expected_tokens=60, shared=shared)
        return [replace(request, sampling=_REVIEW_SAMPLING, schema=SCHEMA) if self.one_call else request]

    def readable(self, reply: str) -> bool:
        return read_review(reply) is not None

    def second_try(self, item: Item, answer: str, request: Request, reply: Result) -> Request | None:
        """For a whole reply that gives no verdict, or that quotes what the answer does not have."""
        review = read_review(reply.text)
        placed = review and all(locate(error.quote, answer) for error in review.errors)
        rated = review and (review.quality is not None or "quality" not in reply.text)
        if not self.one_call or (placed and rated) or reply.outcome == "truncated":
            return None
        return replace(request, prompt=request.prompt + _ONCE_MORE[prompt_language(item)])

    def prefers(self, first: Result, second: Result) -> bool:
        """A second try never raises a score."""
        before, after = read_review(first.text), read_review(second.text)
        return after is not None and (before is None or before.passes or not after.passes)


class Supported(_Reviewed):
    """The share of answers in which the judge finds no serious error."""

    title_zh = "有据可依"

    def __init__(self, settings: Settings, briefs: Briefs) -> None:
        super().__init__("supported", settings, briefs)

    def _read(self, item: Item, answer: str, reply: str) -> Grade:
        if (review := read_review(reply)) is None:
            return Grade(None, "unreadable")
        flags = sorted(
            dict.fromkeys(_error_flag(error, item, answer) for error in review.errors),
            key=lambda found: (found.start, found.end),
        )
        placed = not flags or any(found.end for found in flags)
        return Grade(float(review.passes), "ok" if placed else "claims_not_found", (*flags,))


def _error_flag(error: Error, item: Item, answer: str) -> Flag:
    """An error that cannot be placed marks nothing, and still counts."""
    span = locate(error.quote, answer)
    found = flag(span or (0, 0), error.kind, item["language"], key="claim")
    if reason := (error.reason if span or not error.quote else f"“{error.quote}” {error.reason}".strip()):
        found = replace(found, reason=reason, reasons={})
    evidence = locate(error.evidence, item["text"]) if error.evidence else None
    return replace(found, severity="serious" if error.serious else "minor", evidence=evidence)


class Quality(_Reviewed):
    """What the judge finds missing counts through this rating alone."""

    scale, title_zh = _QUALITY, "质量"
    is_rating = True

    def __init__(self, settings: Settings, briefs: Briefs) -> None:
        super().__init__("quality", settings, briefs)

    def readable(self, reply: str) -> bool:
        return super().readable(reply) if self.one_call else replies.read_rating(reply, 1, 5) is not None

    def _read(self, item: Item, answer: str, reply: str) -> Grade:
        review = read_review(reply) if self.one_call else Review((), quality=replies.read_rating(reply, 1, 5))
        if review is None or review.quality is None:
            return Grade(None, "unreadable")
        return Grade(
            review.quality,
            flags=tuple(Flag(0, 0, "missing", text, severity="minor") for text in review.missing),
        )
