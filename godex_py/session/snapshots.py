"""From responses to snapshots and back: the history behind an id, an item by its id, a page of input."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, Struct

from godex_py.protocol.errors import ErrorKind, GatewayError, refusal
from godex_py.protocol.item_list import LONGEST_REFERENCE, ItemList
from godex_py.protocol.items import as_object, as_resource, item_header, item_type
from godex_py.protocol.json_text import JSON_ERRORS, decode_elements
from godex_py.session.offload import offload_if_large
from godex_py.session.store import Snapshot, Store, store_fault

MAX_DEPTH = 10_000
MAX_REFERENCED_MB = 256


class Chain(Struct):
    root: str
    items: ItemList


async def restore_chain(store: Store, owner: str, response_id: str) -> Chain:
    """The items of a response and all its ancestors, oldest first. Never a part of them."""
    links = dict(await store.ancestry(owner, response_id, MAX_DEPTH))
    arrays: list[bytes] = []
    seen: set[str] = set()
    root, wanted = response_id, response_id
    while wanted:
        if wanted in seen:
            raise _broken("previous_response_cycle", f"The history of {response_id} runs in a circle at {wanted}.")
        if len(seen) == MAX_DEPTH:
            raise _broken("previous_response_too_deep", f"The history of {response_id} has over {MAX_DEPTH} responses.")
        if (link := links.get(wanted)) is None:
            what = f"Previous response {wanted}" + (f", an ancestor of {response_id}," if seen else "")
            raise missing_parent(f"{what} was not found: it was never stored, was deleted or has expired.")
        seen.add(wanted)
        # What a failed or cancelled response had said so far is no answer.
        arrays += [link.output, link.input] if link.status in ("completed", "incomplete") else [link.input]
        root, wanted = wanted, link.parent or ""
    try:
        return Chain(root, ItemList(item for array in reversed(arrays) for item in decode_elements(array)))
    except JSON_ERRORS as error:
        raise store_fault(f"the history of {response_id} is damaged ({error})") from None


def missing_parent(message: str) -> GatewayError:
    error = _broken("previous_response_not_found", message)
    error.kind, error.status = ErrorKind.FORGOTTEN, 404
    return error


def _broken(code: str, message: str) -> GatewayError:
    return refusal("session", code, f"{message} Send the history in input instead.", param="previous_response_id")


async def resolve_references(store: Store, owner: str, items: ItemList) -> ItemList:
    """The same list, if there are none."""
    if not items.may_refer:
        return items
    references = await offload_if_large(items.size, lambda: dict(_references(items)))
    if not references:
        return items
    try:
        found = await store.find_items(owner, set(references.values()))
    except JSON_ERRORS as error:
        raise store_fault(f"a response that holds a referenced item is damaged ({error})") from None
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


def _references(items: list[Raw]) -> Iterator[tuple[int, str]]:
    for position, item in enumerate(items):
        if len(item) <= LONGEST_REFERENCE:
            label = item_header(item)
            if label.id and label.type in (None, "item_reference") and item_type(as_object(item)) == "item_reference":
                yield position, label.id


def input_page(snapshot: Snapshot, *, after: str | None, limit: int, newest_first: bool) -> dict[str, Any]:
    entries = list(zip(snapshot.item_ids, decode_elements(snapshot.input), strict=False))
    if newest_first:
        entries.reverse()
    ids = [item_id for item_id, _ in entries]
    if after is not None and after not in ids:
        raise refusal(
            "request", "invalid_value", f"Invalid after: {after} is no input item of {snapshot.id}.", param="after"
        )
    start = 0 if after is None else ids.index(after) + 1
    data = [as_resource(item_id, item) for item_id, item in entries[start : start + limit]]
    ends = {"first_id": data[0]["id"], "last_id": data[-1]["id"]} if data else {"first_id": None, "last_id": None}
    return {"object": "list", "data": data, **ends, "has_more": start + limit < len(entries)}
