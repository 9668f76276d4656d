"""Models, local or behind an API, and the names that lead to them."""

from .base import Engine, Model, ModelSpec, ModelUnavailable, Outcome, Price, Request, Result, Sampling
from .catalog import candidates, canonical_name, family

__all__ = [
    "Engine",
    "Model",
    "ModelSpec",
    "ModelUnavailable",
    "Outcome",
    "Price",
    "Request",
    "Result",
    "Sampling",
    "candidates",
    "canonical_name",
    "family",
]
