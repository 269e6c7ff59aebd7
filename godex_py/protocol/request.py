"""A Responses request. The parts that every turn repeats stay undecoded, since most were seen before."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from godex_py.protocol.body_parser import BodyParser, ParsedBody
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.json_text import JSON_ERRORS, NULL, json_error
from godex_py.util.cache import BoundedCache

_Stop = Annotated[str, Meta(max_length=1000)]  # each token of a reply is compared with its starts


class ReasoningOptions(Struct):
    effort: str | None = None
    summary: str | None = None


class Format(Struct):
    type: str
    name: str | None = None
    description: str | None = None
    schema: dict[str, Any] | None = None
    strict: bool | None = None


class TextOptions(Struct):
    format: Format | None = None
    verbosity: str | None = None


class ToolChoice(Struct, omit_defaults=True):
    type: str
    name: str | None = None
    namespace: str | None = None
    mode: str | None = None
    tools: list["ToolChoice"] | None = None


class Parameters(Struct, frozen=True):
    """The small fields of a request, decoded. They are only ever read from `Request.fields`, so the two agree."""

    type: str | None = None  # of a WebSocket frame
    generate: bool | None = None
    model: str | None = None
    input: str | list[Raw] | None = None  # a list is empty here; see `Request.items`
    tool_choice: str | ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    reasoning: ReasoningOptions | None = None
    text: TextOptions | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_output_tokens: Annotated[int, Meta(ge=1)] | None = None
    max_tool_calls: Annotated[int, Meta(ge=1)] | None = None
    stop: _Stop | Annotated[list[_Stop], Meta(max_length=64)] | None = None  # ours, for the Chat front
    stream: bool | None = None
    store: bool | None = None
    background: bool | None = None
    previous_response_id: str | None = None
    include: list[str] | None = None
    metadata: dict[str, Any] | None = None
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None
    user: str | None = None

    @property
    def stops(self) -> list[str]:
        return [*filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or ())]

    @property
    def text_format(self) -> Format | None:
        """None for plain text."""
        return self.text.format if self.text and self.text.format and self.text.format.type != "text" else None


class Request(ParsedBody):
    """Its fields are all there as they came, known or not. Its items are `input`, whichever form that had."""

    parameters: Parameters

    @property
    def instructions(self) -> Raw:
        return self.fields.get("instructions", NULL)

    @property
    def tools(self) -> Raw:
        return self.fields.get("tools", NULL)

    def with_fields(self, **changes: Any) -> "Request":
        """The request as if the client had sent these values. None takes a field out."""
        fields = self.fields.copy()
        for name, value in changes.items():
            if value is None:
                fields.pop(name, None)
            else:
                fields[name] = Raw(msgspec.json.encode(value))
        return Request(fields, self.items, _parameters(fields))

    def with_items(self, items: ItemList) -> "Request":
        return Request(self.fields, items, self.parameters)

    def after_a_call(self) -> "Request":
        """The request for going on once the model has made a call, which meets a demand for one."""
        choice = self.parameters.tool_choice
        if isinstance(choice, ToolChoice) and choice.type == "allowed_tools":
            return self.with_fields(tool_choice=decode_field(self, "tool_choice", dict[str, Raw]) | {"mode": "auto"})
        return self.with_fields(tool_choice=None)

    def given(self) -> dict[str, Raw]:
        """The fields that have a value, by their paths, looking inside the two option groups."""
        values: dict[str, Raw] = {}
        for name, value in self.fields.items():
            if value == NULL:
                continue
            if name in ("reasoning", "text"):
                options = decode_field(self, name, dict[str, Raw])
                values |= {f"{name}.{inner}": option for inner, option in options.items() if option != NULL}
            else:
                values[name] = value
        return values

    def document(self) -> dict[str, Any]:
        """The body again, with its items kept apart."""
        return {**self.fields, "input": self.items} if isinstance(self.parameters.input, list) else self.fields

    def restored_document(self) -> dict[str, Any]:
        """The body as if the client had sent everything that was filled in for it."""
        return {**self.fields, "input": self.items}


KNOWN_FIELDS = (*Parameters.__struct_fields__, "instructions", "tools")
REQUEST_PARSER = BodyParser("input", (*KNOWN_FIELDS, "client_metadata", "service_tier", "stream_options", "truncation"))
_PARAMETERS = msgspec.json.Decoder(Parameters, strict=False)  # 1000.0 and "1000" have one reading


def decode_request(body: bytes, decisions: Decisions) -> Request:
    """Read a body afresh, without a cache."""
    return as_request(REQUEST_PARSER.parse(body, decisions, BoundedCache(0), ""))


def as_request(document: ParsedBody) -> Request:
    fields = document.fields
    parameters = _parameters(fields)
    if isinstance(parameters.input, str):
        message = {"type": "message", "role": "user", "content": parameters.input}
        return Request(fields, ItemList([Raw(msgspec.json.encode(message))]), parameters)
    return Request(fields, document.items, parameters)


def _parameters(fields: dict[str, Raw]) -> Parameters:
    try:
        return _PARAMETERS.decode(msgspec.json.encode(fields | {"instructions": None, "tools": None}))
    except JSON_ERRORS as error:
        raise json_error(error) from None


def decode_field(request: Request, name: str, kind: Any) -> Any:
    try:
        return msgspec.json.decode(request.fields.get(name, NULL), type=kind | None)
    except JSON_ERRORS as error:
        raise json_error(error, name) from None
