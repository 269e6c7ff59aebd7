"""Runs several worker processes on one listening socket, and replaces any that dies."""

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

from godex_py.responses.metrics import SHARED_FOLDER_VARIABLE
from godex_py.server.process.stop_signals import termination_signals

_RESTART_DELAY_SECONDS = 0.5
# The supervisor gives up once there have been this many deaths for each worker within the window.
_MAX_DEATHS_PER_WORKER = 4
_DEATH_WINDOW_SECONDS = 60
_CONTEXT = multiprocessing.get_context("spawn")  # the same on every system, and safe with threads
_log = logging.getLogger("godex")


def shared_cells(size: int) -> MutableSequence[int]:
    """An array of integers in shared memory, which holds the `Counters` of all workers."""
    return cast(MutableSequence[int], _CONTEXT.RawArray("q", size))


def supervise(
    work: Callable[..., None], count: int, listener: socket.socket, cells: MutableSequence[int], *arguments: Any
) -> bool:
    """Keep `count` workers running, each of which calls `work(number, cells, listener, *arguments)`.

    Returns true when a signal has stopped them, and false if they keep dying.
    """
    received_signals: list[int] = []

    def start_worker(number: int) -> BaseProcess:
        process = _CONTEXT.Process(target=work, args=(number, cells, listener, *arguments))
        process.start()
        return process

    for stop_signal in (signal.SIGINT, *termination_signals()):
        signal.signal(stop_signal, lambda number, frame: received_signals.append(number))
    with tempfile.TemporaryDirectory(prefix="godex-metrics-") as metrics_folder:
        os.environ[SHARED_FOLDER_VARIABLE] = metrics_folder  # the workers inherit it
        workers = [start_worker(number) for number in range(count)]
        _replace_dead_workers(workers, start_worker, should_stop=lambda: bool(received_signals))
        listener.close()
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join()
    return bool(received_signals)


def _replace_dead_workers(
    workers: list[BaseProcess], start_worker: Callable[[int], BaseProcess], should_stop: Callable[[], bool]
) -> None:
    """Restart each worker that ends, until it is time to stop or too many have died of late."""
    death_times: list[float] = []
    while not should_stop() and len(death_times) < _MAX_DEATHS_PER_WORKER * len(workers):
        wait([worker.sentinel for worker in workers], timeout=0.1)
        for number, worker in enumerate(workers):
            if worker.exitcode is None or should_stop():
                continue
            _log.warning("Worker %d ended with exit code %d, and is being replaced.", number, worker.exitcode)
            now = time.monotonic()
            death_times = [died_at for died_at in death_times if died_at > now - _DEATH_WINDOW_SECONDS]
            death_times.append(now)
            time.sleep(_RESTART_DELAY_SECONDS)
            workers[number] = start_worker(number)
