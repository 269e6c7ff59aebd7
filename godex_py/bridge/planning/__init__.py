"""Planning: decides what of a request is kept, degraded, dropped or rejected for one model."""
