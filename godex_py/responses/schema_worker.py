"""The process in which schemas are compiled and checked. It ends itself when a job passes a limit.

It reads one job a line, and answers each with lines of findings and then an empty line.
"""

import faulthandler
import sys
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

LIMIT_SECONDS = 2
LIMIT_MB = 256
END = b"\n"


class Job(Struct):
    """A schema, and the JSON text to check against it."""

    schema: Raw
    text: str | None = None  # None asks only whether the schema can be used


def main() -> None:
    from godex_py.bridge.schemas.validation import (  # the gateway itself never loads the validator
        Schema,
        UnusableSchema,
    )

    def findings(job: Job) -> Iterator[str]:
        try:
            schema = Schema(bytes(job.schema))
        except UnusableSchema as error:
            yield str(error)
        else:
            if job.text is not None:
                yield from schema.errors(job.text)

    _limit_memory()
    _write(END)
    for line in sys.stdin.buffer:
        # This watchdog is a C thread, so it also ends native code that holds the interpreter lock.
        faulthandler.dump_traceback_later(LIMIT_SECONDS, exit=True)
        for finding in findings(msgspec.json.decode(line, type=Job)):
            _write(msgspec.json.encode(finding) + b"\n")
        faulthandler.cancel_dump_traceback_later()
        _write(END)


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def _limit_memory() -> None:
    """Only Linux holds a process to this. Elsewhere the time limit bounds its memory too."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # a lower limit is in force already
            resource.setrlimit(resource.RLIMIT_DATA, (LIMIT_MB * 2**20, LIMIT_MB * 2**20))


if __name__ == "__main__":
    main()
