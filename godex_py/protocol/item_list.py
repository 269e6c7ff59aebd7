"""A thread's undecoded items. Each request repeats them all, so what is known of them is carried along."""

import re
from collections.abc import Iterable

from msgspec import Raw

from godex_py.util.digests import item_digests

LONGEST_REFERENCE = 400  # bytes; longer items are not even looked at
_ID_ALONE = re.compile(rb'\0\{\s*+"id"[^,\0]*+(?:\0|\Z)')
_NO_TYPE = re.compile(rb'"type"\s*:\s*null')
_ITEM_BYTES = 80  # of memory, beside its text


class ItemList(list[Raw]):
    """Never changed in place. `extended` makes a longer one, and reads only what it adds.

    `may_refer` is false if none of them can be a reference to a stored item.
    """

    __slots__ = ("digests", "may_refer", "size")

    def __init__(self, items: Iterable[Raw] = ()) -> None:
        super().__init__(items)
        self.digests = item_digests(self)
        self.size = sum(map(len, self))
        short = b"\0".join([b"", *[item for item in self if len(item) <= LONGEST_REFERENCE]])
        self.may_refer = b"item_reference" in short or bool(_ID_ALONE.search(short) or _NO_TYPE.search(short))

    @property
    def held_bytes(self) -> int:
        """What a cache is charged for them."""
        return self.size + _ITEM_BYTES * len(self)

    def extended(self, items: Iterable[Raw]) -> "ItemList":
        longer = ItemList(items)
        longer[:0] = self
        longer.digests = self.digests + longer.digests
        longer.size += self.size
        longer.may_refer |= self.may_refer
        return longer
