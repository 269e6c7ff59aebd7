"""A request's dealings with earlier responses: what it continues, and what it leaves."""

from contextlib import suppress
from typing import Any

import anyio
import msgspec
from msgspec import Raw

from godex_py.protocol.errors import refusal
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.items import item_header
from godex_py.protocol.json_text import JSON_ERRORS
from godex_py.protocol.request import Request
from godex_py.session.ids import item_ids
from godex_py.session.offload import offload_if_large
from godex_py.session.recent import RecentHistories
from godex_py.session.snapshots import missing_parent, resolve_references, restore_chain
from godex_py.session.store import Snapshot, Store
from godex_py.trace.record import TraceRecord


class Session:
    """`recent` belongs to a connection that remembers its own unstored responses."""

    def __init__(self, store: Store, record: TraceRecord, recent: RecentHistories | None) -> None:
        self._store = store
        self._owner = record.owner
        self._record = record
        self._recent = recent
        self._stored_parent: str | None = None
        self._input: ItemList | None = None  # what the response must keep, once that is known
        self._stored = False

    async def restore(self, request: Request, *, insist_on_calls: bool) -> Request:
        """The request with its whole history as items. A parent's instructions and tools are not inherited."""
        given, record = request.parameters, self._record
        continued, self._stored = given.previous_response_id, given.store is not False
        own = await resolve_references(self._store, self._owner, request.items)
        has_references = own is not request.items
        earlier = self._recent.get(continued) if self._recent else None
        if earlier is not None and insist_on_calls:
            _check_answers(earlier, own)
        if earlier is None and continued:
            chain = await restore_chain(self._store, self._owner, continued)
            earlier, self._stored_parent = chain.items, continued
            record.thread = record.thread or chain.root
        if self._stored:
            record.thread = record.thread or record.response_id
        # Copies, or each turn's few items would keep its whole request alive.
        items = earlier.extended(item.copy() for item in own) if earlier else own
        kept = own if self._stored and self._stored_parent else items
        if self._stored:
            await self._store.check_room(self._owner, kept)
        if self._stored or self._recent:
            self._input = kept
        restored = request.with_items(items)
        if earlier is not None or has_references:
            record.body("restored", restored.restored_document(), 8 * len(items))  # the items are held anyway
        return restored

    async def save(self, response_id: str, status: str, response: Raw, output: list[dict[str, Any]]) -> None:
        """Keep the response as the client asked. Only the first call does anything."""
        own, self._input = self._input, None
        if own is None or not (self._stored or self._recent):
            return
        spoken = [Raw(msgspec.json.encode(item)) for item in output]
        if not self._stored:
            if self._recent and status in ("completed", "incomplete"):
                self._recent.put(response_id, own.extended(spoken))
            return

        def take_snapshot() -> Snapshot:
            return Snapshot(
                id=response_id,
                parent=self._stored_parent,
                created_at=int(self._record.started_at.timestamp()),
                status=status,
                input=msgspec.json.encode(own),
                output=msgspec.json.encode(spoken),
                item_ids=item_ids(own + spoken, self._record.id_suffix),
                response=bytes(response),
                owner=self._owner,
            )

        with anyio.CancelScope(shield=True):  # a client that leaves now knows the id, and may go on from it
            is_saved = await self._store.save(await offload_if_large(own.size, take_snapshot))
        if not is_saved:
            raise missing_parent(f"Previous response {self._stored_parent} was deleted while this one was being made.")

    def start_anew(self, items: list[Raw]) -> None:
        """Whoever continues a compaction gets these items in place of the history."""
        self._input, self._stored_parent = ItemList(items), None

    def forget_parent(self, body: bytes) -> None:
        """After a failure the client must resend everything, so that both sides agree on the history again."""
        if self._recent:
            with suppress(*JSON_ERRORS):  # read anew, as the rest of the request may be what failed
                self._recent.forget(msgspec.json.decode(body, type=_Continuation).previous_response_id)


class _Continuation(msgspec.Struct):
    previous_response_id: str | None = None


def _check_answers(earlier: list[Raw], own: list[Raw]) -> None:
    """An output for a call that this connection never saw means that the client's history is not ours."""
    awaited = {
        label.call_id for label in map(item_header, own) if label.call_id and str(label.type).endswith("_output")
    }
    for label in map(item_header, reversed(earlier + own) if awaited else ()):
        if not str(label.type).endswith("_output"):
            awaited.discard(label.call_id or "")
        if not awaited:
            return
    if awaited:
        message = f"The previous response has no call {min(awaited)[:100]}. Send the whole history in input."
        raise refusal("session", "call_not_found", message, param="input")
