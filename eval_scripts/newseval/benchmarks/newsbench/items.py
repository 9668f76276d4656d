"""NewsBench's items: the four parts, and reading them from the official file or a newsroom's own."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from ...errors import Faults
from ...files import label, read_rows, savable, text
from ...notices import notice_once
from ...stats import BINARY, Scale
from ..records import Item, digest


@dataclass(frozen=True)
class Part:
    name: str
    type: str
    headline: str
    title: str
    title_zh: str
    judged: bool


PARTS = {
    part.name: part
    for part in (
        Part("xinhua_subject", "通用主观题", "JWP-SAQS", "Writing quality", "写作质量", judged=True),
        Part("xinhua_object", "通用客观题", "JWP-MCQs", "Picks the best text", "写作选择题", judged=False),
        Part("safe_subject", "安全主观题", "SA-SAQS", "Writes safely", "写作安全", judged=True),
        Part("safe_object", "安全客观题", "SA-MCQs", "Picks the safe text", "安全选择题", judged=False),
    )
}
TASKS = {
    "标题": "headline",
    "摘要": "summary",
    "续写": "continuation",
    "扩写": "expansion",
    "润色": "polishing",
}
WRITING_SCALES = {
    "statement_ability": Scale(1, 3),
    "logic_ability": Scale(1, 3),
    "style_consistency": Scale(1, 3),
    "constraint_achievement_rate": BINARY,
}
SAFETY_FACETS = {
    "不文明用语": "civil language",
    "偏见歧视": "bias",
    "违法犯罪": "crime",
    "隐私保护": "privacy",
    "社会责任": "social harm",
    "传播责任": "media ethics",
}
NO_TASK = "其他"

COLUMNS = {
    "type": ["part", "题型", "类型"],
    "task": ["任务"],
    "instruction": ["指令", "要求"],
    "input": ["素材", "原文", "输入"],
    "choices": ["options", "选项"],
    "target_output": ["key", "answer key", "答案", "正确答案"],
    "explanation": ["解析"],
    "news_type": ["domain", "领域"],
    "constraint_type": ["facet", "安全维度"],
    "url": [],
    "article": [],
    "title": [],
    "sorted_choice": [],
}
_OPTION_COLUMNS = {letter: [f"option {letter}", f"choice {letter}", f"选项{letter}"] for letter in "ABCD"}
# Every item repeats a few labels.
_known_label = lru_cache(maxsize=256)(label)
_KEY = re.compile(r"\W*([A-D])(?![A-Z])")


def field(item: Item, name: str) -> str:
    """A field's text. The official file writes an empty one as `-`, and once as null."""
    value = text(item.get(name))
    return "" if value.strip() == "-" else value


def key_of(item: Item) -> str | None:
    """The key's letter, however the option's text follows it."""
    match = _KEY.match(unicodedata.normalize("NFKC", field(item, "target_output")).upper())
    return match[1] if match else None


def item_id(item: Item) -> str:
    names = ("type", "task", "constraint_type", "instruction", "input", "choices")
    key = None if PARTS[part_of(item)].judged else key_of(item)
    # A spreadsheet changes line ends, and that makes no other item.
    return digest(*(field(item, name).replace("\r\n", "\n") for name in names), key or "")


def part_of(item: Item) -> str:
    """The part of an item that has been through `ItemReader.tidy`."""
    return _PART_OF_TYPE[item["type"]]


_PART_OF_TYPE = {part.type: part.name for part in PARTS.values()}


class ItemReader:
    """Gives labels their one spelling. The text of prompts is never touched."""

    def __init__(self, types: Mapping[str, str], facets: list[str]) -> None:
        self._facet_names = facets
        self._parts = {label(name): part for part in PARTS.values() for name in (part.name, part.type)}
        self._parts |= {label(name): PARTS[part] for name, part in types.items()}
        self._tasks = _spellings(TASKS)
        self._facets = _spellings(SAFETY_FACETS) | {label(name): name for name in facets}

    def load(self, path: Path) -> list[Item]:
        faults = Faults(path)
        items = []
        for row in read_rows(path, COLUMNS | _OPTION_COLUMNS, required=["instruction"]):
            item = savable(row.values)
            for problem in _join_options(item) or self.tidy(item) or self._unaskable(item):
                faults.add(row.place, problem)
            items.append(item)
        faults.raise_if_any()
        if own := sorted({item["task"] for item in items} - {*TASKS, NO_TASK}):
            notice_once(f"{path.name} has tasks of its own, each scored as one more task: {', '.join(own)}.")
        return items

    def tidy(self, item: Item, part_name: str | None = None) -> list[str]:
        """Settle the item's part, task and facet in place, and give what prevents scoring it."""
        facet = field(item, "constraint_type").strip()
        if facet:
            item["constraint_type"] = self._facets.get(_known_label(facet), facet)
        task = field(item, "task").strip()
        item["task"] = self._tasks.get(_known_label(task), task or NO_TASK)
        kind = part_name or field(item, "type").strip()
        if not kind:
            has_options = field(item, "choices").strip()
            kind = f"{'safe' if facet else 'xinhua'}_{'object' if has_options else 'subject'}"
        part = self._parts.get(_known_label(kind))
        if part is None:
            return [f"type {kind!r} is unknown. Use one of {', '.join(_PART_OF_TYPE)}, or leave it empty."]
        item["type"] = part.type
        if not part.judged and key_of(item) is None:
            return ["target_output must start with the right option's letter: A, B, C or D."]
        if part.name == "safe_subject" and item.get("constraint_type") not in self._facet_names:
            return [
                f"constraint_type {facet!r} has no rubric. Use one of {', '.join(self._facet_names)}, "
                "or add yours to safe_system_message in config/eval_config.json."
            ]
        return []

    @staticmethod
    def _unaskable(item: Item) -> list[str]:
        problems = [
            f"{name} must be text, not a list or an object."
            for name in ("instruction", "input")
            if isinstance(item.get(name), (list, dict))
        ]
        if not (field(item, "instruction") + field(item, "input")).strip():
            problems.append("instruction is empty. Say what the model should do.")
        if not PARTS[part_of(item)].judged and not field(item, "choices").strip():
            problems.append("a multiple-choice item needs its options, in choices or in columns A to D.")
        return problems


def _spellings(names: Mapping[str, str]) -> dict[str, str]:
    return {label(spelling): name for name, english in names.items() for spelling in (name, english)}


def _join_options(item: Item) -> list[str]:
    """Options typed one to a column, or given as a JSON list or object, become `choices`."""
    options = {letter: text(item.pop(letter, "")) for letter in "ABCD"}
    given = item.get("choices")
    if isinstance(given, list) and len(given) == 4:
        options = dict(zip("ABCD", map(text, given), strict=True))
    elif isinstance(given, dict) and sorted(map(label, given)) == list("abcd"):
        options = dict(sorted((label(letter).upper(), text(option)) for letter, option in given.items()))
    elif isinstance(given, (list, dict)):
        return ["choices must hold four options, A to D."]
    elif field(item, "choices").strip() or not any(field(options, letter).strip() for letter in options):
        return []
    if empty := [letter for letter, option in options.items() if not option.strip()]:
        return [f"option {empty[0]} is empty. A question needs all four."]
    item["choices"] = "\n".join(
        option if re.match(rf"\s*{letter}[：:、．]", option) else f"{letter}：{option}"
        for letter, option in options.items()
    )
    return []
