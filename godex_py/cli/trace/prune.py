"""`godex trace prune`: erases requests from the trace."""

from argparse import Namespace

from godex_py.cli.main import CommandError
from godex_py.cli.terminal import format_count
from godex_py.cli.trace.common import parse_time, reporting_trace_errors, trace_path
from godex_py.trace.write.pruning import erase_all, erase_matching


def prune_trace(arguments: Namespace) -> None:
    """Erase the requests that `--older-than` and `--thread` select, or every request with `--all`."""
    has_selection = arguments.older_than is not None or arguments.thread is not None
    has_both_or_neither = arguments.all == has_selection
    # An empty value, as from an unset shell variable, must never come to mean everything.
    if has_both_or_neither or arguments.thread == "":
        raise CommandError("say what to erase: --older-than AGE, --thread THREAD, both, or else --all")
    cutoff = None if arguments.older_than is None else parse_time(arguments.older_than)
    path = trace_path()
    with reporting_trace_errors():
        erased_count = erase_matching(path, cutoff, arguments.thread) if has_selection else erase_all(path)
    erased = "everything" if erased_count is None else format_count(erased_count, "request")
    megabytes = path.stat().st_size / 1e6 if path.exists() else 0
    print(f"Erased {erased}. The file is now {megabytes:.1f} MB.")
