"""Everything that is particular to the Codex client: its model catalog, its error mapping, its launcher and set-up."""
