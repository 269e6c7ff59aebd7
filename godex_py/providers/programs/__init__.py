"""The user's own command-line programs as chat-only models. Each module with a `CODEC` is one program."""
