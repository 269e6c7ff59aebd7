"""The fronts of the Responses API. That is the pipeline's own vocabulary, so they have little to convert."""

from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from godex_py.codex.profile import client_profile
from godex_py.protocol import sse
from godex_py.protocol.client import ClientProfile, HttpError
from godex_py.protocol.errors import ErrorKind, GatewayError, refusal
from godex_py.protocol.events import TERMINAL_TYPES, ResponseEvent, json_documents
from godex_py.protocol.items import as_resource
from godex_py.protocol.request import REQUEST_PARSER, Request, as_request
from godex_py.responses.context import TurnContext
from godex_py.responses.turn import TurnRequest, TurnResponse
from godex_py.server.fronts.base import Front
from godex_py.server.fronts.decoding import accept_client_body, parse_body
from godex_py.session.ids import item_ids
from godex_py.trace.record import FrontName


class ResponsesFront(Front):
    """`POST /v1/responses`, answered with JSON or with server-sent events."""

    name: FrontName = "http"  # traces store this name, which sets it apart from the WebSocket

    def recognise_client(self) -> ClientProfile:
        return client_profile(self.headers, for_one_request=True)

    def decode(self, body: bytes, context: TurnContext) -> Request:
        request = parse_body(context, body, REQUEST_PARSER, context.gateway.caches.responses_body_prefixes, as_request)
        accept_client_body(context, request, request.document())
        return request

    def encode_events(self, events: list[ResponseEvent]) -> list[bytes]:
        if events[-1].type in TERMINAL_TYPES:
            return [sse.encode_events(events), sse.DONE]
        return [sse.encode_events(events)]

    def encode_response(self, response: TurnResponse) -> Any:
        return response.json


class WebSocketFront(ResponsesFront):
    """One `response.create` frame on a WebSocket to `/v1/responses`. Each event is answered as a frame of its own."""

    name: FrontName = "websocket"

    def recognise_client(self) -> ClientProfile:
        client = client_profile(self.headers)
        # When its tries on a WebSocket run out, Codex would go through them all again over HTTP.
        return replace(client, max_failures_in_a_row=client.own_tries)

    def prepare(self, request: Request) -> TurnRequest:
        if request.parameters.type != "response.create":
            raise refusal("request", "invalid_value", "A frame's type must be response.create.", param="type")
        return TurnRequest(request, is_stream=True)

    def encode_events(self, events: list[ResponseEvent]) -> list[bytes]:
        return json_documents(events)

    def encode_error(self, error: GatewayError, request_id: str) -> HttpError:
        """Its body is an `error` event, which also carries the status and the headers."""
        if error.kind is ErrorKind.FORGOTTEN:
            error.status = 400  # as Codex and the Open Responses specification expect on a WebSocket
        reply = super().encode_error(error, request_id)
        return replace(reply, body={"type": "error", "status": reply.status, **reply.body, "headers": reply.headers})


class _CompactionResponse(Struct):
    """The fields of a response object that the compact route's reply repeats."""

    id: str
    created_at: int
    output: list[Raw]
    usage: Raw


class CompactFront(ResponsesFront):
    """`POST /v1/responses/compact`, which answers with a shorter input: the user's messages and a summary."""

    name: FrontName = "compact"

    def prepare(self, request: Request) -> TurnRequest:
        if not request.parameters.model:
            raise refusal("request", "missing_parameter", "The compact route needs a model.", param="model")
        return TurnRequest(request.with_fields(store=False, stream=False), is_stream=False, is_compaction=True)

    def encode_response(self, response: TurnResponse) -> Any:
        fields = msgspec.json.decode(response.json, type=_CompactionResponse)
        kept = response.new_history or []
        kept_ids = item_ids(kept, fields.id.removeprefix("resp_"))
        return {
            "id": fields.id,
            "object": "response.compaction",
            "created_at": fields.created_at,
            "output": [*map(as_resource, kept_ids, kept), *fields.output],
            "usage": fields.usage,
        }
