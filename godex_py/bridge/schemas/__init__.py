"""JSON Schema: `dialect.py` fits a schema to a provider, and `validation.py` checks a reply against a schema."""
