"""Stored responses, linked by parent pointer."""
