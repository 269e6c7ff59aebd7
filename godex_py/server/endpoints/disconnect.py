"""Runs a turn for as long as its client stays, keeping a silent stream alive meanwhile."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import anyio

from godex_py.responses.turn import Turn


@contextmanager
def attended(turn: Turn, departure: Callable[[], Awaitable[object]], interval: float) -> Iterator[None]:
    """Cancel the block when `departure` returns. The watcher is a bare task, which is far cheaper than a group."""

    async def attend() -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(max(turn.quiet_since + interval - time.monotonic(), 0.001)):
                    await departure()
                scope.cancel()
                return
            if time.monotonic() >= turn.quiet_since + interval:
                await turn.keep_alive()

    with anyio.CancelScope() as scope:
        watcher = asyncio.create_task(attend())
        try:
            yield
        finally:
            watcher.cancel()
