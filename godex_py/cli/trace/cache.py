"""`godex trace cache`: prints why the provider's prompt cache missed in a thread.

A break is a turn in which the cached share of the prompt fell.
"""

from argparse import Namespace

import msgspec

from godex_py.cli.terminal import print_json, print_table, printable
from godex_py.cli.trace.common import open_trace
from godex_py.cli.trace.formatting import format_dollars, format_local_time, format_percent
from godex_py.trace.prompt_cache.report import CacheReport, cache_report, recent_threads


def show_cache_misses(arguments: Namespace) -> None:
    """Print the breaks in the given thread, or else in the most recent threads."""
    with open_trace() as reader:
        threads = [reader.find_thread(arguments.thread)] if arguments.thread else recent_threads(reader)
        reports = [cache_report(reader, thread) for thread in threads]
    if arguments.json:
        print_json(msgspec.to_builtins(reports))
        return
    if not reports:
        print("No recent thread has two turns with usage to compare.")
    for report in reversed(reports):
        _print_report(report)
        print()


def _print_report(report: CacheReport) -> None:
    print(printable(f"Thread {report.thread}: the cached share fell in {len(report.breaks)} of {report.turns} turns."))
    if report.turns_without_counts:
        print(f"For {report.turns_without_counts} of them the provider did not say how much was cached.")
    for cache_break in report.breaks:
        shares = f"{format_percent(cache_break.share_before) or 'unknown'} -> {format_percent(cache_break.share)}"
        print(f"\n{format_local_time(cache_break.started_at)}  {cache_break.request_id}  cached {shares}")
        print(printable(f"  {cache_break.explanation}"))
        if difference := cache_break.difference:
            print_table([("was", difference.old), ("now", difference.new)], "    ")
        if cache_break.cause != "growth":  # new content at the end of a prompt could not have been cached
            cost = cache_break.cost_usd
            price = "have no known price" if cost is None else f"cost {format_dollars(cost)} more"
            print(f"  {cache_break.missed_tokens:,} tokens missed the cache, and {price}.")
