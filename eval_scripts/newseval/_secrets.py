"""What counts as a secret, and how it is kept out of files and messages."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

HIDDEN = "[key]"

_NAME = re.compile(
    r"(?i)(?:key|token|secret|password|passwd|credentials?|cookie|signature|authorization|bearer"
    r"|(?<![a-z])(?:auth|sig|ak|sk|pwd|pass))$"
)
_VENDORS_KEY = re.compile(r"(?<![\w-])(?:(?:sk-|gsk_|hf_|xai-|AIza)[\w-]{16,}|bce-v3\\?/[\w\\/-]+)", re.ASCII)
# A long run of letters and digits is no word, and no setting.
_OPAQUE = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}|^(?:Bearer|Basic) |://[^/]*@")
# In a signature: `name:value+name:value`, up to the next setting. A list is shown as Python writes it.
_EXTRA_BODY = re.compile(r"(?s)(?<=extra_body=).*?(?=,[a-z_]+=|$)")
_QUOTED = re.compile(r"(?<=[\[ {])(?:'([^']*)': )?'([^']*)'(?!:)")


def is_secret(name: str, value: str) -> bool:
    return bool(_NAME.search(name) or _VENDORS_KEY.search(value) or _OPAQUE.search(value))


def secrets_in(data: Any, name: str = "") -> Iterator[str]:
    """The secrets among some fields or headers, however deep."""
    if isinstance(data, Mapping):
        for inner, value in data.items():
            yield from secrets_in(value, inner)
    elif isinstance(data, list):
        for value in data:
            yield from secrets_in(value, name)
    elif isinstance(data, str) and is_secret(name, data):
        yield data
        yield data.rpartition(" ")[2]  # without `Bearer`


@cache
def spellings(secret: str) -> re.Pattern[str]:
    """Finds a secret as it is, and as JSON, a URL or HTML escapes it."""

    def escaped(character: str) -> str:
        code = ord(character)
        return rf"(?:\\*{re.escape(character)}|(?i:\\+u{code:04x}|%{code:02x}|&#x0*{code:x};|&#{code};))"

    return re.compile("".join(each if each.isalnum() else escaped(each) for each in secret))


def without_keys(message: str) -> str:
    """For a message that may repeat a key that nobody has told us of."""
    return _VENDORS_KEY.sub(HIDDEN, message)


def without_secret_settings(settings: str) -> str:
    """A signature or its `decoding`, without the secrets that `extra_body` brought into it."""
    return _EXTRA_BODY.sub(lambda found: _hide_fields(found[0]), settings)


def _hide_fields(shown: str) -> str:
    def hide_quoted(found: re.Match[str]) -> str:
        return (
            found[0].replace(f"'{found[2]}'", f"'{HIDDEN}'")
            if is_secret(found[1] or "", found[2])
            else found[0]
        )

    def hide(field: str) -> str:
        names: list[str] = []
        while (name := re.match(r"([\w.-]+):(?!//)", field)) and not (names and _NAME.search(names[-1])):
            names.append(name[1])
            field = field[name.end() :]
        if field.startswith(("[{", "['")):
            field = _QUOTED.sub(hide_quoted, field)
            secret = bool(names and _NAME.search(names[-1]))
        else:
            secret = is_secret(names[-1] if names else "", field)
        return ":".join([*names, HIDDEN if secret else field])

    return "+".join(map(hide, re.split(r"\+(?=[\w.-]+:)", shown)))
