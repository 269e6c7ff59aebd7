"""JSON as other programs write it: what msgspec cannot read of it, and how to say so."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from godex_py.protocol.faults import Fault, refusal

NULL = Raw(b"null")
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

# Escaped backslashes and whole pairs are matched first, so that only true lone halves reach the group.
_ESCAPES = re.compile(
    rb"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|(\\u[dD][89a-fA-F][0-9a-fA-F]{2})"
)

decode_members = msgspec.json.Decoder(dict[str, Raw]).decode
decode_elements = msgspec.json.Decoder(list[Raw]).decode


def without_lone_surrogates(document: bytes) -> bytes:
    """Half an emoji, left by a cut at a UTF-16 boundary, is legal JSON but not text. It becomes U+FFFD."""
    return _ESCAPES.sub(lambda match: rb"\ufffd" if match[1] else match[0], document)


def is_object(text: str) -> bool:
    try:
        decode_members(text)
    except UNREADABLE:
        return False
    return True


def as_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def unreadable(error: Exception, field: str = "") -> Fault:
    if isinstance(error, RecursionError):
        return refusal(
            "request", "too_deep", "The request is nested too deeply; see server.max_depth.", param=field or None
        )
    if isinstance(error, msgspec.ValidationError):
        problem, path = re.sub(r" - at `\$.*`$", "", str(error)), str(error).partition(" - at `$")[2].rstrip("`")
        param = (field + path).lstrip(".") or None
        return refusal("request", "invalid_value", f"Invalid {param or 'request body'}: {problem}.", param=param)
    return refusal("request", "invalid_json", f"The request is not valid UTF-8 JSON: {error}.", param=field or None)
