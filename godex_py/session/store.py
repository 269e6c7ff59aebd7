"""What a session store keeps and does. Each response holds its own items only, as the API shapes them."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from godex_py.protocol.faults import Fault, Kind


class Snapshot(Struct, frozen=True):
    id: str
    parent: str | None
    created_at: int
    status: str
    input: bytes  # a JSON array of items, exactly as they came
    output: bytes  # likewise
    item_ids: list[str]  # of the input and then the output; made up where an item came without one
    response: bytes  # the response object as the client got it
    owner: str = ""  # the name of the key that made it


class Link(Struct, frozen=True):
    """As much of a snapshot as a history needs."""

    parent: str | None
    status: str
    input: bytes
    output: bytes


class Store(Protocol):
    """To anyone but its owner, a snapshot does not exist. Every method raises `store_fault` if the storage fails."""

    async def check(self) -> None:
        """Fail now if a save is likely to, before an answer has been paid for."""

    async def save(self, snapshot: Snapshot) -> bool:
        """Commit it, unless its parent is gone."""

    async def get(self, owner: str, response_id: str) -> Snapshot | None: ...

    async def holder(self, owner: str, item_id: str) -> Snapshot | None:
        """The first snapshot with that item. A client may send it again, edited, under the same id."""

    async def ancestry(self, owner: str, response_id: str, limit: int) -> Mapping[str, Link]:
        """The response and its ancestors, as far as they exist and up to `limit` of them, by id."""

    async def delete(self, owner: str, response_id: str) -> bool: ...

    async def expire(self, before: float) -> None:
        """Remove what is older, except the ancestors of anything newer."""

    async def close(self) -> None: ...


def snapshot_from(row: Sequence[Any], owner: str) -> Snapshot:
    """A database's row has the fields in their order, with the item ids as JSON."""
    response_id, parent, created_at, status, given, output, item_ids, response = row
    ids = msgspec.json.decode(item_ids)
    return Snapshot(response_id, parent, created_at, status, given, output, ids, response, owner)


def store_fault(cause: str) -> Fault:
    message = f"The session store failed: {cause}. Try again, or send store:false and the whole history."
    return Fault(Kind.UNAVAILABLE, "session", "session_store_error", message, status=503, retry_after=1)
