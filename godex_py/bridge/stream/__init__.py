"""Streaming: turns the deltas of a model's reply into Responses events."""
