"""`godex doctor --probe`: sends small requests to a model, and compares the replies with its descriptor."""
