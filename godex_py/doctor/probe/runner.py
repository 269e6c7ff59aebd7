"""Sends a probe's requests through the real pipeline, each under its own variation of the descriptor."""

import json
from contextlib import suppress
from typing import Any

import httpx
import msgspec
from msgspec import Struct

from godex_py.doctor.findings import Finding, problem
from godex_py.protocol import sse
from godex_py.protocol.client import SDK
from godex_py.protocol.deltas import Usage
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.events import ResponseEvent
from godex_py.protocol.items import part_texts
from godex_py.providers.registry.descriptor import Model, api_defaults, at_path
from godex_py.providers.registry.target import Target
from godex_py.responses.gateway import Gateway
from godex_py.responses.translation import Translator
from godex_py.responses.turn import Turn
from godex_py.util.cache import PrefixCache
from godex_py.util.validation import validate

Fields = dict[str, Any]  # of a descriptor, as YAML would hold them

PLAIN = {"input": "What is 17 + 25? Reply with the number alone."}
PLAIN_ANSWER = "42"
# The prompts are tiny, so an overflow is about the output limit. Any other kind says nothing of the descriptor.
_ABOUT_THE_REQUEST = (ErrorKind.REFUSED, ErrorKind.OVERFLOW, ErrorKind.BAD_OUTPUT)
_ANSWER = ("output", "output.text")  # subjects of the decisions that mend an answer


class Outcome(Struct, kw_only=True):
    """What came of one trial: the reply or the fault, and what the provider itself sent."""

    error: GatewayError | None
    output: list[dict[str, Any]]
    cut: bool
    usage: Usage | None
    finish_reason: str | None
    chunks: list[Any]  # of the last reply, as the provider sent them
    repairs: list[str]  # what the gateway did to make the reply pass, a second asking included

    @property
    def refused(self) -> bool:
        return self.error is not None and self.error.kind in _ABOUT_THE_REQUEST

    @property
    def refusal(self) -> str | None:
        """The provider's words, if it would not take the request."""
        return (self.error.quoted.removeprefix(": ") or self.error.message) if self.error else None

    @property
    def broken_promise(self) -> str | None:
        """A reply that passed only because the gateway mended it counts against the provider."""
        if self.repairs:
            return f"is not enforced ({self.repairs[0]})"
        return self.refusal and f"is refused: {self.refusal}"

    @property
    def text(self) -> str:
        return "".join(text for item in self.items("message") for text in part_texts(item["content"]))

    def items(self, kind: str) -> list[dict[str, Any]]:
        return [item for item in self.output if item["type"] == kind]

    def pieces(self, field: str) -> list[str]:
        found = (at_path(chunk, f"choices.0.delta.{field}") for chunk in self.chunks)
        return [piece for piece in found if piece and isinstance(piece, str)]


class _Tap(httpx.AsyncBaseTransport):
    """Keeps the last reply whole: the codec reads only where the descriptor points, and the trace may be off."""

    def __init__(self, inner: httpx.AsyncBaseTransport) -> None:
        self._inner = inner
        self.body = b""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response = await self._inner.handle_async_request(request)
        try:
            self.body = await response.aread()
        finally:
            await response.aclose()
        # A new one, since the stream of the first is spent, and its body is now decoded.
        headers = {name: value for name, value in response.headers.items() if name != "content-encoding"}
        return httpx.Response(response.status_code, headers=headers, content=self.body)

    async def aclose(self) -> None:
        await self._inner.aclose()

    def chunks(self) -> list[Any]:
        reader, chunks = sse.EventParser(), []
        for event in [*reader.feed(self.body), reader.plain_body() or reader.remainder()]:
            with suppress(ValueError):
                chunks.append(json.loads(event or b""))
        return chunks


class ProbeRunner:
    """Takes over a running gateway. `overrides` is what has been learnt so far, and holds for every later trial."""

    def __init__(self, gateway: Gateway, target: Target) -> None:
        self.overrides: Fields = {}
        self.set_aside: Fields = {}  # neutral values for the fields that are under suspicion until their own check
        self.calls = 0
        self.api = target.model.api
        self.needs_limit = "default_output_tokens" in api_defaults().get(self.api, {})  # the API has no default
        self._gateway = gateway
        self._target = target
        self._described: Fields = msgspec.json.decode(msgspec.json.encode(target.model))
        self._outcomes: dict[bytes, Outcome] = {}
        host = target.provider.base_url
        self._tap = gateway.transports[host] = _Tap(gateway.transports[host])
        gateway.router.aliases.clear()  # a fallback would answer in the target's place

    def model(self, **varied: Any) -> Model:
        model = validate(self._described | self.overrides | self.set_aside | varied, Model, "")
        model.options = self._target.model.options
        return model

    def take_up(self, *names: str) -> Model:
        for name in names:
            self.set_aside.pop(name, None)
        return self.model()

    async def send(self, request: dict[str, Any], **varied: Any) -> Outcome:
        """Raises a fault that is not about the request, so that it cannot pass for a disagreement."""
        outcome = await self.attempt(request, **varied)
        if outcome.error and not outcome.refused:
            raise outcome.error
        return outcome

    async def attempt(self, request: dict[str, Any], **varied: Any) -> Outcome:
        """The same trial is paid for only once."""
        model = self.model(**varied)
        key = msgspec.json.encode([request, model])
        if key not in self._outcomes:
            self._outcomes[key] = await self.send_anew(request, model)
        return self._outcomes[key]

    async def send_anew(self, request: dict[str, Any], model: Model) -> Outcome:
        gateway, target = self._gateway, self._target
        target.provider.models[target.model_id] = model
        # Without a cache, as that knows a model by name only.
        config = msgspec.structs.replace(gateway.config, compatibility="adapt")
        gateway.translator = Translator(config, PrefixCache(0), gateway.memory.signature_origins)
        record, error, response = gateway.recorder.begin("probe"), None, {}
        self._tap.body = b""
        body = msgspec.json.encode({"model": target.name, "store": False, **request})
        try:
            response = msgspec.json.decode(await Turn(gateway, SDK, record, _unstreamed).run(body) or b"{}")
        except GatewayError as raised:
            error = raised
        self.calls += len(record.attempts)
        last = record.attempts[-1] if record.attempts else None
        return Outcome(
            error=error,
            output=response.get("output", []),
            cut=response.get("status") == "incomplete",
            usage=last.usage if last else None,
            finish_reason=last.finish_reason if last else None,
            chunks=self._tap.chunks(),
            repairs=[d.reason for d in record.decisions if d.action == "repaired" and d.subject in _ANSWER],
        )

    async def first_accepted(self, request: dict[str, Any], variations: list[Fields]) -> Fields | None:
        for varied in variations:
            if not (await self.send(request, **varied)).error:
                return varied
        return None

    def disagreement(self, subject: str, message: str, mend: Fields | None) -> Finding:
        """Reports it, and learns the fields that mend it."""
        if mend is None:
            return problem(subject, message, "No override that was tried helps. Use another model, or see the trace.")
        self.overrides |= {name: value for name, value in mend.items() if value != self._described[name]}
        return problem(subject, message, f"Override {', '.join(mend)}, as below.")


async def _unstreamed(events: list[ResponseEvent]) -> None:
    """A request without `stream` has no events for its client."""
