"""All that is known about what earlier releases stored. Nothing here rewrites a journal.

Each migration is a pure function of the stored files, and its result is saved in one atomic write. So it can
run again, and a command that is killed midway loses nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..config import Keys, Settings, Shipped
from ..models.base import Backend, Model
from ..redact import without_secret_settings
from .journal import Journal

_LATER_OFFICIAL_FILES = ("newsbench_score_request.json", "daily_oracle_prompts.json")
"""Official prompts that the first release could not install."""


@dataclass(frozen=True)
class Setup:
    """The prompts and the provider's rules with which a run was started. It goes on under them.

    Otherwise a later release, or newly installed official prompts, would have it pay for everything again.
    """

    prompts: Shipped
    """The built-in and official ones. The user's own config always counts as it is now."""
    rules: dict[str, Any] | None = None
    """As `Backend.rules` names them."""


def upgrade_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    for made in (*manifest["jobs"].values(), *manifest["judges"].values()):
        # The first release kept a key that stood in `extra_body`.
        if isinstance(made, dict) and isinstance(made.get("decoding"), str):
            made["decoding"] = without_secret_settings(made["decoding"])
    return manifest


def first_release(prompts: Shipped) -> Shipped:
    """These prompts, less what the newsroom benchmark has gained since. It judged in two calls then."""
    if not (newsroom := prompts.get("built-in", {}).get("newsroom")):
        return prompts
    gained = ("judge_prompt", "detect_language", "clean_articles")
    earlier = {key: value for key, value in newsroom.items() if key not in gained}
    return prompts | {"built-in": {"newsroom": earlier}}


def verdict_prompts(
    manifest: Mapping[str, Any], judge: str, current: Shipped, journal: Callable[[], Journal] | None = None
) -> Shipped | None:
    """The prompts that a run's verdicts by this judge were asked with. None where it has none."""
    if saved := manifest.get("setups", {}).get(f"verdicts of {judge}"):
        return saved[0]["prompts"]
    # Later releases save no setup for a judge that failed on every answer, and note that none was answered.
    judged = judge in manifest["judges"] and manifest["judges"][judge].get("usage", {}).get("answered", True)
    if journal and not judged and "setups" not in manifest and first_release(current) != current:
        # A command that was killed, or that left a batch open, wrote only to the journal.
        judged = journal().latest_source(f"judge:{judge}") is not None
    return first_release(current) if judged else None


def earlier_prompts(settings: Settings, keys: Sequence[Keys]) -> list[Shipped]:
    """Today's, then those before each official set was installed, and the first release's."""
    official = [path.name for path in settings.official.glob("*.json")]
    found = [settings.shipped(keys, without) for without in ((), _LATER_OFFICIAL_FILES, official)]
    found.append(first_release(found[0]))
    return [prompts for place, prompts in enumerate(found) if prompts not in found[:place]]


def infer_setup(
    settings: Settings,
    keys: Sequence[Keys],
    model: Model,
    evidence: Callable[[Setup], tuple[bool, int]],
) -> Setup | None:
    """The setup of a run that saved none, which is the one that explains it best.

    `evidence` says whether the manifest names a setup's prompts, and how many of its requests the journal
    holds. A command that was killed left only the journal.
    """
    rules = [model.rules, *model.earlier_rules()] if isinstance(model, Backend) else [None]
    setups = [Setup(prompts, one) for prompts in earlier_prompts(settings, keys) for one in rules]
    weights = [*map(evidence, setups)]
    return setups[weights.index(max(weights))] if any(max(weights)) else None


def same_prompts(name: str, recorded: Iterable[str]) -> bool:
    """The first release signed some prompts as official that were so only in part, so the digest decides."""
    return name.partition("@")[2][:8] in {other.partition("@")[2][:8] for other in recorded}


# Daily Oracle's questions are written outside any run, so no setup is saved for them. A reply that the
# journal holds to one of these prompts, or under one of these rules, is used and not paid for again.
EARLIER_GENERATION_PROMPTS = {"review": "review_without_reasons"}


def earlier_rules(model: Model) -> list[dict[str, Any]]:
    return model.earlier_rules() if isinstance(model, Backend) else []
