"""Finds what keeps the gateway from working, and says how to mend it."""
