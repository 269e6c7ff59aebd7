"""Which model may be given which ciphertext, as far as this process has seen. What it does not know is tried.

An envelope names its issuer. Native ciphertext cannot, since it passes untouched, and neither knows that it has
been refused.
"""

from collections import OrderedDict
from collections.abc import Iterable

from godex_py.protocol.prefixes import digest

_REMEMBERED = 50_000


class Issuers:
    def __init__(self) -> None:
        self.generation = 0  # changes whenever an earlier answer of `is_own` may no longer hold
        self._origins: OrderedDict[bytes, str] = OrderedDict()

    def is_own(self, origin: str, content: str) -> bool | None:
        if _key(origin + content) in self._origins:
            return False
        issuer = self._origins.get(_key(content))
        return None if issuer is None else issuer == origin

    def issued(self, origin: str, contents: Iterable[str]) -> None:
        self._note(map(_key, contents), origin)

    def refused(self, origin: str, contents: Iterable[str]) -> None:
        self._note((_key(origin + content) for content in contents), origin)
        self.generation += 1

    def _note(self, keys: Iterable[bytes], origin: str) -> None:
        for key in keys:
            self._origins.setdefault(key, origin)
        while len(self._origins) > _REMEMBERED:
            self._origins.popitem(last=False)


def _key(text: str) -> bytes:
    return digest(text.encode())
