"""What tells a gateway process to stop: a signal, or the end of the launcher or supervisor that started it."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable

_POLL_SECONDS = 0.05


def termination_signals() -> list[signal.Signals]:
    """SIGTERM, and SIGHUP, which a closing terminal sends. Under `nohup` that one is ignored, and stays so."""
    if sys.platform == "win32" or signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return [signal.SIGTERM]
    return [signal.SIGTERM, signal.SIGHUP]


def when_parent_ends(parent: int, stop: Callable[[], None]) -> None:
    """It watches instead of being told, as a killed parent can tell nobody."""

    def watch() -> None:
        if sys.platform == "win32":  # there a process keeps its parent's id for good
            import _winapi

            _winapi.WaitForSingleObject(_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, parent), _winapi.INFINITE)
        else:
            while os.getppid() == parent:
                time.sleep(_POLL_SECONDS)
        stop()

    threading.Thread(target=watch, daemon=True).start()
