"""The ids of stored items. An item without one of its own gets a minted id, which names its response and position."""

import re
from collections.abc import Sequence

from msgspec import Raw

from godex_py.protocol.items import item_header

_RESPONSE_PREFIX = "resp_"
_MINTED = re.compile(r"(?:msg|item)_(\w{1,64})i([0-9a-f]{1,8})")


def item_ids(items: Sequence[Raw], token: str) -> list[str]:
    """An id for each item: its own, unless it has none or shares it."""
    ids: dict[str, None] = {}
    for position, label in enumerate(map(item_header, items)):
        if label.id and label.id not in ids:
            ids[label.id] = None
        else:
            ids[_mint(label.type, token, position)] = None
    return list(ids)


def minted_id(item: Raw, token: str, position: int) -> str:
    return _mint(item_header(item).type, token, position)


def is_minted(item_id: str, token: str, position: int) -> bool:
    return item_id.endswith(f"_{token}i{position:x}")


def origin_of(item_id: str) -> tuple[str, int] | None:
    """The response id and the position that a minted id names, or None for any other id."""
    if match := _MINTED.fullmatch(item_id):
        return _RESPONSE_PREFIX + match[1], int(match[2], 16)
    return None


def token_of(response_id: str) -> str:
    """The random part of a response's id, which the ids of its items repeat."""
    return response_id.removeprefix(_RESPONSE_PREFIX)


def _mint(item_type: str | None, token: str, position: int) -> str:
    prefix = "msg" if item_type in (None, "message") else "item"
    return f"{prefix}_{token}i{position:x}"
