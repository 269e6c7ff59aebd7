"""A request to the Responses API, as the rest of the gateway sees it.

Its small fields are decoded into `Parameters`. The large parts that every turn repeats (the items, the instructions
and the tools) stay undecoded JSON, since most of them were seen before and their translation is cached.
"""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from godex_py.protocol.body_parser import BodyParser, ParsedBody
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.json_text import JSON_ERRORS, NULL, json_error
from godex_py.util.cache import BoundedCache

# The length is limited because each token of a reply is compared with the prefixes of each stop sequence.
_StopSequence = Annotated[str, Meta(max_length=1000)]


class ReasoningOptions(Struct):
    """The request's `reasoning` field: how hard the model should think, and which summary of that to show."""

    effort: str | None = None
    summary: str | None = None


class Format(Struct):
    """The request's `text.format` field: plain text, any JSON object, or JSON that matches a schema."""

    type: str
    name: str | None = None
    description: str | None = None
    schema: dict[str, Any] | None = None
    strict: bool | None = None


class TextOptions(Struct):
    """The request's `text` field: the form and length of the answer."""

    format: Format | None = None
    verbosity: str | None = None


class ToolChoice(Struct, omit_defaults=True):
    """The object form of `tool_choice`: one tool that must be called, or a list of allowed tools."""

    type: str
    name: str | None = None
    namespace: str | None = None
    mode: str | None = None  # for the type `allowed_tools`: `auto` or `required`
    tools: list["ToolChoice"] | None = None  # for the type `allowed_tools`


class Parameters(Struct, frozen=True):
    """The small fields of a request, decoded. They are always derived from `Request.fields`, so the two agree."""

    type: str | None = None  # over WebSocket, the type of the frame
    generate: bool | None = None  # false asks for a warm-up, whose input is only remembered
    model: str | None = None
    input: str | list[Raw] | None = None  # a list is always empty here; its elements are `Request.items`
    tool_choice: str | ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    reasoning: ReasoningOptions | None = None
    text: TextOptions | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_output_tokens: Annotated[int, Meta(ge=1)] | None = None
    max_tool_calls: Annotated[int, Meta(ge=1)] | None = None
    # The Responses API has no `stop`. The gateway adds it for the Chat front.
    stop: _StopSequence | Annotated[list[_StopSequence], Meta(max_length=64)] | None = None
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
        """The stop sequences as a list, without empty ones."""
        if not self.stop:
            return []
        if isinstance(self.stop, str):
            return [self.stop]
        return [sequence for sequence in self.stop if sequence]

    @property
    def text_format(self) -> Format | None:
        """The JSON format that the answer must have, or None for plain text."""
        if self.text and self.text.format and self.text.format.type != "text":
            return self.text.format
        return None


class Request(ParsedBody):
    """A Responses request. It is never changed in place: the `with_` methods return a new one.

    `fields` has every top-level field as the client sent it, known or not. `items` is the `input`; an input that
    was a plain string has become one user message.
    """

    parameters: Parameters

    @property
    def instructions(self) -> Raw:
        """The undecoded `instructions` field, or JSON null."""
        return self.fields.get("instructions", NULL)

    @property
    def tools(self) -> Raw:
        """The undecoded `tools` field, or JSON null."""
        return self.fields.get("tools", NULL)

    def with_fields(self, **changes: Any) -> "Request":
        """The request as if the client had sent these values. None removes a field."""
        fields = self.fields.copy()
        for name, value in changes.items():
            if value is None:
                fields.pop(name, None)
            else:
                fields[name] = Raw(msgspec.json.encode(value))
        return Request(fields, self.items, _decode_parameters(fields))

    def with_items(self, items: ItemList) -> "Request":
        return Request(self.fields, items, self.parameters)

    def without_forced_call(self) -> "Request":
        """The request with a `tool_choice` that no longer forces a call, for going on after the model has made one."""
        choice = self.parameters.tool_choice
        if isinstance(choice, ToolChoice) and choice.type == "allowed_tools":
            members = decode_field(self, "tool_choice", dict[str, Raw])
            return self.with_fields(tool_choice=members | {"mode": "auto"})
        return self.with_fields(tool_choice=None)

    def fields_by_path(self) -> dict[str, Raw]:
        """The fields that are not null, by path. `reasoning` and `text` are flattened, as in `reasoning.effort`."""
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
        """The body as a dict of undecoded values. An `input` that came as a list is the list of the items."""
        if isinstance(self.parameters.input, list):
            return self.restored_document()
        return self.fields

    def restored_document(self) -> dict[str, Any]:
        """The body with the items as its `input`, as if the client had sent all that was restored from the session."""
        return {**self.fields, "input": self.items}


KNOWN_FIELDS = (*Parameters.__struct_fields__, "instructions", "tools")
REQUEST_PARSER = BodyParser("input", (*KNOWN_FIELDS, "client_metadata", "service_tier", "stream_options", "truncation"))
_PARAMETERS_DECODER = msgspec.json.Decoder(
    Parameters, strict=False
)  # not strict, so that 1000.0 and "1000" both mean 1000


def decode_request(body: bytes, decisions: Decisions) -> Request:
    """Parse a request body without a cache of prefixes. Raise `GatewayError` if it is not valid."""
    return as_request(REQUEST_PARSER.parse(body, decisions, BoundedCache(0), ""))


def as_request(document: ParsedBody) -> Request:
    """Make a request of a parsed body by decoding its parameters. Raise `GatewayError` if one is not valid."""
    fields = document.fields
    parameters = _decode_parameters(fields)
    if isinstance(parameters.input, str):
        message = {"type": "message", "role": "user", "content": parameters.input}
        return Request(fields, ItemList([Raw(msgspec.json.encode(message))]), parameters)
    return Request(fields, document.items, parameters)


def _decode_parameters(fields: dict[str, Raw]) -> Parameters:
    small_fields = fields | {"instructions": None, "tools": None}
    try:
        return _PARAMETERS_DECODER.decode(msgspec.json.encode(small_fields))
    except JSON_ERRORS as error:
        raise json_error(error) from None


def decode_field(request: Request, name: str, kind: Any) -> Any:
    """Decode a top-level field as the type `kind`, or raise `GatewayError`. A missing or null field gives None."""
    try:
        return msgspec.json.decode(request.fields.get(name, NULL), type=kind | None)
    except JSON_ERRORS as error:
        raise json_error(error, name) from None
