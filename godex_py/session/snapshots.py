"""What the API reads from a session store: the history behind a response, items by id, and a page of input items."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Raw, Struct

from godex_py.protocol.errors import ErrorKind, GatewayError, refusal
from godex_py.protocol.item_list import MAX_REFERENCE_BYTES, ItemList
from godex_py.protocol.items import as_object, as_resource, item_header, item_type
from godex_py.protocol.json_text import JSON_ERRORS, decode_elements
from godex_py.session.offload import offload_if_large
from godex_py.session.store import Link, Snapshot, Store, store_error

MAX_DEPTH = 10_000  # the most responses in one chain
MAX_REFERENCED_MB = 256


class Chain(Struct):
    """The history of a stored response."""

    root: str  # the id of the first response in the chain
    items: ItemList  # the input and output of every response in it, oldest first


async def restore_chain(store: Store, owner: str, response_id: str) -> Chain:
    """Restore the whole history of a response. If any of it is missing, raise an error rather than return a part."""
    links = await store.ancestry(owner, response_id, MAX_DEPTH)
    arrays: list[bytes] = []  # JSON arrays of items, newest first
    root = response_id
    for link_id, link in _walk_chain(links, response_id):
        if link.status in ("completed", "incomplete"):  # the output of a failed or cancelled response is no answer
            arrays.append(link.output)
        arrays.append(link.input)
        root = link_id
    try:
        return Chain(root, ItemList(item for array in reversed(arrays) for item in decode_elements(array)))
    except JSON_ERRORS as error:
        raise store_error(f"the history of {response_id} is damaged ({error})") from None


def _walk_chain(links: Mapping[str, Link], response_id: str) -> Iterator[tuple[str, Link]]:
    """Yield the id and the link of a response and then of each ancestor. Raise an error where the chain is broken."""
    seen: set[str] = set()
    link_id: str | None = response_id
    while link_id:
        if link_id in seen:
            message = f"The history of {response_id} has a cycle at {link_id}."
            raise _broken_chain_error("previous_response_cycle", message)
        if len(seen) == MAX_DEPTH:
            message = f"The history of {response_id} has over {MAX_DEPTH} responses."
            raise _broken_chain_error("previous_response_too_deep", message)
        link = links.get(link_id)
        if link is None:
            subject = f"Previous response {link_id}"
            if seen:
                subject += f", an ancestor of {response_id},"
            raise missing_parent_error(f"{subject} was not found: it was never stored, was deleted or has expired.")
        seen.add(link_id)
        yield link_id, link
        link_id = link.parent


def missing_parent_error(message: str) -> GatewayError:
    """The error for a previous response that is not stored. It asks the client to resend the whole history."""
    error = _broken_chain_error("previous_response_not_found", message)
    error.kind = ErrorKind.FORGOTTEN
    error.status = 404
    return error


def _broken_chain_error(code: str, message: str) -> GatewayError:
    return refusal("session", code, f"{message} Send the history in input instead.", param="previous_response_id")


async def resolve_references(store: Store, owner: str, items: ItemList) -> ItemList:
    """Replace each item reference with the stored item that it names. Without references, return the same list."""
    if not items.may_have_references:
        return items
    references = await offload_if_large(items.size, lambda: _find_references(items))
    if not references:
        return items
    try:
        found = await store.find_items(owner, set(references.values()))
    except JSON_ERRORS as error:
        raise store_error(f"a response that holds a referenced item is damaged ({error})") from None
    resolved = list(items)
    for position, item_id in references.items():
        if item_id not in found:
            message = f"Item {item_id} was not found: it was never stored, was deleted or has expired."
            raise refusal("session", "item_not_found", message, param=f"input[{position}].id", status=404)
        resolved[position] = Raw(found[item_id])
    size = sum(len(found[item_id]) for item_id in references.values())
    if size > MAX_REFERENCED_MB * 2**20:  # a small request can name one large item many times
        message = f"The referenced items come to more than {MAX_REFERENCED_MB} MB. Refer to fewer."
        raise refusal("session", "references_too_large", message, param="input", status=413)
    return await offload_if_large(size, lambda: ItemList(resolved))


def _find_references(items: list[Raw]) -> dict[int, str]:
    """The id that each item reference names, by the reference's position."""
    references = {}
    for position, item in enumerate(items):
        if len(item) > MAX_REFERENCE_BYTES:
            continue
        header = item_header(item)  # it rules out most items without decoding them
        if header.id and header.type in (None, "item_reference") and item_type(as_object(item)) == "item_reference":
            references[position] = header.id
    return references


def input_page(snapshot: Snapshot, *, after: str | None, limit: int, newest_first: bool) -> dict[str, Any]:
    """The API's list object for one page of a response's input: up to `limit` items, following the id `after`."""
    entries = list(zip(snapshot.item_ids, decode_elements(snapshot.input), strict=False))  # skips the output's ids
    if newest_first:
        entries.reverse()
    start = 0
    if after is not None:
        ids = [item_id for item_id, _ in entries]
        if after not in ids:
            message = f"Invalid after: {after} is not an input item of {snapshot.id}."
            raise refusal("request", "invalid_value", message, param="after")
        start = ids.index(after) + 1
    page = [as_resource(item_id, item) for item_id, item in entries[start : start + limit]]
    return {
        "object": "list",
        "data": page,
        "first_id": page[0]["id"] if page else None,
        "last_id": page[-1]["id"] if page else None,
        "has_more": start + limit < len(entries),
    }
