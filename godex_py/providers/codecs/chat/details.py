"""Signed `reasoning_details`, as routers relay them from models that refuse a tool loop without their signatures."""

from contextlib import suppress
from typing import Any

import msgspec

from godex_py.protocol.deltas import Signature
from godex_py.protocol.json_text import JSON_ERRORS

Detail = dict[str, Any]

_IN_PIECES = ("text", "summary")
_decode_details = msgspec.json.Decoder(list[Detail]).decode


def readable(details: list[Detail]) -> str:
    return "".join(text for detail in details for name in _IN_PIECES if isinstance(text := detail.get(name), str))


class Details:
    """Joins the fragments of each entry, since a signature holds only for the whole of its text."""

    def __init__(self) -> None:
        self._entries: list[tuple[Detail, dict[str, list[str]]]] = []

    def feed(self, fragments: list[Detail]) -> None:
        for fragment in fragments:
            if not (self._entries and _continues(self._entries[-1][0], fragment)):
                self._entries.append(({}, {}))
            fields, pieces = self._entries[-1]
            for name, value in fragment.items():
                if name in _IN_PIECES and isinstance(value, str):
                    pieces.setdefault(name, []).append(value)
                elif not fields.get(name):
                    fields[name] = value

    def flush(self) -> list[Signature]:
        """All entries as one opaque value. If none is signed, their text says all there is."""
        entries, self._entries = self._entries, []
        if not any(_is_signed(fields) for fields, _ in entries):
            return []
        whole = [fields | {name: "".join(texts) for name, texts in pieces.items()} for fields, pieces in entries]
        return [Signature("redacted", msgspec.json.encode(whole).decode())]


def restored(signature: str | None) -> list[Detail]:
    """The value has been with the client, so it may be anything."""
    with suppress(*JSON_ERRORS):
        return _decode_details(signature or "")
    return []


def _continues(entry: Detail, fragment: Detail) -> bool:
    return not _is_signed(entry) and all(entry.get(name) == fragment.get(name) for name in ("type", "index"))


def _is_signed(entry: Detail) -> bool:
    return bool(entry.get("signature") or entry.get("data"))
