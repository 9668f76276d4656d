"""Collecting news from feeds and folders into an archive. See docs/retrieval.md."""

from .collect import Outcome, collect

__all__ = ["Outcome", "collect"]
