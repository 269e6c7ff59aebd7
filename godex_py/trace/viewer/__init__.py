"""The read-only web viewer: `app.py` serves JSON queries, and the pages in `static/` draw them.

Each query is a function from a `TraceReader` and `QueryParameters` to a JSON value, whose field names the pages use.
"""
