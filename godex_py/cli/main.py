"""The `godex` command line. A command's module is imported only when it runs, to keep start-up short."""

import importlib
import io
import sys

from godex_py.cli.arguments import parse


class CommandError(Exception):
    """Ends the command with one line."""


def main(argv: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a narrow console encoding must not end the program
    arguments = parse(sys.argv[1:] if argv is None else argv)
    module, function = arguments.run.split(":")
    try:
        getattr(importlib.import_module(f"godex_py.cli.{module}"), function)(arguments)
    except CommandError as error:
        from godex_py.cli.terminal import printable

        sys.exit(f"godex: {printable(str(error))}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        sys.stdout = None  # the reader has left, as `head` does; there is nowhere to flush to
