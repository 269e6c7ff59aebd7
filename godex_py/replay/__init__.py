"""Runs a traced request again, and prepares an export for sharing. The `godex trace` commands use it."""
