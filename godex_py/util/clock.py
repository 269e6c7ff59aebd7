"""A clock for time limits, which stands still while the gateway does not run.

A process can be suspended: by Ctrl-Z, by SIGSTOP, or with a sleeping laptop. Ordinary timers all expire when it wakes,
before it has read what arrived meanwhile, and so blame a provider or a client for the gateway's own absence.
Here a heartbeat on the event loop notices each gap, and the clock leaves it out.
"""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import anyio

_HEARTBEAT_SECONDS = 0.2
_SHORTEST_GAP_SECONDS = 0.6  # a longer time between two heartbeats is a gap
_SHORTEST_SUSPENSION_SECONDS = 1


class Suspension(NamedTuple):
    """A period in which the process did not run."""

    at: float  # when the process woke, by `Clock.now`
    seconds: float


class Clock:
    """Monotonic time without the gaps between heartbeats. While no heartbeat runs, it is plain monotonic time."""

    def __init__(self) -> None:
        self._skipped_seconds = 0.0
        self._last_suspension: Suspension | None = None
        self._last_beat = math.inf  # while no heartbeat runs, so that nothing counts as a gap
        self._wall_time_at_beat = math.inf
        self._cpu_time_at_beat = 0.0

    def now(self) -> float:
        """Seconds since an arbitrary start."""
        monotonic = time.monotonic()
        if monotonic - self._last_beat > _SHORTEST_GAP_SECONDS:  # the caller has woken before the heartbeat
            self._beat()
        return monotonic - self._skipped_seconds

    def last_suspension(self) -> Suspension | None:
        """The latest suspension, even one that the heartbeat has not noticed yet."""
        if time.time() - self._wall_time_at_beat > _SHORTEST_GAP_SECONDS:
            self._beat()
        return self._last_suspension

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        """Run the heartbeat for the length of this block, which must be inside the event loop."""

        async def beat_forever() -> None:
            while True:
                self._beat()
                await asyncio.sleep(_HEARTBEAT_SECONDS)

        task = asyncio.create_task(beat_forever())
        try:
            yield
        finally:
            task.cancel()
            self._last_beat = self._wall_time_at_beat = math.inf

    def _beat(self) -> None:
        """Leave out the time since the last beat if it was a gap, and record it if it was a suspension."""
        monotonic, wall_time, cpu_time = time.monotonic(), time.time(), time.process_time()
        gap = monotonic - self._last_beat
        if gap > _SHORTEST_GAP_SECONDS:
            self._skipped_seconds += gap
        # Only the wall clock shows a laptop's sleep. A gap that was spent computing is no suspension.
        elapsed = max(gap, wall_time - self._wall_time_at_beat)
        absence = elapsed - (cpu_time - self._cpu_time_at_beat)
        if absence > _SHORTEST_SUSPENSION_SECONDS:
            self._last_suspension = Suspension(monotonic - self._skipped_seconds, absence)
        self._last_beat, self._wall_time_at_beat, self._cpu_time_at_beat = monotonic, wall_time, cpu_time


clock = Clock()  # there is one, since a process is suspended as a whole


class Timer:
    """Like `loop.call_later`, but measured by `clock`: time in which the gateway did not run is not counted."""

    def __init__(self, seconds: float, on_expiry: Callable[[], None]) -> None:
        self._deadline = clock.now() + seconds
        self._on_expiry = on_expiry
        self._handle = asyncio.get_running_loop().call_later(seconds, self._expire_or_reschedule)

    def cancel(self) -> None:
        self._handle.cancel()

    def _expire_or_reschedule(self) -> None:
        seconds_left = self._deadline - clock.now()
        if seconds_left > 0:
            self._handle = asyncio.get_running_loop().call_later(seconds_left, self._expire_or_reschedule)
        else:
            self._on_expiry()


@contextmanager
def fail_after(seconds: float) -> Iterator[None]:
    """Like `anyio.fail_after`, but measured by `clock`: cancel the block and raise TimeoutError after `seconds`."""
    with anyio.CancelScope() as scope:
        timer = Timer(seconds, scope.cancel)
        try:
            yield
        finally:
            timer.cancel()
    if scope.cancelled_caught:
        raise TimeoutError
