"""Loads the recorded request that `godex trace replay` or `export` works on, and finds the keys to mask in it."""

import logging
import os
import re
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from godex_py.cli.main import CommandError
from godex_py.cli.settings import load_gateway
from godex_py.cli.trace.common import open_trace, reporting_trace_errors
from godex_py.trace.export.format import TraceExport, export_from_trace, read_export
from godex_py.util.secrets import Secrets

_KEY_VARIABLE = re.compile(r"_(KEY|TOKEN|SECRET|PASSWORD)$")


def load_recording(id_or_path: str) -> TraceExport:
    """Load a request from an exported file or from the trace, and silence the warnings that replaying it would log."""
    logging.getLogger("godex").setLevel(logging.ERROR)  # a turn that fails again is a result here, not a warning
    if _is_path(id_or_path):
        with reporting_trace_errors():
            return read_export(Path(id_or_path))
    with open_trace() as reader:
        return export_from_trace(reader, id_or_path)


def _is_path(id_or_path: str) -> bool:
    """Whether the argument names a file: it cannot be an id, or such a file exists. `last` is never a file."""
    if not re.fullmatch(r"[\w-]+", id_or_path):
        return True
    return id_or_path != "last" and Path(id_or_path).is_file()


def known_keys(arguments: Namespace) -> tuple[str, ...]:
    """Return the keys in the environment and in the current config.

    The gateway has already masked its own keys, but not in the events of a request that has not ended. And a prompt
    may hold other keys.
    """
    keys = [value for name, value in os.environ.items() if _KEY_VARIABLE.search(name)]
    with suppress(CommandError):  # the trace commands work without a valid config
        keys += load_gateway(arguments).secrets.keys
    return Secrets(keys).keys
