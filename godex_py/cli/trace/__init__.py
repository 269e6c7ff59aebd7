"""`godex trace`. These commands need no config and no key, except a replay against a live model."""
