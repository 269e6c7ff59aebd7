"""`ChatFront`, which lets Chat Completions clients use the pipeline."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from godex_py.protocol.body_parser import BodyParser
from godex_py.protocol.client import SDK, ClientProfile, HttpError
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.events import ResponseEvent
from godex_py.protocol.request import Request
from godex_py.protocol.sse import encode_frame
from godex_py.responses.context import TurnContext
from godex_py.responses.turn import TurnResponse
from godex_py.server.fronts.base import Front
from godex_py.server.fronts.chat.chunks import ChunkEncoder
from godex_py.server.fronts.chat.completion import ReplyOptions, build_completion
from godex_py.server.fronts.chat.messages import MessageReader
from godex_py.server.fronts.chat.recall import ReplyMemory
from godex_py.server.fronts.chat.request import check_messages, read_chat_request, to_responses_request
from godex_py.server.fronts.decoding import accept_client_body, accept_converted_request, parse_body
from godex_py.trace.record import FrontName

_PARSER = BodyParser("messages")
# Chat clients recognise an overflow only as an HTTP 400, so no error is moved into the stream.
_CLIENT = replace(
    SDK, error_mappings={kind: replace(mapping, in_stream=False) for kind, mapping in SDK.error_mappings.items()}
)
# The pipeline's errors name Responses parameters. These are Chat's names for them.
_PARAMETER_NAMES = {
    "text.format": "response_format",
    "text.verbosity": "verbosity",
    "reasoning.effort": "reasoning_effort",
    "max_output_tokens": "max_completion_tokens",
    "input": "messages",
}
_LEGACY_PARAMETER_NAMES = _PARAMETER_NAMES | {"tools": "functions", "tool_choice": "function_call"}


class ChatFront(Front):
    """`POST /v1/chat/completions`, answered with a completion or with a stream of chunks."""

    name: FrontName = "chat"

    # `decode` sets these.
    _context: TurnContext
    _reply_options: ReplyOptions
    _chunks: ChunkEncoder

    def __init__(self, headers: Mapping[str, str], client: ClientProfile | None = None) -> None:
        super().__init__(headers, client)
        self._parameter_names = _PARAMETER_NAMES

    def recognise_client(self) -> ClientProfile:
        return _CLIENT

    def decode(self, body: bytes, context: TurnContext) -> Request:
        caches = context.gateway.caches
        parsed = parse_body(context, body, _PARSER, caches.chat_body_prefixes, check_messages)
        accept_client_body(context, parsed, {**parsed.fields, "messages": parsed.items})
        chat_request = read_chat_request(parsed)
        options = chat_request.options
        if options.wants_legacy_calls:
            self._parameter_names = _LEGACY_PARAMETER_NAMES

        memory = ReplyMemory(context.gateway.memory.chat_layouts, context.owner)
        reader = MessageReader(caches.chat_transcripts, memory, context.config.server.max_depth)
        request = to_responses_request(chat_request, reader, context.decisions)
        accept_converted_request(context, request)

        self._context = context
        self._reply_options = ReplyOptions(
            completion_id=f"chatcmpl-{context.id_suffix}",
            decisions=context.decisions,
            memory=memory,
            conversation=reader.conversation_digest,
            legacy_calls=options.wants_legacy_calls,
            json_only=bool(options.response_format and options.response_format.type != "text"),
            include_usage=bool(options.stream_options and options.stream_options.include_usage),
        )
        self._chunks = ChunkEncoder(self._reply_options)
        return request

    def encode_events(self, events: list[ResponseEvent]) -> list[bytes]:
        frames = self._chunks.encode(events)
        if events[-1].type == "response.failed" and self._context.error:
            # The event's own error has no type or param, and a coarser code. A failed stream has no `[DONE]`.
            frames.append(encode_frame(self.encode_error(self._context.error, self._context.request_id).body))
        # An empty chunk is the keep-alive, because an SSE comment does not reset every client's idle timer.
        return frames or [self._chunks.empty_chunk()]

    def encode_response(self, response: TurnResponse) -> Any:
        return build_completion(response.json, self._reply_options)

    def encode_error(self, error: GatewayError, request_id: str) -> HttpError:
        self._use_chat_parameter_name(error)
        return super().encode_error(error, request_id)

    def _use_chat_parameter_name(self, error: GatewayError) -> None:
        param = "input" if error.kind is ErrorKind.OVERFLOW else error.param or ""
        for responses_name, chat_name in self._parameter_names.items():
            if param == responses_name or param.startswith((f"{responses_name}.", f"{responses_name}[")):
                error.param = chat_name
                if not responses_name.isalpha():  # a plain word such as "input" may mean something else in a sentence
                    error.message = error.message.replace(responses_name, chat_name)
