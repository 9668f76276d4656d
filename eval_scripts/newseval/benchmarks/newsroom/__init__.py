"""The newsroom benchmark: headlines, summaries and rewrites of the user's own articles.

An item is an article and a task, as in {"text": "...", "task": "summary", "language": "en", "limit": 60}.
See docs/newsroom.md.
"""
