"""Remembers the searches that found no way past a refusal, for when the client sends the same request again.

One that was exhausted is not repeated. One that was interrupted, as by a rate limit, goes on from where it stopped.
"""

import time

from godex_py.bridge.recovery.search import Search
from godex_py.util.cache import BoundedCache

_KEPT_SECONDS = 3600  # after this the provider's rules may have changed again
_MAX_SEARCHES = 200


class FailedSearches:
    """Unsuccessful searches, by their target and the digests of the body that began them and of its thread."""

    def __init__(self) -> None:
        self._searches: BoundedCache[tuple[str, bytes], tuple[Search, float]] = BoundedCache(_MAX_SEARCHES)

    def take(self, owner: str, target_name: str, body: bytes) -> Search | None:
        """Remove and return the search for this body, so that two requests never advance the same one."""
        search, kept_at = self._searches.pop(owner, (target_name, body)) or (None, 0)
        return search if time.monotonic() - kept_at < _KEPT_SECONDS else None

    def keep(self, owner: str, target_name: str, body: bytes, search: Search) -> None:
        self._searches.put(owner, (target_name, body), (search, time.monotonic()), 1)
