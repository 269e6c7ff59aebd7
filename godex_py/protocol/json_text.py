"""JSON as other programs write it: what msgspec cannot read of it, and how to say so."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from godex_py.protocol.errors import GatewayError, refusal

NULL = Raw(b"null")
JSON_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_HIGH_HALF = rb"\\u[dD][89abAB][0-9a-fA-F]{2}"
_LOW_HALF = rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_LONE_HALF = re.compile(rb"%b(?!%b)|%b(?<!%b%b)" % (_HIGH_HALF, _LOW_HALF, _LOW_HALF, _HIGH_HALF, _LOW_HALF))
_OUTSIDE_A_PAIR = re.compile(rb"(?<!%b)\\|(?!%b)\\|\Z" % (_HIGH_HALF, _LOW_HALF))
_SLICE_BYTES = 2**20

decode_members = msgspec.json.Decoder(dict[str, Raw]).decode
decode_elements = msgspec.json.Decoder(list[Raw]).decode


def without_lone_surrogates(document: bytes) -> bytes:
    """Half an emoji, left by a cut at a UTF-16 boundary, is legal JSON but not text. It becomes U+FFFD."""
    if b"\0" in document or not (rb"\ud" in document or rb"\uD" in document):
        return document
    # Escaped backslashes are hidden behind a byte that JSON never holds, so that each one left begins an escape.
    text = document.replace(b"\\\\", b"\0")
    # In slices, since a substitution takes a hundred bytes of memory for each match.
    slices, start = [], 0
    while start < len(text):
        cut = _OUTSIDE_A_PAIR.search(text, start + _SLICE_BYTES)
        end = cut.start() if cut else len(text)
        slices.append(_LONE_HALF.sub(rb"\\ufffd", text[start:end]))
        start = end
    return b"".join(slices).replace(b"\0", b"\\\\")


def is_json_object(text: str) -> bool:
    try:
        decode_members(text)
    except JSON_ERRORS:
        return False
    return True


def to_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def json_error(error: Exception, field: str = "") -> GatewayError:
    if isinstance(error, RecursionError):
        return refusal(
            "request", "too_deep", "The request is nested too deeply; see server.max_depth.", param=field or None
        )
    if isinstance(error, msgspec.ValidationError):
        problem, path = re.sub(r" - at `\$.*`$", "", str(error)), str(error).partition(" - at `$")[2].rstrip("`")
        param = (field + path).lstrip(".") or None
        return refusal("request", "invalid_value", f"Invalid {param or 'request body'}: {problem}.", param=param)
    return refusal("request", "invalid_json", f"The request is not valid UTF-8 JSON: {error}.", param=field or None)
