"""The transformers back end. The modules that import torch load only when there is work."""

from __future__ import annotations

from collections.abc import Generator
from threading import Event

from ...errors import UserError
from ..base import Engine
from ._jobs import Completion, Job
from ._loading import load_errors, require
from ._model import LocalModel

_VLLM_ONLY = ("tensor_parallel_size", "pipeline_parallel_size", "gpu_memory_utilization", "vllm_args")
DTYPES = {
    "float32": "float32",
    "float": "float32",
    "bfloat16": "bfloat16",
    "float16": "float16",
    "half": "float16",
}


class TransformersModel(LocalModel):
    endpoint = "transformers"

    def _check_machine(self) -> None:
        engine = self._engine
        if flags := [f"--{name}" for name in _VLLM_ONLY if getattr(engine, name) != getattr(Engine(), name)]:
            raise UserError(
                f"Only vLLM takes {' and '.join(flags)}. Add --vllm, or leave that out: "
                "transformers spreads a model over the visible GPUs by itself."
            )
        if engine.dtype not in ("auto", *DTYPES):
            raise UserError(f"--dtype {engine.dtype} is unknown. Use auto, float32, bfloat16 or float16.")
        require("torch", "transformers")

    def _check_model(self) -> None:
        if self._checkpoint.adapter:
            require("peft")
        # Reading these finds a broken tokenizer or config, and code that is not trusted.
        _ = self._codec.end_tokens, self._window

    def _complete(self, jobs: list[Job], stop: Event) -> Generator[Completion, None, None]:
        with load_errors(self.id):
            from ._decoding import decode
            from ._weights import free_memory, load_network

            dtype = DTYPES.get(self._engine.dtype)
            network = load_network(self._checkpoint, self._engine, dtype, self._codec.vocabulary_size)
        try:
            yield from decode(network, jobs, self._codec.end_tokens, self._engine, stop)
        finally:
            del network
            free_memory()
