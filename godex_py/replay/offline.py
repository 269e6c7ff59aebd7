"""Runs a recorded request again: offline against its recorded replies, or live against another model."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import anyio.lowlevel
import httpx
from msgspec.structs import replace

from godex_py.config import Config
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.events import ResponseEvent
from godex_py.protocol.json_text import is_json_object
from godex_py.providers.registry.target import Target
from godex_py.responses.gateway import Gateway, build_gateway
from godex_py.responses.state.target_health import TargetHealth
from godex_py.responses.turn import Turn
from godex_py.session.memory import MemoryStore
from godex_py.session.store import Link, Snapshot
from godex_py.trace.export.format import RecordedCall, TraceExport
from godex_py.trace.record import ThreadKey, TraceRecord
from godex_py.util.validation import validate

_LINK_ERRORS = {"connection_failed": httpx.ReadError, "upstream_stalled": httpx.ReadTimeout}
_CIPHERTEXT = re.compile(r'"encrypted_content": "([^"\\]+)"')


class _RecordedProviders(httpx.AsyncBaseTransport):
    def __init__(self, calls: list[RecordedCall]) -> None:
        self._calls = iter(calls)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if (call := next(self._calls, None)) is None:
            raise httpx.ConnectError("the recording has no reply to this call")
        if call.http_status is None:
            raise _LINK_ERRORS.get(call.error_code or "", httpx.ConnectError)("as recorded")
        headers = {} if call.retry_after is None else {"retry-after": f"{call.retry_after:f}"}
        return httpx.Response(call.http_status, headers=headers, content=self._reads(call))

    async def _reads(self, call: RecordedCall) -> AsyncIterator[bytes]:
        was_cut = call.error_code in (*_LINK_ERRORS, "stream_cut")
        for number, event in enumerate(call.events, 1):
            is_partial = was_cut and number == len(call.events) and not is_json_object(event) and event != "[DONE]"
            frame = "data: " + event.replace("\n", "\ndata: ") + ("" if is_partial else "\n\n")
            yield (frame if call.is_stream else event).encode()
        if call.error_code in _LINK_ERRORS:
            raise _LINK_ERRORS[call.error_code]("as recorded")


class _RecordedStandings(TargetHealth):
    def __init__(self, calls: list[RecordedCall]) -> None:
        super().__init__(0)
        self._tried = [call.target for call in calls]

    def order(self, chain: list[Target], thread: ThreadKey | None) -> list[Target]:
        return sorted(chain, key=lambda target: [*self._tried, target.name].index(target.name))


class _RestoredAlready(MemoryStore):
    """The recorded request holds its whole history, so its parent has nothing to add."""

    async def ancestry(self, owner: str, response_id: str, limit: int) -> dict[str, Link]:
        return {response_id: Link(None, "completed", b"[]", b"[]")}

    async def save(self, snapshot: Snapshot) -> bool:
        return True


async def replay(recording: TraceExport, client: ClientProfile) -> TraceExport:
    """Through today's code, under the settings of the time. Nothing is sent or written."""
    gateway = build_gateway(validate(recording.settings, Config, "settings"), Path(), environ={})
    gateway.transports = dict.fromkeys(gateway.hosts(), _RecordedProviders(recording.calls))
    gateway.health = _RecordedStandings(recording.calls)
    gateway.pause = lambda seconds: anyio.lowlevel.checkpoint()
    _restore_issuers(gateway, recording)
    lacked_its_history = any(error["stage"] == "session" for error in recording.outcome.errors)
    gateway.sessions = MemoryStore(float("inf")) if lacked_its_history else _RestoredAlready(0)
    if client.asks_for_summary:  # it may have asked by a header, and those are not traced
        is_summary = any(call.purpose == "summary" for call in recording.calls)
        client = replace(client, asks_for_summary=lambda request: is_summary)
    record = TraceRecord(client.name, lambda size: True)
    record.id, record.started_at = recording.id, datetime.fromisoformat(recording.started_at)
    body = recording.request if isinstance(recording.request, str) else json.dumps(recording.request)
    with closing(gateway.schemas), suppress(GatewayError):
        front = "http" if recording.front == "chat" else recording.front
        await Turn(gateway, client, record, _discard).run(body.encode(), front)
    return recording.rerun_as(record)


def _restore_issuers(gateway: Gateway, recording: TraceExport) -> None:
    """Native ciphertext that did not go upstream was known at the time to be another model's."""
    asked = _CIPHERTEXT.findall(json.dumps(recording.request))
    for call in recording.calls[:1]:
        sent = {*_CIPHERTEXT.findall(json.dumps(call.body))}
        gateway.memory.signature_origins.refused(
            "", f"responses/{call.target}", [each for each in asked if each not in sent]
        )


async def ask_again(
    gateway: Gateway, request: Mapping[str, Any], client: ClientProfile, model: str
) -> tuple[TraceRecord, dict[str, Any]]:
    """Live, and traced. Calls in the answer are only shown, and a web search is not offered, as it would run."""
    kept = {name: value for name, value in request.items() if name not in ("previous_response_id", "type", "generate")}
    if isinstance(tools := kept.get("tools"), list):
        kept["tools"] = [t for t in tools if not (isinstance(t, dict) and str(t.get("type")).startswith("web_search"))]
    body = json.dumps(kept | {"model": model, "stream": False, "store": False}).encode()
    async with gateway.running():
        record = gateway.recorder.begin(client.name)
        record.thread = f"replay-{record.id_suffix}"
        try:
            return record, json.loads(bytes(await Turn(gateway, client, record, _discard).run(body) or b"{}"))
        except GatewayError:
            return record, {}


async def _discard(events: list[ResponseEvent]) -> None:
    pass
