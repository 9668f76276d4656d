"""The two wire formats: what a request holds, and where a reply keeps its parts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..base import Request


@dataclass(frozen=True)
class Completion:
    text: str
    reasoning: str
    finish_reason: str
    input_tokens: int | None
    output_tokens: int | None
    flag: int | None = None


@dataclass(frozen=True)
class Protocol:
    path: str
    messages: Callable[[Request], dict[str, Any]]
    read: Callable[[dict[str, Any]], Completion | None]
    """None where the body is not a completion, whatever its status was."""


def _openai_messages(request: Request) -> dict[str, Any]:
    return {"messages": request.messages}


def _read_openai(body: dict[str, Any]) -> Completion | None:
    choices = body.get("choices")
    if not isinstance(choices, list) or not choices:
        return None
    choice = _object(choices[0])
    message, usage = _object(choice.get("message")), _object(body.get("usage"))
    content, finish_reason = message.get("content"), _text(choice.get("finish_reason"))
    if isinstance(content, list):
        content = _join(content, "text")
    if choice.get("error") or not isinstance(content, str | None):
        return None
    text = content or _text(message.get("refusal"))
    # With no text, only a finish reason tells an empty answer from a broken reply.
    if not text and (body.get("error") or not finish_reason or (not message and finish_reason == "stop")):
        return None
    return Completion(
        text,
        _text(message.get("reasoning_content")) or _text(message.get("reasoning")),
        finish_reason,
        _number(usage.get("prompt_tokens")),
        _number(usage.get("completion_tokens")),
        _number(choice.get("flag")),
    )


def _anthropic_messages(request: Request) -> dict[str, Any]:
    system = {"system": request.system} if request.system else {}
    return {**system, "messages": [{"role": "user", "content": request.prompt}]}


def _read_anthropic(body: dict[str, Any]) -> Completion | None:
    blocks, usage = body.get("content"), _object(body.get("usage"))
    if not isinstance(blocks, list) or not (blocks or body.get("stop_reason")):
        return None
    input_tokens = _number(usage.get("input_tokens"))
    if input_tokens is not None:
        for cached in ("cache_read_input_tokens", "cache_creation_input_tokens"):
            input_tokens += _number(usage.get(cached)) or 0
    return Completion(
        _join(blocks, "text"),
        _join(blocks, "thinking"),
        _text(body.get("stop_reason")),
        input_tokens,
        _number(usage.get("output_tokens")),
    )


def _join(blocks: list[Any], kind: str) -> str:
    return "".join(_text(block.get(kind)) for block in map(_object, blocks) if block.get("type") == kind)


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _number(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None


PROTOCOLS = {
    "openai": Protocol("/chat/completions", _openai_messages, _read_openai),
    "anthropic": Protocol("/v1/messages", _anthropic_messages, _read_anthropic),
}
