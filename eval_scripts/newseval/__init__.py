"""Evaluate language models for news work: NewsBench, AlignBench, Themis and Daily Oracle."""

__version__ = "0.1.0"
