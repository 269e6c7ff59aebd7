"""Counters that all worker processes share, and the limit on how many requests an API key may run at once.

The counts form a table in shared memory, with a column for each counter and a row for each process. A process writes
only to its own row, so no lock is needed. A counter's value is the sum of its column.
"""

from collections.abc import Iterator, MutableSequence
from contextlib import contextmanager

from godex_py.config import Server
from godex_py.protocol.errors import ErrorKind, GatewayError

# The columns. The last ones count the running requests of each API key.
LOST_ROWS, LOST_LOG_LINES, OPEN_STREAMS, _FIRST_KEY = range(4)


class Counters:
    """One process's access to the table of counters."""

    def __init__(self, server: Server, cells: MutableSequence[int] | None = None, worker: int = 0) -> None:
        """`cells` is the shared memory, `size` numbers long. The supervisor's row comes after those of the workers."""
        self._limits = server.max_concurrent
        key_names = list(server.api_keys) or [""]
        self._key_columns = {name: column for column, name in enumerate(key_names, _FIRST_KEY)}
        self._width = _FIRST_KEY + len(key_names)
        self.size = self._width * (server.workers + 1)
        self._cells = [0] * self._width if cells is None else cells
        self._row_start = worker * self._width
        # This worker may replace one that died, whose requests have ended with it.
        for column in range(OPEN_STREAMS, self._width):
            self._cells[self._row_start + column] = 0

    def add(self, column: int, amount: int) -> None:
        self._cells[self._row_start + column] += amount

    def total(self, column: int) -> int:
        return sum(self._cells[column :: self._width])

    @contextmanager
    def limit_concurrency(self, key_name: str, *, is_stream: bool) -> Iterator[None]:
        """Count the block as a running request of this key, or raise if the key has too many."""
        column = self._key_columns.get(key_name, _FIRST_KEY)
        limit = self._limits.get(key_name) or self._limits.get("*")
        streams = 1 if is_stream else 0
        # Count first and compare afterwards, so that two workers cannot both take the last place.
        self.add(column, 1)
        self.add(OPEN_STREAMS, streams)
        try:
            if limit and self.total(column) > limit:
                message = f"This key may have {limit} requests running at once, the limit set by server.max_concurrent."
                raise GatewayError(ErrorKind.THROTTLED, "request", "rate_limit_exceeded", message, retry_after=1)
            yield
        finally:
            self.add(column, -1)
            self.add(OPEN_STREAMS, -streams)
