"""Fetching the publishers' files, checking them and putting them in place. No file of the user's is lost."""

from __future__ import annotations

import hashlib
import json
import os
from contextlib import suppress
from datetime import datetime
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from typing import Any
from urllib.parse import urlsplit

import requests
from tqdm import tqdm
from urllib3.exceptions import MaxRetryError

from ..benchmarks.catalog import open_benchmark
from ..config import Settings
from ..core.benchmark import Options
from ..messages import UserError, notice
from ..paths import expanded
from ..redact import without_login
from ..tables import document_bytes, read_json, read_rows, write_bytes
from .catalogue import File

_GITHUB = "https://raw.githubusercontent.com"
_HUB = "https://huggingface.co"
_SILENCE_SECONDS = 20
_PAUSES = (0.3, 0.6)
_MOST_BYTES = 512 << 20
_ELSEWHERE = "Run this again, or pass --source with a mirror's URL or a folder of clones."


class State(Enum):
    ABSENT = "not installed"
    DAMAGED = "damaged"
    OTHER_DATA = "other data than the publisher's"
    EDITED = "changed here, and kept"
    SAME_ITEMS = "your own copy of the official items"
    INSTALLED = "installed"

    @property
    def in_place(self) -> bool:
        return self in (State.INSTALLED, State.SAME_ITEMS, State.EDITED)


def state_of(file: File, settings: Settings) -> State:
    path = settings.root / file.target
    if not path.is_file():
        return State.ABSENT
    if file.prompts:
        layer = read_json(path)
        sections = {name: section for name, section in layer.items() if isinstance(section, dict)}
        return State.INSTALLED if layer.get("digest") == _digest(file, sections) else State.EDITED
    if file.blob is None:
        return State.INSTALLED if path.stat().st_size else State.DAMAGED
    if _pinned(file, path.read_bytes()) is not None:
        return State.INSTALLED
    if settings.official in path.parents:
        return State.EDITED
    try:
        read_rows(path, {})
    except UserError:
        return State.DAMAGED
    # Judging a published run again replaces its verdicts.
    if settings.output in path.parents:
        return State.EDITED
    return State.SAME_ITEMS if _has_official_items(file, path, settings) else State.OTHER_DATA


def install(file: File, settings: Settings, source: Source, replace: bool = False) -> str:
    """Bring one file into place and say what was done, or raise a UserError that says why not."""
    path, state = settings.root / file.target, state_of(file, settings)
    if state is State.INSTALLED:
        return "already installed"
    if state.in_place and not replace:
        return f"{state.value}; --replace installs the publisher's file"
    if state is State.OTHER_DATA and not replace:
        raise UserError(
            "a file with other data is there, and is left as it is. --replace moves it to dataset/previous/ "
            "and installs the publisher's."
        )
    data = _checked(file, source.fetch(file), settings)
    if file.prompts:
        sections = file.prompts(data)
        data = document_bytes({"format_version": 1, "digest": _digest(file, sections), **sections})
    if state is not State.ABSENT:
        # Outside dataset/themis and the like, whose every file is read as items.
        kept = settings.dataset / "previous" / datetime.now().strftime("%Y-%m-%d_%H%M%S_%f") / file.target
        write_bytes(kept, path.read_bytes())
        notice(f"The earlier {file.target} is kept as {kept}.")
    write_bytes(path, data)
    return "installed"


def blob_id(data: bytes) -> str:
    """What `git hash-object` prints."""
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def _pinned(file: File, data: bytes) -> bytes | None:
    """The pinned bytes, also from a clone on Windows, where git changes the line ends."""
    return next((form for form in (data, data.replace(b"\r\n", b"\n")) if blob_id(form) == file.blob), None)


def _checked(file: File, data: bytes, settings: Settings) -> bytes:
    """The bytes to install, or a UserError if what was fetched is not the pinned file."""
    if file.blob is None:
        header, _, rows = data[: 1 << 16].partition(b"\n")
        if b"question" in header.lower() and b"," in header and b"<" not in header and rows.strip():
            return data
        raise UserError(
            "what came is no table of questions. In a clone, run `git lfs pull`; or change --source."
        )
    if (pinned := _pinned(file, data)) is not None:
        return pinned
    problem = f"its id is {blob_id(data)[:10]}, not the pinned {file.blob[:10]}."
    with TemporaryDirectory() as folder:
        candidate = Path(folder, Path(file.path).name)
        candidate.write_bytes(data)
        if _has_official_items(file, candidate, settings):
            problem += (
                " It does hold the official items, in another order or form: copy it to "
                f"{settings.root / file.target} yourself, and it counts as the official set."
            )
    raise UserError(f"{problem} For the pinned file, pass a --source at commit {file.repository.commit[:7]}.")


def _has_official_items(file: File, path: Path, settings: Settings) -> bool:
    if not file.items_of:
        return False
    try:
        benchmark = open_benchmark(file.items_of, settings, Options(data_path=path))
        return all(job.data.rpartition("@")[2] in benchmark.official_data for job in benchmark.jobs)
    except UserError:
        return False


def _digest(file: File, sections: dict[str, Any]) -> str:
    """By this, a later edit of the installed prompts shows."""
    return hashlib.sha256(json.dumps([file.blob, sections], sort_keys=True).encode()).hexdigest()


class _Transient(UserError):
    """A fault that another try may not meet."""


class Source:
    """Where files come from: the mirror or folder of clones that `--source` names, or else the publishers."""

    def __init__(self, source: str | None) -> None:
        if source and not (_is_url(source) or expanded(source).is_dir()):
            raise UserError(f"--source {source} is neither a folder nor an http(s) URL. Give one of those.")
        self._source = source
        self._unreachable: dict[str, UserError] = {}

    def fetch(self, file: File) -> bytes:
        """The file's unchecked bytes, or a UserError that says why not."""
        if self._source and not _is_url(self._source):
            return _from_folder(expanded(self._source), file)
        name, commit, on_hub = file.repository
        if on_hub and not self._source:
            hub = os.environ.get("HF_ENDPOINT", _HUB).rstrip("/")
            return self._download(f"{hub}/datasets/{name}/resolve/{commit}/{file.path}")
        return self._download(f"{(self._source or _GITHUB).rstrip('/')}/{name}/{commit}/{file.path}")

    def _download(self, url: str) -> bytes:
        for pause in _PAUSES:
            with suppress(_Transient):
                return self._try_download(url)
            sleep(pause)
        return self._try_download(url)

    def _try_download(self, url: str) -> bytes:
        host = urlsplit(without_login(url)).netloc
        # One silent host must not cost a wait for every file.
        if host in self._unreachable:
            raise self._unreachable[host]
        try:
            with requests.get(url, stream=True, timeout=_SILENCE_SECONDS) as response:
                if (status := response.status_code) != 200:
                    kind = _Transient if status == 429 or status >= 500 else UserError
                    raise kind(f"{host} answered HTTP {status}. {_ELSEWHERE}")
                return _body(response, url.rpartition("/")[2])
        except requests.RequestException as error:
            if isinstance(error, requests.Timeout) or any(isinstance(x, MaxRetryError) for x in error.args):
                self._unreachable[host] = UserError(
                    f"{host} cannot be reached ({type(error).__name__}). {_ELSEWHERE}"
                )
                raise self._unreachable[host] from None
            raise _Transient(f"the download was cut off ({type(error).__name__}). {_ELSEWHERE}") from None


def _is_url(source: str) -> bool:
    try:
        parts = urlsplit(source)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _body(response: requests.Response, name: str) -> bytes:
    length = response.headers.get("Content-Length", "")
    total = int(length) if length.isdecimal() and "Content-Encoding" not in response.headers else None
    body = bytearray()
    with tqdm(total=total, desc=name, unit="B", unit_scale=True, leave=False, disable=None) as bar:
        for chunk in response.iter_content(1 << 16):
            body += chunk
            bar.update(len(chunk))
            if len(body) > _MOST_BYTES:
                raise UserError(f"the download runs past {_MOST_BYTES >> 20} MB. {_ELSEWHERE}")
    return bytes(body)


def _from_folder(folder: Path, file: File) -> bytes:
    repository = file.repository
    name = repository.name.split("/")[1]
    # A clone, a mirror's tree, an unpacked archive, or the folder itself as the clone.
    clones = [folder / name, folder / repository.name / repository.commit, *sorted(folder.glob(f"{name}-*"))]
    if folder.resolve().name.startswith(name):
        clones.append(folder)
    try:
        if found := [clone / file.path for clone in clones if (clone / file.path).is_file()]:
            return found[0].read_bytes()
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}. {_ELSEWHERE}") from None
    raise UserError(
        f"not found in {folder / name}. Put {repository.name} at commit {repository.commit[:7]} there, "
        "or pass another --source."
    )
