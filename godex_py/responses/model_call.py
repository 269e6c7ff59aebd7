"""Makes the upstream calls of one turn, and passes on their events as they come."""

import asyncio
from contextlib import aclosing

import anyio
import msgspec
from msgspec import Raw

from godex_py.bridge.stream.machine import Reply, StreamMachine, StreamOptions
from godex_py.bridge.stream.writer import EventWriter
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Usage
from godex_py.protocol.envelope import is_envelope
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.request import Request
from godex_py.providers.http.call import HttpCall
from godex_py.providers.registry.target import Target
from godex_py.responses.event_sink import EventSink
from godex_py.responses.gateway import Gateway
from godex_py.responses.translation import Translation
from godex_py.trace.record import Purpose, TraceRecord


class Caller(msgspec.Struct):
    """Translates a turn's request for a target, calls it, and passes the reply's events on to the client."""

    gateway: Gateway
    client: ClientProfile
    record: TraceRecord
    writer: EventWriter
    sink: EventSink

    @property
    def usage(self) -> Usage | None:
        """As the client should hear it."""
        if not self.client.usage_is_context_size:
            return self.record.usage
        return next((each.usage for each in reversed(self.record.attempts) if each.purpose != "search"), None)

    @property
    def ciphertexts(self) -> list[str]:
        """The native ones in the output so far."""
        contents = (item.get("encrypted_content") for item in self.writer.output)
        return [content for content in contents if isinstance(content, str) and not is_envelope(content)]

    def name_model(self, asked: str | None, target: Target) -> None:
        """Set the model that the response names: the one that answers, if that is not the one asked for."""
        if asked and (self.client.wants_own_model_name or self.gateway.router.stands_for(asked, target)):
            self.writer.settings["model"] = asked
        else:
            self.writer.settings["model"] = target.name

    def translate(self, request: Request, target: Target) -> Translation:
        record = self.record
        record.provider, record.upstream_model = target.provider.name, target.model_id
        self.name_model(request.parameters.model, target)
        decisions = Decisions()
        try:
            translation = self.gateway.translator.translate(request, target, self.client, decisions, record.owner)
        finally:
            record.decisions.merge(decisions)
        record.echo = self.writer.echoed_prompt = translation.echo
        return translation

    async def call(self, translation: Translation, purpose: Purpose, *, hold_text: bool) -> Reply:
        """In a task of its own, or each token would resume every coroutine between here and the server."""
        task = asyncio.create_task(self._call(translation, purpose, hold_text=hold_text))
        try:
            return await asyncio.shield(task)
        finally:
            if not task.done():
                task.cancel()
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([task])

    async def _call(self, translation: Translation, purpose: Purpose, *, hold_text: bool) -> Reply:
        gateway, record, target = self.gateway, self.record, translation.target
        document = translation.body()
        body = msgspec.json.encode(document)
        attempt = record.attempt(purpose, target.provider.name, target.model_id, translation.url)
        record.body("upstream", document, len(body))
        schema_of = translation.plan.schema_of if translation.plan.functions else None
        reading = StreamOptions(
            provider=target.provider.name,
            model=target.model,
            origin=target.origin,
            number=attempt.number,
            stops=[] if purpose == "summary" else translation.plan.stops,
            # Markup is no summary, whatever it names.
            schema_of=(lambda name: Raw(b"{}")) if purpose == "summary" else schema_of,
            largest_output=gateway.config.upstream.max_output_mb * 1e6,
            hold_text=hold_text,
            hide_reasoning=purpose == "summary",
        )
        machine = StreamMachine(self.writer, record.decisions, reading)
        call = HttpCall(target, gateway.config.upstream, record.decisions, attempt)
        try:
            async with aclosing(call.deltas(gateway.transports[target.provider.base_url], body)) as reads:
                async for deltas in reads:
                    machine.feed(deltas)
                    if record.first_token_ms is None and machine.has_spoken:
                        record.first_token_ms = record.elapsed_ms
                    await self.sink.flush()  # waiting for the client is the backpressure
            return machine.end()
        except GatewayError as error:
            attempt.error = error
            raise
        finally:
            if target.model.native:
                gateway.memory.signature_origins.issued(record.owner, target.origin, self.ciphertexts)
            attempt.usage, attempt.ended_ms = machine.usage, record.elapsed_ms
            if machine.usage and target.model.price:
                attempt.cost_usd = target.model.price.cost(machine.usage, record.started_at)
                rates = target.model.price.rates(machine.usage, record.started_at)
                attempt.miss_price = rates.cache_write - rates.cached_input
