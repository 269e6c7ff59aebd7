"""Writes control characters, special tokens and emoji as plain text, for a provider that refuses them.

A command's output is the usual source. This works on encoded JSON, so it covers every field of every API alike.
"""

import re

from msgspec import Raw

from godex_py.bridge.capabilities import Capabilities
from godex_py.protocol.decisions import Decisions

# An escaped backslash is matched too, so that the text after it is not taken for an escape. Tabs and line ends stay.
_CONTROL_CHARACTER = re.compile(rb"\\(?:\\|[bf]|u00(?:0[0-8bcef]|1[0-9a-f]))|\x7f|\xc2[\x80-\x9f]", re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(rb"<\|(\w{1,40})\|>")
_FOUR_BYTE_CHARACTER = re.compile(rb"[\xf0-\xf4][\x80-\xbf]{3}")
_SHORT_ESCAPES = {rb"\b": 0x08, rb"\f": 0x0C}


def escape_control_characters(encoded: Raw, model: Capabilities, decisions: Decisions) -> Raw:
    r"""The JSON with each control character spelt out, as in `\x1b`, and with blanks in tokens such as `<|end|>`."""
    text = bytes(encoded)
    if model.refuses_control_characters and (escaped := _CONTROL_CHARACTER.sub(_spell_out, text)) != text:
        decisions.repaired("input", "this model refuses control characters, so they are spelt out")
        text = escaped
    if model.refuses_special_tokens and _SPECIAL_TOKEN.search(text):
        decisions.degraded("input", "this model refuses special tokens, so blanks are put into them")
        text = _SPECIAL_TOKEN.sub(rb"< | \1 | >", text)
    if model.refuses_emoji and _FOUR_BYTE_CHARACTER.search(text):
        decisions.degraded("input", "this model refuses emoji and other four-byte characters, so they are spelt out")
        text = _FOUR_BYTE_CHARACTER.sub(lambda match: rb"\\U%08x" % ord(match[0].decode()), text)
    return Raw(text)


def _spell_out(match: re.Match[bytes]) -> bytes:
    found = match[0]
    if found == b"\\\\":
        return found
    if found.startswith(rb"\u"):
        return rb"\\x" + found[-2:]
    return rb"\\x%02x" % _SHORT_ESCAPES.get(found, found[-1])
