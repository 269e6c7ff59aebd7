"""The stored form of a snapshot: a row, and the pieces that it shares with other rows.

A row keeps what is new in its response. What clients repeat goes into pieces: an input of more than a few items, and
large members of the response object, such as its instructions and tools. Keys are masked in both.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from godex_py.protocol.json_text import NULL, decode_elements, decode_members
from godex_py.session.ids import is_minted, item_ids, minted_id, token_of
from godex_py.session.masking import Masker
from godex_py.session.pieces import Piece, PieceBuilder, leaves
from godex_py.session.store import Link, Snapshot

INPUT = "input"  # the name under which a row shares its input; a response object has no such member
_MOST_INLINE_ITEMS = 8
_LARGEST_INLINE_INPUT = 4096
_LARGEST_INLINE_MEMBER = 256

decode_shared = msgspec.json.Decoder(dict[str, bytes]).decode


class Row(Struct, frozen=True, gc=False):
    """`shared` has the digests of its pieces, by the name of what they hold.

    It is None in a row of format 1, which is whole and whose keys were masked for good.
    """

    id: str
    parent: str | None
    created_at: int
    status: str
    input: bytes  # an empty array if it is shared
    output: bytes
    item_ids: list[str]  # of the items in the two fields above
    response: bytes  # with null for each shared member, and for an output that equals the field above
    owner: str
    shared: dict[str, bytes] | None
    position: int = 0  # in the order of saving; the store assigns it

    @property
    def roots(self) -> list[bytes]:
        return list(self.shared.values()) if self.shared else []

    @property
    def input_root(self) -> bytes | None:
        return self.shared.get(INPUT) if self.shared else None


def row_from(columns: Sequence[Any]) -> Row:
    """A database has the fields in their order, with `item_ids` and `shared` as JSON."""
    response_id, parent, created_at, status, given, output, ids, response, owner, shared, position = columns
    ids = msgspec.json.decode(ids)
    shared = decode_shared(shared) if shared else None
    return Row(response_id, parent, created_at, status, given, output, ids, response, owner, shared, position)


def columns_of(row: Row) -> dict[str, Any]:
    as_json = {"item_ids": msgspec.json.encode(row.item_ids), "shared": msgspec.json.encode(row.shared)}
    return msgspec.structs.asdict(row) | as_json


class Packer:
    """Converts one owner's snapshots to rows and back."""

    def __init__(self, owner: str, masker: Masker) -> None:
        self._owner = owner
        self._masker = masker

    def pack(self, snapshot: Snapshot) -> tuple[Row, dict[bytes, Piece]]:
        builder, mask = PieceBuilder(self._owner), self._masker.mask
        response, shared = self._share_members(snapshot, builder)
        inline_input, inline_ids = snapshot.input, snapshot.item_ids
        items = decode_elements(snapshot.input)
        if len(items) > _MOST_INLINE_ITEMS or len(snapshot.input) > _LARGEST_INLINE_INPUT:
            shared[INPUT] = self._share_items(snapshot, items, builder)
            inline_input, inline_ids = b"[]", snapshot.item_ids[len(items) :]
        row = Row(
            id=snapshot.id,
            parent=snapshot.parent,
            created_at=snapshot.created_at,
            status=snapshot.status,
            input=mask(inline_input),
            output=mask(snapshot.output),
            item_ids=[self.stored_id(item_id) for item_id in inline_ids],
            response=mask(response),
            owner=self._owner,
            shared=shared,
        )
        return row, builder.pieces

    def unpack(self, row: Row, pieces: Mapping[bytes, Piece]) -> Snapshot:
        link = self.link(row.parent, row.status, row.input, row.output, row.shared, pieces)
        ids = self._inline_ids(row)
        if row.input_root:
            ids = item_ids(decode_elements(link.input), token_of(row.id)) + ids
        response = self._whole_response(row, link.output, pieces)
        return Snapshot(
            row.id, row.parent, row.created_at, row.status, link.input, link.output, ids, response, row.owner
        )

    def link(
        self,
        parent: str | None,
        status: str,
        given: bytes,
        output: bytes,
        shared: Mapping[str, bytes] | None,
        pieces: Mapping[bytes, Piece],
    ) -> Link:
        """The part of a row that a history needs, unpacked."""
        if shared is None:
            return Link(parent, status, given, output)
        if INPUT in shared:
            given = b"[%b]" % b",".join([leaf.text for leaf in leaves(shared[INPUT], pieces)])
        return Link(parent, status, self._masker.unmask(given), self._masker.unmask(output))

    def inline_items(self, row: Row, wanted: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """The wanted items that are in the row itself, after their ids."""
        given, output = row.input, row.output
        if row.shared is not None:
            given, output = self._masker.unmask(given), self._masker.unmask(output)
        items = decode_elements(given) + decode_elements(output)
        for item_id, item in zip(self._inline_ids(row), items, strict=True):
            if item_id in wanted:
                yield item_id, bytes(item)

    def minted_items(
        self, row: Row, positions: Collection[int], pieces: Mapping[bytes, Piece]
    ) -> Iterator[tuple[str, bytes]]:
        """The items at these positions of a shared input that got their ids from this response, after those ids."""
        shared_input = leaves(row.input_root, pieces) if row.input_root and positions else []
        for position in positions:
            if position < len(shared_input) and shared_input[position].item_key is None:
                item = self.unmask(shared_input[position].text)
                yield minted_id(Raw(item), token_of(row.id), position), item

    def unmask(self, text: bytes) -> bytes:
        return self._masker.unmask(text)

    def stored_id(self, item_id: str) -> str:
        return self._masker.mask(item_id.encode()).decode()

    def item_keys(self, wanted: Collection[str]) -> dict[bytes, str]:
        """The ids, by the keys under which pieces are found."""
        builder = PieceBuilder(self._owner)
        return {builder.item_key(self.stored_id(item_id)): item_id for item_id in wanted}

    def _share_items(self, snapshot: Snapshot, items: list[Raw], builder: PieceBuilder) -> bytes:
        token = token_of(snapshot.id)
        needs_masking = self._masker.would_change(snapshot.input)  # one search of the whole is quicker than many
        digests = []
        for position, (item, item_id) in enumerate(zip(items, snapshot.item_ids, strict=False)):
            text = bytes(item)
            if needs_masking:
                text = self._masker.mask(text)
            if is_minted(item_id, token, position):  # it differs in each response, so it is worked out on reading
                digests.append(builder.leaf(text))
            else:
                digests.append(builder.leaf(text, self.stored_id(item_id) if needs_masking else item_id))
        return builder.tree(digests)

    def _share_members(self, snapshot: Snapshot, builder: PieceBuilder) -> tuple[bytes, dict[str, bytes]]:
        """What is left of the response object, and the digests of the members that were taken out."""
        members = decode_members(snapshot.response)
        taken_out, shared = {}, {}
        for name, value in members.items():
            if len(value) <= _LARGEST_INLINE_MEMBER:
                continue
            if name != "output" or bytes(value) != snapshot.output:
                shared[name] = builder.leaf(self._masker.mask(bytes(value)))
            taken_out[name] = NULL
        if not taken_out:
            return snapshot.response, shared
        return msgspec.json.encode(members | taken_out), shared

    def _whole_response(self, row: Row, output: bytes, pieces: Mapping[bytes, Piece]) -> bytes:
        if row.shared is None:
            return row.response
        response = self.unmask(row.response)
        members = decode_members(response)
        put_back = {}
        if members.get("output") == NULL:
            put_back["output"] = Raw(output)
        for name, digest in row.shared.items():
            if name != INPUT:
                put_back[name] = Raw(self.unmask(pieces[digest].text))
        return msgspec.json.encode(members | put_back) if put_back else response

    def _inline_ids(self, row: Row) -> list[str]:
        if row.shared is None:
            return row.item_ids
        return [self.unmask(item_id.encode()).decode() for item_id in row.item_ids]
