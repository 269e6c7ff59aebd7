"""HTTP to providers: one call, the connection pool, proxies and time limits."""
