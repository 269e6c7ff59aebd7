"""The state that outlives a request: caches, target health and counters."""
