"""What one request leaves behind. The pipeline fills it in memory; the recorder writes it later."""

import copy
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, Self

from msgspec import Struct

from godex_py.bridge.stream.writer import Status
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Usage
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.templates import EncodedEvents
from godex_py.trace.event_buffer import EventBatch, EventBuffer, as_utf8
from godex_py.trace.write.losses import NO_ROOM

FrontName = Literal["http", "websocket", "compact", "chat"]
Purpose = Literal["answer", "correction", "summary", "search"]


def new_request_id() -> str:
    return f"req_{secrets.token_hex(12)}"


class ThreadKey(NamedTuple):
    """A thread's id together with the name of its key, in the order in which a `BoundedCache` takes them."""

    owner: str
    id: str


class Body(Struct):
    attempt: int | None
    side: str  # client, upstream, or restored: the client's request with all that the gateway remembered for it
    document: dict[str, Any] | bytes  # bytes if it could not be read as a request
    size: int  # in bytes, less what the gateway keeps in memory anyway


class TraceRecord:
    def __init__(self, client: str, reserve: Callable[[int], bool], key_name: str | None = None) -> None:
        self.id = new_request_id()
        self.client = client
        self.started_at = datetime.now(UTC)
        self._clock = time.perf_counter()
        self._reserve = reserve  # whether the recorder has room for so many more bytes

        self.front: FrontName | None = None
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
        self.errors: list[GatewayError] = []
        self.attempts: list[Attempt] = []
        self.echo = b""  # the part of the response object that its events repeat
        self.converted = EventBuffer(self._clock, reserve)

        self.is_continued = False  # a part of it has been handed over
        self.bodies: list[Body] = []
        self.batches: list[EventBatch] = []  # only in a copy that has been handed over
        self.gaps: list[str] = []  # why bodies or events were lost; all copies share this list

    @property
    def id_suffix(self) -> str:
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
    def owner(self) -> str:
        """The name of the request's API key, by which all shared state is kept apart. Empty if there are no keys."""
        return self.key_name or ""

    @property
    def thread_key(self) -> ThreadKey | None:
        """Clients choose their threads' ids, so what is remembered of one is kept apart for each key."""
        return ThreadKey(self.owner, self.thread) if self.thread else None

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

    @property
    def payload_bytes(self) -> int:
        size = sum(body.size for body in self.bodies)
        return size + sum(len(batch.packed) + len(batch.echo) for batch in self.batches)

    @property
    def row_count(self) -> int:
        return 1 + len(self.attempts) + len(self.decisions) + len(self.errors) + len(self.bodies) + len(self.batches)

    def body(self, side: str, document: dict[str, Any] | bytes, size: int) -> None:
        if self._reserve(size):
            self.bodies.append(Body(len(self.attempts) or None, side, document, size))

    def attempt(self, purpose: Purpose, provider: str, model: str | None, url: str) -> "Attempt":
        number, raw = len(self.attempts) + 1, EventBuffer(self._clock, self._reserve)
        raw.label(number, "chunk")
        self.converted.label(number, echo=self.echo)
        self.attempts.append(Attempt(number, purpose, provider, model, url, self.elapsed_ms, raw))
        return self.attempts[-1]

    def hand_over(self) -> Self:
        """A copy that another thread can read, which takes the bodies and events so far with it."""
        lanes = [*(attempt.raw for attempt in self.attempts), self.converted]
        taken = copy.copy(self)
        taken.batches = [batch for lane in lanes for batch in lane.take()]
        taken.attempts, self.bodies, self.is_continued = self.attempts.copy(), [], True
        if not self.gaps and any(lane.has_gap for lane in lanes):
            self.gaps.append(NO_ROOM)
        if self.status != "in_progress":  # the echo can be large, and from now on only the batches need it
            taken.echo = b""
            self.converted.label(None)
        return taken

    def drop_payload(self, cause: str) -> int:
        """Give up the bodies and events of a copy, and return how many rows those were."""
        rows = len(self.bodies) + len(self.batches)
        if rows:
            self.bodies, self.batches = [], []
            self.gaps.append(cause)
        return rows

    def finish(self, status: Status) -> None:
        if self.status == "in_progress":
            self.status, self.total_ms = status, self.elapsed_ms


class Attempt(Struct):
    number: int
    purpose: Purpose
    provider: str
    upstream_model: str | None
    url: str
    at_ms: float
    raw: EventBuffer
    ended_ms: float | None = None
    http_status: int | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    cost_usd: float | None = None
    miss_price: float | None = None  # what a million tokens cost more for not being cached
    error: GatewayError | None = None

    def received(self, batch: list[EncodedEvents]) -> None:
        for events in batch:
            if as_utf8(joined := b" ".join(events.values)) is not joined:  # a mould is always ASCII
                batch = [EncodedEvents([*map(as_utf8, each.values)], each.template) for each in batch]
                break
        self.raw.add(batch)

    def received_body(self, body: bytes) -> None:
        self.raw.label(self.number, "body")
        self.received([EncodedEvents([body])])
