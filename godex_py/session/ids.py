"""The ids of stored items.

An item that comes without an id gets a minted one, which names its response and its position there. For example,
`msg_3fa9i1c` is item 0x1c of `resp_3fa9`, where `3fa9` is the response's id suffix. So a minted id needs no index.
"""

import re
from collections.abc import Sequence

from msgspec import Raw

from godex_py.protocol.items import item_header

_RESPONSE_PREFIX = "resp_"
_MINTED = re.compile(r"(?:msg|item)_(\w{1,64})i([0-9a-f]{1,8})")


def item_ids(items: Sequence[Raw], id_suffix: str) -> list[str]:
    """An id for each item of a response: its own, or a minted one if it has none or an earlier item has the same."""
    ids: dict[str, None] = {}  # an ordered set
    for position, header in enumerate(map(item_header, items)):
        if header.id and header.id not in ids:
            ids[header.id] = None
        else:
            ids[_mint(header.type, id_suffix, position)] = None
    return list(ids)


def mint_id(item: Raw, id_suffix: str, position: int) -> str:
    """The id that this item gets at this position of a response, if it has none of its own."""
    return _mint(item_header(item).type, id_suffix, position)


def is_minted(item_id: str, id_suffix: str, position: int) -> bool:
    """Whether the id was minted for this position of this response."""
    return item_id.endswith(f"_{id_suffix}i{position:x}")


def parse_minted_id(item_id: str) -> tuple[str, int] | None:
    """The response id and the position that a minted id names, or None for any other id."""
    if match := _MINTED.fullmatch(item_id):
        return _RESPONSE_PREFIX + match[1], int(match[2], 16)
    return None


def id_suffix_of(response_id: str) -> str:
    """The random part of a response's id, which the ids of its items repeat."""
    return response_id.removeprefix(_RESPONSE_PREFIX)


def _mint(item_type: str | None, id_suffix: str, position: int) -> str:
    prefix = "msg" if item_type in (None, "message") else "item"
    return f"{prefix}_{id_suffix}i{position:x}"
