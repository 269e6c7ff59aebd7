"""Everything that faces a provider: descriptors as data, one codec for each API, HTTP, and local programs."""
