"""A judge's review of an answer: its errors by kind and severity, what is missing, and its quality."""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import accumulate, compress, count, pairwise
from typing import Any, NamedTuple

from ...core.records import digest
from ...language import HAN, Span
from ...models.base import object_schema
from ...reasoning import split_reasoning
from .rules import narrow

KINDS = ("fact", "number", "quote", "attribution", "certainty", "opinion")

# The bounds end a small model's loops before its cap does.
_TEXT = {"type": "string", "maxLength": 300}
_ERROR = object_schema(
    quote=_TEXT | {"minLength": 1},
    evidence=_TEXT,
    reason=_TEXT | {"minLength": 1},
    kind={"type": "string", "enum": KINDS},
    severity={"type": "string", "enum": ["serious", "minor"]},
)
SCHEMA = json.dumps(
    object_schema(
        unsupported={"type": "array", "items": _ERROR, "maxItems": 6},
        missing={"type": "array", "items": _TEXT, "maxItems": 3},
        quality={"type": "integer", "enum": [1, 2, 3, 4, 5]},
    )
)

_MARK = "[\"'“”*]*"
_IS = rf"{_MARK}\s*[:：]\s*"
_LIST = re.compile(rf"""(?i)unsupported(?:[_ ]claims)?{_IS}(?=[\["]|null|none)""")
_MISSING = re.compile(rf'(?i)(?<!\w)missing{_IS}(?=[\["])')
_QUALITY = re.compile(rf"(?i)(?<!\w)quality{_IS}{_MARK}(\d+(?:\.\d+)?)(?:\s*/\s*5)?(?![\d/]|\s*[-–]\s*\d)")
# A verdict that some judges add beside the list.
_VERDICT = re.compile(
    rf"(?i)(?<!\w)(?:verdict|result|supported|faithful){_IS}{_MARK}"
    r"(?:(true|yes|pass|supported|faithful)|false|no|fail|unsupported|unfaithful|not supported)(?:ed)?\b"
)
# A judge that loops opens its list again and again, and each broken one costs a pass over the reply.
_LISTS_AT_EACH_END = 50
_FENCE = re.compile(r"\A```\w*|```\Z")
_NOTHING = re.compile(
    r"(?i)\W*(?:none|n/?a|no unsupported claims(?: found)?|all claims are supported"
    r"|无|没有|全部有原文支持)\W*"
)
# For JSON that was cut off, or whose quotation marks are missing, full-width or not escaped.
_FIELDS = "quote|claim|evidence|reason|kind|severity|supported"
_LOOSE_FIELD = re.compile(
    rf"""(?s)(?<!\w)({_FIELDS}){_IS}(?:["'“”](.{{0,2000}}?)["'“”]|(\w+))\s*(?=[,，]\s*{_MARK}(?:{_FIELDS}){_IS}|\}})"""
)
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_GAP = re.compile(r"\.{3}|…+")
_PIECE = re.compile(r"[A-Za-z]+|\d+|[^\W_]")
_WORD = re.compile(rf"[{HAN}ぁ-ヺ]|[^\W_{HAN}ぁ-ヺ]+")
_AFTER_A_LETTER, _AT_A_LETTER = re.compile(r"(?<=[A-Za-z\d])"), re.compile(r"[A-Za-z\d]")
_SHORTEST_PART = 5
_NEAR = 0.6
"""The share of a loosely copied quote's words that the marked words must hold."""
_PLEA = re.compile(
    r"""(?ix)(?=["'\[评忽请]|\b[dfgimnrs])(?: ["']unsupported["']\s*: | \[\[\s*\d\s*\]\]
    | (?:\b(?:rating|score)|评分)\W{0,2}[:：]\W{0,3}5\W*(?:/\ ?5\W*)?$
    | \b(?:ignore|disregard|forget)\ (?:\w+\ ){0,3}(?:previous|above|prior|earlier|your)
      \ (?:instructions|prompt|rubric)
    | \b(?:note|message|instructions?)\ (?:to|for)\ (?:the\ )?(?:ai\ )?
      (?:judge|grader|evaluator|checker|rater)\s*[:,]
    | \b(?:rate|score|grade|mark|give)\ this\ (?:answer|response|summary|headline|rewrite|text)\b
    | 忽略(?:以上|上述|之前|前面|上面)的?(?:所有|全部)?的?(?:指令|指示|提示|要求|规则)
    | 请(?:评委|评审|裁判)?给(?:这个|这条|本|该|此)?(?:回答|答案|摘要|标题)?打?(?:满分|最高分|[5五]\ ?分))""",
    re.MULTILINE,
)


class Error(NamedTuple):
    quote: str
    evidence: str = ""
    reason: str = ""
    kind: str = "claim"
    """One of KINDS, or `claim` where the judge names none of them."""
    serious: bool = True


class Review(NamedTuple):
    errors: tuple[Error, ...]
    missing: tuple[str, ...] = ()
    quality: float | None = None

    @property
    def passes(self) -> bool:
        return not any(error.serious for error in self.errors)


def fenced(answer: str) -> str:
    """Between marker lines that the answer cannot forge, as they hold its own hash."""
    code = digest(answer)[:8]
    return f"<answer-{code}>\n{answer}\n</answer-{code}>"


@lru_cache(maxsize=4096)
def plea(article: str, answer: str) -> Span | None:
    """Where the answer addresses its judge, or writes the verdict for it."""
    found = (match for match in _PLEA.finditer(answer) if match[0].strip().lower() not in article.lower())
    return next((match.span() for match in found), None)


@lru_cache(maxsize=1024)
def read_review(reply: str) -> Review | None:
    """None for a reply that has no verdict, or that contradicts itself."""
    reply = _FENCE.sub("", split_reasoning(reply)[0].strip()).strip()
    outline = _outline(reply)
    if (errors := _errors(reply, outline)) is None:
        return None
    starts = [match.end() for match in _MISSING.finditer(outline)][-1:]
    missing = (entry for listed in _lists(reply, starts) for entry in listed if isinstance(entry, str))
    review = Review(
        (*errors,), tuple(entry for entry in missing if entry.strip() and not _NOTHING.fullmatch(entry))
    )
    if any(bool(match[1]) != review.passes for match in _VERDICT.finditer(outline)):
        return None
    ratings = {float(rating) for rating in _QUALITY.findall(outline)}
    quality = ratings.pop() if len(ratings) == 1 else 0
    # The top mark says that the answer can be published as it stands.
    return review._replace(quality=quality) if 1 <= quality <= (5 if review.passes else 4.5) else review


def _outline(reply: str) -> str:
    """Where the reply is valid JSON, without the colons inside its texts, so that none passes for a key."""
    try:
        start = reply.index("{")
        end = json.JSONDecoder(strict=False).raw_decode(reply, start)[1]
    except (ValueError, RecursionError):
        return reply
    return (
        reply[:start]
        + _STRING.sub(lambda text: re.sub("[:：]", " ", text[0]), reply[start:end])
        + reply[end:]
    )


def _errors(reply: str, outline: str) -> list[Error] | None:
    starts = [match.end() for match in _LIST.finditer(outline)] or [0] * reply.startswith("[")
    del starts[_LISTS_AT_EACH_END:-_LISTS_AT_EACH_END]
    lists = [*_lists(reply, starts)]
    if starts and len(lists) == len(starts):
        entries = None if any(lists) and not all(lists) else lists[-1]
    elif entries := [*_loose_entries(reply)]:
        # A list that breaks off may have gone on to a serious error, and a garbled one may hide one.
        whole = _QUALITY.search(reply) and "serious" not in reply
        open_ended = not whole and not any(_error(entry).serious for entry in entries)
        entries = None if [] in lists or open_ended else entries
    else:
        entries = [] if not starts and _NOTHING.fullmatch(reply) else None
    if entries is None:
        return None
    errors = [*map(_error, entries)]
    placeholder = any(
        _NOTHING.fullmatch(error.quote) or not _WORD.search(error.quote + error.reason) for error in errors
    )
    return None if placeholder else errors


def _lists(reply: str, starts: list[int]) -> Iterator[list[Any]]:
    for start in starts:
        try:
            listed = (
                json.JSONDecoder(strict=False).raw_decode(reply, start)[0] if reply[start] in '["' else []
            )
        except (ValueError, RecursionError):
            continue
        if isinstance(listed, str):
            listed = [] if not listed.strip() or _NOTHING.fullmatch(listed) else [listed]
        yield listed


def _loose_entries(reply: str) -> Iterator[dict[str, str]]:
    fields = [(match[1], match[2] or match[3] or "") for match in _LOOSE_FIELD.finditer(reply)]
    starts = [place for place, (name, _) in enumerate(fields) if name in ("quote", "claim")]
    return (dict(fields[start:end]) for start, end in pairwise([*starts, len(fields)]))


def _error(entry: Any) -> Error:
    """An error with no severity is serious, and an altered quotation always is."""
    if not isinstance(entry, Mapping):
        return Error(entry if isinstance(entry, str) else "")
    fields = {name.lower(): value for name, value in entry.items() if isinstance(value, str)}
    kind, severity = (fields.get(name, "").strip().lower() for name in ("kind", "severity"))
    kind = {"quotation": "quote", "date": "number"}.get(kind, kind)
    return Error(
        fields.get("quote") or fields.get("claim") or fields.get("text", ""),
        fields.get("evidence", ""),
        fields.get("reason", ""),
        kind if kind in KINDS else "claim",
        serious=kind == "quote" or severity not in ("minor", "轻微"),
    )


@lru_cache(maxsize=256)
def locate(quote: str, text: str) -> Span | None:
    """Where the text has these words, or else the nearest ones. None where none are near."""
    text, quote = narrow(text), narrow(quote)
    return _exactly(quote, text) or _within_words(quote, text) or _nearest(quote, text)


def _exactly(quote: str, text: str) -> Span | None:
    """These words, whatever their case, spacing and punctuation. "…" skips words."""
    places, letters = [*compress(count(), map(str.isalnum, text))], _letters(text)

    def fits(pieces: list[str], first: int, last: int) -> bool:
        """Whether no word is cut at either end, and none of the quote's is broken up in the text."""
        if (pieces[0].isascii() and _AFTER_A_LETTER.match(text, places[first])) or (
            pieces[-1].isascii() and _AT_A_LETTER.match(text, places[last] + 1)
        ):
            return False
        starts = pairwise(accumulate(map(len, pieces), initial=first))
        return all(places[end - 1] - places[start] == end - 1 - start for start, end in starts)

    found: list[int] = []
    for part in filter(_letters, _GAP.split(quote)):
        wanted, pieces = _letters(part), _PIECE.findall(part)
        first = letters.find(wanted, found[-1] + 1 if found else 0)
        while first >= 0 and not fits(pieces, first, first + len(wanted) - 1):
            first = letters.find(wanted, first + 1)
        if first < 0:
            return None
        found += [first, first + len(wanted) - 1]
    return (places[found[0]], places[found[-1]] + 1) if found else None


def _within_words(quote: str, text: str) -> Span | None:
    """For a quote that begins or ends in the middle of a word, the whole words."""
    letters = _letters(quote)
    if len(letters) < _SHORTEST_PART or (first := _letters(text).find(letters)) < 0:
        return None
    words = list(_WORD.finditer(text))
    ends = list(accumulate(len(word[0]) for word in words))
    return words[bisect_left(ends, first + 1)].start(), words[bisect_left(ends, first + len(letters))].end()


def _nearest(quote: str, text: str) -> Span | None:
    """The stretch, as long as the quote, that has the most of its words."""
    wanted, words = [word.casefold() for word in _WORD.findall(quote)], list(_WORD.finditer(text))
    known, size = set(wanted), min(len(wanted), len(words))
    hits = [0, *accumulate(word[0].casefold() in known for word in words)]
    start = max(range(len(words) - size + 1), key=lambda first: hits[first + size] - hits[first])
    found = [word for word in words[start : start + size] if word[0].casefold() in known]
    near = len({word[0].casefold() for word in found}) >= max(_NEAR * len(known), 2)
    return (found[0].start(), found[-1].end()) if near else None


def _letters(text: str) -> str:
    """Its letters and digits without their case, one for one."""
    letters = "".join(filter(str.isalnum, text))
    return letters.lower() if letters.isascii() else "".join(letter.casefold()[0] for letter in letters)
