"""The child process in which JSON Schemas are compiled and applied. It ends itself when a job exceeds a limit.

It reads one job a line. Its reply has a line for each description of what is wrong, and ends with an empty line. Each
description is more exact than the last, and is sent at once, so that a worker that ends early still leaves its best.
At start-up it sends an empty reply to say that it is ready.
"""

import faulthandler
import sys
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

LIMIT_SECONDS = 2  # for one job
LIMIT_MB = 256  # for the whole process
END_OF_REPLY = b"\n"


class Job(Struct):
    """A schema, and the JSON text to check against it."""

    schema: Raw
    text: str | None = None  # None asks only whether the schema can be used


def main() -> None:
    """Answer jobs until the input closes."""
    # The gateway imports this module too, and must not pay for loading the validator.
    from godex_py.bridge.schemas.validation import Schema, UnusableSchema

    def describe_problems(job: Job) -> Iterator[str]:
        try:
            schema = Schema(bytes(job.schema))
        except UnusableSchema as error:
            yield str(error)
        else:
            if job.text is not None:
                yield from schema.errors(job.text)

    _limit_memory()
    _write(END_OF_REPLY)
    for line in sys.stdin.buffer:
        # This watchdog is a C thread, so it also ends native code that holds the interpreter lock.
        faulthandler.dump_traceback_later(LIMIT_SECONDS, exit=True)
        for problem in describe_problems(msgspec.json.decode(line, type=Job)):
            _write(msgspec.json.encode(problem) + b"\n")
        faulthandler.cancel_dump_traceback_later()
        _write(END_OF_REPLY)


def _write(line: bytes) -> None:
    sys.stdout.buffer.write(line)
    sys.stdout.buffer.flush()


def _limit_memory() -> None:
    """Cap this process's memory. Only Linux enforces the cap; elsewhere the time limit bounds the memory too."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # a lower limit is in force already
            resource.setrlimit(resource.RLIMIT_DATA, (LIMIT_MB * 2**20, LIMIT_MB * 2**20))


if __name__ == "__main__":
    main()
