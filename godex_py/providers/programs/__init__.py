"""Providers that run one of the user's own command-line programs, such as Claude Code, as a chat-only model.

Each module with a `CODEC` is one program. The rest is shared: `prompt` encodes a plan as a job, `transport` runs the
job in place of an HTTP call, `process` isolates the run, and `reply` reads its output.
"""
