"""What the trace commands share: opening the trace file, and parsing the options that select requests."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from godex_py.cli.main import CommandError
from godex_py.config import home
from godex_py.trace.query.reader import RequestFilter, TraceError, TraceReader, open_reader
from godex_py.trace.schema import format_timestamp
from godex_py.util.validation import ConfigError

_AGE_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def trace_path() -> Path:
    return home() / "trace.db"


@contextmanager
def reporting_trace_errors() -> Iterator[None]:
    """Turn a `TraceError` or a `ConfigError` into a one-line `CommandError`."""
    try:
        yield
    except (TraceError, ConfigError) as error:
        raise CommandError(str(error)) from None


@contextmanager
def open_trace() -> Iterator[TraceReader]:
    """Open the trace file for reading. A trace error inside the `with` block ends the command with one line."""
    with reporting_trace_errors(), open_reader(trace_path()) as reader:
        yield reader


def build_filter(arguments: Namespace, reader: TraceReader) -> RequestFilter:
    """Build the filter that the command's options describe. `reader` resolves `--thread` to a whole thread id."""
    return RequestFilter(
        failed=arguments.failed,
        model=arguments.model,
        thread=reader.find_thread(arguments.thread) if arguments.thread else None,
        since=parse_time(arguments.since) if arguments.since else None,
        text=arguments.text,
    )


def parse_time(text: str) -> str:
    """Convert an age such as `2h`, or an ISO date and time, to a timestamp in the trace's stored format.

    A time without a zone is local.
    """
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text):
            amount, unit = float(age[1]), _AGE_UNITS[age[2]]
            return format_timestamp(datetime.now(UTC) - timedelta(**{unit: amount}))
        return format_timestamp(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        raise CommandError(f"{text} is neither an age such as 30m, 2h or 7d, nor a date such as 2027-01-31") from None
