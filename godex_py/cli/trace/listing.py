"""`godex trace list` and `godex trace tail`."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

from msgspec.structs import replace

from godex_py.cli.terminal import print_json, print_table, printable
from godex_py.cli.trace.common import clipped, dollars, duration, local_time, number, opened_trace, trace_path, wanted
from godex_py.trace.query.reader import Filter, Row, TraceError, TraceReader, reading

_HEADING = ("STARTED", "REQUEST", "STATUS", "MODEL", "THREAD", "IN", "CACHED", "OUT", "COST", "TIME", "ERROR")
_WIDTHS = (19, 28, 10, 26, 13, 7, 7, 6, 7, 7, 0)  # for tail, which cannot know its later rows
_POLL_SECONDS = 0.3
_NEWEST = "SELECT rowid AS position, id FROM requests ORDER BY rowid DESC LIMIT 1"
_RUNNING = """
    SELECT id FROM requests WHERE status = 'in_progress' AND rowid > ? UNION
    SELECT id FROM requests WHERE status = 'in_progress' AND id IN (SELECT value FROM json_each(?))"""


def list_requests(arguments: Namespace) -> None:
    with opened_trace() as reader:
        rows = reader.requests(wanted(arguments, reader), arguments.limit)
    if arguments.json:
        print_json(rows)
    elif rows:
        print_table([_HEADING, *map(_cells, rows)])
    else:
        print("No request matches.")


def tail(arguments: Namespace) -> None:
    """Each request is printed once, when it has ended."""
    if not arguments.json:
        print(_line(_HEADING), flush=True)
    for row in _ended_requests(arguments):
        print(printable(json.dumps(row, ensure_ascii=False)) if arguments.json else _line(_cells(row)), flush=True)


def _ended_requests(arguments: Namespace) -> Iterator[Row]:
    watch, limit, obstacle = None, arguments.limit, ""
    while True:
        try:
            with reading(trace_path()) as reader:
                watch = watch or _Watch(wanted(arguments, reader))  # only once, as the thread `last` must not move on
                rows = watch.ended(reader, limit)
        except TraceError as error:  # the file or the thread may be yet to come
            if str(error) != obstacle:
                obstacle = str(error)
                print(printable(f"{obstacle} Waiting."), file=sys.stderr)
        else:
            yield from rows
        limit = -1  # it is for the requests from before the command began
        time.sleep(_POLL_SECONDS)


class _Watch:
    def __init__(self, given: Filter) -> None:
        self._given = given
        self._newest: Row | None = None
        self._running: set[str] = set()

    def ended(self, reader: TraceReader, limit: int) -> list[Row]:
        """Since the last call, oldest first."""
        after = self._last_position(reader)
        running = {row["id"] for row in reader.rows(_RUNNING, (after, json.dumps([*self._running])))}
        rows = reader.requests(replace(self._given, after_position=after), limit)
        if stopped := self._running - running:
            rows += reader.requests(replace(self._given, ids=[*stopped]))
        self._newest = next(iter(reader.rows(_NEWEST)), None)
        self._running = running
        ended = {row["position"]: row for row in rows if row["id"] not in running}
        return [ended[position] for position in sorted(ended)]

    def _last_position(self, reader: TraceReader) -> int:
        """Zero if that row has been pruned, since SQLite then uses row numbers again."""
        if self._newest and reader.rows("SELECT 1 FROM requests WHERE rowid = :position AND id = :id", self._newest):
            return int(self._newest["position"])
        return 0


def _cells(row: Row) -> tuple[str, ...]:
    model = f"{row['provider']}/{row['upstream_model']}" if row["provider"] else row["model"]
    return (
        *(local_time(row["started_at"]), row["id"], row["status"], clipped(model, 40), (row["thread"] or "")[:13]),
        *(number(row["input_tokens"]), number(row["cached_tokens"]), number(row["output_tokens"])),
        *(dollars(row["cost_usd"]), duration(row["total_ms"])),
        f"{row['error_stage']}: {clipped(row['error'], 100)}" if row["error"] else "",
    )


def _line(cells: tuple[str, ...]) -> str:
    return printable("  ".join(cell.ljust(width) for cell, width in zip(cells, _WIDTHS, strict=True)).rstrip())
