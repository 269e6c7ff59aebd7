"""Remembers which model issued each piece of encrypted reasoning, and which models have refused it.

A provider accepts only its own encrypted reasoning, and the item ids that go with it. Our envelope names the model
that issued its content, but a provider's own ciphertext reaches the client unchanged and names nobody. Neither of
them records a refusal. Content of which this process knows nothing is sent, and the provider decides.

An "origin" is `Target.origin`: the API, provider and model.
"""

from collections.abc import Iterable

from msgspec import Struct

from godex_py.util.cache import ENTRY_BYTES, BoundedCache
from godex_py.util.digests import digest


class _Provenance(Struct, frozen=True, gc=False):
    """What is known of one ciphertext or item id."""

    issuer: str | None = None
    refused_by: tuple[str, ...] = ()


_UNKNOWN = _Provenance()


class SignatureOrigins:
    """The origins that issued or refused each ciphertext and item id, by its digest."""

    def __init__(self, budget_bytes: int) -> None:
        self._known: BoundedCache[bytes, _Provenance] = BoundedCache(budget_bytes)

    def is_own(self, owner: str, origin: str, content_digest: bytes) -> bool | None:
        """Whether the origin issued this content and has not refused it since. None if that is unknown."""
        known = self._provenance(owner, content_digest)
        if origin in known.refused_by:
            return False
        if known.issuer is None:
            return None
        return known.issuer == origin

    def note_issued(self, owner: str, origin: str, contents: Iterable[str]) -> None:
        for key in map(_digest_of, contents):
            known = self._provenance(owner, key)
            self._known.put(owner, key, _Provenance(known.issuer or origin, known.refused_by), ENTRY_BYTES)

    def note_refused(self, owner: str, origin: str, contents: Iterable[str]) -> None:
        for key in map(_digest_of, contents):
            known = self._provenance(owner, key)
            if origin not in known.refused_by:
                self._known.put(owner, key, _Provenance(known.issuer, (*known.refused_by, origin)), ENTRY_BYTES)

    def _provenance(self, owner: str, content_digest: bytes) -> _Provenance:
        return self._known.get(owner, content_digest) or _UNKNOWN


class OriginLookups:
    """Asks `SignatureOrigins` on behalf of one history, and keeps the answers.

    The history is cached, and may be reused only as long as the same questions would get the same answers.
    """

    def __init__(self, origins: SignatureOrigins, owner: str, origin: str) -> None:
        self._origins = origins
        self._owner = owner
        self._origin = origin
        self._answers: dict[bytes, bool | None] = {}

    def is_own(self, content: str) -> bool | None:
        key = _digest_of(content)
        self._answers[key] = self._origins.is_own(self._owner, self._origin, key)
        return self._answers[key]

    def are_still_valid(self) -> bool:
        is_own = self._origins.is_own
        return all(is_own(self._owner, self._origin, key) is answer for key, answer in self._answers.items())


def _digest_of(content: str) -> bytes:
    return digest(content.encode())
