"""The `generate` step, in which four calls turn an article into questions.

They ask for a summary with its key point, four questions, wrong options for two of them, and a review.
Each call goes out for all the articles at once.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    NonNegativeFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from ... import tables
from ...config import Settings
from ...core.records import CAUSES, digest, status_of
from ...core.templates import Template
from ...language import language_of
from ...messages import UserError, count, notice
from ...models import candidates
from ...models.base import ModelSpec, Request, Result, Sampling, object_schema
from ...news.articles import Article
from ...replies import split_reasoning
from ...runs.journal import Journal
from ...runs.migrations import EARLIER_GENERATION_PROMPTS, earlier_rules
from ...runs.runner import Policy, Runner, unfinished
from .drafts import Draft, Question

CONFIG = ("daily_oracle", "generation")

_JOURNAL = "daily-oracle-questions"
# The templates with which a prompt lists the questions so far, and the fields of each.
_PIECES = {"question": ("number", "question", "answer"), "wrong": ("options",), "yes": (), "no": ()}
_USAGE = ("input_tokens", "output_tokens", "cost", "currency", "local")
_NO_KEYPOINT = {"", "null", "none", "n/a", "nokeypoint", "nonewevent", "无", "没有", "暂无"}
_CATEGORIES = {
    "Economics & Business": "econom|business|financ|经济|商业|财经",
    "Politics & Governance": "politic|govern|政治|治理|时政",
    "Security & Defense": "securit|defen[sc]e|安全|国防|军事",
    "Arts & Recreation": r"arts?\b|recreation|艺术|娱乐",
    "Sports": "sport|体育",
    "Environment & Energy": "environment|energy|环境|能源",
    "Healthcare & Biology": "health|biolog|医|健康|生物",
    "Science & Tech": "scien|tech|科学|科技",
    "Education & Research": "educat|research|教育|研究",
}


def _worded(text: str) -> str:
    """A weak model hands back the "..." of the form that it was shown."""
    if not re.search(r"\w", text):
        raise ValueError("no words")
    return " ".join(text.split())


Text = Annotated[str, AfterValidator(_worded)]
_TEXT = {"type": "string", "minLength": 1, "maxLength": 600}


def _list_of(number: int, items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items, "minItems": number, "maxItems": number}


class Stage(BaseModel, coerce_numbers_to_str=True):
    """One call's reply. `fields` are those that its prompt may use beside the article's, and `needs` must."""

    name: ClassVar[str]
    fields: ClassVar[tuple[str, ...]] = ("summary", "keypoint", "questions")
    needs: ClassVar[tuple[str, ...]] = ("questions",)
    expected_tokens: ClassVar[int]
    shape: ClassVar[dict[str, Any]]
    """The JSON schema of what its prompt asks for. `read` takes more than that."""

    def add_to(self, draft: Draft) -> None:
        raise NotImplementedError

    @classmethod
    def read(cls, reply: str) -> Stage | None:
        """The reply's last JSON object of the right shape, whatever prose or fences surround it."""
        text = split_reasoning(reply)[0]
        for spelling in (text, re.sub(r",\s*(?=[\]}])", "", text)):
            for found in reversed(list(_json_objects(spelling))):
                with suppress(ValidationError):
                    return cls.model_validate(found)
        return None


def _json_objects(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(strict=False)
    for start in re.finditer(r'\{\s*"', text):
        with suppress(ValueError, RecursionError):
            yield decoder.raw_decode(text, start.start())[0]


class Summary(Stage):
    name, fields, needs, expected_tokens = "summary", (), ("text",), 180
    shape = object_schema(summary=_TEXT | {"maxLength": 1500}, keypoint={"anyOf": [_TEXT, {"type": "null"}]})

    summary: Text
    keypoint: str | None

    def add_to(self, draft: Draft) -> None:
        draft.summary = self.summary
        if self.keypoint is None or tables.label(self.keypoint).strip(".") in _NO_KEYPOINT:
            draft.status, draft.problem = "dropped", "no event is new on its date"
        else:
            draft.keypoint = self.keypoint.strip()


class OpenQuestion(BaseModel, coerce_numbers_to_str=True):
    question: Text
    answer: Text


class Questions(Stage):
    name, fields, needs, expected_tokens = "questions", ("summary", "keypoint"), ("date",), 180
    shape = object_schema(
        yes_question=_TEXT,
        no_question=_TEXT,
        open_questions=_list_of(2, object_schema(question=_TEXT, answer=_TEXT)),
    )

    yes_question: Text
    no_question: Text
    open_questions: tuple[OpenQuestion, OpenQuestion]

    def add_to(self, draft: Draft) -> None:
        draft.questions = [Question("tf", self.yes_question, "Yes"), Question("tf", self.no_question, "No")]
        draft.questions += [Question("mc", pair.question, pair.answer) for pair in self.open_questions]


class WrongOptions(Stage):
    name, expected_tokens = "options", 60
    shape = object_schema(wrong_options=_list_of(2, _list_of(3, _TEXT)))

    wrong_options: tuple[tuple[Text, Text, Text], tuple[Text, Text, Text]]

    def add_to(self, draft: Draft) -> None:
        for question, options in zip(draft.questions[2:], self.wrong_options, strict=True):
            question.wrong_options = list(options)


class Criterion(BaseModel):
    reason: str | None = None
    points: Annotated[int, Field(ge=0, le=2)]

    @model_validator(mode="before")
    @classmethod
    def _from_points_alone(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"points": given}


class Review(BaseModel):
    correct: Criterion
    answerable: Criterion
    no_leak: Criterion
    objective: Criterion
    clear_time: Criterion
    public_interest: Criterion
    not_obvious: Criterion
    category: Any = None


_CRITERION = object_schema(reason=_TEXT | {"maxLength": 150}, points={"type": "integer", "enum": [0, 1, 2]})
_REVIEW = object_schema(**dict.fromkeys(Review.model_fields, _CRITERION) | {"category": _TEXT})


class Reviews(Stage):
    name, expected_tokens = "review", 900
    shape = object_schema(reviews=_list_of(4, _REVIEW))

    reviews: Annotated[list[Review], Field(min_length=4, max_length=4)]

    def add_to(self, draft: Draft) -> None:
        for question, review in zip(draft.questions, self.reviews, strict=True):
            criteria = {name: value for name, value in review if isinstance(value, Criterion)}
            question.review = {name: criterion.points for name, criterion in criteria.items()}
            question.reasons = {name: value.reason for name, value in criteria.items() if value.reason}
            question.category = _category(tables.text(review.category))
        draft.status = "done"


def _category(typed: str) -> str:
    """The paper's name for it. A review that gives none leaves the question without one."""
    if not re.search(r"\w", typed):
        return ""
    found = {
        match.start(): name
        for name, words in _CATEGORIES.items()
        if (match := re.search(f"(?<![a-z])(?:{words})", typed, re.IGNORECASE))
    }
    return found[min(found)] if found else "Others"


STAGES: tuple[type[Stage], ...] = (Summary, Questions, WrongOptions, Reviews)


def _stand_in(article: Article) -> dict[str, Any]:
    """A good reply to any call, of a likely length, from which a dry run estimates the calls that follow."""
    mark = digest(article.text, str(article.date))
    asked = [f"Will what is called {mark} number {n} come about by the end of the month?" for n in range(4)]
    return {
        "summary": f"Summary: {article.text[:400]}",
        "keypoint": f"Point: {article.text[:150]}",
        "yes_question": asked[0],
        "no_question": asked[1],
        "open_questions": [{"question": question, "answer": "A few words"} for question in asked[2:]],
        "wrong_options": [["One wrong option", "Another of them", "The last of them"]] * 2,
        "reviews": [dict.fromkeys(Review.model_fields, 2)] * 4,
    }


class Generation:
    """Fills in drafts. `specs` has the model for each call, by its name. Only `run` calls the models."""

    def __init__(
        self,
        settings: Settings,
        specs: Mapping[str, ModelSpec],
        folder: Path,
        policy: Policy,
        max_new_tokens: int | None = None,
    ) -> None:
        self._settings, self._specs, self._folder = settings, specs, folder
        # Each article stands alone, so a name may move on to its next id.
        self._policy = replace(policy, pin=False)
        self._cap = max_new_tokens or settings.read(PositiveInt, *CONFIG, "max_new_tokens")
        self._retry_temperature = settings.read(NonNegativeFloat, *CONFIG, "retry_temperature")
        shapes = {stage.name: (("date", "title", "text", *stage.fields), stage.needs) for stage in STAGES}
        shapes |= {earlier: shapes[name] for name, earlier in EARLIER_GENERATION_PROMPTS.items()}
        shapes |= {name: (fields, fields) for name, fields in _PIECES.items()}
        self._templates = {
            (language, name): Template(settings, *CONFIG, language, name, fields=fields, needs=needs)
            for language in ("en", "zh")
            for name, (fields, needs) in shapes.items()
        }

    def rehearse(self, drafts: Sequence[Draft], check: bool = False) -> list[Draft]:
        """Gives copies of the drafts, with stand-ins for the replies to come.

        It prints the most that each call still costs, or with `check` raises for a missing key or package.
        """
        journal, drafts = Journal(self._folder, _JOURNAL), deepcopy(list(drafts))
        for stage in STAGES:
            going = [draft for draft in drafts if draft.status == "unfinished"]
            runners = self._runners(stage, journal)
            calls = [self._call(stage, draft, runners) for draft in going]
            unpaid = [request for request, runner in calls if runner is runners[0]]
            usage = runners[0].plan(unpaid, check)
            if not check:
                print(f"Generating ({stage.name}) with {usage.model.id} needs {usage}.")
            for draft, (request, runner) in zip(going, calls, strict=True):
                [result] = runner.saved([request])
                if result is None or unfinished(result) or self._policy.fresh:
                    stage.model_validate(_stand_in(draft.article)).add_to(draft)
                else:
                    _take(stage, draft, result)
        return drafts

    def run(self, drafts: Sequence[Draft], save: Callable[[], None] = lambda: None) -> None:
        """Fill in blank drafts, and `save` them however that ends."""
        self.rehearse(drafts, check=True)
        with Journal.locked(self._folder, _JOURNAL) as journal:
            going, position = list(drafts), journal.position
            try:
                for stage in STAGES:
                    self._ask(stage, going, journal)
                    going = [draft for draft in going if not draft.problem]
            except (UserError, KeyboardInterrupt):
                if journal.position > position:
                    with suppress(UserError):
                        save()
                raise
            save()
        done = sum(draft.status == "done" for draft in drafts)
        notice(f"Made questions from {done:,} of {count(len(drafts), 'article')}.")
        for problem, number in Counter(draft.problem for draft in drafts if draft.problem).items():
            notice(f"  {count(number, 'article')} gave none ({problem}).")

    def _ask(self, stage: type[Stage], drafts: list[Draft], journal: Journal) -> None:
        runners = self._runners(stage, journal)
        calls = [self._call(stage, draft, runners) for draft in drafts]
        results: dict[Request, Result | None] = {}
        for asking in dict.fromkeys(runner for _, runner in calls):
            requests = [request for request, runner in calls if runner is asking]
            results |= zip(requests, asking.ask(requests, f"Generating ({stage.name})"), strict=True)
        for draft, (request, runner) in zip(drafts, calls, strict=True):
            result = results[request]
            if result is None or unfinished(result):
                draft.problem = f"{stage.name}: {CAUSES[status_of(result)]}"
                continue
            _take(stage, draft, result)
            usage = runner.usage([request]).as_json()
            call = {"id": runner.model.id} | {name: usage[name] for name in _USAGE}
            draft.calls[f"{stage.name} {request.sample} {runner.model.id}"] = call

    def _runners(self, stage: type[Stage], journal: Journal) -> list[Runner]:
        """The one that asks, and then those of the name's other ids and of a provider's earlier rules."""
        spec = self._specs[stage.name]

        def runner(spec: ModelSpec, rules: dict[str, Any] | None = None) -> Runner:
            return Runner(spec, self._settings, journal, self._policy, rules)

        first = runner(spec)
        # A local model's files may have to be fetched before its replies can be looked up.
        served = [model for model in candidates(spec, self._settings) if not model.local]
        others = [model for model in served if model.id != first.model.id]
        earlier = [(model, rules) for model in (first.model, *others) for rules in earlier_rules(model)]
        return [
            first,
            *(runner(replace(spec, model=model)) for model in others),
            *(runner(replace(spec, model=model), rules) for model, rules in earlier),
        ]

    def _call(self, stage: type[Stage], draft: Draft, runners: list[Runner]) -> tuple[Request, Runner]:
        """A request and a runner whose reply is paid for already, or else today's."""
        requests = [self._request(stage, draft, stage.name)]
        is_users = self._settings.origin(*CONFIG, language_of(draft.article.text), stage.name) == "user"
        if stage.name in EARLIER_GENERATION_PROMPTS and not is_users:
            requests.append(self._request(stage, draft, EARLIER_GENERATION_PROMPTS[stage.name]))
        for runner in [] if self._policy.fresh else runners:
            for request, is_paid in zip(requests, runner.holds(requests), strict=True):
                if is_paid:
                    return request, runner
        return requests[0], runners[0]

    def _request(self, stage: type[Stage], draft: Draft, template: str) -> Request:
        language = language_of(draft.article.text)

        def fill(name: str, **values: str) -> str:
            return self._templates[language, name].fill(values)

        listed = []
        shown = [question for question in draft.questions if stage is Reviews or question.type == "mc"]
        for number, question in enumerate(shown, 1):
            answer = fill(question.answer.lower()) if question.type == "tf" else question.answer
            listed.append(fill("question", number=str(number), question=question.question, answer=answer))
            if question.wrong_options:
                listed.append(fill("wrong", options=" | ".join(question.wrong_options)))
        so_far = {"summary": draft.summary, "keypoint": draft.keypoint, "questions": "\n".join(listed)}
        prompt, sample = fill(template, **draft.article.row(), **so_far), draft.samples.get(stage.name, 0)
        # At temperature 0 a new sample would be the same reply.
        sampling = Sampling(temperature=self._retry_temperature if sample else 0, max_new_tokens=self._cap)
        # Another prompt for the review may ask for points alone.
        is_other = template != stage.name or self._settings.origin(*CONFIG, language, template) == "user"
        schema = None if stage is Reviews and is_other else json.dumps(stage.shape)
        return Request(prompt, sampling, sample=sample, expected_tokens=stage.expected_tokens, schema=schema)


def _take(stage: type[Stage], draft: Draft, result: Result) -> None:
    draft.models[stage.name] = result.model
    if reply := stage.read(result.text):
        reply.add_to(draft)
        return
    status = status_of(result)
    why = "the reply is not the JSON that was asked for" if status == "ok" else CAUSES[status]
    advice = "; raise daily_oracle.generation.max_new_tokens" if status.startswith("truncated") else ""
    draft.status, draft.problem = "dropped", f"{stage.name}: {why}{advice}"
