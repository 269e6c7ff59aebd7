"""The configured providers and models, built from the YAML descriptors and the user's settings."""
