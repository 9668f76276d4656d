"""NewsBench's items: the four parts, a question's options and key, and reading a file of them."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from ...config import Settings
from ...core.records import Item, digest
from ...messages import Faults, notice_once
from ...replies.choice import movable
from ...stats import BINARY, Scale
from ...tables import Row, label, read_rows, savable, text, warn_of_unused


class Part(NamedTuple):
    name: str
    type: str
    metric: str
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
_PartName = Literal["xinhua_subject", "xinhua_object", "safe_subject", "safe_object"]
_PART_OF_TYPE = {part.type: part.name for part in PARTS.values()}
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
    "input": [
        *("素材", "原文", "输入", "材料", "正文", "文章", "稿件", "内容"),
        *("material", "text", "source text", "article text", "passage", "body", "content", "context"),
    ],
    "choices": ["options", "选项"],
    "target_output": [
        *("key", "answer key", "答案", "正确答案", "正确选项"),
        *("correct answer", "correct option", "answer"),
    ],
    "explanation": ["解析"],
    "news_type": ["domain", "领域"],
    "constraint_type": ["facet", "安全维度"],
    "url": [],
    "article": [],
    "title": [],
    "sorted_choice": [],
}
_OPTION_WORDS = ("option", "choice", "选项", "answer", "答案")
_OPTION_COLUMNS = {
    letter: [
        *(f"{word} {mark}" for word in _OPTION_WORDS for mark in (letter, number)),
        *(f"选项{numeral}", f"{letter}选项", f"{letter}项"),
    ]
    for letter, number, numeral in zip("ABCD", "1234", "一二三四", strict=True)
}
_FURTHER_OPTION = re.compile(rf"[e-j]|(?:{'|'.join(_OPTION_WORDS)})(?:[e-r]|\d+|[五六七八九十])|[e-j]选?项")
_LABEL_COLUMNS = ("type", "task", "target_output", "news_type", "constraint_type")
# Every item repeats a few labels and the names of the columns.
_known_label = lru_cache(maxsize=256)(label)


def field(item: Item, name: str) -> str:
    """A field's text. The official file writes an empty one as `-`, and once as null."""
    value = text(item.get(name))
    return "" if value.strip() == "-" else value


def key_of(item: Item) -> str | None:
    """The letter of the option that the key names."""
    return read_key(field(item, "target_output"), field(item, "choices"))[0]


def item_id(item: Item) -> str:
    names = ("type", "task", "constraint_type", "instruction", "input", "choices")
    key = None if is_written(item) else key_of(item)
    # A spreadsheet changes line ends, and that makes no other item.
    return digest(*(field(item, name).replace("\r\n", "\n") for name in names), key or "")


def part_of(item: Item) -> str:
    """The part of an item that has been through `ItemReader.tidy`."""
    return _PART_OF_TYPE[item["type"]]


def is_written(item: Item) -> bool:
    return PARTS[part_of(item)].judged


class ItemReader:
    """Loads items and gives their labels one spelling. The text that enters a prompt is never changed."""

    def __init__(self, settings: Settings, facets: list[str]) -> None:
        types = settings.read(dict[str, _PartName], "type_to_dict")
        self._in_prompts = set(re.findall(r"\{(\w+)\}", str(settings.get("prompt_template"))))
        self._facet_names = facets
        self._parts = {label(name): part for part in PARTS.values() for name in (part.name, part.type)}
        self._parts |= {label(name): PARTS[part] for name, part in types.items()}
        self._tasks = _spellings(TASKS)
        self._facets = _spellings(SAFETY_FACETS) | {label(name): name for name in facets}

    def load(self, path: Path) -> list[Item]:
        faults, items, unused = Faults(path), [], []
        for row in read_rows(path, COLUMNS | _OPTION_COLUMNS, required=["instruction"]):
            item = savable(row.values)
            # The official items carry their source article, title and a reference text, and send none.
            official = "sorted_choice" in item
            if not official and not field(item, "input").strip() and field(item, "article").strip():
                item["input"] = item["article"]
            problems = _join_options(item) or _stray_key(item) or self.tidy(item) or _unaskable(item)
            for problem in problems:
                faults.add(row.place, problem)
            if not official and not problems:
                unused.append(Row(row.place, _unused(path, item)))
            items.append(item)
        faults.raise_if_any()
        used = {"instruction", "input", "choices", "explanation", "output", "model", *_LABEL_COLUMNS}
        remedy = "A prompt holds instruction, input and the options: put there what the model should see."
        warn_of_unused(path, unused, used | self._in_prompts, remedy)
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
            return _key_problems(item)
        if part.name == "safe_subject" and item.get("constraint_type") not in self._facet_names:
            return [
                f"constraint_type {facet!r} has no rubric. Use one of {', '.join(self._facet_names)}, "
                "or add yours to safe_system_message in config/eval_config.json."
            ]
        return []


def _unaskable(item: Item) -> list[str]:
    """What prevents asking a model this item, though a saved answer to it could be scored."""
    problems = [
        f"{name} must be text, not a list or an object."
        for name in ("instruction", "input")
        if isinstance(item.get(name), (list, dict))
    ]
    if not (field(item, "instruction") + field(item, "input")).strip():
        problems.append("instruction is empty. Say what the model should do.")
    judged, has_options = is_written(item), field(item, "choices").strip()
    if judged and has_options:
        problems.append("type makes this a written item, yet it has options. Change it, or remove them.")
    elif not judged and not has_options:
        problems.append("a multiple-choice item needs its options, in choices or in columns A to D.")
    elif not judged:
        problems += _key_problems(item)
    return problems


def _key_problems(item: Item) -> list[str]:
    problem = read_key(field(item, "target_output"), field(item, "choices"))[1]
    return [problem] if problem else []


def _stray_key(item: Item) -> list[str]:
    if field(item, "target_output").strip() and not (field(item, "choices") + field(item, "type")).strip():
        return [
            "there is a key but no options. Add them in columns A to D; or remove the key, and a judge "
            "grades the writing; or, to compare answers with a key, use a Task with the Match grader."
        ]
    return []


def _unused(path: Path, item: Item) -> Item:
    """The item without a column that stood in for its input. Labels that do not count get a notice."""
    if is_written(item) and field(item, "target_output").strip():
        notice_once(f"{path}: target_output is not used for written items, which a judge grades without it.")
    if part_of(item).startswith("xinhua") and field(item, "constraint_type").strip():
        notice_once(f"{path}: constraint_type is not used where type is not a safety one. Empty either.")
    return {name: value for name, value in item.items() if value != item.get("input")}


def _spellings(names: Mapping[str, str]) -> dict[str, str]:
    return {label(spelling): name for name, english in names.items() for spelling in (name, english)}


def _join_options(item: Item) -> list[str]:
    """Options typed one to a column, or given as a JSON list or object, become `choices`."""
    options = {letter: text(item.pop(letter, "")) for letter in "ABCD"}
    given = item.get("choices")
    in_columns = any(option.strip() not in ("", "-") for option in options.values())
    for name in item if in_columns or given else ():
        if _FURTHER_OPTION.fullmatch(_known_label(name)) and field(item, name).strip():
            return [
                f"the column {name} is an option beyond A to D (or 1 to 4), and NewsBench has four. "
                "Remove it, or use a Task with the Choice grader, which takes any number."
            ]
    if in_columns and field(item, "choices").strip():
        return ["there are options both in choices and in columns of their own. Keep one of the two."]
    if isinstance(given, list) and len(given) == 4:
        options = dict(zip("ABCD", map(text, given), strict=True))
    elif isinstance(given, dict) and sorted(map(label, given)) == list("abcd"):
        options = dict(sorted((label(letter).upper(), text(option)) for letter, option in given.items()))
    elif isinstance(given, (list, dict)):
        return ["choices must hold four options, A to D."]
    elif not in_columns:
        return []
    if empty := [letter for letter, option in options.items() if not option.strip()]:
        return [f"option {empty[0]} is empty. A question needs all four."]
    item["choices"] = "\n".join(
        option if re.match(rf"\s*{letter}[：:、．]", option) else f"{letter}：{option}"
        for letter, option in options.items()
    )
    return []


# A question's options and its key, and their rotation, which measures a model's bias for a position.

LETTERS = "ABCD"

# How a label may look, the surest first. Each letter takes its surest match, so that the "C" of 维生素C or
# a line that starts with A股 never displaces a real label.
_LETTER = "([A-DＡ-Ｄ])"
_MARK = r"[:：.．、;；)）\]】]"
_LABELS = (
    rf"(?m)^[^\S\n]{{0,40}}[(（\[【]?{_LETTER} ?{_MARK}",
    rf"(?m)^[^\S\n]{{0,40}}{_LETTER}(?=\s)",
    rf"(?<=[\s。！？；;”]){_LETTER} ?[:：]",
    rf"(?<=[\s。！？；;”])[(（\[【]?{_LETTER} ?{_MARK}",
    rf"(?<![A-Za-z0-9])[(（\[【]?{_LETTER} ?{_MARK}",
    rf"(?m)^{_LETTER}(?![A-Za-z0-9股])",
)
_FIFTH = r"(?m)^[(（]?[EＥ][:：.．、)）]"
_EMPTY = ("", "-")  # as the data spells an empty option


def split_options(choices: str) -> dict[str, str]:
    """Each option's text by its letter, in letter order. Empty where the options cannot be told apart."""
    return {letter: choices[start:end] for letter, (start, end) in sorted(_spans(choices).items())}


def rotations(choices: str) -> list[str]:
    """The choices with every option moved on by one, two and three letters, or none if that is unsound.

    Labels and layout stay where they are, so position is all that changes.
    """
    spans, texts = _spans(choices), [*split_options(choices).values()]
    if len(texts) != len(LETTERS) or not movable(texts):
        return []

    def moved(shift: int) -> str:
        result = choices
        for letter, (start, end) in reversed(spans.items()):
            result = result[:start] + texts[LETTERS.index(letter) - shift] + result[end:]
        return result

    return [moved(shift) for shift in (1, 2, 3)]


def _spans(choices: str) -> dict[str, tuple[int, int]]:
    """Where each option's text starts and ends, in the order in which they stand."""
    labels: dict[str, re.Match[str]] = {}
    for pattern in _LABELS:
        found: dict[str, re.Match[str]] = {}
        for match in re.finditer(pattern, choices):
            letter = unicodedata.normalize("NFKC", match[1])
            if letter in found:
                return {}
            if letter not in labels:
                found[letter] = match
        labels |= found
        if len(labels) == len(LETTERS):
            break
    if len(labels) < 2 or sorted(labels) != list(LETTERS[: len(labels)]) or re.search(_FIFTH, choices):
        return {}
    ordered = sorted(labels, key=lambda letter: labels[letter].start())
    lines = choices.split("\n")
    while lines[-1].strip() in _EMPTY:
        lines.pop()
    ends = [labels[letter].start() for letter in ordered[1:]] + [len("\n".join(lines))]
    spans = {}
    for letter, end in zip(ordered, ends, strict=True):
        text = choices[labels[letter].end() : end]
        if text.strip() in _EMPTY:
            return {}
        spans[letter] = (end - len(text.lstrip()), end - len(text) + len(text.rstrip()))
    return spans


# A key as people type it: B, 选B, or the letter with its option's text.
_KEY = re.compile(r"(?:选项?|答案|option\b|answer\b)?\W*([A-D])(?![A-Z])(.*)", re.I | re.S)
_MORE_LETTERS = re.compile(r"(?:[\W和与及或]|and|or)*[A-D](?:[\W和与及或]|and|or|[A-D])*", re.I)
_ONE_LETTER = "Write the one right option's letter: A, B, C or D."
_NO_OPTION = f"target_output names no single option. {_ONE_LETTER}"
_SEVERAL = (
    "target_output names several options, and an item has one right answer. Keep one letter, or make the "
    "combination an option of its own."
)


@lru_cache(maxsize=4096)
def read_key(key: str, choices: str) -> tuple[str | None, str | None]:
    """The letter, and what is wrong with the key. A doubtful key keeps a letter, so stored runs open."""
    typed = unicodedata.normalize("NFKC", key).strip()
    if typed.upper() in list(LETTERS):
        return typed.upper(), None
    options = {letter: _bare(option) for letter, option in split_options(choices).items()}
    named = [letter for letter, option in options.items() if option == _bare(typed)]
    if typed in ("1", "2", "3", "4") and named != [LETTERS[int(typed) - 1]]:
        return None, f"target_output is a number, which could be an option's place or its text. {_ONE_LETTER}"
    if len(named) == 1:
        return named[0], None
    label = _KEY.fullmatch(typed)
    if not label:
        return None, _SEVERAL if _MORE_LETTERS.fullmatch(typed) else _NO_OPTION
    letter = label[1].upper()
    return letter, _doubt(letter, label[2], options)


def _doubt(letter: str, rest: str, options: dict[str, str]) -> str | None:
    """What is wrong with the text after a key's letter."""
    said = _bare(rest.lstrip(" :.、,;)]】-"))
    if not re.search(r"\w", said) or said in (options.get(letter), "项", "选项"):
        return None
    others = {other: option for other, option in options.items() if other != letter}
    if _MORE_LETTERS.fullmatch(rest) or any(
        (other := match[1].upper()) in others and said.startswith(others[other], match.end() + 1)
        for match in re.finditer(r"[,;、和]([a-d])(?=[:.、)])", said)
    ):
        return _SEVERAL
    if said in others.values():
        return f"target_output has one option's letter and another's text. {_ONE_LETTER}"
    # Without a mark after it, the letter may just begin a word: A股, "A rise".
    if not re.match(r" *(?:[:.、()\]】\n]|[,-] )", rest):
        return _NO_OPTION
    return None


def _bare(text: str) -> str:
    """Signs count, unlike in a label: -5% is not 5%."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。")
