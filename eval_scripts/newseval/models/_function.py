"""A plain function from prompt to text, as a model."""

from __future__ import annotations

import hashlib
import inspect
import time
from collections.abc import Callable, Generator, Sequence
from threading import Event
from typing import Any

from ..reasoning import split_reasoning
from .base import Model, Request, Result


def function_name(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", None) or type(getattr(function, "func", function)).__name__
    return f"lambda-{fingerprint(function)[:6]}" if name == "<lambda>" else name


def fingerprint(function: Callable[..., Any]) -> str:
    """Tells functions apart by their source. It cannot see what they call, so it never decides reuse."""
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        code = getattr(function, "__code__", None)
        constants = [each for each in code.co_consts if not inspect.iscode(each)] if code else []
        source = repr([code.co_code, code.co_names, constants]) if code else type(function).__name__
    return hashlib.sha256(source.encode("utf-8", "surrogatepass")).hexdigest()[:16]


class FunctionModel(Model):
    """A system message goes before the prompt. The function chooses its own sampling."""

    local = True

    def __init__(self, function: Callable[[str], Any], version: str | None) -> None:
        self._function, self._version = function, version
        self.id = function_name(function) + (f"@{version}" if version else "")

    def identity(self) -> str:
        return f"function:{self.id}" + ("" if self._version else f"#{fingerprint(self._function)}")

    def sent(self, request: Request) -> dict[str, Any]:
        return {"thinking": None}

    def check(self) -> None:
        """Nothing can be known of a function before it is called."""

    def generate(self, requests: Sequence[Request], stop: Event) -> Generator[tuple[int, Result], None, None]:
        for index, request in enumerate(requests):
            if stop.is_set():
                return
            yield index, self._call("\n\n".join(filter(None, [request.system, request.prompt])))

    def _call(self, prompt: str) -> Result:
        started = time.perf_counter()
        try:
            reply = self._function(prompt)
        except Exception as error:
            return Result("failed", cause=f"{type(error).__name__}: {error}")
        if isinstance(reply, bool) or not isinstance(reply, str | int | float):
            return Result("failed", cause=f"the function gave {type(reply).__name__}, and must give a text")
        seconds = time.perf_counter() - started
        return Result("ok", *split_reasoning(str(reply)), model=self.id, seconds=seconds)
