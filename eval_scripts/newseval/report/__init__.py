"""Comparing runs: the statistics, and the page, JSON file and workbook. See docs/report.md."""
