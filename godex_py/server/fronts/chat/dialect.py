"""Chat Completions as a way of spelling a turn: who asks, and how a fault is put to them."""

from typing import Any

from msgspec import Raw
from msgspec.structs import replace
from starlette.datastructures import Headers

from godex_py.protocol.client import SDK, ClientProfile, http_error
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.request import Request
from godex_py.responses.gateway import Gateway
from godex_py.server.endpoints.http_turn import Dialect
from godex_py.server.fronts.chat.chunks import ChunkWriter
from godex_py.server.fronts.chat.completion import Manner, completion
from godex_py.server.fronts.chat.messages import MessageReader
from godex_py.server.fronts.chat.recall import ReplyMemory
from godex_py.server.fronts.chat.request import read_request, responses_request
from godex_py.trace.record import TraceRecord

# Chat clients know an overflow only as an HTTP 400, so no fault is moved into the stream.
_CLIENT = replace(
    SDK, error_mappings={kind: replace(wording, in_stream=False) for kind, wording in SDK.error_mappings.items()}
)
_RENAMED = {
    "text.format": "response_format",
    "text.verbosity": "verbosity",
    "reasoning.effort": "reasoning_effort",
    "max_output_tokens": "max_completion_tokens",
    "input": "messages",
}
_LEGACY_NAMES = {"tools": "functions", "tool_choice": "function_call"}


class ChatDialect(Dialect):
    last_frame = b""  # `[DONE]` comes with the finish reason, so that a failed stream has none

    def __init__(self, record: TraceRecord, gateway: Gateway) -> None:
        super().__init__(record, gateway)
        self._manner = Manner(record, ReplyMemory(gateway.memory.chat_layouts, record.owner))
        self.frames = ChunkWriter(self._manner, self._stream_error).frames

    @staticmethod
    def client(headers: Headers) -> ClientProfile:
        return _CLIENT

    def request(self, body: bytes) -> Request:
        limits, caches = self._gateway.config.server, self._gateway.caches
        request = read_request(body, self._record, limits, caches.chat_body_prefixes)
        options, manner = request.options, self._manner
        manner.legacy_calls = options.wants_legacy_calls
        manner.json_only = bool(options.response_format and options.response_format.type != "text")
        manner.include_usage = bool(options.stream_options and options.stream_options.include_usage)
        reader = MessageReader(caches.chat_transcripts, manner.memory, limits.max_depth)
        translated = responses_request(request, self._record, reader)
        manner.conversation = reader.conversation
        return translated

    def reply(self, response: Raw) -> Any:
        return completion(response, self._manner)

    def error(self, error: GatewayError) -> GatewayError:
        param = "input" if error.kind is ErrorKind.OVERFLOW else error.param or ""
        for ours, theirs in (_RENAMED | _LEGACY_NAMES if self._manner.legacy_calls else _RENAMED).items():
            if param == ours or param.startswith((f"{ours}.", f"{ours}[")):
                error.param = theirs
                if not ours.isalpha():  # a plain word may mean something else in a sentence
                    error.message = error.message.replace(ours, theirs)
        return error

    def _stream_error(self) -> dict[str, Any]:
        """From the fault itself: the event of a failed response has no type or param, and a coarser code."""
        return http_error(self.error(self._record.errors[-1]), _CLIENT, self._record.id).body
