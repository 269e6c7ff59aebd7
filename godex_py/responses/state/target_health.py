"""What the gateway remembers of recent requests: which targets fail, and how each thread has fared."""

import time
from collections.abc import Callable

from godex_py.providers.registry.target import Target
from godex_py.trace.record import ThreadKey
from godex_py.util.cache import BoundedCache

_BUDGET_BYTES = 4_000_000
_ENTRY_BYTES = 350  # beside the thread's id
_CACHE_SECONDS = 3600  # after this long, a thread is unlikely to have a cache worth staying for
_STREAK_SECONDS = 120
_LONGEST_REST_SECONDS = 3600


class TargetHealth:
    """The order in which a chain is tried. A target's health is the same for all keys, and a thread has one key."""

    def __init__(self, rest_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rest = rest_seconds
        self._now = clock
        self._resting_until: dict[str, float] = {}  # by target; only those in the config's chains get here
        self._homes: BoundedCache[str, tuple[str, float]] = BoundedCache(_BUDGET_BYTES)
        self._streaks: BoundedCache[str, tuple[int, float]] = BoundedCache(_BUDGET_BYTES)

    def order(self, chain: list[Target], thread: ThreadKey | None) -> list[Target]:
        """The whole chain: first the target that holds the thread's cache, last those that are failing."""
        now, home = self._now(), self._home(thread)
        return sorted(chain, key=lambda target: (target.name != home, self._resting_until.get(target.name, 0) > now))

    def served(self, target: Target, thread: ThreadKey | None) -> None:
        self._resting_until.pop(target.name, None)
        if thread:
            self._homes.put(*thread, (target.name, self._now()), _ENTRY_BYTES + len(thread.id))

    def failed(self, target: Target, thread: ThreadKey | None, asked_to_wait: float | None) -> None:
        if thread and self._home(thread) == target.name:
            self._homes.pop(*thread)
        self._resting_until[target.name] = self._now() + max(self._rest, min(asked_to_wait or 0, _LONGEST_REST_SECONDS))

    def is_last_try(self, thread: ThreadKey, tries: int) -> bool:
        """Count a failure of a client that retries by itself."""
        count, at = self._streaks.pop(*thread) or (0, 0)
        count = count + 1 if self._now() - at < _STREAK_SECONDS else 1
        if count < tries:
            self._streaks.put(*thread, (count, self._now()), _ENTRY_BYTES + len(thread.id))
        return count >= tries

    def end_streak(self, thread: ThreadKey | None) -> None:
        if thread:
            self._streaks.pop(*thread)

    def _home(self, thread: ThreadKey | None) -> str | None:
        """The name of the target that last served the thread, if that was lately."""
        if thread is None or (home := self._homes.get(*thread)) is None:
            return None
        name, since = home
        return name if self._now() - since < _CACHE_SECONDS else None
