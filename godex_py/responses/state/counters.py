"""Counts that must be right across all of a machine's workers. Each worker writes only its own row."""

from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager

from godex_py.config import Server
from godex_py.protocol.errors import ErrorKind, GatewayError

LOST_ROWS, LOST_LOG_LINES, OPEN_STREAMS, _FIRST_KEY = range(4)


class Counters:
    """Counters that all workers share, and the limit on how many requests a key may run at once."""

    def __init__(self, server: Server, cells: MutableSequence[int] | None = None, worker: int = 0) -> None:
        """`cells` is memory that the workers share, of `size` numbers. The row after theirs is their supervisor's."""
        self._limits = server.max_concurrent
        self._columns = {name: column for column, name in enumerate([*server.api_keys] or [""], _FIRST_KEY)}
        self._width = _FIRST_KEY + len(self._columns)
        self.size = self._width * (server.workers + 1)
        self._cells = [0] * self._width if cells is None else cells
        self._row = worker * self._width
        for column in range(OPEN_STREAMS, self._width):  # the turns of a worker that died here have ended with it
            self._cells[self._row + column] = 0

    def add(self, column: int, amount: int) -> None:
        self._cells[self._row + column] += amount

    def total(self, column: int) -> int:
        return sum(self._cells[column :: self._width])

    @contextmanager
    def turn(self, key_name: str, *, is_stream: bool) -> Iterator[None]:
        """Counted first and compared after, so that two workers cannot both take the last place."""
        column = self._columns.get(key_name, _FIRST_KEY)
        limit = self._limits.get(key_name) or self._limits.get("*")
        self.add(column, 1)
        self.add(OPEN_STREAMS, is_stream)
        try:
            if limit and self.total(column) > limit:
                message = f"This key may have {limit} requests running at once, by server.max_concurrent."
                raise GatewayError(ErrorKind.THROTTLED, "request", "rate_limit_exceeded", message, retry_after=1)
            yield
        finally:
            self.add(column, -1)
            self.add(OPEN_STREAMS, -is_stream)
