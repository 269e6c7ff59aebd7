"""The histories of a WebSocket connection's latest responses, for `previous_response_id` with `store: false`."""

from operator import attrgetter

from cachetools import FIFOCache

from godex_py.protocol.item_list import ItemList

_MAX_HISTORIES = 8


class RecentHistories:
    """The whole histories of a few responses, by response id. At either limit, the oldest is forgotten first."""

    def __init__(self, budget_bytes: float) -> None:
        # Histories share their items, so the true size is at most the sum that is counted here.
        self._histories: FIFOCache[str | None, ItemList] = FIFOCache(budget_bytes, getsizeof=attrgetter("size"))

    def get(self, response_id: str | None) -> ItemList | None:
        return self._histories.get(response_id)

    def put(self, response_id: str, items: ItemList) -> None:
        """Remember a history. One that alone exceeds the budget pushes out all the others, and is not kept either."""
        if items.size > self._histories.maxsize:
            self._histories.clear()
            return
        self._histories[response_id] = items
        if len(self._histories) > _MAX_HISTORIES:
            self._histories.popitem()

    def forget(self, response_id: str | None) -> None:
        self._histories.pop(response_id, None)
