"""Checks of this machine's set-up. None of them sends a request to a provider."""
