"""The gateway's log, as plain lines or as JSON."""

import json
import logging
import platform
import sys
from datetime import UTC, datetime

from godex_py.cli.terminal import printable
from godex_py.config import Logging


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


def start_logging(settings: Logging) -> None:
    handler = logging.StreamHandler(sys.stdout)
    if settings.format == "json":
        handler.setFormatter(_JsonFormatter(settings.node or platform.node()))
    else:
        handler.setFormatter(_Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logging._srcfile = None  # these three, as its manual advises for speed
    logging.logThreads = logging.logMultiprocessing = False
    logging.basicConfig(level=logging.WARNING, handlers=[handler])  # libraries' debug lines may hold headers
    logging.getLogger("godex").setLevel(settings.level.upper())
