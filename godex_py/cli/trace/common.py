"""What the trace commands share: the file, the filters and the way that figures look."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from godex_py.cli.main import CommandError
from godex_py.config import home
from godex_py.trace.query.reader import Filter, TraceError, TraceReader, reading
from godex_py.trace.schema import as_stored
from godex_py.util.validation import ConfigError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def trace_path() -> Path:
    return home() / "trace.db"


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (TraceError, ConfigError) as error:
        raise CommandError(str(error)) from None


@contextmanager
def opened_trace() -> Iterator[TraceReader]:
    with explained(), reading(trace_path()) as reader:
        yield reader


def wanted(arguments: Namespace, reader: TraceReader) -> Filter:
    return Filter(
        failed=arguments.failed,
        model=arguments.model,
        thread=arguments.thread and reader.thread(arguments.thread),
        since=arguments.since and moment(arguments.since),
        text=arguments.text,
    )


def moment(given: str) -> str:
    """An age, or a date and time that is local unless it says otherwise, as the trace spells times."""
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", given):
            return as_stored(datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])}))
        return as_stored(datetime.fromisoformat(given))
    except (ValueError, OverflowError):
        raise CommandError(f"{given} is no age such as 30m, 2h or 7d, and no date such as 2027-01-31") from None


def local_time(started_at: str) -> str:
    return f"{datetime.fromisoformat(started_at).astimezone():%Y-%m-%d %H:%M:%S}"


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return ""
    return f"${cost:.6f}" if 0 < cost < 0.00005 else f"${cost:,.4f}"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return ""
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"


def clipped(text: str | None, longest: int) -> str:
    text = text or ""
    return text if len(text) <= longest else f"{text[: longest - 3]}..."
