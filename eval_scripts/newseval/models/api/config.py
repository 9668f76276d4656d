"""The config's `models`, `providers`, `prices` and `retry`, and what they mean for one model."""

from __future__ import annotations

import datetime
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field

from ...config import Settings, merge
from ...messages import UserError
from ..base import Price, Retirement, Sampling

REVISION = 2
"""The highest `revised` of any quirk."""

Action = Literal[
    "retry", "rate_limit", "bad_key", "fatal", "unavailable", "failed", "filtered", "too_long", "resend"
]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Parameter(_Strict):
    """How a provider takes one setting."""

    field: str | None = None
    min: int | float | None = None
    max: int | float | None = None
    default: int | float | None = None


class Thinking(_Strict):
    mode: Literal["never", "switch", "always", "unknown"] = "never"
    on: dict[str, Any] = {}
    off: dict[str, Any] = {}
    disable: dict[str, Any] = {}
    """Sent beside `off`, but only to a model that can stop thinking."""
    sampling: bool = True
    """Whether temperature, top_p and top_k count while the model thinks."""
    tokens: int = Field(default=4096, ge=0)
    """Added to the cap on the reply, which thinking spends too."""
    beyond_cap: int = Field(default=0, ge=0)
    """The longest that thinking can be, where the cap does not bound it."""


class BatchConfig(_Strict):
    """A batch service, in the provider's protocol."""

    requests: int = Field(default=50_000, ge=1)
    megabytes: float = Field(default=100, gt=0)
    """The most that one file may hold."""
    share_of_price: float | None = Field(default=None, ge=0)
    cache: bool = True
    """Whether the prices of the cache hold in a batch too."""
    url_prefix: str = "/v1"
    prefix_in_endpoint: bool = True
    """Whether the call that makes a batch has that prefix too."""
    poll_seconds: float = Field(default=0.25, gt=0)
    """The shortest pause between two polls of a batch."""
    keep_days: int | None = Field(default=None, ge=1)
    """The provider is asked to delete the files after so long."""


class CacheConfig(_Strict):
    """A provider's cache of the openings of prompts."""

    min_tokens: int = Field(default=1024, ge=0)
    mark: dict[str, Any] = {}
    """Added to the block of text that is to be cached. Without it, the provider caches unasked."""
    key_field: str | None = None
    """Is sent a digest of the opening, by which the provider finds the machine that holds it."""


class SchemaConfig(_Strict):
    """How a provider is asked to keep to a JSON schema."""

    type: Literal["json_schema", "json_object"] = "json_schema"
    """With `json_object` it promises JSON of any shape."""
    bounds: list[str] = []
    """Those that it takes of minItems, maxItems, minLength and maxLength."""
    thinking: bool = True
    logprobs: bool = False
    """Whether it is sent while the model thinks, and beside a request for log-probabilities."""


class Dialect(_Strict):
    """What a request to one model may hold."""

    parameters: dict[
        Literal["temperature", "top_p", "top_k", "max_new_tokens", "seed"], Parameter | Literal[False]
    ] = {}
    thinking: Thinking = Field(default_factory=Thinking)
    extra_body: dict[str, Any] = {}
    top_logprobs: int = Field(default=20, ge=0)
    """How many candidates it gives for each token."""
    billing_body: dict[str, Any] = {}
    """Fields that change a request's price and not its reply, so they are in no key or signature."""
    batch: BatchConfig | Literal[False] = False
    cache: CacheConfig | Literal[False] = False
    json_schema: SchemaConfig | Literal[False] = False


class _Quirk(Dialect):
    revised: int = 0
    """The revision in which this quirk corrected a released rule. Runs made before then go on without it.
    Its `thinking` replaces that of the earlier layers, and is not merged with it."""


class _End(_Strict):
    date: datetime.date
    successor: str | None = None


class ErrorRule(_Strict):
    """What an error means. Every condition that is given must hold."""

    action: Action
    status: list[int] = []
    code: list[str] = []
    text: list[str] = []
    without: str | None = None
    """For `resend`: the field to leave out. The rule applies only to a request that has it."""
    always: bool = False
    """For `resend`: leave the field out of later requests too."""
    hint: str = ""
    """The remedy, which follows the provider's own words."""


class Provider(Dialect):
    """One entry under `providers`."""

    like: str | None = None
    protocol: Literal["openai", "anthropic"] = "openai"
    client: Literal["requests", "openai"] = "requests"
    """Has no effect. A config that sets it still loads."""
    openai_headers: bool = False
    """Adds the headers that the `openai` package makes of its OPENAI_* variables."""
    base_url: str | None = None
    base_url_env: str | None = None
    base_path: str = ""
    """Completes a URL that has only a host."""
    api_key_env: str | None = None
    headers: dict[str, str] = {"Authorization": "Bearer {key}"}
    original_block: str | None = None
    """The `{token, url}` block of the original NewsBench config that belongs to this provider."""
    retired_urls: dict[str, str] = {}
    ids: list[str] = []
    hosts: list[str] = []
    quirks: dict[str, _Quirk] = {}
    finish_reasons: dict[str, Literal["ok", "truncated", "filtered", "refused", "retry"]] = {}
    filtered_from_flag: int | None = None
    errors: list[ErrorRule] = []
    ends: dict[str, _End] = {}
    """By patterns of ids, the day from which the vendor no longer serves them."""
    reports_cost: bool = False
    """Its replies have `usage.cost`, in USD."""

    def retirement(self, model_id: str) -> Retirement | None:
        """The last entry that fits counts, so that the user's comes before a built-in one."""
        fitting = (
            end for patterns, end in reversed(self.ends.items()) if matches(model_id, patterns.split())
        )
        return next((Retirement(end.date, end.successor) for end in fitting), None)

    def dialect(self, model_id: str, entry: ModelConfig, url: str = "", revision: int = REVISION) -> Dialect:
        """The provider's dialect, then each quirk that fits the id or `//host:port`, then the entry's own."""
        host = f"//{urlsplit(url).netloc}"
        fitting = [
            quirk
            for patterns, quirk in self.quirks.items()
            if any(matches(host if part.startswith("//") else model_id, [part]) for part in patterns.split())
            and quirk.revised <= revision
        ]
        data: dict[str, Any] = {}
        for layer in (self, *fitting, entry):
            if isinstance(layer, _Quirk) and layer.revised and "thinking" in layer.model_fields_set:
                data.pop("thinking", None)
            data = merge(data, layer.model_dump(include=set(Dialect.model_fields), exclude_unset=True))
        if self.cache is False and "cache" in self.model_fields_set - entry.model_fields_set:
            data["cache"] = False  # a quirk's mark does not turn it back on
        return Dialect.model_validate(data)


class _LongPrompts(_Strict):
    above: int = Field(ge=0)
    input: float = Field(ge=0)
    output: float = Field(ge=0)


class _OffPeak(_Strict):
    share_of_price: float = Field(ge=0, le=1)
    peak_hours: list[Annotated[int, Field(ge=0, le=23)]]
    """In UTC, from Monday to Friday."""


class ListedPrice(_Strict):
    """One entry under `prices`, per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    currency: str = "USD"
    date: str = "undated"
    cache_read: float = Field(default=1, ge=0)
    cache_write: float = Field(default=1, ge=0)
    thinking_output: float | None = Field(default=None, ge=0)
    long_prompts: _LongPrompts | None = None
    off_peak: _OffPeak | None = None
    regions: dict[str, ListedPrice] = {}
    """By patterns of hosts, the price there."""


class ModelConfig(Dialect):
    """One entry under `models`."""

    provider: str = "compatible"
    model: str | Annotated[list[str], Field(min_length=1)] | None = None
    aliases: list[str] = []
    replaces: str | None = None
    """The retired model that this name meant in a paper."""
    behaves_as: str | None = None
    """The id whose quirks and price apply, for a deployment with a name of its own."""
    base_url: str | None = None
    api_key_env: str | None = None
    price: ListedPrice | None = None
    headers: dict[str, str] = {}

    def ids(self, name: str) -> list[str]:
        return self.model if isinstance(self.model, list) else [self.model or name]


class RetryConfig(_Strict):
    attempts: int = Field(ge=1)
    rate_limit_attempts: int = Field(ge=1)
    first_wait: float = Field(ge=0)
    max_wait: float = Field(ge=0)
    max_retry_after: float = Field(ge=0)
    rate_limit_patience: float = Field(gt=0)
    grace: float = Field(default=0, ge=0)


@lru_cache(maxsize=32)  # a command opens each of its models many times
def read_provider(name: str, settings: Settings, heirs: tuple[str, ...] = ()) -> Provider:
    """A provider, with what it takes over from the one that it is `like`: never a URL, key or header."""
    own = settings.read(Provider, "providers", name)
    if name == "compatible" and not own.like:
        return own
    parent_name = own.like or "compatible"
    if parent_name in (*heirs, name) or not settings.get("providers", parent_name):
        raise UserError(
            f"{settings.file_of('providers', name, 'like')}: providers.{name}.like must name another "
            f"provider, without going in a circle. There are: {', '.join(settings.get('providers'))}."
        )
    parent = read_provider(parent_name, settings, (*heirs, name))
    inherited = {"protocol", "finish_reasons", "filtered_from_flag"}
    rules = parent.errors
    if own.like:
        inherited |= {"parameters", "thinking", "quirks", "top_logprobs", "batch", "cache", "json_schema"}
    else:
        # A vendor's fields are known, so none is tried and then left out.
        rules = [rule for rule in rules if rule.action != "resend"]
        inherited |= set() if own.parameters else {"parameters"}
    data = merge(parent.model_dump(include=inherited, exclude_unset=True), own.model_dump(exclude_unset=True))
    return Provider.model_validate({**data, "errors": [*own.errors, *rules]})


def provider_of(model_id: str, settings: Settings) -> str | None:
    """The vendor whose ids look like this one."""
    return _provider_where("ids", model_id, settings)


def provider_at(url: str, settings: Settings) -> str | None:
    """The vendor whose host this is."""
    try:
        return _provider_where("hosts", urlsplit(url).hostname or "", settings)
    except ValueError:
        return None


def _provider_where(key: str, value: str, settings: Settings) -> str | None:
    for name in reversed(settings.read(dict[str, Any], "providers")):
        patterns = settings.get("providers", name, key)
        if isinstance(patterns, list) and matches(value, patterns):
            return name
    return None


def matches(value: str, patterns: list[str]) -> bool:
    """Whether any of the shell patterns matches, in any letter case."""
    return any(fnmatchcase(value.lower(), str(pattern).lower()) for pattern in patterns)


def price_of(
    model_id: str, entry: ModelConfig, dialect: Dialect, url: str, thinks: bool, settings: Settings
) -> Price | None:
    """The price that applies to one model, as it is asked and where it is served."""
    listed = entry.price or _listed_price(entry.behaves_as or model_id, settings)
    if listed is None:
        return None
    host = urlsplit(url).hostname or ""
    for hosts, regional in listed.regions.items():
        if matches(host, hosts.split()):
            listed = regional
    output = listed.thinking_output if thinks and listed.thinking_output is not None else listed.output
    long, batch = listed.long_prompts, dialect.batch
    return Price(
        listed.input,
        output,
        listed.currency,
        listed.date,
        cache_read=listed.cache_read,
        cache_write=listed.cache_write,
        long_prompts=(long.above, long.input, long.output) if long else None,
        batch=batch.share_of_price if batch else None,
        cache_in_batch=batch.cache if batch else True,
        off_peak=listed.off_peak.share_of_price if listed.off_peak else 1.0,
        peak_hours=tuple(listed.off_peak.peak_hours) if listed.off_peak else (),
    )


def _listed_price(model_id: str, settings: Settings) -> ListedPrice | None:
    keys = ("prices", model_id)
    if not settings.get(*keys):
        return None
    listed = settings.read(ListedPrice, *keys)
    if "user" not in (settings.origin(*keys, "input"), settings.origin(*keys, "output")):
        return listed
    # Built-in amounts and discounts make no sense beside the user's own base price.
    amounts = ("thinking_output", "long_prompts", "regions", "off_peak")
    built_in = {name for name in amounts if settings.origin(*keys, name) != "user"}
    return ListedPrice.model_validate(listed.model_dump(exclude=built_in))


@dataclass(frozen=True)
class FittedSampling:
    """Sampling settings as one model takes them."""

    sent: dict[str, Any]
    """Under our names, for the journal and the signature."""
    fields: dict[str, Any]
    """Under the provider's names, for the request."""
    notices: list[str]
    seed: Parameter | None
    most_output_tokens: int | None

    def fields_for(self, sample: int) -> dict[str, Any]:
        """Each sample of a prompt gets its own seed, or they would all be the same."""
        if not sample or not self.seed:
            return self.fields
        seed = self.sent["seed"] + sample
        return {**self.fields, self.seed.field or "seed": _wrap(seed, self.seed)}


def fit_sampling(model_id: str, dialect: Dialect, sampling: Sampling, thinking: bool) -> FittedSampling:
    """Fits the settings that were asked for to what a model takes, with a notice for each change."""
    mode = dialect.thinking.mode
    thinks = {"never": False, "switch": thinking, "always": True, "unknown": None}[mode]
    notices = []
    if thinking and mode in ("never", "unknown"):
        notices.append(f"{model_id} has no switch for thinking, so asking for it changes nothing.")
    if not thinking and mode == "always":
        notices.append(f"{model_id} cannot stop thinking. Its reasoning is kept apart from its answers.")

    sent: dict[str, Any] = {}
    fields: dict[str, Any] = {}
    accepted = {str(name): rule for name, rule in dialect.parameters.items() if rule}
    for name, asked in asdict(sampling).items():
        rule = accepted.get(name)
        silenced = name in ("temperature", "top_p", "top_k") and thinks and not dialect.thinking.sampling
        if rule is None or silenced:
            if asked is not None:
                when = " while it thinks" if rule else ""
                notices.append(f"{model_id} takes no {name}{when}, so none is sent.")
            continue
        value = rule.default if asked is None else asked
        if value is None:
            continue
        if name == "max_new_tokens" and thinks is not False and dialect.thinking.tokens:
            value = _clamp(value + dialect.thinking.tokens, rule)
            if asked is not None and value != asked:
                notices.append(
                    f"{model_id} gets a cap of {value} tokens, not {asked}, as thinking spends it too."
                )
        else:
            value = _wrap(value, rule) if name == "seed" else _clamp(value, rule)
            if asked is not None and value != asked:
                notices.append(f"{model_id} does not take {name} {asked}, so {value} is sent.")
        sent[name] = fields[rule.field or name] = value

    sent["thinking"] = thinks
    if mode in ("switch", "always"):
        switch = dialect.thinking.on if thinking else dialect.thinking.off
        fields = merge(fields, switch)
        if mode == "switch" and not thinking:
            fields = merge(fields, dialect.thinking.disable)
        if mode == "always" and switch:
            sent["effort"] = switch
    if dialect.extra_body:
        sent["extra_body"] = dialect.extra_body
    # The built-in `billing_body` has GPT-5.6 and later cache only what is marked. A write costs a quarter
    # more than plain input, and most prompts are sent once. The reply is the same, so it is not in `sent`.
    fields = merge(merge(fields, dialect.billing_body), dialect.extra_body)
    cap_rule = accepted.get("max_new_tokens")
    cap = fields.get(cap_rule.field or "max_new_tokens") if cap_rule else None
    most = cap + dialect.thinking.beyond_cap * (thinks is not False) if isinstance(cap, int) else None
    return FittedSampling(sent, fields, notices, accepted["seed"] if "seed" in sent else None, most)


def _clamp(value: float, rule: Parameter) -> float:
    if rule.min is not None:
        value = max(value, rule.min)
    return value if rule.max is None else min(value, rule.max)


def _wrap(seed: float, rule: Parameter) -> float:
    """Clamping would turn different seeds into one."""
    if rule.min is None or rule.max is None:
        return _clamp(seed, rule)
    return rule.min + (seed - rule.min) % (rule.max - rule.min + 1)
