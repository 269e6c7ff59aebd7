"""Writes control characters and special tokens as plain text, for a provider that refuses them.

A command's output is the usual source. This works on encoded JSON, so it covers every field of every API alike.
"""

import re

from msgspec import Raw

from godex_py.protocol.decisions import Decisions

# An escaped backslash is matched too, so that the text after it is not taken for an escape. Tabs and line ends stay.
_UNUSUAL = re.compile(rb"\\(?:\\|[bf]|u00(?:0[0-8bcef]|1[0-9a-f]))|\x7f|\xc2[\x80-\x9f]|<\|\w{1,40}\|>", re.IGNORECASE)
_SHORT_ESCAPES = {rb"\b": 0x08, rb"\f": 0x0C}


def escape_control_characters(encoded: Raw, decisions: Decisions) -> Raw:
    r"""The JSON with each control character spelt out, as in `\x1b`, and with blanks in tokens such as `<|end|>`."""
    original = bytes(encoded)
    escaped = _UNUSUAL.sub(_spell_out, original)
    if escaped == original:
        return encoded
    decisions.repaired("input", "this model refuses control characters and special tokens, so they are spelt out")
    return Raw(escaped)


def _spell_out(match: re.Match[bytes]) -> bytes:
    found = match[0]
    if found == b"\\\\":
        return found
    if found.startswith(b"<"):
        return b"< | %b | >" % found[2:-2]
    if found.startswith(rb"\u"):
        return rb"\\x" + found[-2:]
    return rb"\\x%02x" % _SHORT_ESCAPES.get(found, found[-1])
