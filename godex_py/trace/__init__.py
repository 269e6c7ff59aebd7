"""The SQLite record of every request."""
