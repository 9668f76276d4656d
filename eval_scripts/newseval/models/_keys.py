"""Under which key a journal holds a request's result, and how a stored result is read today."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from typing import Any

from ..reasoning import split_stored
from .base import Model, Request, Result


class Keys:
    """The keys of one model's requests. Stored journals depend on exactly what goes into them."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._prefixes: dict[tuple[Any, ...], str] = {}

    def of(self, request: Request) -> str:
        kind = (request.sampling, request.allowed, request.raw, request.scale)
        if (prefix := self._prefixes.get(kind)) is None:
            sent = [self.model.identity(), self.model.sent(request)]
            prefix = self._prefixes[kind] = json.dumps(sent, sort_keys=True)
        scale = [request.scale] if request.scale else []
        head = prefix + json.dumps([request.system, request.raw, request.sample, *scale])
        return hashlib.sha256((head + request.prompt).encode("utf-8", "surrogatepass")).hexdigest()[:32]


def reread(model: Model, request: Request, stored: Result) -> Result:
    """With the outcome that today's rules give it, and with reasoning of any format apart from the text."""
    result = model._reread(request, stored)
    if result.probabilities or model.classifier:
        return result
    text, reasoning = split_stored(result.text, result.reasoning)
    return result if text == result.text else replace(result, text=text, reasoning=reasoning)
