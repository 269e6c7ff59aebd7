"""What is particular to the Codex client."""
