"""`godex trace prune`."""

import sqlite3
from argparse import Namespace
from contextlib import closing

from godex_py.cli.main import CommandError
from godex_py.cli.terminal import counted
from godex_py.cli.trace.common import moment, opened_trace, trace_path
from godex_py.trace.file import TraceFile


def prune(arguments: Namespace) -> None:
    is_selective = arguments.older_than is not None or arguments.thread is not None
    # An empty value, as from an unset shell variable, must never come to mean everything.
    if arguments.all == is_selective or arguments.thread == "":
        raise CommandError("say what to erase: --older-than AGE, --thread THREAD, both, or else --all")
    before = None if arguments.older_than is None else moment(arguments.older_than)
    with opened_trace() as reader:
        thread = arguments.thread and reader.thread(arguments.thread)
    if thread and thread != arguments.thread and thread.startswith(arguments.thread):  # job-1 is not job-10
        raise CommandError(f"there is no thread {arguments.thread}; to erase {thread}, give its whole id")
    try:
        with closing(TraceFile(trace_path(), lock_seconds=10)) as file:
            erased = file.erase(before=before, thread=thread)
    except sqlite3.Error as error:
        raise CommandError(f"{trace_path()} may still hold the content: {error}. Run this again.") from None
    megabytes = trace_path().stat().st_size / 1e6
    print(f"Erased {counted(erased, 'request')}. The file is now {megabytes:.1f} MB.")
