"""Models behind a chat API. What differs between providers is in the config, not here."""
