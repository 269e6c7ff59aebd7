"""The interface of a session store, and its errors."""

from collections.abc import Collection, Mapping
from typing import Protocol

from msgspec import Struct

from godex_py.protocol.errors import ErrorKind, GatewayError, refusal
from godex_py.protocol.item_list import ItemList


class Snapshot(Struct, frozen=True):
    """One stored response. It holds only its own items, in the API's form; earlier ones are in its ancestors."""

    id: str
    parent: str | None  # the id of the stored response that it continues
    created_at: int  # in Unix time
    status: str
    input: bytes  # a JSON array of items, exactly as they came
    output: bytes  # likewise
    item_ids: list[str]  # of the input and then the output; minted where an item came without one
    response: bytes  # the response object as the client got it
    owner: str = ""  # the name of the API key that created it


class Link(Struct, frozen=True):
    """One link in a chain of responses: the fields of a `Snapshot` that are needed to restore a history."""

    parent: str | None
    status: str
    input: bytes
    output: bytes


class Store(Protocol):
    """Where snapshots are kept. To anyone but its owner, a snapshot does not exist.

    Every method raises `store_error` if the storage fails.
    """

    async def check(self) -> None:
        """Raise an error if the storage cannot be reached."""

    async def check_room(self, owner: str, items: ItemList) -> None:
        """Raise `store_full_error` if a response with this input is unlikely to fit, before its answer is paid for."""

    async def save(self, snapshot: Snapshot) -> bool:
        """Commit the snapshot. If its parent is gone, store nothing and return False."""

    async def get(self, owner: str, response_id: str) -> Snapshot | None: ...

    async def find_items(self, owner: str, wanted: Collection[str]) -> dict[str, bytes]:
        """The items with the wanted ids, by id. An unknown id is skipped.

        A client may send an item again, edited, under the same id. The version that was stored first counts.
        """

    async def ancestry(self, owner: str, response_id: str, limit: int) -> Mapping[str, Link]:
        """The response and its ancestors, as far as they exist and up to `limit` of them, by id."""

    async def delete(self, owner: str, response_id: str) -> bool:
        """Delete a response, even one that others continue, and return whether it existed."""

    async def expire(self, before: float) -> None:
        """Delete the responses created before this Unix time, except the ancestors of newer ones."""

    async def close(self) -> None: ...


def store_error(cause: str) -> GatewayError:
    """The transient error for a failure of the storage."""
    message = f"The session store failed: {cause}. Try again, or send store:false and the whole history."
    return GatewayError(ErrorKind.UNAVAILABLE, "session", "session_store_error", message, status=503, retry_after=1)


def store_full_error() -> GatewayError:
    """The error for a store that has reached its size cap."""
    message = (
        "The session store has reached session.max_size_mb, so this response cannot be stored. Send store:false, "
        "delete stored responses, raise that setting or lower session.retention_days."
    )
    return refusal("session", "session_store_full", message, status=507)
