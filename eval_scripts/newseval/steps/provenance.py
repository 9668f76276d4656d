"""What a run's manifest keeps about some asking, for the signature."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from .._secrets import without_secret_settings
from ..benchmarks.base import Benchmark
from ..models.base import Model, Request
from ..notices import notice_once
from ..runner import Runner


def describe(runner: Runner, requests: Sequence[Request]) -> dict[str, Any]:
    """The model, the settings that it really got, and what the results took."""
    kinds = {(request.sampling, request.allowed): request for request in requests}
    settings: dict[str, set[str]] = {}
    for request in kinds.values():
        for name, value in runner.model.sent(request).items():
            if name == "allowed":
                name, value = "constrained", bool(value)
            if value is not None:
                settings.setdefault(name, set()).add(_shown(value))
    decoding = ",".join(f"{name}={'/'.join(sorted(values))}" for name, values in sorted(settings.items()))
    return {
        "id": runner.model.id,
        "identity": runner.model.identity(),
        "endpoint": runner.model.endpoint,
        "decoding": without_secret_settings(decoding),
        "usage": runner.usage(requests).as_json(),
    }


def name_recipient(benchmark: Benchmark, model: Model) -> None:
    if benchmark._confidential and not model.local and model.endpoint:
        host = urlsplit(model.endpoint).netloc
        notice_once(f"The articles are sent to {host}, which serves {model.id}.")


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return "+".join(f"{name}:{_shown(each)}" for name, each in value.items())
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else str(value)
