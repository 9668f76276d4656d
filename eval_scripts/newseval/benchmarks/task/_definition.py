"""What a user writes to define a benchmark."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...models.base import Sampling
from ...paths import expanded
from ._graders import Grader
from ._source import Site, Template


class Task:
    """Items, the prompt that asks about each, and graders that each make one headline.

    Args:
        name: Names the task's files, so it holds only letters, digits, `-` and `_`.
        data: A table's path (a relative one starts beside the task's file), a list of dicts or a
            DataFrame. It can be left out for a task that always gets `--data_path` or `--answers`.
        prompt: A text whose `{fields}` are columns, or a function from the item to the prompt.
        graders: `Check`, `Match`, `Choice`, `Rubric` or `Themis`, each under its own name.
        group_by: Columns by which the scores are broken down.
        unit: A column whose rows belong together, such as the article. Intervals and paired tests
            then count its groups, not its rows.
        system: A system message.
        temperature: For the model under test.
        max_new_tokens: The cap on an answer.
    """

    def __init__(
        self,
        name: str,
        data: str | Path | Iterable[Mapping[str, Any]] | Any = None,
        prompt: str | Callable[[Mapping[str, Any]], str] = "",
        graders: Sequence[Grader] = (),
        group_by: Sequence[str] | str = (),
        *,
        unit: str | None = None,
        system: str | None = None,
        temperature: float | None = 0,
        max_new_tokens: int = 1024,
    ) -> None:
        self._site = site = Site.of_caller()
        if not isinstance(name, str) or not re.fullmatch(r"[^\W_][\w-]{0,39}", name):
            raise site.error(f"{name!r} cannot name a task. Use up to 40 letters, digits, - and _.", "name")
        self.name, self.unit, self.system = name, unit, system
        if isinstance(data, str | Path):
            data = site.folder / expanded(data)
        elif hasattr(data, "to_dict") and hasattr(data, "columns"):
            frame: Any = data
            data = frame.astype(object).where(frame.notna(), None).to_dict("records")
        elif data is not None:
            data = list(data) if isinstance(data, Iterable) else []
            if not data or not all(isinstance(row, Mapping) for row in data):
                raise site.error(
                    "data must be a table's path, a list of dicts or a DataFrame, with rows.", "data"
                )
        self.data: Path | list[Mapping[str, Any]] | None = data
        self.prompt = prompt
        self._template = None if callable(prompt) else Template(prompt, site)
        if self._template and not self._template.fields:
            raise site.error(
                "the prompt has no field, so all items would be the same. Add one, as in {article}.", "prompt"
            )
        self.graders = list(graders) if isinstance(graders, Iterable) else [graders]
        self.group_by = [group_by] if isinstance(group_by, str) else list(group_by)
        self._sampling = Sampling(temperature=temperature, max_new_tokens=max_new_tokens)
        self._check_graders()

    def __repr__(self) -> str:
        return f"Task({self.name!r}, graders={[each.name for each in self.graders]})"

    def _check_graders(self) -> None:
        if not self.graders or not all(isinstance(each, Grader) for each in self.graders):
            raise self._site.error(
                "graders must list one or more of Check, Match, Choice, Rubric and Themis.", "graders"
            )
        seen = set()
        for grader in self.graders:
            if grader.name.casefold() in seen:
                raise grader.site.error(f"two graders are named {grader.name!r}. Rename one.")
            seen.add(grader.name.casefold())
