"""What the gateway remembers of recent requests: which targets fail, and how each thread has fared."""

import time
from collections.abc import Callable
from typing import TypeVar

from godex_py.providers.target import Target

T = TypeVar("T")

_THREADS = 10_000
_CACHE_SECONDS = 3600  # after this long, a thread is unlikely to have a cache worth staying for
_STREAK_SECONDS = 120
_LONGEST_REST_SECONDS = 3600


class Standings:
    def __init__(self, rest_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rest = rest_seconds
        self._now = clock
        self._resting_until: dict[str, float] = {}
        self._homes: dict[str, tuple[str, float]] = {}
        self._streaks: dict[str, tuple[int, float]] = {}

    def order(self, chain: list[Target], thread: str | None) -> list[Target]:
        """The whole chain: first the target that holds the thread's cache, last those that are failing."""
        now = self._now()
        home, since = self._homes.get(thread or "", ("", now))
        home = home if now - since < _CACHE_SECONDS else ""
        return sorted(chain, key=lambda target: (target.name != home, self._resting_until.get(target.name, 0) > now))

    def served(self, target: Target, thread: str | None) -> None:
        self._resting_until.pop(target.name, None)
        if thread:
            _note(self._homes, thread, (target.name, self._now()))

    def failed(self, target: Target, thread: str | None, asked_to_wait: float | None) -> None:
        if self._homes.get(thread or "", ("",))[0] == target.name:
            del self._homes[thread or ""]
        self._resting_until[target.name] = self._now() + max(self._rest, min(asked_to_wait or 0, _LONGEST_REST_SECONDS))

    def is_last_try(self, thread: str, tries: int) -> bool:
        """Count a failure of a client that retries by itself."""
        count, at = self._streaks.pop(thread, (0, 0))
        count = count + 1 if self._now() - at < _STREAK_SECONDS else 1
        if count < tries:
            _note(self._streaks, thread, (count, self._now()))
        return count >= tries

    def end_streak(self, thread: str | None) -> None:
        self._streaks.pop(thread or "", None)


def _note(by_thread: dict[str, T], thread: str, value: T) -> None:
    by_thread.pop(thread, None)
    by_thread[thread] = value
    if len(by_thread) > _THREADS:
        del by_thread[next(iter(by_thread))]
