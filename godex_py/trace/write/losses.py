"""Reports the rows that the trace could not keep: in a counter, in the log, and in a decision on the request."""

import logging
import time
from collections import Counter
from collections.abc import Callable

from godex_py.protocol.decisions import Decision

NO_ROOM = "too much was waiting to be written"  # the cause of a loss when the backlog is full
_LOG_INTERVAL_SECONDS = 60


def loss_decision(cause: str) -> Decision:
    """The decision that marks a request whose trace is incomplete."""
    return Decision("trace", "dropped", f"bodies or events of this request are not in the trace: {cause}", 1)


class LossReporter:
    """Counts lost rows at once, and logs their sum at most once a minute."""

    def __init__(self, count_lost: Callable[[int], None]) -> None:
        self._count_lost = count_lost
        self._unlogged_rows: Counter[str] = Counter()  # by cause
        self._next_log_at = 0.0

    def add(self, rows: int, cause: str) -> None:
        """Note that so many rows were lost."""
        if rows:
            self._count_lost(rows)
            self._unlogged_rows[cause] += rows

    def log_if_due(self) -> None:
        if self._unlogged_rows and time.monotonic() > self._next_log_at:
            self.log()

    def log(self) -> None:
        """Log all losses that are not logged yet."""
        for cause, rows in self._unlogged_rows.items():
            logging.getLogger("godex").warning("The trace has lost %d of its rows: %s.", rows, cause)
        self._unlogged_rows.clear()
        self._next_log_at = time.monotonic() + _LOG_INTERVAL_SECONDS
