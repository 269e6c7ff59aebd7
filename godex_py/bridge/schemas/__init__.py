"""JSON Schema: fitting a schema to what a provider accepts, and checking a reply against one."""
