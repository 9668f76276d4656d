"""Filling the config's prompt templates, and naming them in a signature."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Mapping

from ..errors import UserError
from ..settings import Settings
from .records import digest

_FIELD = re.compile(r"\{\{|\}\}|\{([A-Za-z_]+)\}")


class Template:
    """Reads like a `str.format` template, except that a lone brace is just text."""

    def __init__(
        self, settings: Settings, *keys: str, fields: Collection[str], needs: Iterable[str] = ()
    ) -> None:
        self.text = settings.read(str, *keys)
        used = {match[1] for match in _FIELD.finditer(self.text) if match[1]}
        where = f"{settings.file_of(*keys)}: {'.'.join(keys)}"
        if unknown := sorted(used - set(fields)):
            raise UserError(
                f"{where} uses {{{unknown[0]}}}, which is not a field. Use one of {', '.join(fields)}, "
                "or double the braces to keep them as text."
            )
        if missing := [name for name in needs if name not in used]:
            raise UserError(f"{where} lacks {{{missing[0]}}}. Add it where that text belongs.")

    def fill(self, values: Mapping[str, str]) -> str:
        """One pass, so that braces in the values stay as they were typed."""
        return _FIELD.sub(lambda match: values[match[1]] if match[1] else match[0][0], self.text)


def prompts_name(settings: Settings, keys: Iterable[tuple[str, ...]], *more_text: str) -> str:
    """Whose prompts these are, with a digest of their text: `official@1a2b3c4d`."""
    keys = list(keys)
    origins = sorted({settings.origin(*key) for key in keys})
    content = json.dumps([settings.get(*key) for key in keys], sort_keys=True)
    return f"{'+'.join(origins)}@{digest(content, *more_text)[:8]}"
