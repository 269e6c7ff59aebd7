"""A Responses API gateway for Chat Completions providers."""

__version__ = "0.1.0"
