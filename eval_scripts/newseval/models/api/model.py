"""One model id at one provider."""

from __future__ import annotations

import json
import time
from collections.abc import Generator, Sequence
from dataclasses import replace
from threading import Event
from typing import TYPE_CHECKING, Any

from ...errors import Unfinished, UserError
from ...notices import notice_once
from ...reasoning import split_reasoning
from ...settings import Settings
from ..base import Model, ModelSpec, ModelUnavailable, Price, Request, Result, Sampling
from .config import Entry, ListedPrice, Retry, read_provider
from .endpoint import locate
from .faults import Fault, classify, wait_hint
from .parameters import Fitted, fit
from .protocols import PROTOCOLS, Completion
from .transport import Line, Target, check_client, line_maker

if TYPE_CHECKING:
    from .pool import Stopped

_CAUSE_LENGTH = 400
# A placeholder key such as "anything" is also a word, and an answer keeps its words.
_SHORTEST_KEY_IN_TEXT = 16


class ApiModel(Model):
    local = False

    def __init__(self, model_id: str, name: str, entry: Entry, spec: ModelSpec, settings: Settings) -> None:
        providers = settings.read(dict[str, Any], "providers")
        if entry.provider not in providers:
            raise UserError(
                f"{settings.file_of('models', name, 'provider')}: models.{name}.provider is "
                f"{entry.provider!r}. Choose one of: local, {', '.join(providers)}."
            )
        self.id = model_id
        self._spec = spec
        self._retry = settings.read(Retry, "retry")
        self._provider = read_provider(entry.provider, settings)
        self._protocol = PROTOCOLS[self._provider.protocol]
        self._dialect = self._provider.dialect(entry.behaves_as or model_id, entry)
        self._endpoint = locate(name, entry, self._provider, self._protocol.path, spec, settings)
        self._client = "requests" if self._endpoint.own_url else self._provider.client
        self._fitted: dict[Sampling, Fitted] = {}
        self._refused_fields: frozenset[str] = frozenset()
        self.endpoint = self._endpoint.shown

        listed = ("prices", entry.behaves_as or model_id)
        price = entry.price or (settings.read(ListedPrice, *listed) if settings.get(*listed) else None)
        self.price = Price(price.input, price.output, price.currency, price.date) if price else None

    def identity(self) -> str:
        return f"api:{self.id}"

    def sent(self, request: Request) -> dict[str, Any]:
        return dict(self._fit(request.sampling).sent)

    def check(self) -> None:
        self._endpoint.check()
        check_client(self._client)

    def generate(self, requests: Sequence[Request], stop: Event) -> Generator[tuple[int, Result], None, None]:
        if not requests or stop.is_set():
            return
        self.check()
        from .pool import Pool, Stopped

        for sampling in dict.fromkeys(request.sampling for request in requests):
            for message in self._fit(sampling).notices:
                notice_once(message)
        headers = {"Content-Type": "application/json"}
        headers |= {
            name: value.replace("{key}", self._endpoint.key) for name, value in self._provider.headers.items()
        }
        target = Target(self._endpoint.url, headers, self._spec.timeout, self._provider.openai_headers)
        pool = Pool(
            lambda line, index: self._attempt(line, requests[index]),
            line_maker(self._client, target),
            len(requests),
            self._spec.workers,
            self._retry,
            stop,
        )
        try:
            yield from pool.results()
        except Stopped as stopped:
            raise self._explain(stopped) from None

    def _fit(self, sampling: Sampling) -> Fitted:
        if (fitted := self._fitted.get(sampling)) is None:
            fitted = self._fitted[sampling] = fit(self.id, self._dialect, sampling, self._spec.thinking)
        return fitted

    def _attempt(self, line: Line, request: Request, without: frozenset[str] = frozenset()) -> Result | Fault:
        fields = self._fit(request.sampling).fields_for(request.sample)
        if left_out := without | self._refused_fields:
            fields = {name: value for name, value in fields.items() if name not in left_out}
        started = time.monotonic()
        reply = line.post(
            json.dumps({"model": self.id, **self._protocol.messages(request), **fields}).encode()
        )
        seconds = round(time.monotonic() - started, 4)
        if isinstance(reply, Fault):
            return Fault(reply.action, self._cause(reply.cause))

        text = reply.content.decode("utf-8-sig", "replace")
        try:
            body = json.loads(text, strict=False)
        except (ValueError, RecursionError):
            body = None
        if reply.status == 200 and isinstance(body, dict) and (completion := self._protocol.read(body)):
            result = self._result(completion, body.get("model"))
            return result if isinstance(result, Fault) else replace(result, seconds=seconds)
        if 300 <= reply.status < 400:
            place = reply.headers.get("location", "elsewhere").partition("?")[0]
            return Fault(
                "fatal", self._cause(f"HTTP {reply.status} points to {place}, and keys follow no redirect")
            )

        rule, cause = classify(reply.status, body, text, self._provider.errors, fields)
        if rule.action == "resend" and rule.without:
            if rule.always:
                self._refused_fields |= {rule.without}
                notice_once(f"{self.endpoint} refuses {rule.without}, so the server's own default applies.")
            return self._attempt(line, request, without | {rule.without})
        if rule.action == "filtered" or rule.action == "too_long":
            return Result(rule.action, cause=self._cause(cause), model=self.id)
        return Fault(rule.action, self._cause(cause), wait_hint(reply.headers))

    def _result(self, completion: Completion, model: object) -> Result | Fault:
        outcome = self._provider.finish_reasons.get(completion.finish_reason, "ok")
        cause = f"the reply ended with {completion.finish_reason}"
        threshold = self._provider.filtered_from_flag
        if threshold is not None and (completion.flag or 0) >= threshold:
            outcome, cause = "filtered", f"the provider flagged the reply with {completion.flag}"
        if outcome == "retry":
            return Fault("retry", cause)
        text, inline = split_reasoning(self._clean(completion.text))
        if outcome == "refused":
            # A refusal in words is an answer like any other.
            outcome = "ok" if text.strip() else "filtered"
        return Result(
            outcome,
            text,
            "\n\n".join(filter(None, (self._clean(completion.reasoning), inline))),
            "" if outcome == "ok" else cause,
            self._clean(model) if model and isinstance(model, str) else self.id,
            completion.input_tokens,
            completion.output_tokens,
        )

    def _clean(self, text: str) -> str:
        # A reply cut inside an emoji ends in half a surrogate pair, which no UTF-8 file can hold.
        return self._endpoint.redact(text, _SHORTEST_KEY_IN_TEXT).encode("utf-8", "replace").decode()

    def _cause(self, text: str) -> str:
        words = " ".join(self._endpoint.redact(text).split())
        short = words if len(words) <= _CAUSE_LENGTH else f"{words[:_CAUSE_LENGTH]}..."
        return "".join(filter(str.isprintable, short))

    def _explain(self, stopped: Stopped) -> UserError:
        fault, endpoint = stopped.fault, self._endpoint
        check_url = f"Check that the server is running, and the URL from {endpoint.url_source}."
        problem, remedy = {
            "bad_key": ("refused the key", endpoint.key_remedy),
            "fatal": ("refused the run", "Mend that at the provider or in the config."),
            "unavailable": (
                f"does not serve {self.id}",
                f"Check the model's name, that the key may use it, and the URL from {endpoint.url_source}"
                + ("." if self.endpoint.count("/") > 2 or not endpoint.own_url else ", which may lack /v1."),
            ),
            "rate_limit": ("refuses every request", "Check the account's quota, or try later."),
            "unreachable": ("cannot be reached", check_url),
            "dropped": ("does not answer", check_url),
            "timeout": ("does not answer", f"{check_url} A slow model needs a longer --timeout."),
        }.get(fault.action, ("fails every request", check_url))
        message = f"{self.endpoint} {problem}: {fault.cause.rstrip('.')}. {remedy}"
        if fault.action == "unavailable":
            return ModelUnavailable(message)
        if stopped.after_results or fault.action == "rate_limit":
            return Unfinished(f"{message} What has finished is kept; the same command asks for the rest.")
        return UserError(message)
