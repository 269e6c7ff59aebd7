"""What a session store keeps and does. Each response holds its own items only, as the API shapes them."""

from collections.abc import Collection, Mapping
from typing import Protocol

from msgspec import Struct

from godex_py.protocol.errors import ErrorKind, GatewayError, refusal
from godex_py.protocol.item_list import ItemList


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
        """Fail if the storage cannot be reached."""

    async def check_room(self, owner: str, items: ItemList) -> None:
        """Fail now if saving a response with this input is likely to, before an answer has been paid for."""

    async def save(self, snapshot: Snapshot) -> bool:
        """Commit it, unless its parent is gone."""

    async def get(self, owner: str, response_id: str) -> Snapshot | None: ...

    async def find_items(self, owner: str, wanted: Collection[str]) -> dict[str, bytes]:
        """Items by id, each as it was first stored. A client may send one again, edited, under the same id."""

    async def ancestry(self, owner: str, response_id: str, limit: int) -> Mapping[str, Link]:
        """The response and its ancestors, as far as they exist and up to `limit` of them, by id."""

    async def delete(self, owner: str, response_id: str) -> bool: ...

    async def expire(self, before: float) -> None:
        """Remove what is older, except the ancestors of anything newer."""

    async def close(self) -> None: ...


def store_fault(cause: str) -> GatewayError:
    message = f"The session store failed: {cause}. Try again, or send store:false and the whole history."
    return GatewayError(ErrorKind.UNAVAILABLE, "session", "session_store_error", message, status=503, retry_after=1)


def store_full() -> GatewayError:
    message = (
        "The session store has reached session.max_size_mb, so this response cannot be stored. Send store:false, "
        "delete stored responses, raise that setting or lower session.retention_days."
    )
    return refusal("session", "session_store_full", message, status=507)
