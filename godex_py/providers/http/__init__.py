"""HTTP to providers: the call to a model, the connection pool, proxies and time limits."""
