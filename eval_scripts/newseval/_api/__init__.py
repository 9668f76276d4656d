"""The Python API. It raises `UserError` where a script would exit."""

from .evaluating import evaluate
from .results import compare, load

__all__ = ["compare", "evaluate", "load"]
