"""`godex trace show`: what became of one request, and why."""

from argparse import Namespace
from itertools import zip_longest
from typing import Any

import msgspec

from godex_py.cli.terminal import print_decisions, print_json, print_table, printable
from godex_py.cli.trace.common import clipped, dollars, duration, local_time, number, opened_trace, percent
from godex_py.protocol.decisions import Decision
from godex_py.protocol.items import part_texts
from godex_py.trace.query.reader import Row, call_input, parse_json
from godex_py.trace.query.repeated_calls import repeated_calls
from godex_py.trace.query.timeline import gist, in_reads

_GIST_WIDTH = 70


def show(arguments: Namespace) -> None:
    with opened_trace() as reader:
        report = reader.outcome(arguments.id)
        request_id = report["id"]
        report["repeated_calls"] = msgspec.to_builtins(repeated_calls(reader.whole_request(request_id)))
        report["output"] = (reader.response(request_id) or {}).get("output", [])
        if arguments.bodies:
            report["bodies"] = reader.bodies(request_id)
        if arguments.events:
            report["events"] = reader.events(request_id)
    if arguments.json:
        print_json(report)
        return
    _print_outcome(report)
    print_decisions(Decision(**decision) for decision in report["decisions"])
    _print_attempts(report["attempts"])
    print()
    print_table(figures(report))
    if report["output"]:
        print("\nOutput")
        print_table([(kind, clipped(" ".join(text.split()), 160)) for kind, text in said(report["output"])], "  ")
    for body in report.get("bodies", ()):
        print(f"\n{body['side'].capitalize()} body" + (f", attempt {body['attempt']}" if body["attempt"] else ""))
        print_json(parse_json(body["payload"]) if body["payload"] else "not traced, as trace.capture_payload was off")
    if arguments.events:
        _print_events(report["events"])


def figures(row: Row) -> list[tuple[str, str]]:
    share = row["cached_tokens"] / row["input_tokens"] if row["cached_tokens"] and row["input_tokens"] else None
    timing = {"to the first token": duration(row["first_token_ms"]), "in all": duration(row["total_ms"])}
    usage = {
        "in": number(row["input_tokens"]),
        f"cached ({percent(share or 0)})": number(row["cached_tokens"]),
        "out": number(row["output_tokens"]),
        "of them reasoning": number(row["reasoning_tokens"]),
    }
    timed, used = (", ".join(f"{value} {name}" for name, value in each.items() if value) for each in (timing, usage))
    return [("Timing", timed), ("Tokens", used), ("Cost", dollars(row["cost_usd"]))]


def said(output: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """The kind and the text of each output item."""

    def text(item: dict[str, Any]) -> str:
        parts = item.get("summary") or item.get("content")
        return "".join(part_texts(parts)) or f"{item.get('name', '')} {call_input(item)}".strip()

    return [(item["type"], text(item)) for item in output]


def _print_outcome(report: Row) -> None:
    reason = f" ({report['incomplete_reason']})" if report["incomplete_reason"] else ""
    print(printable(f"{report['status'].replace('_', ' ').capitalize()}{reason}: {report['id']}"))
    if report["silent_since"]:
        since = local_time(report["silent_since"])
        print(f"  Nothing has been recorded since {since}. The request is waiting, or its gateway was killed.")
    if report["trace_loss"]:
        print(printable(f"  Its trace is incomplete: {report['trace_loss']}."))
    for error in report["errors"]:
        print(printable(f"  At stage {error['stage']}, {error['code']}: {error['message']}"))
    for repeat in report["repeated_calls"]:
        call = f"{repeat['tool']} {clipped(repeat['arguments'], 120)}"
        print(printable(f"  Repeated call: {call} got the same result {repeat['count']} times"))
    target = report["provider"] and f"{report['provider']}/{report['upstream_model']}"
    key = report["key_name"] and f"key {report['key_name']}"
    client = ", ".join(filter(None, (report["client"], report["front"], key)))
    print()
    print_table(
        [
            ("Route", f"{report['model'] or 'no model'} -> {target or 'nowhere'}"),
            ("Started", f"{local_time(report['started_at'])} ({client})"),
            ("Thread", report["thread"]),
        ]
    )


def _print_attempts(attempts: list[Row]) -> None:
    print("\nAttempts" if attempts else "\nAttempts: none")
    for each in attempts:
        words = [f"{each['purpose']} at {duration(each['at_ms'])}", each["upstream_model"], each["url"]]
        words += [f"HTTP {each['http_status']}" if each["http_status"] else "no reply"]
        words += [each["finish_reason"] and f"finish {each['finish_reason']}"]
        print(printable(f"  {each['attempt']}. {', '.join(filter(None, words))}"))
        if each["error"]:
            print(printable(f"     {each['error']}"))


def _print_events(events: list[Row]) -> None:
    rows = [("MS", "RAW", "CONVERTED")]
    for read in in_reads(events):
        for raw, converted in zip_longest(*read):
            came = (_gist(raw) or raw["type"]) if raw else ""
            went = f"{converted['type']} {_gist(converted)}" if converted else ""
            rows.append((f"{(raw or converted)['at_ms']:.1f}", came, went))
    print("\nEvents (--json has them whole)")
    print_table(rows, "  ")


def _gist(event: Row) -> str:
    return clipped(gist(event["payload"]), _GIST_WIDTH)
