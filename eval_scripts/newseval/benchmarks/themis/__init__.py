"""Themis (Hu et al., arXiv 2406.18365): an analysis and a rating from 1 to 5, on any criterion."""
