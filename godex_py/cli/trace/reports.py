"""`godex trace stats` and `godex trace cache`."""

from argparse import Namespace

import msgspec

from godex_py.cli.terminal import print_json, print_table, printable
from godex_py.cli.trace.common import clipped, dollars, duration, local_time, number, opened_trace, percent, wanted
from godex_py.trace.prompt_cache.report import CacheReport, cache_report, recent_threads
from godex_py.trace.query.reader import Row
from godex_py.trace.query.stats import totals, totals_by, trace_beginning

_HEADING = ("REQUESTS", "FAILED", "IN", "CACHED", "OUT", "HIT RATE", "COST", "FIRST TOKEN", "TOKENS/S", "LACKING")


def stats(arguments: Namespace) -> None:
    with opened_trace() as reader:
        given = wanted(arguments, reader)
        groups, total = totals_by(reader, arguments.by, given), totals(reader, given)
        begins_at = trace_beginning(reader, given.since)
    if arguments.json:
        print_json({"by": arguments.by, "groups": groups, "total": total, "trace_begins_at": begins_at})
        return
    if begins_at:
        print(f"The trace begins at {local_time(begins_at)}. Any earlier requests are not in these totals.")
    rows = [(clipped(row[arguments.by], 60) or "(none)", *_figures(row)) for row in groups]
    label = "DAY (UTC)" if arguments.by == "day" else arguments.by.upper()
    print_table([(label, *_HEADING), *rows, ("Total", *_figures(total))])


def _figures(row: Row) -> tuple[str, ...]:
    lacking = [f"{row[f'without_{what}']:,} without {what}" for what in ("usage", "cost") if row[f"without_{what}"]]
    return (
        *(number(row[name]) for name in ("requests", "failures", "input_tokens", "cached_tokens", "output_tokens")),
        *(percent(row["cache_hit_rate"]), dollars(row["cost_usd"]), duration(row["first_token_ms"])),
        *(number(row["tokens_per_second"]), ", ".join(lacking)),
    )


def cache(arguments: Namespace) -> None:
    with opened_trace() as reader:
        threads = [reader.thread(arguments.thread)] if arguments.thread else recent_threads(reader)
        reports = [cache_report(reader, thread) for thread in threads]
    if arguments.json:
        print_json(msgspec.to_builtins(reports))
        return
    if not reports:
        print("No recent thread has two turns with usage to compare.")
    for report in reversed(reports):
        _print_breaks(report)
        print()


def _print_breaks(report: CacheReport) -> None:
    print(printable(f"Thread {report.thread}: the cached share fell in {len(report.breaks)} of {report.turns} turns."))
    if report.turns_without_counts:
        print(f"For {report.turns_without_counts} of them the provider did not say how much was cached.")
    for each in report.breaks:
        fall = f"{percent(each.share_before) or 'unknown'} -> {percent(each.share)}"
        print(f"\n{local_time(each.started_at)}  {each.request_id}  cached {fall}")
        print(printable(f"  {each.explanation}"))
        if each.difference:
            print_table([("was", each.difference.old), ("now", each.difference.new)], "    ")
        if each.cause != "growth":
            price = f"cost {dollars(each.cost_usd)} more" if each.cost_usd is not None else "have no known price"
            print(f"  {each.missed_tokens:,} tokens missed the cache, and {price}.")
