"""The one way to ask any model, local or behind an API."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any, Literal

from ..errors import UserError

Outcome = Literal["ok", "truncated", "filtered", "too_long", "failed"]


@dataclass(frozen=True)
class Sampling:
    """What a benchmark or the user asks for. None leaves the choice to the model."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    max_new_tokens: int | None = None
    seed: int | None = None


@dataclass(frozen=True)
class Request:
    prompt: str
    sampling: Sampling = Sampling()
    system: str | None = None
    raw: bool = False
    """The prompt carries its own markup, and goes to a local model without a chat template."""
    allowed: tuple[str, ...] = ()
    """The only replies that make sense. A model that can be held to them is; the others ignore them."""
    sample: int = 0
    """Tells apart several draws of one prompt."""
    expected_tokens: int = 300
    """A guess at the reply's length, used for estimates alone."""
    scale: tuple[str, ...] = ()
    """Asks for the probabilities of these ratings, such as "1" to "5", wherever the reply holds one."""

    @property
    def messages(self) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, {"role": "user", "content": self.prompt}]


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    text: str = ""
    reasoning: str = ""
    cause: str = ""
    """Why the outcome is not `ok`, in words. It never holds a key."""
    model: str = ""
    """The model id that really answered."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = field(default=None, compare=False)
    """How long an API call's successful attempt took."""
    probabilities: dict[int, dict[str, float]] | None = field(default=None, hash=False)
    """For a request with a `scale`: by each offset in `text` where a token is one of the ratings, the
    probability of each rating there. They are the model's own, and need not add up to 1."""


@dataclass(frozen=True)
class Price:
    """Per million tokens."""

    input: float
    output: float
    currency: str
    date: str

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


@dataclass(frozen=True)
class Engine:
    """How a local model is run."""

    vllm: bool = False
    tensor_parallel_size: int = 1
    pipeline_parallel_size: int = 1
    max_num_batched_tokens: int | None = None
    max_num_seqs: int | None = None
    max_model_len: int | None = None
    gpu_memory_utilization: float | None = None
    dtype: str = "auto"
    vllm_args: dict[str, Any] = field(default_factory=dict)
    trust_remote_code: bool = False
    base_model: str | None = None


@dataclass(frozen=True)
class ModelSpec:
    """A model as the user named it."""

    name: str
    """A name from the config, a model id, a hub id or a folder."""
    kind: Literal["local", "api", "any"] = "any"
    judge: bool = False
    """Decides whether a remedy names `--judge_base_url` or `--base_url`, and so on."""
    base_url: str | None = None
    api_key_env: str | None = None
    thinking: bool = False
    workers: int = 5
    timeout: float = 600.0
    engine: Engine = field(default_factory=Engine)
    model: Model | None = None
    """A ready model, which is asked as it is, whatever the name would mean."""


class ModelUnavailable(UserError):
    """A definite answer that this id is not served: not found, forbidden or retired. Never a timeout."""


class Model(ABC):
    """One model id on one back end. Making one is instant: it loads nothing and needs no key."""

    id: str
    local: bool
    """Runs on this machine, so that asking costs no money."""
    endpoint: str = ""
    """Where requests go, without any secret."""
    price: Price | None = None
    classifier: bool = False
    """It writes no text of its own, and only scores how well a source supports a claim."""

    @abstractmethod
    def identity(self) -> str:
        """What makes two models the same, for the journal. It loads no weights and calls no chat API."""

    @abstractmethod
    def sent(self, request: Request) -> dict[str, Any]:
        """The settings that the model really gets, as JSON, for the journal's key and the signature.

        It holds `thinking`, and `allowed` only where the reply is held to that list. It does not
        depend on the prompt or the sample number.
        """

    @abstractmethod
    def check(self) -> None:
        """Raise UserError for whatever can be known to be wrong without loading weights or paying."""

    @abstractmethod
    def generate(self, requests: Sequence[Request], stop: Event) -> Generator[tuple[int, Result], None, None]:
        """Yield each request's index and result as it finishes, with reasoning apart from the text.

        A fault of one request is a result; a fault of the whole run raises UserError. Once `stop`
        is set nothing new starts, and paid requests under way are still yielded. Memory and worker
        processes are freed when the generator ends or is closed.
        """
