"""The entry point of `godex`. A command's module is imported only when the command runs, to keep start-up short."""

import importlib
import io
import sys

from godex_py.cli.arguments import parse_arguments

_INTERRUPTED_EXIT_CODE = 130  # 128 + SIGINT, as shells report it


class CommandError(Exception):
    """A failure that ends the command with a one-line message and exit code 1, without a traceback."""


def main(argv: list[str] | None = None) -> None:
    """Run the command that `argv` names. The default is the process's own arguments."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a narrow console encoding must not end the program
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    module_name, function_name = arguments.handler.split(":")
    try:
        module = importlib.import_module(f"godex_py.cli.{module_name}")
        getattr(module, function_name)(arguments)
    except CommandError as error:
        from godex_py.cli.terminal import printable

        sys.exit(f"godex: {printable(str(error))}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED_EXIT_CODE)
    except BrokenPipeError:
        sys.stdout = None  # the reader has closed the pipe, as `head` does, so Python must not flush to it at exit
