"""A task's items: reading them, checking them against the task, and naming them."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...errors import Faults, UserError
from ...files import Row, label, read_rows, savable, text
from ...notices import notice_once
from ..records import Item, digest
from ._definition import Task
from ._source import Site, describe

_LONG_TEXT = 200


def needed_columns(task: Task) -> dict[str, Site]:
    """Each column that the task names, and the line that names it."""
    own = [*(task._template.fields if task._template else ()), *task.group_by, *filter(None, [task.unit])]
    of_graders = {name: grader.site for grader in task.graders for name in grader.columns}
    return of_graders | dict.fromkeys(own, task._site)


def read_items(task: Task, data: Path | Sequence[Mapping[str, Any]], more: Sequence[str] = ()) -> list[Item]:
    """The checked items. `more` are columns to know beside the task's."""
    needed = needed_columns(task)
    if isinstance(data, Path):
        if data == task.data and not data.exists():
            raise task._site.error(f"there is no file {data}. Check the path in `data`.", data.name)
        source, rows = str(data), read_rows(data, dict.fromkeys([*needed, *more], ()))
    else:
        source = "the task's data"
        rows = [Row(f"item {n}", {text(k): v for k, v in row.items()}) for n, row in enumerate(data, 1)]
    items = [savable(row.values) for row in rows]
    check_columns(task, items, source)
    faults = Faults(source)
    for row, item in zip(rows, items, strict=True):
        for problem in _problems(task, item, needed):
            faults.add(row.place, problem)
    faults.raise_if_any()
    _notice_unused(task, items, source, [*needed, *more])
    return items


def check_columns(task: Task, items: Iterable[Item], source: str) -> None:
    found = list(dict.fromkeys(name for item in items for name in item))
    for name, site in needed_columns(task).items():
        if name not in found:
            close = difflib.get_close_matches(str(name), found, 1)
            raise site.error(
                f"{source} has no column {name!r}.{f' Did you mean {close[0]!r}?' if close else ''} "
                f"It has: {', '.join(found)}. Correct the name, or add the column.",
                f"{{{name}}}" if f"{{{name}}}" in _texts(task) else str(name),
            )


def _texts(task: Task) -> str:
    return " ".join([task._template.text if task._template else "", *(each.version for each in task.graders)])


def _problems(task: Task, item: Item, needed: Iterable[str]) -> list[str]:
    if lacking := [name for name in needed if name not in item]:
        return [f"{lacking[0]} is missing. Add it, empty if need be."]
    problems = [problem for grader in task.graders if (problem := grader.fault(item))]
    if task._template and not any(text(item[name]).strip() for name in task._template.fields):
        problems.append(f"{' and '.join(task._template.fields)} is empty. Fill it in, or remove the row.")
    if task.unit and not text(item[task.unit]).strip():
        problems.append(f"{task.unit} is empty, so the row belongs to no group. Fill it in.")
    return problems


def _notice_unused(task: Task, items: list[Item], source: str, used: Sequence[str]) -> None:
    """A function may read any column, so only a task without one can know what goes unused."""
    if not task._template or any(grader.sees_all_columns for grader in task.graders):
        return
    long = (name for item in items for name, value in item.items() if len(text(value)) > _LONG_TEXT)
    if unused := [name for name in dict.fromkeys(long) if name not in used]:
        notice_once(f"{source}: no prompt or grader of {task.name} uses the text in {', '.join(unused)}.")


def content_id(task: Task, item: Item) -> str:
    """A hash of the columns that the prompt shows, so that other columns can be added or mended."""
    names = sorted(task._template.fields if task._template else item, key=label)
    return digest(*(text(item[name]).replace("\r\n", "\n") for name in names))


def numbered(ids: Iterable[str]) -> list[str]:
    """The ids, with each repeat of one made different."""
    seen: Counter[str] = Counter()
    found = []
    for each in ids:
        found.append(digest(each, str(seen[each])) if seen[each] else each)
        seen[each] += 1
    return found


def prompt_of(task: Task, item: Item) -> str:
    if task._template:
        return task._template.fill(item)
    assert callable(task.prompt)
    try:
        prompt = task.prompt(item)
    except UserError:
        raise
    except Exception as error:
        raise task._site.error(f"the prompt's function failed. {describe(error)}.", "prompt") from error
    if not isinstance(prompt, str):
        raise task._site.error(f"the prompt's function gave {prompt!r:.60}, and must give a text.", "prompt")
    return prompt
