"""Reads a Chat request, and writes the Responses request that means the same."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from godex_py.config import Server
from godex_py.protocol.body_parser import BodyParser, BodyPrefixCache, ParsedBody
from godex_py.protocol.decisions import Decisions, rejection
from godex_py.protocol.errors import GatewayError, refusal
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.json_text import JSON_ERRORS, NULL, decode_elements, decode_members, json_error
from godex_py.protocol.limits import check_breadth, check_request
from godex_py.protocol.request import Request, as_request
from godex_py.server.fronts.chat.messages import MessageReader
from godex_py.server.fronts.chat.tools import Choice, Named, declaration, function_declaration, tool_choice
from godex_py.trace.record import TraceRecord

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
    """The fields that Responses spells differently or not at all. The others pass as they are."""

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
    tool_choice: str | Choice | None = None
    functions: list[Raw] | None = None
    function_call: str | Named | None = None
    web_search_options: _SearchOptions | None = None

    @property
    def wants_legacy_calls(self) -> bool:
        return bool(self.functions) and not self.tools


class ChatRequest(Struct):
    options: Options
    fields: dict[str, Raw]  # all but the messages
    messages: ItemList


# Many clients send these with every request. At such a value they ask for nothing, so nothing is dropped.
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

_SPLITTER = BodyParser("messages")
_OPTIONS = msgspec.json.Decoder(Options, strict=False)
_ANY = msgspec.json.Decoder(float_hook=float)


def read_request(body: bytes, record: TraceRecord, limits: Server, openings: BodyPrefixCache) -> ChatRequest:
    """Check the body against the limits, and trace it as the client sent it."""
    check_breadth(body, limits.max_items)
    try:
        document = _SPLITTER.parse(body, record.decisions, openings, record.owner)
        _check_messages(document.fields)
    except GatewayError:
        record.body("client", body, len(body))
        raise
    fields = {name: value for name, value in document.fields.items() if name != "messages"}
    check_request(document, limits.max_items, limits.max_depth)
    record.body("client", {**document.fields, "messages": document.items}, len(body))
    try:
        return ChatRequest(_OPTIONS.decode(msgspec.json.encode(fields)), fields, document.items)
    except JSON_ERRORS as error:
        raise json_error(error) from None


def responses_request(request: ChatRequest, record: TraceRecord, reader: MessageReader) -> Request:
    options, decisions = request.options, record.decisions
    _refuse_the_impossible(options)
    if options.store:
        decisions.dropped("store", "the gateway stores no Chat completions")
    try:
        passed = _passed_on(request.fields, decisions)
        items = reader.items(request.messages, decisions)
        translated = _settings(options, decisions) | _tool_settings(options, decisions)
    except JSON_ERRORS as error:
        raise json_error(error) from None
    given = {name: value for name, value in translated.items() if value not in (None, [], {})}
    fields = decode_members(msgspec.json.encode({**passed, **given, "store": False, "input": []}))
    return as_request(ParsedBody(fields, items))


def _check_messages(fields: dict[str, Raw]) -> None:
    if "messages" not in fields:
        hint = " A request with input belongs at /v1/responses." if "input" in fields else ""
        raise refusal("request", "missing_parameter", f"The request needs messages.{hint}", param="messages")
    try:
        decode_elements(fields["messages"])
    except JSON_ERRORS as error:
        raise json_error(error, "messages") from None


def _refuse_the_impossible(options: Options) -> None:
    if options.n not in (None, 1):
        reason = "n must be 1: the gateway returns one choice. Send the request once for each."
        raise rejection("n", "unsupported_parameter", reason)
    if set(options.modalities or ()) - {"text"}:
        raise rejection("modalities", "unsupported_parameter", 'modalities must be ["text"]: replies are text only.')
    if options.audio != NULL:
        raise rejection("audio", "unsupported_parameter", "audio is not supported: replies are text. Leave it out.")


def _passed_on(fields: dict[str, Raw], decisions: Decisions) -> dict[str, Raw]:
    """The pipeline knows some of these by the same name, and records the rest as dropped."""
    passed = {}
    for name, value in fields.items():
        if value == NULL or name in Options.__struct_fields__:
            continue
        if name in _RESPONSES_ONLY:
            decisions.dropped(name, "Chat Completions has no such parameter")
        elif name not in _DEFAULTS or _ANY.decode(value) not in _DEFAULTS[name]:
            passed[name] = value
    return passed


def _settings(options: Options, decisions: Decisions) -> dict[str, Any]:
    limit = options.max_completion_tokens or options.max_tokens
    if options.max_tokens not in (None, limit):
        decisions.dropped("max_tokens", "max_completion_tokens is given too, and it wins")
    text: dict[str, Any] = {"verbosity": options.verbosity} if options.verbosity else {}
    if asked := options.response_format:
        text["format"] = {"type": asked.type}
        if asked.type == "json_schema" and asked.json_schema:
            described = msgspec.structs.asdict(asked.json_schema).items()
            text["format"] |= {"name": "response"} | {name: value for name, value in described if value is not None}
    stops = [options.stop] if isinstance(options.stop, str) else options.stop or []
    return {
        "max_output_tokens": limit,
        "reasoning": {"effort": options.reasoning_effort} if options.reasoning_effort else None,
        "text": text,
        "stop": [stop for stop in stops if stop],
    }


def _tool_settings(options: Options, decisions: Decisions) -> dict[str, Any]:
    tools = [*map(declaration, options.tools or ()), *map(function_declaration, options.functions or ())]
    if search := options.web_search_options:
        place = search.user_location and search.user_location.get("approximate")
        located = {"user_location": {**place, "type": "approximate"}} if isinstance(place, dict) else {}
        sized = {"search_context_size": search.search_context_size} if search.search_context_size else {}
        tools.append({"type": "web_search", **sized, **located})
    if options.tool_choice and options.function_call:
        decisions.dropped("function_call", "tool_choice is given too, and it wins")
    return {
        "tools": tools,
        "tool_choice": tool_choice(options.tool_choice or options.function_call),
        "parallel_tool_calls": False if options.wants_legacy_calls else None,  # that form has room for one call
    }
