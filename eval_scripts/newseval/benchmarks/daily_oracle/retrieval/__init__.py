"""BM25 over the news that was visible before each question's date, from one index that is built once."""
