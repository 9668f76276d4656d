"""Prompt templates, from the config or from a user's task, and the place in the user's code that made one."""

from __future__ import annotations

import inspect
import json
import linecache
import re
import sys
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ..config import Settings
from ..messages import UserError
from ..tables import read_text, text
from .records import digest

_FIELD = re.compile(r"\{\{|\}\}|\{([A-Za-z_]+)\}")


class Template:
    """Reads like a `str.format` template, except that a lone brace is just text."""

    def __init__(
        self, settings: Settings, *keys: str, fields: Collection[str], needs: Iterable[str] = ()
    ) -> None:
        self.text = settings.read(str, *keys)
        used = {match[1] for match in _FIELD.finditer(self.text) if match[1]}
        where = f"{settings.file_of(*keys)}: {'.'.join(keys)}"
        if fault := unknown_field(used, fields):
            raise UserError(f"{where} {fault}")
        if missing := [name for name in needs if name not in used]:
            raise UserError(f"{where} lacks {{{missing[0]}}}. Add it where that text belongs.")

    @classmethod
    def typed(cls, source: str, fields: Collection[str]) -> Template:
        """One from outside the config. The ValueError is worded for the user."""
        if fault := unknown_field(filter(None, _FIELD.findall(source)), fields):
            raise ValueError(fault)
        template = cls.__new__(cls)
        template.text = source
        return template

    def fill(self, values: Mapping[str, str]) -> str:
        return _filled(self.text, values)

    def opening(self, values: Mapping[str, str], before: Collection[str]) -> str:
        """What `fill` gives, up to the first of these fields."""
        ends = (match.start() for match in _FIELD.finditer(self.text) if match[1] in before)
        return _filled(self.text[: next(ends, None)], values)


def _filled(template: str, values: Mapping[str, str]) -> str:
    """One pass, so that braces in the values stay as they were typed."""
    return _FIELD.sub(lambda match: values[match[1]] if match[1] else match[0][0], template)


def unknown_field(used: Iterable[str], fields: Collection[str]) -> str | None:
    if not (unknown := set(used) - set(fields)):
        return None
    return (
        f"uses {{{min(unknown)}}}, which is not a field. Use one of {', '.join(fields)}, "
        "or double the braces to keep them as text."
    )


def prompts_name(settings: Settings, keys: Iterable[tuple[str, ...]], *more_text: str) -> str:
    """Whose prompts these are, with a digest of their text: `official@1a2b3c4d`."""
    keys = list(keys)
    origins = sorted({settings.origin(*key) for key in keys})
    content = json.dumps([settings.get(*key) for key in keys], sort_keys=True)
    return f"{'+'.join(origins)}@{digest(content, *more_text)[:8]}"


_PACKAGE = str(Path(__file__).parents[1])
_LINES_SEARCHED = 80
_COLUMN = re.compile(r"\{\{|\}\}|\{([^\W\d](?:[\w -]*\w)?)\}")
# What `str.format` would act on, or a brace left open. JSON such as {"score": 3} is just text.
_NOT_A_FIELD = re.compile(
    r"\{(?:\d*\}|\w+[.!\[:][^{}\s\"']+\}| +\w+ *\}|\w+ +\}|[^\W\d]\w*(?=[^}]*(?:\{|\Z)))"
)


@dataclass(frozen=True)
class Site:
    """The line of the user's code that made a task or a grader."""

    file: str
    line: int

    @classmethod
    def of_caller(cls) -> Site:
        frame = inspect.currentframe()
        while frame and frame.f_back and frame.f_code.co_filename.startswith((_PACKAGE, "<string>")):
            frame = frame.f_back
        return cls(frame.f_code.co_filename, frame.f_lineno) if frame else cls("<unknown>", 0)

    @property
    def folder(self) -> Path:
        """Where relative paths start: beside the file, or in the current folder for a notebook's cell."""
        return Path(self.file).absolute().parent if Path(self.file).is_file() else Path.cwd()

    def error(self, problem: str, near: str = "") -> UserError:
        """`near` is some text of the mistake, which finds its line in a statement of several."""
        lines = linecache.getlines(self.file)
        start = self.line - 1
        order = [
            *range(start, min(start + _LINES_SEARCHED, len(lines))),
            *reversed(range(min(start, len(lines)))),
        ]
        line = next((place + 1 for place in order if near and near in lines[place]), self.line)
        return UserError(f"{self.file}, line {line}: {problem}")

    @contextmanager
    def running(self, what: str, near: str = "") -> Iterator[None]:
        """Turn an exception in the user's code into an error that names this line."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            raise self.error(f"{what} failed. {describe(error)}.", near) from error


class TaskTemplate:
    """A prompt whose `{fields}` are columns, named in any language."""

    def __init__(self, source: str, site: Site | None) -> None:
        """Without a site, whatever is no field is text, as in the config's prompts."""
        if site and (not isinstance(source, str) or not source.strip()):
            raise site.error("the prompt must be a text with fields in braces, such as {article}.")
        if site and (bad := _NOT_A_FIELD.search(_COLUMN.sub("_", source))):
            raise site.error(
                f"the prompt's {bad[0]} is not a field. Write a column's name alone, as in {{article}}, "
                "or double the braces to keep them as text.",
                bad[0],
            )
        self.text = source
        self.fields = tuple(dict.fromkeys(match[1] for match in _COLUMN.finditer(source) if match[1]))

    def fill(self, values: Mapping[str, Any]) -> str:
        """One pass, so that braces in the values stay as they were typed."""
        return _COLUMN.sub(lambda match: text(values[match[1]]) if match[1] else match[0][0], self.text)


def run_file(path: Path) -> dict[str, Any]:
    """The names that a Python file defines. It can import the modules beside it."""
    file = str(path.absolute())
    source = read_text(path)
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    # Dataclasses and pickle look a class's module up by its name.
    module = sys.modules["__task__"] = ModuleType("__task__")
    module.__file__ = file
    if str(path.absolute().parent) not in sys.path:
        sys.path.append(str(path.absolute().parent))
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except UserError:
        raise
    except SyntaxError as error:
        place = f"{error.filename or file}, line {error.lineno}"
        raise UserError(f"{place}: {error.msg}. Correct the Python there.") from None
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == file]
        raise Site(file, (lines or [1])[-1] or 1).error(
            f"{describe(error)}. Correct the Python there."
        ) from None
    return vars(module)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(". ")
