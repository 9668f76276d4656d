"""A benchmark in a few declarative lines: a `Task` and its graders. See docs/own-benchmark.md."""

from ._definition import Task
from ._graders import Check, Choice, Match, Rubric, Themis

__all__ = ["Check", "Choice", "Match", "Rubric", "Task", "Themis"]
