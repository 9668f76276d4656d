"""Getting a file's bytes: from its publisher, from a mirror, or from the user's own clones."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import urlsplit

import requests
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential
from tqdm import tqdm
from urllib3.exceptions import MaxRetryError

from ..errors import UserError
from ..paths import expanded
from .catalogue import File

_GITHUB = "https://raw.githubusercontent.com"
_SILENCE_SECONDS = 20
_MOST_BYTES = 512 << 20
_ELSEWHERE = "Run this again, or pass --source with a mirror's URL or a folder of clones."


class _Passing(UserError):
    """A fault that another try may not meet."""


class Source:
    """What `--source` names; the publishers' own hosts where it is None."""

    def __init__(self, source: str | None) -> None:
        self._named = bool(source)
        source = source or _GITHUB
        self._url = source.rstrip("/")
        self._folder = None if _is_url(source) else expanded(source)
        if self._folder and not self._folder.is_dir():
            raise UserError(f"--source {source} is neither a folder nor an http(s) URL. Give one of those.")
        self._unreachable: UserError | None = None

    def fetch(self, file: File) -> bytes:
        """The file's unchecked bytes, or a UserError that says why not."""
        if self._folder:
            return _from_folder(self._folder, file)
        if file.repository.on_hub and not self._named:
            return _from_hub(file)
        # One silent host must not cost a wait for every file.
        if self._unreachable:
            raise self._unreachable
        return self._download(file)

    @retry(
        retry=retry_if_exception_type(_Passing),
        stop=stop_after_attempt(3),
        wait=wait_exponential(0.3),
        reraise=True,
    )
    def _download(self, file: File) -> bytes:
        # Without the user name and password that a mirror's URL may hold.
        host = urlsplit(self._url).netloc.rpartition("@")[2]
        url = f"{self._url}/{file.repository.name}/{file.repository.commit}/{file.path}"
        try:
            with requests.get(url, stream=True, timeout=_SILENCE_SECONDS) as response:
                if (status := response.status_code) != 200:
                    kind = _Passing if status == 429 or status >= 500 else UserError
                    raise kind(f"{host} answered HTTP {status}. {_ELSEWHERE}")
                return _body(response, file)
        except requests.RequestException as error:
            if isinstance(error, requests.Timeout) or any(isinstance(x, MaxRetryError) for x in error.args):
                self._unreachable = UserError(
                    f"{host} cannot be reached ({type(error).__name__}). {_ELSEWHERE}"
                )
                raise self._unreachable from None
            raise _Passing(f"the download was cut off ({type(error).__name__}). {_ELSEWHERE}") from None


def _is_url(source: str) -> bool:
    try:
        parts = urlsplit(source)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _body(response: requests.Response, file: File) -> bytes:
    length = response.headers.get("Content-Length", "")
    total = int(length) if length.isdecimal() and "Content-Encoding" not in response.headers else None
    body = bytearray()
    with tqdm(
        total=total, desc=Path(file.path).name, unit="B", unit_scale=True, leave=False, disable=None
    ) as bar:
        for chunk in response.iter_content(1 << 16):
            body += chunk
            bar.update(len(chunk))
            if len(body) > _MOST_BYTES:
                raise UserError(f"the download runs past {_MOST_BYTES >> 20} MB. {_ELSEWHERE}")
    if total and len(body) < total:
        raise _Passing(f"the download was cut off. {_ELSEWHERE}")
    return bytes(body)


def _from_folder(folder: Path, file: File) -> bytes:
    repository = file.repository
    name = repository.name.split("/")[1]
    # A clone, a mirror's tree, an unpacked archive, or the folder itself as the clone.
    clones = [folder / name, folder / repository.name / repository.commit, *sorted(folder.glob(f"{name}-*"))]
    if folder.resolve().name.startswith(name):
        clones.append(folder)
    for path in (clone / file.path for clone in clones):
        try:
            if path.is_file():
                return path.read_bytes()
        except OSError as error:
            raise UserError(
                f"{path} cannot be read: {error.strerror}. Mend that, or change --source."
            ) from None
    raise UserError(
        f"not found in {folder / name}. Put {repository.name} at commit {repository.commit[:7]} there, "
        "or pass another --source."
    )


def _from_hub(file: File) -> bytes:
    from huggingface_hub import hf_hub_download

    repository = file.repository
    try:
        path = hf_hub_download(repository.name, file.path, repo_type="dataset", revision=repository.commit)
    # Its errors share no base class, and differ with the HTTP library of its version.
    except Exception as error:
        raise UserError(f"Hugging Face did not give it ({type(error).__name__}). {_ELSEWHERE}") from None
    return Path(path).read_bytes()
