"""The kernel. It takes values and returns values: no I/O, no clock, no randomness."""
