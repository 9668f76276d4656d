"""The length that an item asks for, and whether an answer keeps to it."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Length:
    target: int
    least: int
    most: int | None

    def met(self, characters: int) -> bool:
        return self.least <= characters and (self.most is None or characters <= self.most)


def count_characters(answer: str) -> int:
    return len("".join(answer.split()))


def stated_length(instruction: str | None, input: str | None) -> Length | None:
    found = re.search(r"([1-9]\d{0,5})个?字左右", f"{instruction}\n{input}")
    return Length(n := int(found[1]), -(-n * 4 // 5), n * 6 // 5) if found else None
