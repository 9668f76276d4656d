"""How each model family marks its reasoning. A new family is one more line of FORMATS."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """Patterns, none with a capturing group."""

    opens: str
    closes: str
    frame: str = "(?!)"
    """What surrounds the answer, and is no part of it."""
    ordinary: bool = False
    """People write this too, so it opens a block only at the start of a line."""


_THINK = r"(?i:(?:\w{1,12}[:_])?think(?:ing)?)"
_TURN = r"(?:<\|end\|>\s?)?(?:<\|start\|>assistant\s?)?"
# Without its tokens, a channel's name runs into the first word. A Chinese sentence about the word does too.
_RUNS_ON = (
    r"(?=[A-Za-z0-9\"“*#{]|(?![是的在和与意指即]|一词|这个|[表显]示|表明|作为|可以|通常|关键字)"
    r"[\u4e00-\u9fff])"
)

FORMATS = (
    # DeepSeek, Qwen, GLM and most others; with a prefix, Seed, MiniMax and LongCat
    Format(f"<{_THINK}>", f"</{_THINK}>"),
    # gpt-oss's harmony channels, with their tokens and without
    Format(
        rf"{_TURN}<\|channel\|>(?:analysis|commentary)(?:[^<\n]{{0,80}}<\|message\|>)?",
        rf"{_TURN}<\|channel\|>final(?: ?<\|constrain\|>\w{{1,12}})?(?:<\|message\|>|\Z)",
        r"<\|(?:end|return|call)\|>",
    ),
    Format(rf"\A\s*(?:assistant)?analysis(?:{_RUNS_ON}|(?=(?s:.*)assistantfinal))", "assistantfinal"),
    Format("(?!)", r"\Afinal(?=[A-Z](?![a-z]+ ?[=(]))"),  # the final channel alone
    # Mistral
    Format(r"\[THINK\]", r"\[/THINK\]", ordinary=True),
    # Gemma and MedGemma
    Format(r"<\|channel>(?:thought)?", r"<channel\|>", r"<turn\|>"),
    Format("<unused94>(?:thought)?", "<unused95>"),
    # Kimi
    Format("◁think▷", "◁/think▷"),
    # Cohere
    Format(r"<\|START_THINKING\|>", r"<\|END_THINKING\|>", r"<\|(?:START|END)_(?:RESPONSE|TEXT)\|>"),
    # OpenThinker and Sky-T1
    Format(r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>", r"<\|(?:begin|end)_of_solution\|>"),
    # Apertus
    Format(r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),
    # Apriel
    Format("(?!)", r"\[BEGIN FINAL RESPONSE\]", r"\[END FINAL RESPONSE\]"),
    # EXAONE, Reka, and models tuned or prompted to reason in a tag
    *(
        Format(f"(?i:<{word}>)", f"(?i:</{word}>)", ordinary=True)
        for word in ("thought", "reasoning", "reason")
    ),
)

# The pairs above that a chat template may leave open at the end of a prompt.
_PREFILLED = (
    (rf"<({_THINK}|thought|reasoning)>", r"</\1>"),
    (r"\[THINK\]", "[/THINK]"),
    (r"<\|channel>thought", "<channel|>"),
    ("◁think▷", "◁/think▷"),
    (r"<\|START_THINKING\|>", "<|END_THINKING|>"),
)
_HARMONY_TOKEN = r"<\|(?:start|channel|message|constrain|end)\|>"


def is_marker(token: str) -> bool:
    """Whether a tokenizer's special token has to stay in a reply, for its reasoning to be found."""
    return any(re.fullmatch(f"{each.opens}|{each.closes}", token) for each in FORMATS) or bool(
        re.fullmatch(_HARMONY_TOKEN, token)
    )


def left_open(prompt: str) -> tuple[str, str] | None:
    """The opening and the closing marker, where a prompt ends by opening a block of reasoning."""
    for opens, closes in _PREFILLED:
        if found := re.search(rf"(?:{opens})\Z", prompt.rstrip()[-40:]):
            return found[0], found.expand(closes)
    return None
