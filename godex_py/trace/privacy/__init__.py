"""What keeps API keys, and on request all content, out of the trace and its exports."""
