"""A model's files: where they are, whether they have changed, and why they may fail to load.

A `Source` is one folder or hub repository. A `Checkpoint` is the source of a model's weights, with that
of a LoRA adapter if there is one. Nothing here needs torch, so saved results are found without it.
"""

from __future__ import annotations

import gc
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ...messages import UserError, notice, notice_once
from ...paths import INSTALLED, expanded
from ..base import ModelSpec, ModelUnavailable

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"

# In order of preference, since a repository often holds the same weights in several formats.
_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin", "model*.safetensors", "pytorch_model*.bin")
_VOCABULARY = ("tokenizer.json", "vocab.*", "tekken.json", "*.model", "*.tiktoken")
# A list of what counts, because trainers leave logs and optimizer states beside the weights.
_SETTINGS = (
    *_VOCABULARY,
    "*config.json",
    "*.index.json",
    "*.py",
    "added_tokens.json",
    "chat_template.*",
    "merges.txt",
    "special_tokens_map.json",
)
_HASHED_WHOLE = 64 * 2**20
_HUB_SECONDS = 8
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
# Families that transformers has no code for, by the last vLLM that had.
_LAST_VLLM = {
    "aquilaforcausallm": "0.24",
    "aquilamodel": "0.24",
    "baichuanforcausallm": "0.23",
    "internlmforcausallm": "0.23",
    "qwenlmheadmodel": "0.23",
    "xverseforcausallm": "0.23",
}


def _matching(names: Iterable[str], *patterns: str) -> list[str]:
    """The names at the top level that match one of the patterns."""
    return sorted(name for name in names if "/" not in name and any(fnmatch(name, one) for one in patterns))


@dataclass
class Source:
    """The files of a model's folder."""

    name: str
    folder: Path
    files: list[str]

    def fetch(self, files: list[str]) -> None:
        """Make sure that these files are in `folder`. Only a hub repository has anything to do."""

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        # Stored journals depend on this list: the index decides only where no file has a usual name.
        for name in self.settings + (self._usual_weights or self.weights):
            path = self.folder / name
            try:
                digest.update(name.encode(errors="replace") + _file_digest(path))
            except OSError as error:
                raise UserError(f"{path} cannot be read: {error.strerror}.") from None
        return digest.hexdigest()[:16]

    @property
    def weights(self) -> list[str]:
        return [*filter(self._has, self._shards(self.index()))] or self._usual_weights

    @property
    def _usual_weights(self) -> list[str]:
        """The files that are named as `save_pretrained` names weights."""
        return next(filter(None, (_matching(self.files, pattern) for pattern in _WEIGHTS)), [])

    @property
    def settings(self) -> list[str]:
        """Everything but the weights that decides what the model says."""
        return _matching(self.files, *_SETTINGS)

    @property
    def has_tokenizer(self) -> bool:
        return bool(_matching(self.files, *_VOCABULARY))

    def index(self) -> dict[str, Any]:
        """The list of shards that goes with the weights, if they are in several files."""
        for pattern in _WEIGHTS:
            single = pattern.replace("*", "")
            # transformers too prefers a single file to an index that an earlier save left behind.
            if single in self.files:
                break
            index = self.read(f"{single}.index.json")
            if _matching(self.files, pattern) or any(map(self._has, self._shards(index))):
                return index
        return {}

    def missing_shards(self) -> list[str]:
        return [name for name in self._shards(self.index()) if not self._has(name)]

    def check_weights(self) -> None:
        if missing := self.missing_shards():
            raise UserError(f"{self.name} lacks {', '.join(missing)}. Save or copy the model again.")
        if self.weights:
            return
        patterns = (f"*/{CONFIG}", f"*/{ADAPTER_CONFIG}", f"snapshots/*/{CONFIG}")
        remedy = "Name the folder that `save_pretrained` wrote, or a hub id."
        if inside := [path.parent for pattern in patterns for path in self.folder.glob(pattern)]:
            latest = max(inside, key=lambda folder: folder.stat().st_mtime)
            remedy = f"Name one of the folders in it, such as {latest}."
        raise UserError(f"{self.name} holds no weights (model.safetensors or pytorch_model.bin). {remedy}")

    def _shards(self, index: dict[str, Any]) -> list[str]:
        places = index.get("weight_map", {})
        if not isinstance(places, dict) or not all(isinstance(name, str) for name in places.values()):
            raise UserError(
                f"The index of {self.name} does not name each tensor's file. Save or copy the model again."
            )
        return sorted(set(places.values()))

    def _has(self, name: str) -> bool:
        """A shard may lie in a subfolder, and a folder's `files` are those at its top."""
        return name in self.files or (self.folder / name).is_file()

    def read(self, name: str) -> dict[str, Any]:
        """A JSON file, or nothing if the model has none of that name."""
        if name not in self.files:
            return {}
        self.fetch([name])
        path = self.folder / name
        try:
            content = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise UserError(f"{path} cannot be read ({error}). Save or copy the model again.") from None
        if not isinstance(content, dict):
            raise UserError(f"{path} should hold a JSON object. Save or copy the model again.")
        return content


def _list_files(folder: Path) -> list[str]:
    try:
        return [path.name for path in folder.iterdir() if path.is_file()]
    except OSError as error:
        raise UserError(f"The model folder {folder} cannot be read: {error.strerror}.") from None


def _file_digest(path: Path) -> bytes:
    status = path.stat()
    if status.st_size <= _HASHED_WHOLE:
        return hashlib.sha256(path.read_bytes()).digest()
    # The time catches a change between the samples, and the samples catch a tool that keeps the time.
    digest = hashlib.sha256(f"{status.st_size} {int(status.st_mtime)}".encode())
    with path.open("rb") as file:
        for offset in range(0, status.st_size, status.st_size // 256):
            file.seek(offset)
            digest.update(file.read(4096))
    return digest.digest()


class Repository(Source):
    """One commit of a hub model, so that the files that load are those that were fingerprinted.

    Its folder is the snapshot in the hub's cache, which is named after the commit.
    """

    def fingerprint(self) -> str:
        return self.folder.name[:16]

    def fetch(self, files: list[str]) -> None:
        from huggingface_hub import hf_hub_download

        missing = [name for name in files if not (self.folder / name).is_file()]
        if not missing:
            return
        with_weights = any(name.endswith((".safetensors", ".bin")) for name in missing)
        if with_weights:
            notice(f"Downloading {self.name} to {_cache_folder(self.name)}")
        # One by one in this thread, where Ctrl-C can end a download.
        with _hub_errors(self.name):
            for name in missing:
                hf_hub_download(self.name, name, revision=self.folder.name)
        if with_weights:
            # A download by commit leaves the cache without a note of which copy to use offline.
            with suppress(OSError):
                reference = _cache_folder(self.name) / "refs" / "main"
                reference.parent.mkdir(exist_ok=True)
                reference.write_text(self.folder.name)


def _cache_folder(name: str) -> Path:
    from huggingface_hub import constants

    return expanded(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"


@contextmanager
def _hub_errors(name: str) -> Iterator[None]:
    from huggingface_hub import constants, errors

    try:
        yield
    # The hub's client has changed its HTTP library more than once, and with it the classes of its errors.
    except Exception as error:
        refusal = error if hasattr(error, "response") else error.__cause__
        status = getattr(getattr(refusal, "response", None), "status_code", None)
        if isinstance(error, errors.GatedRepoError):
            raise ModelUnavailable(
                f"{name} is gated. Accept its terms at {constants.ENDPOINT}/{name}, then run `hf auth login` "
                "or set HF_TOKEN."
            ) from None
        if status in (401, 403, 404, 410) or isinstance(error, errors.HFValidationError):
            answer = f" (HTTP {status})" if status else ""
            raise ModelUnavailable(
                f"{name} is not a folder here, and the hub does not serve it{answer}. Check the spelling; "
                "for a private model, run `hf auth login` or set HF_TOKEN."
            ) from None
        if (isinstance(error, OSError) and error.filename) or getattr(error, "errno", None) == 28:
            raise UserError(
                f"{name} cannot be saved in {constants.HF_HUB_CACHE}: {error}. "
                "Set HF_HOME to a folder with room that you may write to."
            ) from None
        cause = "HF_HUB_OFFLINE is set" if constants.HF_HUB_OFFLINE else f"HTTP {status}" if status else error
        raise UserError(
            f"{name} is not on this machine, and {constants.ENDPOINT} cannot be reached ({cause}). "
            "Check the network, set HF_ENDPOINT to a mirror, or name a folder that holds the model."
        ) from None


def cached_copy(name: str) -> Repository | None:
    """The copy in the hub's cache, if it is whole."""
    if not installed("huggingface_hub"):
        return None
    root = _cache_folder(name)
    snapshots = sorted(root.glob("snapshots/*"), key=lambda folder: -folder.stat().st_mtime)
    with suppress(OSError):
        snapshots.insert(0, root / "snapshots" / (root / "refs" / "main").read_text().strip())
    for folder in filter(Path.is_dir, snapshots):
        copy = Repository(name, folder, _list_files(folder))
        described = ADAPTER_CONFIG in copy.files or (CONFIG in copy.files and copy.has_tokenizer)
        if described and copy.weights and not copy.missing_shards():
            return copy
    return None


def needs_download(name: str) -> bool:
    return not expanded(name).exists() and bool(_HUB_ID.fullmatch(name)) and not cached_copy(name)


def find_source(name: str) -> Source:
    """The folder of this name, or else the hub's repository. No weights are downloaded."""
    path = expanded(name)
    if path.is_file():
        raise UserError(
            f"{name} is a file. Name the folder that holds {CONFIG} and the weights; "
            "for a GGUF file, serve it and use --base_url."
        )
    if name and path.is_dir():
        return Source(str(path), path.resolve(), _list_files(path))
    if not _HUB_ID.fullmatch(name):
        raise ModelUnavailable(f"There is no model folder {name}. Check the path, or give a hub id.")
    require("huggingface_hub")
    return _on_hub(name)


def _on_hub(name: str) -> Repository:
    from huggingface_hub import HfApi

    try:
        with _hub_errors(name):
            info = HfApi().model_info(name, timeout=_HUB_SECONDS)
        files = [file.rfilename for file in info.siblings or []]
        repository = Repository(name, _cache_folder(name) / "snapshots" / str(info.sha), files)
        # Anyone may list a gated model; only a file tells whether this user may have it.
        repository.fetch(_matching(files, CONFIG, ADAPTER_CONFIG))
    except UserError:
        if not (copy := cached_copy(name)):
            raise
        notice_once(f"The hub cannot be asked about {name}, so the copy in its cache is used.")
        return copy
    return repository


@dataclass(frozen=True)
class Checkpoint:
    """A language model as its files describe it."""

    base: Source
    adapter: Source | None = None

    @property
    def sources(self) -> list[Source]:
        """The adapter comes first, since what was saved with it overrides its base."""
        return [self.adapter, self.base] if self.adapter else [self.base]

    @property
    def tokenizer(self) -> Source:
        return self.adapter if self.adapter and self.adapter.has_tokenizer else self.base

    def fingerprint(self) -> str:
        return "+".join(source.fingerprint() for source in reversed(self.sources))

    def setting(self, *names: str) -> Any:
        """A value in config.json, under the first of the names that architectures give it."""
        config = self.base.read(CONFIG)
        config = {**config, **(config.get("text_config") or {})}
        return next((config[name] for name in names if config.get(name) is not None), None)

    @property
    def stored_dtype(self) -> Any:
        return self.setting("dtype", "torch_dtype")

    @property
    def last_vllm(self) -> str | None:
        """For a family that today's libraries have left behind, the last vLLM that runs it."""
        names = [str(name).lower() for name in self.setting("architectures") or ()]
        return next(filter(None, map(_LAST_VLLM.get, names)), None)

    @property
    def remedy(self) -> str | None:
        """The way to run such a family, whatever has failed here."""
        last = self.last_vllm
        return last and f"Serve it with vLLM {last} in another environment, and use --base_url."

    def end_tokens(self) -> set[int]:
        listed = [source.read("generation_config.json").get("eos_token_id") for source in self.sources]
        listed.append(self.setting("eos_token_id"))
        tokens = [token for entry in listed for token in (entry if isinstance(entry, list) else [entry])]
        return {token for token in tokens if isinstance(token, int)}

    def weight_bytes(self) -> int:
        """The size as stored. Before a download only an index can tell, and every large model has one."""
        paths = [self.base.folder / name for name in self.base.weights]
        on_disk = sum(path.stat().st_size for path in paths if path.is_file())
        return max(on_disk, (self.base.index().get("metadata") or {}).get("total_size", 0))

    def check(self) -> None:
        for source in self.sources:
            source.check_weights()
        if CONFIG not in self.base.files:
            raise UserError(f"{self.base.name} has no {CONFIG}. Copy it from the model that was trained.")
        if not self.tokenizer.has_tokenizer:
            raise UserError(
                f"{self.base.name} has no tokenizer. Save it there with `tokenizer.save_pretrained(...)`, "
                "or copy the tokenizer's files from the model that was trained."
            )
        if self.setting("is_encoder_decoder"):
            raise UserError(
                f"{self.base.name} is an encoder-decoder model, and only causal language models run here. "
                "Serve it behind an OpenAI-compatible server, and use --base_url."
            )


def open_checkpoint(name: str, spec: ModelSpec) -> Checkpoint:
    source = find_source(name)
    # A merged model may keep the config of its adapter.
    if ADAPTER_CONFIG not in source.files or any(not file.startswith("adapter_") for file in source.weights):
        # The judge shares the flags of the model under test, and this one is not meant for it.
        if spec.engine.base_model and not spec.judge:
            raise UserError(f"--base_model is for LoRA adapters, and {name} is not one. Leave it out.")
        return Checkpoint(source)
    config = source.read(ADAPTER_CONFIG)
    if config.get("peft_type", "LORA") != "LORA":
        raise UserError(
            f"{name} is a {config['peft_type']} adapter, and only LoRA adapters load. "
            "Merge it into its base with peft, and name the merged folder."
        )
    base = spec.engine.base_model or config.get("base_model_name_or_path")
    if not base:
        raise UserError(f"{source.folder / ADAPTER_CONFIG} names no base model. Name it with --base_model.")
    if not isinstance(source, Repository) and not Path(base).exists() and (source.folder / base).is_dir():
        base = str(source.folder / base)
    try:
        found = find_source(base)
    except UserError as error:
        raise UserError(
            f"The adapter {name} needs its base model. {error} --base_model names another place for it."
        ) from None
    if ADAPTER_CONFIG in found.files and CONFIG not in found.files:
        raise UserError(
            f"The base of {name}, {base}, is itself an adapter. Name whole weights with --base_model."
        )
    return Checkpoint(found, source)


def installed(package: str) -> bool:
    return find_spec(package) is not None


def require(*packages: str) -> None:
    if missing := [package for package in packages if not installed(package)]:
        shortcut = "" if INSTALLED else ", or `make run`, which sets up everything"
        raise UserError(
            f"This local model needs {' and '.join(missing)}, which this Python lacks. "
            f'Run `pip install ".[local]"` in the clone{shortcut}.'
        )


def require_torch() -> None:
    """Call this before torch is imported, which is when it reads its settings for threads."""
    require("torch", "transformers")
    # A thread that spins for long holds up its partner when another program is busy.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")


def out_of_memory(error: BaseException) -> bool:
    """Only CUDA has a class for it; the CPU and Apple's GPU raise a plain RuntimeError."""
    words = "out of memory|can't allocate memory|not enough memory|ALLOC_FAILED"
    return isinstance(error, MemoryError) or bool(re.search(words, str(error), re.IGNORECASE))


def too_big(name: str, detail: str) -> UserError:
    return UserError(
        f"{name} does not fit in memory ({detail}). Choose a smaller or quantized model, free the memory "
        "that other programs hold, or spread it over more GPUs with --vllm --tensor_parallel_size N."
    )


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:300].rstrip(".")


@contextmanager
def run_errors(name: str, remedy: str) -> Iterator[None]:
    """A model's own code, or a tokenizer that does not match its weights, can raise nearly anything."""
    try:
        yield
    except (AttributeError, LookupError, MemoryError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(f"{name} fails on transformers: {first_line(error)}. {remedy}") from None


@contextmanager
def load_errors(name: str, remedy: str | None = None) -> Iterator[None]:
    """Keep the libraries off standard output, which is for results, and turn their faults into ours."""
    collecting = gc.isenabled()
    # The imports make a million objects and no garbage, and looking for some takes over a second.
    gc.disable()
    try:
        with redirect_stdout(sys.stderr):
            from transformers.utils import logging

            logging.set_verbosity_error()
            if not sys.stderr.isatty():
                logging.disable_progress_bar()
            yield
    except UserError:
        raise
    # A broken file can surface as nearly any exception, from any of five libraries.
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise UserError(
                f"{name} comes with code of its own, which would run on this machine. "
                "If you trust it, add --trust_remote_code."
            ) from None
        if out_of_memory(error):
            raise too_big(name, first_line(error)) from None
        remedy = remedy or (
            'Install what it names, or run `pip install ".[local]"` in the clone.'
            if isinstance(error, ImportError)
            else "Check that its files are whole, and that transformers is new enough for it."
        )
        raise UserError(f"{name} cannot be loaded: {first_line(error)}. {remedy}") from None
    finally:
        if collecting:
            gc.enable()
