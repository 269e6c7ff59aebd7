"""The gateway's log, as plain lines or as JSON."""

import atexit
import json
import logging
import platform
import signal
import sys
from datetime import UTC, datetime
from functools import partial

from godex_py.cli.queued_output import QueuedOutput
from godex_py.cli.terminal import counted, printable
from godex_py.config import Logging
from godex_py.responses.state.counters import LOST_LOG_LINES, Counters
from godex_py.server.process.stop_signals import termination_signals


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _JsonFormatter(logging.Formatter):
    def __init__(self, node: str) -> None:
        super().__init__()
        self._node = node

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        place = {"time": time, "level": record.levelname.lower(), "node": self._node, "pid": record.process}
        return json.dumps(place | getattr(record, "facts", {}) | {"message": super().format(record)})


def start_logging(settings: Logging, counters: Counters) -> None:
    """From here on, nothing that this process prints or logs can make it wait."""
    _queue_standard_streams(counters)
    handler = logging.StreamHandler(sys.stdout)
    if settings.format == "json":
        handler.setFormatter(_JsonFormatter(settings.node or platform.node()))
    else:
        handler.setFormatter(_Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging._srcfile = None  # these three, as its manual advises for speed
    logging.logThreads = logging.logMultiprocessing = False
    logging.basicConfig(level=logging.WARNING, handlers=[handler])  # libraries' debug lines may hold headers
    logging.getLogger("godex").setLevel(settings.level.upper())


def _queue_standard_streams(counters: Counters) -> None:
    """The streams themselves are replaced, since warnings and tracebacks go past `logging`."""
    count_lost = partial(counters.add, LOST_LOG_LINES)
    outputs = [QueuedOutput(stream, count_lost, _report_lost_lines) for stream in (sys.stdout, sys.stderr)]
    sys.stdout, sys.stderr = outputs

    def drain() -> None:
        for output in outputs:
            output.drain()

    def drain_and_die(number: int, frame: object) -> None:
        drain()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    atexit.register(drain)
    # After its shutdown uvicorn raises the signal again, which would end the process before `atexit` runs.
    for number in termination_signals():
        signal.signal(number, drain_and_die)


def _report_lost_lines(lines: int) -> None:
    message = "The log lost %s while its output was blocked."
    logging.getLogger("godex").error(message, counted(lines, "line"), extra={"facts": {"lost_lines": lines}})
