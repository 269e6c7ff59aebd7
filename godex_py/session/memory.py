"""Sessions that last as long as the process, within a budget of bytes."""

from collections import Counter, OrderedDict

from godex_py.protocol.faults import refusal
from godex_py.session.store import Link, Snapshot


def _size(snapshot: Snapshot) -> int:
    return len(snapshot.input) + len(snapshot.output) + len(snapshot.response) + 200 * len(snapshot.item_ids) + 500


class MemoryStore:
    def __init__(self, budget_bytes: float) -> None:
        self._budget = self._room = budget_bytes
        self._snapshots: dict[str, Snapshot] = {}
        self._children: Counter[str | None] = Counter()
        self._leaves: OrderedDict[str, None] = OrderedDict()  # only these may go, and the first goes first
        self._holders: dict[str, dict[str, None]] = {}  # by item id, the responses that hold it, oldest first

    async def check(self) -> None:
        pass

    async def save(self, snapshot: Snapshot) -> bool:
        if snapshot.parent is not None and not await self.get(snapshot.owner, snapshot.parent):
            return False
        self._snapshots[snapshot.id] = snapshot
        self._room -= _size(snapshot)
        self._children[snapshot.parent] += 1
        self._leaves.pop(snapshot.parent or "", None)
        self._leaves[snapshot.id] = None
        for item_id in snapshot.item_ids:
            self._holders.setdefault(item_id, {})[snapshot.id] = None
        if self._room < 0:
            self._make_room(snapshot)
        return True

    async def get(self, owner: str, response_id: str) -> Snapshot | None:
        snapshot = self._snapshots.get(response_id)
        return snapshot if snapshot and snapshot.owner == owner else None

    async def holder(self, owner: str, item_id: str) -> Snapshot | None:
        holders = (self._snapshots[response_id] for response_id in self._holders.get(item_id, ()))
        return next((snapshot for snapshot in holders if snapshot.owner == owner), None)

    async def ancestry(self, owner: str, response_id: str, limit: int) -> dict[str, Link]:
        return {
            s.id: Link(s.parent, s.status, s.input, s.output)
            for s in self._chain(response_id, limit)
            if s.owner == owner
        }

    async def delete(self, owner: str, response_id: str) -> bool:
        return bool(await self.get(owner, response_id)) and self._remove(response_id)

    async def expire(self, before: float) -> None:
        for snapshot in reversed([*self._snapshots.values()]):  # children before their parents
            if snapshot.created_at < before and snapshot.id in self._leaves:
                self._remove(snapshot.id)

    async def close(self) -> None:
        self._snapshots.clear()

    def _chain(self, response_id: str, limit: int) -> list[Snapshot]:
        chain: list[Snapshot] = []
        while len(chain) < limit and (snapshot := self._snapshots.get(response_id)):
            chain.append(snapshot)
            response_id = snapshot.parent or ""
        return chain

    def _make_room(self, newest: Snapshot) -> None:
        # Decided first, so that a chain which cannot fit costs nobody else their sessions.
        if sum(map(_size, self._chain(newest.id, len(self._snapshots)))) > self._budget:
            self._remove(newest.id)
            message = "This conversation is larger than session.max_memory_mb. Raise that, or use the sqlite backend."
            raise refusal("session", "session_too_large", message)
        while self._room < 0:
            self._remove(next(iter(self._leaves)))

    def _remove(self, response_id: str) -> bool:
        if (snapshot := self._snapshots.pop(response_id, None)) is None:
            return False
        self._room += _size(snapshot)
        self._leaves.pop(response_id, None)
        for item_id in snapshot.item_ids:
            del self._holders[item_id][response_id]
            if not self._holders[item_id]:
                del self._holders[item_id]
        self._children[snapshot.parent] -= 1
        if not self._children[snapshot.parent]:
            del self._children[snapshot.parent]
            if snapshot.parent in self._snapshots:
                self._leaves[snapshot.parent] = None
                self._leaves.move_to_end(snapshot.parent, last=False)  # it is older than the child that just went
        return True
