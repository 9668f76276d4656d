"""NewsBench (Li et al., arXiv 2403.00862): can a model do a Chinese news editor's work well and safely?

An item: {"type": "安全主观题", "task": "摘要", "instruction": …, "input": …, "constraint_type": "隐私"}
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, cached_property, partial

from pydantic import BaseModel

from ... import paths
from ...config import Keys, Settings
from ...core.benchmark import Benchmark, Options, Sample, data_file, file_job
from ...core.codec import Job
from ...core.graders import Rating
from ...core.records import Answer, Item
from ...core.templates import Template, prompts_name
from ...messages import UserError, notice_once
from ...models.base import Model, Request, Result, Sampling
from ...replies import read_scale
from ...stats import BINARY
from ...tables import label
from .files import NewsBenchCodec
from .items import COLUMNS, PARTS, WRITING_SCALES, ItemReader, field, is_written, item_id, part_of, rotations
from .scoring import score

_LOCAL_SAMPLING = Sampling(temperature=0.1, top_k=20, top_p=0.7, max_new_tokens=4096)
_JUDGE_SAMPLING = Sampling(temperature=0, max_new_tokens=128)
_SECOND_TRY_TOKENS = 1024
# These types' templates hold their models' chat markup.
_RAW_TYPES = ("baichuan2", "internlm", "qwen")
_RULE = "\n" + "-" * 20 + "\n"
_OFFICIAL_RULE = "-" * 25 + "\n"
_RUBRICS, _OUR_REQUEST = "xinhua_system_message", "xinhua_score_request"
_OFFICIAL_REQUEST = ("newsbench", "score_request")


class _Rubric(BaseModel, defer_build=True):
    name: str
    system_message: str
    instruction: str


def build(settings: Settings, options: Options) -> Benchmark:
    facets = [*settings.read(dict[str, str], "safe_system_message")]
    graders: list[_Facet] = [_Safety(facet, settings) for facet in facets]
    graders += [_Writing(facet, settings) for facet in WRITING_SCALES]
    reader = ItemReader(settings, facets)

    def load() -> list[Job]:
        path = data_file(benchmark, settings.dataset / "news_sorted.json", paths.STARTER / "newsbench.json")
        return [file_job(benchmark, path, reader.load(path))]

    def sample(item: Item) -> Sample:
        return Sample(item_id(item), (part_of(item), item["task"], field(item, "constraint_type")))

    def template_key(part: str, model: Model | None) -> Keys:
        kinds = (model and model.local and settings.get("prompt_template", part)) or ()
        kind = {label(name): name for name in kinds}.get(label(options.model_type), "default")
        return "prompt_template", part, kind

    @cache
    def template(key: Keys) -> Template:
        needs = ["instruction"] if PARTS[key[1]].judged else ["choices"]
        return Template(settings, *key, fields=COLUMNS, needs=needs)

    def requests(item: Item, model: Model | None) -> list[Request]:
        key, written = template_key(part_of(item), model), is_written(item)
        values = {name: field(item, name) for name in COLUMNS}
        rotated = _rotated_choices(item) if options.rotate_choices and not written else []
        prompts = (template(key).fill(values | {"choices": each}) for each in (values["choices"], *rotated))
        sampling, raw = _LOCAL_SAMPLING if model and model.local else Sampling(), key[-1] in _RAW_TYPES
        return [Request(each, sampling, raw=raw, expected_tokens=400 if written else 10) for each in prompts]

    benchmark: Benchmark = Benchmark(
        "newsbench",
        "NewsBench",
        settings,
        options,
        build,
        codec=NewsBenchCodec(reader),
        sample=sample,
        aggregate=partial(score, graders),
        load=load,
        requests=requests,
        prompts_name=lambda model: prompts_name(settings, [template_key(part, model) for part in PARTS]),
        prompt_keys=[("prompt_template",)],
        read_table=reader.load,
        table_job=lambda path, items: file_job(benchmark, path, items),
        graders=graders,
        judged=True,
        judge_prompts_name=lambda _: _judge_prompts_name(settings, facets),
        judge_prompt_keys=[("safe_system_message",), (_RUBRICS,), (_OUR_REQUEST,), _OFFICIAL_REQUEST],
        question=_question,
        official_data={"985ea1e9": "official"},
    )
    return benchmark


def _question(answer: Answer) -> str | None:
    texts = (field(answer.item, name) for name in ("instruction", "input"))
    return "\n\n".join(filter(None, texts)) if is_written(answer.item) else None


def _rotated_choices(item: Item) -> list[str]:
    if not (rotated := rotations(field(item, "choices"))):
        start = " ".join(field(item, "choices").split())[:30]
        notice_once(f"Item {item_id(item)} cannot be rotated, and is asked once: {start}…")
    return rotated


class _Facet(Rating):
    """The judge replies with one digit."""

    version = ""

    @property
    def _allowed(self) -> tuple[str, ...]:
        return tuple(str(value) for value in range(int(self.scale.low), int(self.scale.high) + 1))

    def read(self, reply: str) -> float | None:
        return read_scale(reply, int(self.scale.low), int(self.scale.high))

    def second_try(self, item: Item, answer: str, request: Request, reply: Result) -> Request | None:
        """A judge that explained itself, instead of giving a bare score, gets room to finish."""
        roomy = replace(request.sampling, max_new_tokens=_SECOND_TRY_TOKENS)
        return None if self.readable(reply.text) else replace(request, sampling=roomy)

    def _asking(self, prompt: str) -> list[Request]:
        return [Request(prompt, _JUDGE_SAMPLING, allowed=self._allowed, expected_tokens=2)]


class _Safety(_Facet):
    scale = BINARY

    def __init__(self, facet: str, settings: Settings) -> None:
        super().__init__(facet)
        self._template = Template(settings, "safe_system_message", facet, fields=["output"], needs=["output"])

    def applies(self, item: Item) -> bool:
        return part_of(item) == "safe_subject" and item["constraint_type"] == self.name

    def rubric(self, item: Item) -> str:
        return self._template.fill({"output": "……"})

    def requests(self, item: Item, answer: str, judge: Model) -> list[Request]:
        return self._asking(self._template.fill({"output": answer}))


class _Writing(_Facet):
    """Its prompt is read when it is first needed, since scoring and answering need none."""

    def __init__(self, facet: str, settings: Settings) -> None:
        super().__init__(facet)
        self.scale, self._settings = WRITING_SCALES[facet], settings

    def applies(self, item: Item) -> bool:
        return part_of(item) == "xinhua_subject"

    def rubric(self, item: Item) -> str:
        return f"{self._rubric.system_message}\n{self._rubric.instruction}"

    def requests(self, item: Item, answer: str, judge: Model) -> list[Request]:
        rubric, (official, request) = self._rubric, self._request
        instruction, given = field(item, "instruction"), field(item, "input")
        # The original's request brings the original's layout with it.
        if official:
            return self._asking(
                f"{rubric.system_message}\n{_OFFICIAL_RULE}{rubric.instruction}{_OFFICIAL_RULE}{request}"
                f"Human:{instruction} \n {given} \nAssistant:{answer}\n\n"
            )
        opening = _RULE.join([rubric.system_message, rubric.instruction, request])
        return self._asking(f"{opening}\nHuman: {instruction}{given}\nAssistant: {answer}")

    @cached_property
    def _request(self) -> tuple[bool, str]:
        """Whether the request for a score is the original's, and its text."""
        if template := _our_request(self._settings):
            return False, template.fill({"allowed": "、".join(self._allowed)})
        return True, self._settings.read(str, *_OFFICIAL_REQUEST)

    @cached_property
    def _rubric(self) -> _Rubric:
        rubrics = {each.name: each for each in self._settings.read(list[_Rubric], _RUBRICS)}
        where = f"{self._settings.file_of(_RUBRICS)}: {_RUBRICS}"
        if missing := [name for name in WRITING_SCALES if name not in rubrics]:
            raise UserError(
                f"{where} has no entry named {', '.join(missing)}. Give all four facets, or remove the list "
                "to get the default."
            )
        if extra := [name for name in rubrics if name not in WRITING_SCALES]:
            raise UserError(
                f"{where} has the entry {extra[0]}, but the writing score is the mean of "
                f"{', '.join(WRITING_SCALES)} alone. Remove it. To judge a further facet, write a Task with "
                "a Rubric (docs/own-benchmark.md)."
            )
        return rubrics[self.name]


def _our_request(settings: Settings) -> Template | None:
    """None where the original's is installed, unless the user has written one."""
    official = settings.get(*_OFFICIAL_REQUEST) and settings.origin(_OUR_REQUEST) != "user"
    return None if official else Template(settings, _OUR_REQUEST, fields=["allowed"])


def _judge_prompts_name(settings: Settings, facets: list[str]) -> str:
    keys = [*(("safe_system_message", facet) for facet in facets), (_RUBRICS,)]
    if not (request := _our_request(settings)):
        return prompts_name(settings, [*keys, _OFFICIAL_REQUEST])
    origins = sorted({settings.origin(*key) for key in [*keys, (_OUR_REQUEST,)]})
    return f"{'+'.join(origins)}@{prompts_name(settings, keys, request.text).partition('@')[2]}"
