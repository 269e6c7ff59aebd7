"""Keeps track of the turns in progress, so that a shutdown can wait for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio

from godex_py.protocol.errors import ErrorKind, GatewayError

_POLL_SECONDS = 0.02
_SECONDS_AFTER_CANCELLING = 1


class RunningTurns:
    """The turns that this process is running."""

    def __init__(self) -> None:
        self._scopes: set[anyio.CancelScope] = set()
        self._is_shutting_down = False

    @contextmanager
    def track(self) -> Iterator[None]:
        """Run the block as a turn. If a shutdown has begun, or cuts the block short, this raises a `GatewayError`."""
        if not self._is_shutting_down:
            with anyio.CancelScope() as scope:
                self._scopes.add(scope)
                try:
                    yield
                finally:
                    self._scopes.discard(scope)
                return
        message = "The gateway is shutting down. Try again."
        raise GatewayError(ErrorKind.UNAVAILABLE, "stream", "shutting_down", message, status=503)

    async def shut_down(self, grace_seconds: float, should_stop_waiting: Callable[[], bool]) -> None:
        """Refuse new turns, give the running ones time to finish, and then cancel those that are left."""
        self._is_shutting_down = True
        with anyio.move_on_after(grace_seconds):
            while self._scopes and not should_stop_waiting():
                await anyio.sleep(_POLL_SECONDS)
        for scope in self._scopes:
            scope.cancel()
        with anyio.move_on_after(_SECONDS_AFTER_CANCELLING):
            while self._scopes:
                await anyio.sleep(_POLL_SECONDS)
