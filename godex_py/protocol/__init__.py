"""The types that every other package shares: requests, items, deltas, events and errors, with their wire formats."""
