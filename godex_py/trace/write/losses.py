"""How the trace owns up to what it could not keep: a counter, a line in the log, and a decision on the request."""

import logging
import time
from collections import Counter
from collections.abc import Callable

from godex_py.protocol.decisions import Decision

NO_ROOM = "too much was waiting to be written"
_LOG_SECONDS = 60


def loss_decision(cause: str) -> Decision:
    return Decision("trace", "dropped", f"bodies or events of this request are not in the trace: {cause}", 1)


class Losses:
    """Counts lost rows at once, and logs their sum at most once a minute."""

    def __init__(self, count_lost: Callable[[int], None]) -> None:
        self._count_lost = count_lost
        self._unlogged: Counter[str] = Counter()  # rows, by cause
        self._log_due = 0.0

    def add(self, rows: int, cause: str) -> None:
        if rows:
            self._count_lost(rows)
            self._unlogged[cause] += rows

    def log_when_due(self) -> None:
        if self._unlogged and time.monotonic() > self._log_due:
            self.log()

    def log(self) -> None:
        for cause, rows in self._unlogged.items():
            logging.getLogger("godex").warning("The trace has lost %d of its rows: %s.", rows, cause)
        self._unlogged.clear()
        self._log_due = time.monotonic() + _LOG_SECONDS
