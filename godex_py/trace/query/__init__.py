"""Read-only queries on the trace, for the `godex trace` commands and the viewer."""
