"""The read-only web viewer: `app.py` serves JSON queries, and the pages in `static/` draw them."""
