"""The original's prompts for a forecaster, as `get_data.py daily-oracle` installs them."""

from __future__ import annotations

from collections.abc import Mapping

from ...settings import Settings
from ..prompts import Template
from ..records import Item
from .questions import GOLD, LETTERS

_NAMES = ("system", *(f"{setting}_{kind}" for setting in ("closed", "open", "gold") for kind in ("tf", "mc")))
_ARTICLES = tuple(f"article_{letter}" for letter in "abcde")
_FIELDS = ("question", *(f"choice_{letter}" for letter in LETTERS), "article", *_ARTICLES)
_WORDS = 512


class OfficialPrompts:
    KEYS = tuple(("daily_oracle", f"official_{name}") for name in _NAMES)

    def __init__(self, settings: Settings) -> None:
        self._templates = {
            name: Template(settings, *key, fields=_FIELDS)
            for name, key in zip(_NAMES, self.KEYS, strict=True)
        }

    def messages(self, item: Item, options: Mapping[str, str], for_gemma: bool) -> tuple[str | None, str]:
        """The system message and the prompt. Articles that are lacking from the five stay blank."""
        texts = [" ".join(each["text"].split()[:_WORDS]) for each in item.get("articles") or ()]
        setting = "closed" if not texts else "gold" if item["setting"] == GOLD else "open"
        values = dict.fromkeys(_FIELDS, "") | dict(zip(_ARTICLES, texts, strict=False))
        values |= {f"choice_{letter}": text for letter, text in options.items()}
        values |= {"question": item["question"], "article": "".join(texts[:1])}
        system, prompt = (
            self._templates[name].fill(values) for name in ("system", f"{setting}_{item['type']}")
        )
        return (None, f"{system} {prompt}") if for_gemma else (system, prompt)
