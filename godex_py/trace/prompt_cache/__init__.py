"""Finds the turns that missed the provider's prompt cache, and explains why."""
