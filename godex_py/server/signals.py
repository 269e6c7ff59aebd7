"""The signals that ask the gateway to stop."""

import signal
import sys


def termination_signals() -> list[signal.Signals]:
    """SIGTERM, and SIGHUP, which a closing terminal sends. Under `nohup` that one is ignored, and stays so."""
    if sys.platform == "win32" or signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return [signal.SIGTERM]
    return [signal.SIGTERM, signal.SIGHUP]
