"""The publishers' data and prompts: what is pinned, how it is fetched, and where it goes."""
