"""`godex trace stats`: prints totals of tokens, cost and speed."""

from argparse import Namespace

from godex_py.cli.terminal import print_json, print_table, truncate
from godex_py.cli.trace.common import build_filter, open_trace
from godex_py.cli.trace.formatting import (
    format_dollars,
    format_duration,
    format_local_time,
    format_number,
    format_percent,
)
from godex_py.trace.query.reader import Row
from godex_py.trace.query.stats import totals, totals_by, trace_beginning

_HEADING = ("REQUESTS", "FAILED", "IN", "CACHED", "OUT", "HIT RATE", "COST", "FIRST TOKEN", "TOKENS/S", "LACKING")
_MAX_GROUP_WIDTH = 60


def show_stats(arguments: Namespace) -> None:
    """Print a row of totals for each day, model, thread or key, as `--by` says, and a row for all of them."""
    with open_trace() as reader:
        request_filter = build_filter(arguments, reader)
        groups = totals_by(reader, arguments.by, request_filter)
        total = totals(reader, request_filter)
        begins_at = trace_beginning(reader, request_filter.since)
    if arguments.json:
        print_json({"by": arguments.by, "groups": groups, "total": total, "trace_begins_at": begins_at})
        return
    if begins_at:
        print(f"The trace begins at {format_local_time(begins_at)}. Any earlier requests are not in these totals.")
    group_heading = "DAY (UTC)" if arguments.by == "day" else arguments.by.upper()

    rows = [(truncate(group[arguments.by], _MAX_GROUP_WIDTH) or "(none)", *_figure_cells(group)) for group in groups]
    print_table([(group_heading, *_HEADING), *rows, ("Total", *_figure_cells(total))])


def _figure_cells(figures: Row) -> tuple[str, ...]:
    """Return the table cells for one row of totals, in the order of `_HEADING`."""
    lacking = []
    for quantity in ("usage", "cost"):
        if request_count := figures[f"without_{quantity}"]:
            lacking.append(f"{request_count:,} without {quantity}")
    return (
        format_number(figures["requests"]),
        format_number(figures["failures"]),
        format_number(figures["input_tokens"]),
        format_number(figures["cached_tokens"]),
        format_number(figures["output_tokens"]),
        format_percent(figures["cache_hit_rate"]),
        format_dollars(figures["cost_usd"]),
        format_duration(figures["first_token_ms"]),
        format_number(figures["tokens_per_second"]),
        ", ".join(lacking),
    )
