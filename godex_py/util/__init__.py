"""General helpers that know nothing of models or APIs: caches, digests, secrets, files, SQLite and clocks."""
