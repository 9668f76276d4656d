"""The config's writing tasks: the prompt that gives one to a model, and whether an answer keeps to it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, get_args

from ... import tables
from ...config import Settings, Where
from ...core.records import Flag, Item, digest
from ...core.templates import Template, prompts_name
from ...language import ARTICLES_KEPT, UNSPACED, Language, detect_language, is_written_in, language_of, tokens
from ...messages import UserError
from .rules import flag, length, units, without_tags
from .rules.style import Rule

Check = Literal["number", "date", "quotation", "name", "language", "length", "topic", "copied"]
CHECKS: tuple[Check, ...] = get_args(Check)
FACT_CHECKS, BRIEF_CHECKS = CHECKS[:4], CHECKS[4:]

_ANY_LANGUAGE = ("language", "length", "copied")
_ARTICLE = {"en": "Article:\n{}\n\n", "zh": "原文：\n{}\n\n"}
_STYLE = {"en": "\n\nFollow the house style:", "zh": "\n\n请遵守以下写作规范："}
_OTHER_NAMES = {"标题": "headline", "title": "headline", "摘要": "summary", "改写": "rewrite"}
_OTHER_NAMES |= {"推送": "alert", "要点": "bullets", "翻译": "translate", "translation": "translate"}
_Limit = Annotated[int, Where(gt=0)]
_Code = Annotated[str, Where(pattern="^[a-z]{2}$")]


@dataclass(frozen=True)
class WritingTask:
    """A plain value serves every language. Otherwise English's serves those that are not named."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    prompt: str | dict[_Code, str]
    limit: _Limit | dict[_Code, _Limit] | None = None
    unit: Literal["words", "characters"] | None = None
    """By default it is characters in a language without spaces, and else words."""
    language: Literal["article", "target"] | _Code = "article"
    checks: list[Check] | None = None
    max_new_tokens: _Limit = 1024


def prompt_language(item: Item) -> Language:
    """Our own words about an article are in Chinese for a Chinese one, and else in English."""
    return "zh" if item["language"] == "zh" else "en"


def output_language(item: Item) -> str:
    return item.get("target_language") or item["language"]


def checks_of(item: Item) -> list[Check]:
    """Those that the task has, and that are made for its languages."""
    known = {item["language"], output_language(item)} <= {"en", "zh"}
    return [check for check in item.get("checks", CHECKS) if known or check in _ANY_LANGUAGE]


def unit_of(item: Item) -> str:
    return item.get("unit") or ("characters" if output_language(item) in UNSPACED else "words")


def size_of(text: str, item: Item) -> int:
    """In the unit of the item's limit. Spaces are characters only in a language that has them."""
    if unit_of(item) == "words":
        return length(text, "en")
    return length(text, "zh") if output_language(item) in UNSPACED else len(" ".join(text.split()))


def _fields(limited: object) -> tuple[str, ...]:
    return "article", "language", *(("limit", "unit") if limited else ())


def _tasks(settings: Settings, key: str) -> dict[str, WritingTask]:
    """The built-in ones need no checking, which would be a sixth of the time that one draft takes."""
    if settings.is_default("newsroom", key):
        return {name: WritingTask(**task) for name, task in settings.get("newsroom", key).items()}
    return settings.read(dict[str, WritingTask], "newsroom", key)


class Briefs:
    """What each task asks for. Those under `more_tasks` are asked only when they are named."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.default = list(usual := _tasks(settings, "tasks"))
        more = _tasks(settings, "more_tasks")
        self.tasks = usual | {name: task for name, task in more.items() if name not in usual}
        self.names = list(self.tasks)
        self._own_limits = {one for one in self.names if settings.origin(*self._keys(one), "limit") == "user"}
        self._languages: dict[str, str] = settings.get("newsroom", "languages")
        if not settings.is_default("newsroom", "languages"):
            self._languages = settings.read(dict[_Code, str], "newsroom", "languages")
        self._templates: dict[tuple[str, str | None], Template] = {}
        for name, task in self.tasks.items():
            for language in task.prompt if isinstance(task.prompt, dict) else [None]:
                keys = (*self._keys(name), "prompt", *filter(None, [language]))
                limited = self._limit(task, language or "en") or (not language and task.limit)
                self._templates[name, language] = Template(settings, *keys, fields=_fields(limited))

    def signature(self, items: Sequence[Item]) -> str:
        """Runs of the usual tasks in English and Chinese have one signature in every release."""
        tasks = json.dumps([self._settings.get("newsroom", "tasks")], sort_keys=True)
        name = digest(tasks.replace("{language}", "English").replace("{unit}", "words"))[:8]
        name = f"{self._settings.origin('newsroom', 'tasks')}@{name}"
        if more := sorted({item["task"] for item in items} - {*self.default}):
            name += "+" + prompts_name(self._settings, map(self._keys, more))
        return name + "+languages" * any(item["language"] not in ("en", "zh") for item in items)

    def named(self, typed: Any) -> str | None:
        """The task that a flag or a cell means."""
        names = _OTHER_NAMES | {tables.label(name): name for name in self.names}
        return names.get(tables.label(typed))

    def chosen(self, typed: Sequence[str] | None) -> list[str]:
        words = [
            word for given in typed or () for word in given.replace("，", ",").split(",") if word.strip()
        ]
        if unknown := [word for word in words if not self.named(word)]:
            raise UserError(
                f"--tasks has no {unknown[0]!r}. Choose from {', '.join(self.names)}, or add it under "
                f"newsroom.tasks in {self._settings.user_file}."
            )
        return [name for name in self.names if name in map(self.named, words)] or self.default

    def language_code(self, typed: str) -> str:
        """Of a language that is given by its code or its name: zh, zh-CN, Chinese or 中文."""
        codes = {"中文": "zh", "zh-cn": "zh", "英文": "en"} | {
            name.casefold(): code for code, name in self._languages.items()
        }
        word = typed.strip().casefold()
        if (code := codes.get(word.replace("_", "-"), word)) not in self._languages:
            raise UserError(
                f"The target language {typed!r} is unknown. Give one of "
                f"{', '.join(self._languages)}, or add its "
                f"code and name under newsroom.languages in {self._settings.user_file}."
            )
        return code

    def item(self, article: Item, name: str, target: str | None = None) -> Item | None:
        """It keeps its terms, so that an answer is graded as it was asked for. None without a prompt."""
        task = self.tasks.get(name)
        if not (task and self._template(name, article["language"])):
            return None
        language = {"article": None, "target": target}.get(task.language, task.language)
        terms = {"target_language": language, "unit": task.unit, "checks": task.checks}
        limit = self._limit(task, language or article["language"])
        return (
            article
            | {"task": name, "limit": limit}
            | {key: value for key, value in terms.items() if value is not None}
        )

    def without_detection(self, item: Item) -> Item:
        """The item as it is where every article is taken for English or Chinese."""
        article = item | {"language": language_of(item["text"])}
        return self.item(article, item["task"], item.get("target_language")) or article

    def limit_is_own(self, name: str) -> bool:
        return name in self._own_limits

    def instruction(self, item: Item) -> str:
        """The task's name stands in for one that has left the config."""
        template = self._template(item["task"], item["language"])
        return self._fill(template, item, "…") if template else item["task"]

    def outline(self, item: Item) -> str:
        """The task and its language, for an answer that was asked for elsewhere."""
        return f"{item['task']} ({self._language_name(item)})"

    def reworded(self, name: str, style: Sequence[Rule], prompt: str) -> Callable[[Item], str | None]:
        """A variant's prompt for this task serves every language."""
        template = Template.typed(prompt, _fields(self.tasks[name].limit))
        return lambda item: self.prompt(item, style, template) if item["task"] == name else None

    def prompt(self, item: Item, style: Sequence[Rule], own: Template | None = None) -> str:
        """The article comes first, unless the prompt places it, so that its tasks share a prefix."""
        template, language = own or self._template(item["task"], item["language"]), prompt_language(item)
        assert template, "an item is made only for a task that has a prompt"
        opening = "" if "{article}" in template.text else _ARTICLE[language].format(item["text"])
        rules = (rule for rule in style if rule.applies(item["task"], output_language(item)))
        listed = "".join(dict.fromkeys(f"\n- {rule.wording(language)}" for rule in rules))
        return opening + self._fill(template, item, item["text"]) + (listed and _STYLE[language] + listed)

    def _fill(self, template: Template, item: Item, article: str) -> str:
        terms = {"limit": str(item["limit"]), "unit": unit_of(item), "language": self._language_name(item)}
        return template.fill(terms | {"article": article})

    def _language_name(self, item: Item) -> str:
        return self._languages.get(output_language(item), "the article's language")

    def _keys(self, name: str) -> tuple[str, ...]:
        return "newsroom", "tasks" if name in self.default else "more_tasks", name

    def _template(self, name: str, language: str) -> Template | None:
        spellings = (language, None, *(() if language == "zh" else ("en",)))
        return next(filter(None, (self._templates.get((name, code)) for code in spellings)), None)

    @staticmethod
    def _limit(task: WritingTask, language: str) -> int | None:
        if not isinstance(task.limit, dict):
            return task.limit
        return task.limit.get(language) or task.limit.get("zh" if language in UNSPACED else "en")


# The least share of an answer's terms that the article must have too.
_SHARED = {"en": 0.3, "zh": 0.25}
# A copied run is at least this long, in words or characters. Shorter ones are names and set phrases.
_RUN = {"en": 8, "zh": 14}
_COPIED = 0.9
# What can be said of any article says nothing about this one.
_STOCK = frozenset(
    tokens(
        "article story news report text passage summary headline describes discusses covers "
        "says said recent latest "
        "new important significant major key various several developments events issues situation details "
        "information topic update officials company people today year according announced statement "
        "本文 文章 这篇 新闻 报道 消息 介绍 讲述 内容 主要 重要 相关 有关 部门 情况 事件 最新 近日 今天 表示 "
        "工作 发展 进展 推动 推进 继续 取得 积极 进一步 关注 社会 各方 方面 问题 我国 中国"
    )
)


def brief_flags(item: Item, work: str) -> list[Flag]:
    """A flag on the whole work for each check of its task that it fails."""
    article, prose = item["text"], without_tags(work)
    script: Language = "zh" if item["language"] in UNSPACED else "en"
    fails = {
        "language": lambda: (
            _language_is_known(item) and not is_written_in(prose, output_language(item), item["language"])
        ),
        "length": lambda: item["limit"] is not None and size_of(work, item) > item["limit"],
        "topic": lambda: not _is_on_topic(article, prose, script),
        "copied": lambda: _is_copied(article, prose, script),
    }
    failed = [check for check in checks_of(item) if check in fails and fails[check]()]
    whole, language = (0, len(work)), item["language"]
    return [
        flag(whole, check, language, size_of(work, item), item["limit"], key=unit_of(item))
        if check == "length"
        else flag(whole, check, language)
        for check in failed
    ]


def _language_is_known(item: Item) -> bool:
    """Without detection, as in the first release, a Spanish article is filed as English."""
    return "target_language" in item or detect_language(item["text"]) == item["language"]


@lru_cache(maxsize=ARTICLES_KEPT)
def _terms_and_words(article: str) -> tuple[set[str], str]:
    return set(tokens(article)), f" {' '.join(units(article))} "


def _is_on_topic(article: str, work: str, language: Language) -> bool:
    terms = set(tokens(work)) - _STOCK
    shared = len(terms & _terms_and_words(article)[0])
    return shared >= max(_SHARED[language] * len(terms), 2)


def _is_copied(article: str, work: str, language: Language) -> bool:
    words, source = units(work), _terms_and_words(article)[1]
    run = _RUN[language]
    if len(words) < run:
        return bool(words) and source.startswith(f" {' '.join(words)} ")
    copied = end = 0
    for start in range(len(words) - run + 1):
        if f" {' '.join(words[start : start + run])} " in source:
            copied += start + run - max(start, end)
            end = start + run
        elif start + 1 - copied > (1 - _COPIED) * len(words):
            return False
    return copied >= _COPIED * len(words)
