"""Which model may be given which ciphertext, as far as this process has seen. What it does not know is tried.

An envelope names its issuer. Native ciphertext cannot, since it passes untouched, and neither knows that it has
been refused.
"""

from collections.abc import Iterable

from msgspec import Struct

from godex_py.util.cache import BoundedCache
from godex_py.util.digests import digest

_ENTRY_BYTES = 300


class _Ciphertext(Struct, frozen=True, gc=False):
    issuer: str | None = None
    refused_by: tuple[str, ...] = ()


_UNSEEN = _Ciphertext()


class SignatureOrigins:
    """The models that issued or refused each ciphertext and item id, by its digest."""

    def __init__(self, budget_bytes: int) -> None:
        self._known: BoundedCache[bytes, _Ciphertext] = BoundedCache(budget_bytes)

    def is_own(self, owner: str, origin: str, key: bytes) -> bool | None:
        known = self._known.get(owner, key) or _UNSEEN
        if origin in known.refused_by:
            return False
        return None if known.issuer is None else known.issuer == origin

    def issued(self, owner: str, origin: str, contents: Iterable[str]) -> None:
        for key in map(_key, contents):
            known = self._known.get(owner, key) or _UNSEEN
            self._known.put(owner, key, _Ciphertext(known.issuer or origin, known.refused_by), _ENTRY_BYTES)

    def refused(self, owner: str, origin: str, contents: Iterable[str]) -> None:
        for key in map(_key, contents):
            known = self._known.get(owner, key) or _UNSEEN
            if origin not in known.refused_by:
                self._known.put(owner, key, _Ciphertext(known.issuer, (*known.refused_by, origin)), _ENTRY_BYTES)


class OriginLookups:
    """The answers that one cached history was built on. It stays valid exactly as long as they hold."""

    def __init__(self, signature_origins: SignatureOrigins, owner: str, origin: str) -> None:
        self._issuers = signature_origins
        self._owner = owner
        self._origin = origin
        self._answers: dict[bytes, bool | None] = {}

    def is_own(self, content: str) -> bool | None:
        key = _key(content)
        self._answers[key] = self._issuers.is_own(self._owner, self._origin, key)
        return self._answers[key]

    def still_hold(self) -> bool:
        is_own = self._issuers.is_own
        return all(is_own(self._owner, self._origin, key) is answer for key, answer in self._answers.items())


def _key(text: str) -> bytes:
    return digest(text.encode())
