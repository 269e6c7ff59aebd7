"""Converts a Chat Completions request to the Responses request that means the same."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from godex_py.protocol.body_parser import ParsedBody
from godex_py.protocol.decisions import Decisions, rejection
from godex_py.protocol.errors import refusal
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.json_text import JSON_ERRORS, NULL, decode_elements, decode_members, json_error
from godex_py.protocol.request import Request, as_request
from godex_py.server.fronts.chat.messages import MessageReader
from godex_py.server.fronts.chat.tools import (
    ChatToolChoice,
    NamedTool,
    convert_function,
    convert_tool,
    convert_tool_choice,
)

_Count = Annotated[int, Meta(ge=1)] | None


class _JsonSchema(Struct, omit_defaults=True):
    name: str | None = None
    description: str | None = None
    schema: Raw = NULL
    strict: bool | None = None


class _ResponseFormat(Struct):
    type: str
    json_schema: _JsonSchema | None = None


class _StreamOptions(Struct):
    include_usage: bool | None = None


class _SearchOptions(Struct):
    search_context_size: str | None = None
    user_location: dict[str, Any] | None = None


class Options(Struct):
    """The Chat parameters that have another form in the Responses API, or none. All others are passed on unchanged."""

    n: _Count = None
    modalities: list[str] | None = None
    audio: Raw = NULL
    store: bool | None = None
    stream_options: _StreamOptions | None = None
    max_tokens: _Count = None
    max_completion_tokens: _Count = None
    stop: str | list[str] | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None
    response_format: _ResponseFormat | None = None
    tools: list[Raw] | None = None
    tool_choice: str | ChatToolChoice | None = None
    functions: list[Raw] | None = None
    function_call: str | NamedTool | None = None
    web_search_options: _SearchOptions | None = None

    @property
    def wants_legacy_calls(self) -> bool:
        """Whether the client uses `functions`, the form from before `tools`."""
        return bool(self.functions) and not self.tools


class ChatRequest(Struct):
    """A Chat Completions request. Only its options are decoded."""

    options: Options
    fields: dict[str, Raw]  # all but the messages
    messages: ItemList


# Many clients send these defaults with every request. They ask for nothing, so leaving them out is no decision.
_DEFAULTS: dict[str, tuple[Any, ...]] = {
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "service_tier": ("auto", "default"),
}
# The pipeline would act on these, though they mean nothing in a Chat request.
_RESPONSES_ONLY = ("type", "generate", "input", "instructions", "text", "previous_response_id")

_decode_options = msgspec.json.Decoder(Options, strict=False).decode
_decode_any = msgspec.json.Decoder(float_hook=float).decode


def check_messages(body: ParsedBody) -> ParsedBody:
    """Return the body, unless it has no list of messages."""
    if "messages" not in body.fields:
        hint = " A request with input belongs at /v1/responses." if "input" in body.fields else ""
        raise refusal("request", "missing_parameter", f"The request needs messages.{hint}", param="messages")
    try:
        decode_elements(body.fields["messages"])
    except JSON_ERRORS as error:
        raise json_error(error, "messages") from None
    return body


def read_chat_request(body: ParsedBody) -> ChatRequest:
    fields = {name: value for name, value in body.fields.items() if name != "messages"}
    try:
        return ChatRequest(_decode_options(msgspec.json.encode(fields)), fields, body.items)
    except JSON_ERRORS as error:
        raise json_error(error) from None


def to_responses_request(request: ChatRequest, reader: MessageReader, decisions: Decisions) -> Request:
    options = request.options
    _refuse_unsupported(options)
    if options.store:
        decisions.dropped("store", "the gateway stores no Chat completions")
    try:
        unchanged = _unchanged_fields(request.fields, decisions)
        items = reader.items(request.messages, decisions)
        converted = _output_fields(options, decisions) | _tool_fields(options, decisions)
    except JSON_ERRORS as error:
        raise json_error(error) from None
    converted = {name: value for name, value in converted.items() if value not in (None, [], {})}
    fields = decode_members(msgspec.json.encode({**unchanged, **converted, "store": False, "input": []}))
    return as_request(ParsedBody(fields, items))


def _refuse_unsupported(options: Options) -> None:
    if options.n not in (None, 1):
        reason = "n must be 1: the gateway returns one choice. Send a separate request for each choice."
        raise rejection("n", "unsupported_parameter", reason)
    if set(options.modalities or ()) - {"text"}:
        raise rejection("modalities", "unsupported_parameter", 'modalities must be ["text"]: replies are text only.')
    if options.audio != NULL:
        raise rejection("audio", "unsupported_parameter", "audio is not supported: replies are text. Leave it out.")


def _unchanged_fields(fields: dict[str, Raw], decisions: Decisions) -> dict[str, Raw]:
    """The fields that need no conversion. The pipeline knows some by the same name, and records the rest as dropped."""
    unchanged = {}
    for name, value in fields.items():
        if value == NULL or name in Options.__struct_fields__:
            continue
        if name in _RESPONSES_ONLY:
            decisions.dropped(name, "Chat Completions has no such parameter")
        elif name not in _DEFAULTS or _decode_any(value) not in _DEFAULTS[name]:
            unchanged[name] = value
    return unchanged


def _output_fields(options: Options, decisions: Decisions) -> dict[str, Any]:
    """The Responses fields for the reply's length, effort, format and stop sequences."""
    limit = options.max_completion_tokens or options.max_tokens
    if options.max_tokens not in (None, limit):
        decisions.dropped("max_tokens", "max_completion_tokens is also given, and takes precedence")
    text: dict[str, Any] = {}
    if options.verbosity:
        text["verbosity"] = options.verbosity
    if options.response_format:
        text["format"] = _text_format(options.response_format)
    stops = [options.stop] if isinstance(options.stop, str) else options.stop or []
    return {
        "max_output_tokens": limit,
        "reasoning": {"effort": options.reasoning_effort} if options.reasoning_effort else None,
        "text": text,
        "stop": [stop for stop in stops if stop],
    }


def _text_format(response_format: _ResponseFormat) -> dict[str, Any]:
    if response_format.type != "json_schema" or response_format.json_schema is None:
        return {"type": response_format.type}
    nested = msgspec.structs.asdict(response_format.json_schema)
    flat = {name: value for name, value in nested.items() if value is not None}
    return {"type": "json_schema", "name": "response"} | flat


def _tool_fields(options: Options, decisions: Decisions) -> dict[str, Any]:
    tools = [convert_tool(tool) for tool in options.tools or ()]
    tools += [convert_function(function) for function in options.functions or ()]
    if options.web_search_options:
        tools.append(_web_search_tool(options.web_search_options))
    if options.tool_choice and options.function_call:
        decisions.dropped("function_call", "tool_choice is also given, and takes precedence")
    return {
        "tools": tools,
        "tool_choice": convert_tool_choice(options.tool_choice or options.function_call),
        "parallel_tool_calls": False if options.wants_legacy_calls else None,  # `function_call` holds only one call
    }


def _web_search_tool(options: _SearchOptions) -> dict[str, Any]:
    tool: dict[str, Any] = {"type": "web_search"}
    if options.search_context_size:
        tool["search_context_size"] = options.search_context_size
    location = options.user_location.get("approximate") if options.user_location else None
    if isinstance(location, dict):
        tool["user_location"] = {**location, "type": "approximate"}
    return tool
