"""Links a turn to earlier and later ones: restores the history that a request continues, and saves the response."""

from typing import Any

import anyio
import msgspec
from msgspec import Raw

from godex_py.protocol.errors import refusal
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.items import ItemHeader, item_header
from godex_py.protocol.request import Request
from godex_py.responses.context import TurnContext
from godex_py.session.ids import item_ids
from godex_py.session.offload import offload_if_large
from godex_py.session.recent import RecentHistories
from godex_py.session.snapshots import missing_parent_error, resolve_references, restore_chain
from godex_py.session.store import Snapshot


class Session:
    """One turn's use of the session store.

    A WebSocket connection also remembers its latest responses in `recent`, so that a client can continue one that it
    has not stored.
    """

    def __init__(self, context: TurnContext, recent: RecentHistories | None) -> None:
        self._context = context
        self._store = context.gateway.sessions
        self._recent = recent
        self._should_store = False
        self._stored_parent: str | None = None  # the previous response, if it was found in the store
        self._input_to_save: ItemList | None = None  # None if there is nothing to save, or it has been saved

    async def restore(self, request: Request) -> Request:
        """The request with its whole history as items. A parent's instructions and tools are not inherited."""
        context = self._context
        self._should_store = request.parameters.store is not False
        new_items = await resolve_references(self._store, context.owner, request.items)
        earlier_items = await self._earlier_items(request.parameters.previous_response_id, new_items)
        if self._should_store:
            context.join_thread(context.writer.response_id)

        all_items = new_items
        if earlier_items:
            # The items are copied, or each turn's few would keep its whole request body in memory.
            all_items = earlier_items.extended(item.copy() for item in new_items)
        if self._should_store:
            to_save = new_items if self._stored_parent else all_items
            await self._store.check_room(context.owner, to_save)
            self._input_to_save = to_save
        elif self._recent is not None:
            self._input_to_save = all_items

        restored = request.with_items(all_items)
        had_references = new_items is not request.items
        if earlier_items is not None or had_references:
            # The items are in memory anyway, so the trace is charged only for the list.
            context.record.add_body("restored", restored.restored_document(), 8 * len(all_items))
        return restored

    async def _earlier_items(self, parent_id: str | None, new_items: ItemList) -> ItemList | None:
        """The history up to the end of the previous response, or None if the request continues none."""
        remembered = self._recent.get(parent_id) if self._recent is not None else None
        if remembered is not None:
            if not self._context.client.checks_own_calls:
                _check_outputs_have_calls(remembered, new_items)
            return remembered
        if not parent_id:
            return None
        chain = await restore_chain(self._store, self._context.owner, parent_id)
        self._stored_parent = parent_id
        self._context.join_thread(chain.root)
        return chain.items

    def replace_history(self, items: list[Raw]) -> None:
        """After a compaction: a request that continues this response gets these items, and none from before."""
        self._input_to_save, self._stored_parent = ItemList(items), None

    async def save(self, status: str, response: Raw, output: list[dict[str, Any]]) -> None:
        """Keep the response as the client has asked. Only the first call does anything."""
        input_items, self._input_to_save = self._input_to_save, None
        if input_items is None or (not self._should_store and self._recent is None):
            return
        output_items = [Raw(msgspec.json.encode(item)) for item in output]
        if self._should_store:
            await self._save_in_store(status, response, input_items, output_items)
        elif self._recent is not None and status in ("completed", "incomplete"):
            self._recent.put(self._context.writer.response_id, input_items.extended(output_items))

    async def _save_in_store(self, status: str, response: Raw, input_items: ItemList, output_items: list[Raw]) -> None:
        context = self._context

        def build_snapshot() -> Snapshot:
            return Snapshot(
                id=context.writer.response_id,
                parent=self._stored_parent,
                created_at=context.created_at,
                status=status,
                input=msgspec.json.encode(input_items),
                output=msgspec.json.encode(output_items),
                item_ids=item_ids(input_items + output_items, context.id_suffix),
                response=bytes(response),
                owner=context.owner,
            )

        with anyio.CancelScope(shield=True):  # a client that leaves now knows the id, and may continue from it
            is_saved = await self._store.save(await offload_if_large(input_items.size, build_snapshot))
        if not is_saved:
            raise missing_parent_error(
                f"Previous response {self._stored_parent} was deleted while this one was being made."
            )


def _check_outputs_have_calls(earlier_items: list[Raw], new_items: list[Raw]) -> None:
    """Refuse a tool output whose call this connection never saw: the client's history then differs from ours."""
    unmatched = {header.call_id for header in map(item_header, new_items) if header.call_id and _is_output(header)}
    if not unmatched:
        return
    for header in map(item_header, reversed(earlier_items + new_items)):
        if not _is_output(header):
            unmatched.discard(header.call_id or "")
        if not unmatched:
            return
    message = f"The previous response has no call with the id {min(unmatched)[:100]}. Send the whole history in input."
    raise refusal("session", "call_not_found", message, param="input")


def _is_output(header: ItemHeader) -> bool:
    return str(header.type).endswith("_output")
