"""The `godex trace` commands. They need no config and no key, except for a replay against a live model."""
