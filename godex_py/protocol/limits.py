"""Refuses a request whose shape, though small enough in bytes, would cost far more than any real one."""

from collections.abc import Iterator

from msgspec import Raw

from godex_py.protocol.body_parser import ParsedBody
from godex_py.protocol.errors import GatewayError, refusal
from godex_py.protocol.json_text import json_error

_VALUES_PER_ITEM = 20
_SLICE = 2**20
_BRACKETS = bytes.maketrans(b"{}", b"[]")
_OTHER_BYTES = bytes(set(range(256)) - set(b'[]{},"'))


def check_breadth(body: bytes, max_items: int) -> None:
    """Before decoding, since a value of two bytes decodes to an object of fifty."""
    values, most = 0, max_items * _VALUES_PER_ITEM
    for part in _skeleton(body) if len(body) > 2 * most else ():
        if (values := values + part.count(b",") + part.count(b"[")) > most:
            raise _too_many(f"{most} JSON values, or is nested past server.max_depth")


def check_request(request: ParsedBody, max_items: int, max_depth: int) -> None:
    """All but the depth of items and tools, which is checked when they are first read."""
    if len(request.items) > max_items:
        raise _too_many(f"{max_items} input items")
    for name, value in request.fields.items():
        if name not in ("input", "tools", "instructions"):
            check_depth(value, max_depth - 1, name)


def check_depth(value: Raw, levels: int, param: str) -> None:
    if len(value) <= 2 * levels or (text := bytes(value)).count(b"[") + text.count(b"{") <= levels:
        return
    brackets = b"".join(_skeleton(text)).replace(b",", b"")
    for _ in range(levels):
        if not (brackets := brackets.replace(b"[]", b"")):  # each pass takes off the innermost level
            return
    raise json_error(RecursionError(), param)


def too_large(limit_mb: float) -> GatewayError:
    message = f"The request is larger than {limit_mb:g} MB. Send less, or raise server.max_request_mb."
    return refusal("request", "request_too_large", message, status=413)


def _skeleton(document: bytes) -> Iterator[bytes]:
    """The commas and brackets that stand outside strings, with all brackets square."""
    if b'\\"' in document:
        document = document.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks, in_string = document.translate(_BRACKETS, _OTHER_BYTES), 0
    for start in range(0, len(marks), _SLICE):
        parts = marks[start : start + _SLICE].split(b'"')
        yield b"".join(parts[in_string::2])
        in_string = (in_string + len(parts) - 1) % 2


def _too_many(what: str) -> GatewayError:
    message = f"The request has more than {what}. Send less, or raise server.max_items."
    return refusal("request", "request_too_large", message, param="input", status=413)
