"""Finds the turns that missed the provider's prompt cache, and explains why.

A provider caches the prefix of a prompt, so a turn hits the cache only as far as it extends an earlier prompt
unchanged. `report.py` finds the misses from the token counts, `prompts.py` finds the first change between two bodies,
and `causes.py` says who made that change.
"""
