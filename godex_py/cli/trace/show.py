"""`godex trace show`: prints what became of one request, and why."""

from argparse import Namespace
from itertools import zip_longest
from typing import Any

import msgspec

from godex_py.cli.terminal import print_decisions, print_json, print_table, printable, truncate
from godex_py.cli.trace.attempts import print_attempts
from godex_py.cli.trace.common import open_trace
from godex_py.cli.trace.formatting import format_local_time, join_present, output_item_text, timing_and_usage_rows
from godex_py.protocol.decisions import Decision
from godex_py.trace.query.reader import Row, parse_json_or_text
from godex_py.trace.query.repeated_calls import repeated_calls
from godex_py.trace.query.timeline import group_by_read, summarize_event

_MAX_ARGUMENTS_WIDTH = 120
_MAX_OUTPUT_WIDTH = 160
_MAX_EVENT_WIDTH = 70


def show_request(arguments: Namespace) -> None:
    """Print a request's outcome first, then its route, decisions, attempts, usage and output."""
    report = _read_report(arguments)
    if arguments.json:
        print_json(report)
        return
    _print_outcome(report)
    print()
    _print_route(report)
    print_decisions(Decision(**decision) for decision in report["decisions"])
    print_attempts(report["attempts"])
    print()
    print_table(timing_and_usage_rows(report))
    if report["output"]:
        _print_output(report["output"])
    for body in report.get("bodies", ()):
        _print_body(body)
    if arguments.events:
        _print_events(report["events"])


def _read_report(arguments: Namespace) -> Row:
    """Read from the trace all that the command shows, in the form that `--json` prints."""
    with open_trace() as reader:
        report = reader.outcome(arguments.id)
        request_id = report["id"]
        report["repeated_calls"] = msgspec.to_builtins(repeated_calls(reader.whole_request(request_id)))
        report["output"] = (reader.response(request_id) or {}).get("output", [])
        if arguments.bodies:
            report["bodies"] = reader.bodies(request_id)
        if arguments.events:
            report["events"] = reader.events(request_id)
    return report


def _print_outcome(report: Row) -> None:
    """Print the request's status, and under it everything that went wrong."""
    status = report["status"].replace("_", " ").capitalize()
    reason = f" ({report['incomplete_reason']})" if report["incomplete_reason"] else ""
    print(printable(f"{status}{reason}: {report['id']}"))
    if report["silent_since"]:
        since = format_local_time(report["silent_since"])
        print(f"  Nothing has been recorded since {since}. The request is waiting, or its gateway was killed.")
    if report["trace_loss"]:
        print(printable(f"  Its trace is incomplete: {report['trace_loss']}."))
    for error in report["errors"]:
        print(printable(f"  At stage {error['stage']}, {error['code']}: {error['message']}"))
    for repeat in report["repeated_calls"]:
        call = f"{repeat['tool']} {truncate(repeat['arguments'], _MAX_ARGUMENTS_WIDTH)}"
        print(printable(f"  Repeated call: {call} got the same result {repeat['count']} times"))


def _print_route(report: Row) -> None:
    """Print where the request went, when and from whom it came, and its thread."""
    target = f"{report['provider']}/{report['upstream_model']}" if report["provider"] else "nowhere"
    key = f"key {report['key_name']}" if report["key_name"] else None
    sender = join_present(report["client"], report["front"], key)
    print_table(
        [
            ("Route", f"{report['model'] or 'no model'} -> {target}"),
            ("Started", f"{format_local_time(report['started_at'])} ({sender})"),
            ("Thread", report["thread"]),
        ]
    )


def _print_output(output: list[dict[str, Any]]) -> None:
    print("\nOutput")
    rows = []
    for item in output:
        one_line = " ".join(output_item_text(item).split())
        rows.append((item["type"], truncate(one_line, _MAX_OUTPUT_WIDTH)))
    print_table(rows, "  ")


def _print_body(body: Row) -> None:
    heading = f"\n{body['side'].capitalize()} body"
    if body["attempt"]:
        heading += f", attempt {body['attempt']}"
    print(heading)
    if body["payload"]:
        print_json(parse_json_or_text(body["payload"]))
    else:
        print_json("not traced, as trace.capture_payload was off")


def _print_events(events: list[Row]) -> None:
    """Print the provider's raw events beside the converted events that were made from them."""
    rows = [("MS", "RAW", "CONVERTED")]
    for raw_events, converted_events in group_by_read(events):
        for raw, converted in zip_longest(raw_events, converted_events):
            raw_cell = converted_cell = ""
            if raw:
                raw_cell = _summarize_event(raw) or raw["type"]
            if converted:
                converted_cell = f"{converted['type']} {_summarize_event(converted)}"
            at_ms = (raw or converted)["at_ms"]
            rows.append((f"{at_ms:.1f}", raw_cell, converted_cell))
    print("\nEvents (--json shows them in full)")
    print_table(rows, "  ")


def _summarize_event(event: Row) -> str:
    return truncate(summarize_event(event["payload"]), _MAX_EVENT_WIDTH)
