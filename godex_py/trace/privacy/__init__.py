"""Keeps API keys, and on request all content, out of the trace and its exports.

`key_masking.py` masks keys that are escaped or split across events, and `streamed_keys.py` applies it to the trace.
`stored_texts.py` and `own_text.py` remove content from errors and decisions for `capture_payload: false`.
`content.py` finds the content of an export, and `redactor.py` replaces it with filler.
"""
