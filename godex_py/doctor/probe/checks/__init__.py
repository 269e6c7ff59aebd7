"""The probe checks. Each sends a few requests through a `ProbeRunner`, and returns its findings.

A mismatch is a difference between what the descriptor says and what the model does. A check that finds one looks for
overrides, which are values for descriptor fields that make the request work. The runner applies them to every later
request, and they end up in the config that the probe suggests.

The runner caches outcomes, so sending the same request under the same descriptor again costs nothing.
"""
