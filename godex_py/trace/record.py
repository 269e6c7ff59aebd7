"""What one request leaves behind. The pipeline fills it in memory; the recorder writes it later."""

import copy
import secrets
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from godex_py.bridge.events import Status
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Usage
from godex_py.protocol.faults import Fault
from godex_py.protocol.moulds import Events

Front = Literal["http", "websocket", "compact", "chat"]
Purpose = Literal["answer", "correction", "summary", "search"]
_RESERVED_AT_ONCE = 32_000  # bytes
_EVENT_BYTES = 50  # of memory, beside its middle


def new_request_id() -> str:
    return f"req_{secrets.token_hex(12)}"


class Body(Struct):
    attempt: int | None
    side: str  # client, upstream, or restored: the client's request with all that the gateway remembered for it
    document: dict[str, Any] | bytes  # bytes if it could not be read as a request


class Batch(Struct):
    """Consecutive events of one side and attempt."""

    attempt: int | None
    side: str
    kind: str | None  # the type of raw events; converted ones name their own
    first_seq: int
    started: float  # the request's own start, on the same clock
    middles: list[bytes] = []
    # For each group of events: its time, its mould and its size. Flat, so that a token leaves no object but its middle.
    marks: list[Any] = []

    def groups(self) -> Iterator[tuple[float, Events]]:
        """Each after its time within the request, in milliseconds."""
        start = 0
        for at, mould, count in zip(self.marks[::3], self.marks[1::3], self.marks[2::3], strict=True):
            yield (at - self.started) * 1e3, Events(self.middles[start : start + count], mould)
            start += count


class Record:
    def __init__(self, client: str, reserve: Callable[[int], bool], key_name: str | None = None) -> None:
        self.id = new_request_id()
        self.client = client
        self.started_at = datetime.now(UTC)
        self._clock = time.perf_counter()
        self._reserve = reserve  # whether the recorder has room for so many more bytes

        self.front: Front | None = None
        self.key_name = key_name
        self.response_id: str | None = None
        self.thread: str | None = None
        self.model: str | None = None
        self.provider: str | None = None
        self.upstream_model: str | None = None
        self.status: Status = "in_progress"
        self.received_ms = 0.0  # when the whole body was there
        self.first_token_ms: float | None = None
        self.total_ms: float | None = None
        self.decisions = Decisions()
        self.faults: list[Fault] = []
        self.attempts: list[Attempt] = []
        self.echo = b""  # the part of the response object that its events repeat

        self.is_continued = False  # a part of it has been handed over
        self.bodies: list[Body] = []
        self.batches: dict[tuple[int | None, str | None], Batch] = {}
        self._latest: dict[int | None, Batch] = {}
        self._unreserved = 0

    @property
    def token(self) -> str:
        """The response and its items are named after it too."""
        return self.id.removeprefix("req_")

    @property
    def elapsed_ms(self) -> float:
        return (time.perf_counter() - self._clock) * 1e3

    @property
    def overhead_ms(self) -> float | None:
        if not (self.attempts and self.total_ms and (ended := self.attempts[-1].ended_ms)):
            return None
        return self.attempts[0].at_ms - self.received_ms + self.total_ms - ended

    @property
    def own_thread(self) -> str | None:
        """Clients choose their threads' ids, so what is remembered of one is kept apart for each key."""
        return self.thread and f"{self.key_name or ''}/{self.thread}"

    @property
    def usage(self) -> Usage | None:
        """The sum over all upstream calls. A counter that none of them reported stays unknown."""
        reported = [attempt.usage for attempt in self.attempts if attempt.usage]
        if len(reported) < 2:
            return reported[0] if reported else None
        columns = ([getattr(usage, name) for usage in reported] for name in Usage.__struct_fields__)
        return Usage(*(sum(filter(None, c)) if any(n is not None for n in c) else None for c in columns))

    @property
    def cost_usd(self) -> float | None:
        costs = [attempt.cost_usd for attempt in self.attempts if attempt.usage]
        return sum(filter(None, costs)) if costs and None not in costs else None

    def body(self, side: str, document: dict[str, Any] | bytes, size: int) -> None:
        if self._reserve(size):
            self.bodies.append(Body(len(self.attempts) or None, side, document))

    def attempt(self, purpose: Purpose, provider: str, model: str | None, url: str) -> "Attempt":
        self.attempts.append(Attempt(self, len(self.attempts) + 1, purpose, provider, model, url, self.elapsed_ms))
        return self.attempts[-1]

    def converted(self, events: list[Events]) -> None:
        if events:
            self.note(len(self.attempts) or None, None, events)

    def note(self, attempt: int | None, kind: str | None, groups: list[Events]) -> None:
        """This runs twice for each token. `kind` is None for converted events."""
        batch = self.batches.get((attempt, kind)) or self._new_batch(attempt, kind)
        now = time.perf_counter()
        for events in groups:
            middles = events.middles
            batch.middles += middles
            batch.marks += now, events.mould, len(middles)
            self._unreserved += len(b"".join(middles)) + _EVENT_BYTES * len(middles)
        if self._unreserved > _RESERVED_AT_ONCE:
            self._make_room()

    def _make_room(self) -> None:
        size, self._unreserved = self._unreserved, 0
        if size and not self._reserve(size):
            self.batches = {}

    def _new_batch(self, attempt: int | None, kind: str | None) -> Batch:
        # Raw events count from 0 in each attempt; converted ones follow their sequence numbers.
        lane = attempt if kind else None
        before = self._latest.get(lane)
        seq = before.first_seq + len(before.middles) if before else 0
        batch = Batch(attempt, "raw" if kind else "converted", kind, seq, self._clock)
        self.batches[attempt, kind] = self._latest[lane] = batch
        return batch

    def hand_over(self) -> "Record":
        """A copy that another thread can read, which takes the bodies and events so far with it."""
        self._make_room()
        taken = copy.copy(self)
        taken.attempts, self.bodies, self.batches = self.attempts.copy(), [], {}
        self._latest = {
            lane: replace(b, first_seq=b.first_seq + len(b.middles), middles=[], marks=[])
            for lane, b in self._latest.items()
        }
        self.is_continued = True
        return taken

    def finish(self, status: Status) -> None:
        if self.status == "in_progress":
            self.status, self.total_ms = status, self.elapsed_ms


class Attempt(Struct):
    record: Record
    number: int
    purpose: Purpose
    provider: str
    upstream_model: str | None
    url: str
    at_ms: float
    ended_ms: float | None = None
    http_status: int | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    miss_price: float | None = None  # what a million tokens cost more for not being cached
    fault: Fault | None = None

    def received(self, batch: list[Events], kind: str) -> None:
        self.record.note(self.number, kind, batch)
