"""Keeps work on large sessions off the event loop."""

from collections.abc import Callable
from typing import TypeVar

import anyio

_MAX_BYTES_ON_THE_LOOP = 32_000  # up to here the work costs about as much as handing it to a thread

T = TypeVar("T")


async def offload_if_large(size: int, work: Callable[[], T]) -> T:
    """Run `work`, which handles about `size` bytes: in a thread if that is much, and otherwise at once."""
    if size <= _MAX_BYTES_ON_THE_LOOP:
        return work()
    return await anyio.to_thread.run_sync(work)
