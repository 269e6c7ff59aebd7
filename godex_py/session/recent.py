"""The whole histories of a connection's latest responses, for `previous_response_id` with `store: false`."""

from godex_py.protocol.item_list import ItemList

_MOST = 8


class RecentHistories:
    def __init__(self, budget_bytes: float) -> None:
        self._budget = budget_bytes
        self._histories: dict[str | None, ItemList] = {}

    def get(self, response_id: str | None) -> ItemList | None:
        return self._histories.get(response_id)

    def put(self, response_id: str, items: ItemList) -> None:
        self._histories[response_id] = items
        # Histories share their items, so the true size is at most the sum.
        while len(self._histories) > _MOST or sum(each.size for each in self._histories.values()) > self._budget:
            self.forget(next(iter(self._histories)))

    def forget(self, response_id: str | None) -> None:
        self._histories.pop(response_id, None)
