"""Runs several processes on one listening socket, and replaces any that dies."""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable, MutableSequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

from godex_py.responses.metrics import SHARED_FOLDER
from godex_py.server.process.stop_signals import termination_signals

_PAUSE_SECONDS = 0.5
_TRIES, _TRYING_SECONDS = 4, 60
_CONTEXT = multiprocessing.get_context("spawn")  # the same on every system, and safe with threads
_log = logging.getLogger("godex")


def shared_cells(size: int) -> MutableSequence[int]:
    """Memory for a `Tally`, which can be passed to the workers."""
    return cast(MutableSequence[int], _CONTEXT.RawArray("q", size))


def supervise(
    work: Callable[..., None], count: int, listener: socket.socket, cells: MutableSequence[int], *more: Any
) -> bool:
    """Each process runs `work(number, cells, listener, *more)`. False if they keep dying; true after a signal."""
    stops: list[int] = []

    def start(number: int) -> BaseProcess:
        process = _CONTEXT.Process(target=work, args=(number, cells, listener, *more))
        process.start()
        return process

    for stop in (signal.SIGINT, *termination_signals()):
        signal.signal(stop, lambda number, frame: stops.append(number))
    with tempfile.TemporaryDirectory(prefix="godex-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder  # the workers inherit it
        workers = [start(number) for number in range(count)]
        deaths: list[float] = []
        while not stops and len(deaths) < _TRIES * count:
            wait([worker.sentinel for worker in workers], timeout=0.1)
            for number, worker in enumerate(workers):
                if worker.exitcode is not None and not stops:
                    _log.warning("Worker %d ended with %d, and is replaced.", number, worker.exitcode)
                    deaths = [at for at in deaths if at > time.monotonic() - _TRYING_SECONDS] + [time.monotonic()]
                    time.sleep(_PAUSE_SECONDS)
                    workers[number] = start(number)
        listener.close()
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()
    return bool(stops)
