"""From parsed flags to what the steps take. A script that lacks a flag gets its default."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import fields, replace
from typing import Any, Literal

from ..benchmarks.base import Options
from ..errors import UserError
from ..models.base import Engine, ModelSpec, Sampling
from ..notices import notice
from ..runner import Policy
from ..runs import Run, _checked_name
from ..settings import Settings
from ..spend import Budget


def _given(args: Namespace, kind: Any) -> dict[str, Any]:
    """The flags that are named like the dataclass's fields."""
    values = {field.name: getattr(args, field.name, None) for field in fields(kind)}
    return {name: value for name, value in values.items() if value not in (None, "")}


def options(args: Namespace) -> Options:
    # Ignoring one of these would have a forgotten --benchmark pay for the whole of NewsBench.
    for name in ("eval_setting", "start_date", "end_date", "cutoff_date", "knowledge_cutoff"):
        if getattr(args, name, None) and "daily-oracle" not in getattr(args, "benchmark", "daily-oracle"):
            raise UserError(f"--{name} is for Daily Oracle. Add --benchmark daily-oracle, or drop it.")
    return Options(**_given(args, Options), sampling=Sampling(**_given(args, Sampling)))


def policy(args: Namespace) -> Policy:
    return Policy(args.fresh, Budget(getattr(args, "max_cost", None)))


def model_spec(args: Namespace, name: str, kind: Literal["local", "api", "any"] = "any") -> ModelSpec:
    given: dict[str, Any] = _given(args, ModelSpec) | {"name": name, "kind": kind, "judge": False}
    given.pop("model", None)  # Themis's --model is a name
    return ModelSpec(**given, engine=Engine(**_given(args, Engine)))


def judge_spec(args: Namespace, settings: Settings) -> ModelSpec:
    """A local judge takes the same engine flags as a local model."""
    return replace(
        model_spec(args, args.judge or settings.read(str, "default_judge")),
        judge=True,
        base_url=args.judge_base_url or None,
        api_key_env=args.judge_api_key_env or None,
        thinking=args.judge_thinking,
    )


def default_model(settings: Settings, key: str) -> str:
    name = settings.read(str, key)
    notice(f"No model was named, so this uses {name} ({key} in config/eval_config.json).")
    return name


def run_of(args: Namespace, settings: Settings, model_name: str, benchmark: str) -> Run:
    name = _checked_name(getattr(args, "run_name", None) or model_name)
    if folder := getattr(args, "output_dir", None):
        return Run(folder.absolute(), name, benchmark)
    return Run.named(settings.output, name, benchmark)
