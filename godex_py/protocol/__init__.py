"""Wire types, SSE framing and error kinds: the words that every other package shares."""
