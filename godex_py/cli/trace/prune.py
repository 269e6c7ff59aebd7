"""`godex trace prune`."""

from argparse import Namespace

from godex_py.cli.main import CommandError
from godex_py.cli.terminal import counted
from godex_py.cli.trace.common import explained, moment, trace_path
from godex_py.trace.write.pruning import erase_all, erase_some


def prune(arguments: Namespace) -> None:
    is_selective = arguments.older_than is not None or arguments.thread is not None
    # An empty value, as from an unset shell variable, must never come to mean everything.
    if arguments.all == is_selective or arguments.thread == "":
        raise CommandError("say what to erase: --older-than AGE, --thread THREAD, both, or else --all")
    before = None if arguments.older_than is None else moment(arguments.older_than)
    path = trace_path()
    with explained():
        erased = erase_some(path, before, arguments.thread) if is_selective else erase_all(path)
    what = "everything" if erased is None else counted(erased, "request")
    megabytes = path.stat().st_size / 1e6 if path.exists() else 0
    print(f"Erased {what}. The file is now {megabytes:.1f} MB.")
