"""Checks replies against clients' schemas in child processes, so that no schema can stop or end the gateway."""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

import anyio
import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.planning.constraints import SchemaCheck, Violation
from godex_py.protocol.decisions import rejection
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.responses.schema_worker import END, LIMIT_MB, LIMIT_SECONDS, Job
from godex_py.util.cache import BoundedCache
from godex_py.util.digests import digest

_WORKERS_FOR_A_KEY = 2  # so that one key's slow schemas keep no other key waiting
_IDLE_WORKERS = 2
_ENTRY_BYTES = 250
_LIMITS = f"more than {LIMIT_SECONDS} s or {LIMIT_MB} MB"


class _Outcome(Struct):
    finding: str | None  # the most exact one that the worker got to
    is_finished: bool


class SchemaChecker:
    """A small pool of worker processes. The first starts with the first schema."""

    def __init__(self, usable: BoundedCache[bytes, bool]) -> None:
        self._usable = usable
        self._idle: list[_Worker] = []
        self._limiters: dict[str, anyio.CapacityLimiter] = defaultdict(
            lambda: anyio.CapacityLimiter(_WORKERS_FOR_A_KEY)
        )

    async def admit(self, owner: str, schemas: Mapping[str, Raw]) -> None:
        """Refuse a schema that cannot be used, before an answer is paid for. They come by their subjects."""
        for subject, schema in schemas.items():
            if self._usable.get(owner, key := digest(schema)):
                continue
            outcome = await self._run(owner, Job(schema))
            if outcome.finding or not outcome.is_finished:
                why = outcome.finding or f"compiling it takes {_LIMITS}"
                raise rejection(subject, "invalid_json_schema", f"The schema of {subject} cannot be used: {why}.")
            self._usable.put(owner, key, True, _ENTRY_BYTES)

    async def violation(self, owner: str, checks: list[SchemaCheck]) -> Violation | None:
        """The first of these checks that fails."""
        for check in checks:
            outcome = await self._run(owner, Job(check.schema, check.text))
            if outcome.finding:
                return Violation(check.stage, check.code, f"{check.subject} {outcome.finding}")
            if not outcome.is_finished:
                message = f"Checking the reply against its schema takes {_LIMITS}. Simplify its unions and patterns."
                raise GatewayError(ErrorKind.REFUSED, check.stage, "schema_too_complex", message)
        return None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    async def _run(self, owner: str, job: Job) -> _Outcome:
        return await anyio.to_thread.run_sync(self._run_blocking, job, limiter=self._limiters[owner])

    def _run_blocking(self, job: Job) -> _Outcome:
        worker = self._free_worker()
        outcome = worker.run(job)
        if outcome.is_finished and len(self._idle) < _IDLE_WORKERS:
            self._idle.append(worker)
        else:
            worker.close()
        return outcome

    def _free_worker(self) -> "_Worker":
        with suppress(IndexError):
            while not (worker := self._idle.pop()).is_alive:
                worker.close()
            return worker
        try:
            return _Worker()
        except OSError as error:
            message = f"The gateway could not start its process for schema checks: {error}. Try again."
            raise GatewayError(
                ErrorKind.UNAVAILABLE, "output", "schema_check_unavailable", message, status=503
            ) from None


class _Worker:
    """One child process. All of it blocks. It ends when its input closes, and so with the gateway."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            # Without -P it would import from the working directory, which may be a stranger's repository.
            [sys.executable, "-P", "-m", "godex_py.responses.schema_worker"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the gateway, whose running turns may still need a check
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self._process.stdin
        assert self._process.stdout
        self._jobs, self._findings = self._process.stdin, self._process.stdout
        if not self._outcome().is_finished:
            self.close()
            raise OSError("it ended at once")

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Job) -> _Outcome:
        with suppress(OSError):  # it has ended, as the outcome will say
            self._jobs.write(msgspec.json.encode(job) + b"\n")
            self._jobs.flush()
        return self._outcome()

    def close(self) -> None:
        with suppress(OSError), self._process:  # which closes the pipes and waits
            self._process.kill()

    def _outcome(self) -> _Outcome:
        finding = None
        for line in self._findings:
            if line == END:
                return _Outcome(finding, is_finished=True)
            finding = msgspec.json.decode(line, type=str)
        return _Outcome(finding, is_finished=False)
