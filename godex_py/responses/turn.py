"""One request's way through the gateway: restore, route, answer, save, record. Every front drives this."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import anyio
import msgspec
from msgspec import Raw

from godex_py.bridge.stream.echo import echo_settings
from godex_py.bridge.stream.writer import EventWriter, Status
from godex_py.bridge.tools.restore import FinishedItem
from godex_py.protocol.client import ClientProfile, event_error
from godex_py.protocol.errors import ErrorKind, GatewayError, refusal
from godex_py.protocol.limits import check_breadth, check_request, too_large
from godex_py.protocol.request import REQUEST_PARSER, Request, as_request
from godex_py.responses.answer import TurnResult, answer
from godex_py.responses.compaction import compact, compaction_resource, ends_in_trigger, remember_tools, summarise
from godex_py.responses.event_sink import EventSink, Send
from godex_py.responses.gateway import Gateway
from godex_py.responses.model_call import Caller
from godex_py.responses.report import conclude
from godex_py.responses.retries import Job, with_failover
from godex_py.responses.sessions import Session
from godex_py.session.recent import RecentHistories
from godex_py.trace.record import FrontName, TraceRecord

log = logging.getLogger("godex")


class Turn:
    """One client request, from its body to its terminal event or error."""

    def __init__(
        self,
        gateway: Gateway,
        client: ClientProfile,
        record: TraceRecord,
        send: Send,
        recent: RecentHistories | None = None,
    ) -> None:
        self._gateway = gateway
        self._client = client
        self._record = record
        self._writer = EventWriter(record.id_suffix, int(record.started_at.timestamp()))
        self._outlet = EventSink(self._writer, record.converted, send)
        self._caller = Caller(gateway, client, record, self._writer, self._outlet)
        self._secrets = gateway.secrets_of[record.key_name]
        self._session = Session(gateway.sessions, record, recent)

    @property
    def quiet_since(self) -> float:
        return self._outlet.quiet_since

    async def run(self, body: bytes | Request, front: FrontName = "http") -> Raw | None:
        """Stream the events and return None, or return the whole response, as the request asks.

        A fault is raised if it can still be an HTTP error. Otherwise it is the stream's terminal event.
        """
        record = self._record
        record.front, record.received_ms = front, record.elapsed_ms
        try:
            with self._until_shutdown():
                request = self._admit(self._decode(body) if isinstance(body, bytes) else body, front)
                with self._gateway.counters.turn(record.owner, is_stream=self._outlet.is_streaming):
                    request = await self._session.restore(request, insist_on_calls=not self._client.checks_own_calls)
                    ending = await self._answer(request, front)
                response = await self._finish(ending)
            if front == "compact":
                response = Raw(msgspec.json.encode(compaction_resource(self._caller, ending.new_history or [])))
        except Exception as error:
            if isinstance(body, bytes):
                self._session.forget_parent(body)
            response = await self._fail(error if isinstance(error, GatewayError) else self._unexpected(error), front)
        except anyio.get_cancelled_exc_class():
            if self._outlet.is_streaming and self._writer.started:  # the client knows the id, and may go on from it
                with anyio.CancelScope(shield=True), suppress(GatewayError):
                    await self._save("cancelled", self._snapshot("cancelled"))
            raise
        await self._outlet.flush()
        return None if self._outlet.is_streaming else response

    async def keep_alive(self) -> None:
        self._outlet.quiet_since = time.monotonic()
        if self._outlet.is_streaming and self._record.attempts and self._record.status == "in_progress":
            self._writer.keep_alive()
            await self._outlet.flush()

    @contextmanager
    def _until_shutdown(self) -> Iterator[None]:
        if not self._gateway.closing:
            with anyio.CancelScope() as scope:
                self._gateway.running_turns.add(scope)
                try:
                    yield
                finally:
                    self._gateway.running_turns.discard(scope)
                return
        raise GatewayError(
            ErrorKind.UNAVAILABLE, "stream", "shutting_down", "The gateway is shutting down. Try again.", status=503
        )

    def _decode(self, body: bytes) -> Request:
        record, limits = self._record, self._gateway.config.server
        if len(body) > limits.max_request_mb * 2**20:
            raise too_large(limits.max_request_mb)
        check_breadth(body, limits.max_items)
        try:
            openings = self._gateway.caches.responses_body_prefixes
            return as_request(REQUEST_PARSER.parse(body, record.decisions, openings, record.owner))
        except GatewayError:
            record.body("client", body, len(body))
            raise

    def _admit(self, request: Request, front: FrontName) -> Request:
        record, limits = self._record, self._gateway.config.server
        check_request(request, limits.max_items, limits.max_depth)
        # The Chat front has traced the client's own body.
        record.body("restored" if front == "chat" else "client", request.document(), request.size)
        given = request.parameters
        record.response_id, record.model = self._writer.response_id, given.model
        record.thread = record.thread or given.prompt_cache_key
        if front == "websocket" and given.type != "response.create":
            raise refusal("request", "invalid_value", "A frame's type must be response.create.", param="type")
        if front == "compact":
            if not given.model:
                raise refusal("request", "missing_parameter", "The compact route needs a model.", param="model")
            request = request.with_fields(store=False, stream=False)
        self._outlet.is_streaming = front == "websocket" or bool(request.parameters.stream)
        self._writer.settings = echo_settings(request)
        return request

    async def _answer(self, request: Request, front: FrontName) -> TurnResult:
        record = self._record
        targets = self._gateway.router.route(request.parameters.model, record.decisions)
        self._caller.name_model(request.parameters.model, targets[0])
        if request.parameters.generate is False and front != "compact":  # a warm-up: its input is only remembered
            return TurnResult("finished")
        job: Job = answer
        if front == "compact" or ends_in_trigger(request):
            job = compact
        elif self._client.asks_for_summary and self._client.asks_for_summary(request):
            job = summarise
        elif self._client.asks_for_summary:
            remember_tools(self._caller, request)
        return await with_failover(job, self._caller, request, targets)

    async def _finish(self, ending: TurnResult) -> Raw:
        status: Status = "completed" if ending.stop == "finished" else "incomplete"
        self._writer.close(status, phase=None)
        if self._record.attempts:
            self._gateway.health.end_streak(self._record.thread_key)
        outcome: dict[str, Any] = {"completed_at": int(time.time())}
        if status == "incomplete":
            outcome = {"incomplete_details": {"reason": ending.stop}}
        response = self._snapshot(status, ending.items, **outcome)
        if ending.new_history is not None:
            self._session.start_anew(ending.new_history)
        await self._save(status, response, ending.items)  # first, so that the id is usable when the client sees the end
        for item in ending.items:
            self._writer.item(item)
        return self._end(status, response)

    async def _fail(self, error: GatewayError, front: FrontName) -> Raw:
        error.message = self._secrets.mask(error.message)
        # When its tries on a WebSocket run out, Codex would go through them all again over HTTP.
        thread, tries = self._record.thread_key, self._client.own_tries
        is_retried = front == "websocket" and tries and self._client.error_mappings[error.kind].is_transient
        if is_retried and thread and self._gateway.health.is_last_try(thread, tries):
            error.kind = ErrorKind.PERSISTENT
        writer = self._writer
        refused_at_once = error.kind is ErrorKind.REFUSED and not self._record.attempts
        in_stream = self._client.error_mappings[error.kind].in_stream and not refused_at_once
        if not (self._outlet.is_streaming and (writer.started or in_stream)):
            self._record.converted.add([event.encoded for event in writer.drain()])
            conclude(self._gateway, self._record, "failed", error)
            raise error
        if self._client.closes_items_on_failure:
            writer.close("incomplete", phase=None)
        response = self._snapshot("failed", error=event_error(error, self._client, self._record.id))
        try:
            await self._save("failed", response)
        except GatewayError as unsaved:
            self._record.errors.append(unsaved)
        return self._end("failed", response, error)

    def _snapshot(self, status: Status, items: Sequence[FinishedItem] = (), **outcome: Any) -> Raw:
        return self._writer.snapshot(status, self._caller.usage, items, **outcome)

    async def _save(self, status: Status, response: Raw, items: Sequence[FinishedItem] = ()) -> None:
        await self._session.save(self._writer.response_id, status, response, self._writer.final_output(items))

    def _end(self, status: Status, response: Raw, error: GatewayError | None = None) -> Raw:
        self._writer.end(status, response)
        # Before the last events go out, as a client may hang up the moment it has them.
        conclude(self._gateway, self._record, status, error)
        return response

    def _unexpected(self, error: Exception) -> GatewayError:
        log.error(
            "%s hit a bug in the gateway",
            self._record.id,
            exc_info=error,
            extra={"facts": {"request_id": self._record.id}},
        )
        message = f"The gateway hit a bug ({type(error).__name__}). Its log has the details; please report it."
        return GatewayError(
            ErrorKind.INTERNAL, "stream" if self._record.attempts else "plan", "internal_error", message
        )
