"""Splits a body into its fields and the items of its one long list, without decoding either.

A client resends its whole thread, so most bodies begin exactly as an earlier one did. That opening is recognised
by its digest and cut out before parsing. The cache is pure: with or without it, a body gives the same result.
"""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.json_text import (
    JSON_ERRORS,
    decode_elements,
    decode_members,
    json_error,
    without_lone_surrogates,
)
from godex_py.util.cache import BoundedCache
from godex_py.util.digests import digest

_NO_ITEMS = Raw(b"[]")
_STAND_IN = Raw(b'"the items that were cut out"')
_SHORTEST_OPENING = 32_000  # bytes; below that there is little to gain
_SAMPLE = 256  # bytes


class ParsedBody(Struct):
    fields: dict[str, Raw]  # the list stands here as `[]`
    items: ItemList  # empty if that field is missing or no list

    @property
    def size(self) -> int:
        return self.items.size + sum(map(len, self.fields.values()))


class _BodyPrefix(Struct):
    """A body up to the end of its last item."""

    start: int  # of the first item
    end: int
    digest: bytes
    items: ItemList
    rest_bytes: int  # of the body that its first items are views of


BodyPrefixCache = BoundedCache[tuple[int, bytes], _BodyPrefix]  # by the place where each ends, and its last bytes


class BodyParser:
    """Splits the bodies of one API. It has no state: the openings that it has seen are in the caller's cache."""

    def __init__(self, list_name: str, usual_fields: Iterable[str] = ()) -> None:
        """A body that has only usual fields is read in one pass, and any other in two."""
        self._list_name = list_name
        others = [(name, Raw, Raw()) for name in usual_fields if name != list_name]
        usual = msgspec.defstruct("Usual", [(list_name, list[Raw]), *others], forbid_unknown_fields=True)
        self._decode_usual = msgspec.json.Decoder(usual).decode

    def parse(self, body: bytes, decisions: Decisions, openings: BodyPrefixCache, owner: str) -> ParsedBody:
        try:
            return self._resumed(body, openings, owner) or self._afresh(body, openings, owner)
        except JSON_ERRORS as error:
            if (mended := without_lone_surrogates(body)) == body:
                raise json_error(error) from None
        decisions.repaired("body", "half of a UTF-16 surrogate pair became U+FFFD")
        return self.parse(mended, decisions, openings, owner)

    def _afresh(self, body: bytes, openings: BodyPrefixCache, owner: str) -> ParsedBody:
        fields, listed = self._split(body)
        items = ItemList(listed)
        if items.size >= _SHORTEST_OPENING:
            # Only the items' own bytes are searched past, so these searches are short.
            start = _only_place(body, items[0], 0, len(body) - items.size + len(items[0]))
            end = _end_of(body, items[-1], items.size)
            if start is not None and end is not None:
                _keep(openings, owner, body, start, end, items, len(body) - items.size)  # which they keep alive
        return ParsedBody(fields, items)

    def _resumed(self, body: bytes, openings: BodyPrefixCache, owner: str) -> ParsedBody | None:
        if len(body) <= _SHORTEST_OPENING:
            return None
        view = memoryview(body)
        key = next(((end, last) for end, last in openings.newest_first(owner) if body.endswith(last, 0, end)), None)
        if key is None or (known := openings.get(owner, key)) is None or known.digest != digest(view[: known.end]):
            return None
        shortened = b"".join([view[: known.start], _STAND_IN, view[known.end :]])
        try:
            fields, listed = self._split(shortened)
        except JSON_ERRORS:
            return None  # the error must name its place in the whole body
        if listed[:1] != [_STAND_IN] or shortened.count(_STAND_IN) > 1:  # the field comes twice
            return None
        items = known.items.extended(item.copy() for item in listed[1:])  # or each would keep its body alive
        if end := _end_of(shortened, listed[-1], known.start + sum(map(len, listed))):
            openings.pop(owner, key)
            end += len(body) - len(shortened)
            _keep(openings, owner, body, known.start, end, items, known.rest_bytes)
        return ParsedBody(fields, items)

    def _split(self, body: bytes) -> tuple[dict[str, Raw], list[Raw]]:
        name = self._list_name
        with suppress(msgspec.ValidationError):
            usual = msgspec.structs.asdict(self._decode_usual(body))
            return {field: value for field, value in (usual | {name: _NO_ITEMS}).items() if value}, usual[name]
        fields = decode_members(body)
        if name in fields and memoryview(fields[name])[0] == ord("["):
            return fields | {name: _NO_ITEMS}, decode_elements(fields[name])
        return fields, []


def _keep(
    openings: BodyPrefixCache, owner: str, body: bytes, start: int, end: int, items: ItemList, rest_bytes: int
) -> None:
    opening = _BodyPrefix(start, end, digest(memoryview(body)[:end]), items, rest_bytes)
    openings.put(owner, (end, body[end - _SAMPLE : end]), opening, items.held_bytes + rest_bytes)


def _end_of(body: bytes, item: Raw, at_least: int) -> int | None:
    start = _only_place(body, item, at_least - len(item), len(body))
    return None if start is None else start + len(item)


def _only_place(body: bytes, item: Raw, lowest: int, highest: int) -> int | None:
    """Where an item begins that lies within these bounds, unless its start is found twice. A `Raw` does not say."""
    sample = memoryview(item)[:_SAMPLE]
    highest -= len(item) - len(sample)
    place = body.find(sample, lowest, highest)
    return place if body.find(sample, place + 1, highest) < 0 else None
