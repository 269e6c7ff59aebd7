"""Input items. Any JSON value decodes to one of these, so that no item can end a thread."""

import re
from typing import Any, get_args

import msgspec
from msgspec import Raw, Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.json_text import JSON_ERRORS, json_error, to_json
from godex_py.protocol.limits import check_depth


class Part(Struct, forbid_unknown_fields=True, gc=False):
    """One part of an item's content, such as a text, an image or a file."""

    type: str
    text: str | None = None
    refusal: str | None = None
    encrypted_content: str | None = None
    image_url: str | None = None
    video_url: str | None = None
    detail: str | None = None
    file_id: str | None = None
    file_data: str | None = None
    file_url: str | None = None
    filename: str | None = None
    annotations: Any = None
    logprobs: Any = None


Content = str | list[Part] | None


class _Item(Struct, tag_field="type", forbid_unknown_fields=True, gc=False):
    id: str | None = None
    status: str | None = None


class Message(_Item, tag="message"):
    role: str = "user"
    content: Content = None
    phase: str | None = None


class AgentMessage(_Item, tag="agent_message"):
    author: str | None = None
    recipient: str | None = None
    content: Content = None


class Reasoning(_Item, tag="reasoning"):
    summary: Content = None
    content: Content = None
    encrypted_content: str | None = None


class Call(_Item):
    call_id: str | None = None


class NamedCall(Call):
    name: str | None = None
    namespace: str | None = None


class FunctionCall(NamedCall, tag="function_call"):
    arguments: str | None = None


class CustomToolCall(NamedCall, tag="custom_tool_call"):
    input: str | None = None


class ToolSearchCall(Call, tag="tool_search_call"):
    execution: str | None = None
    arguments: Any = None


class ShellCall(Call, tag="shell_call"):
    action: Any = None


class LocalShellCall(Call, tag="local_shell_call"):
    action: Any = None


class ApplyPatchCall(Call, tag="apply_patch_call"):
    operation: Any = None


class Output(_Item):
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    output: Content = None


class FunctionCallOutput(Output, tag="function_call_output"):
    pass


class CustomToolCallOutput(Output, tag="custom_tool_call_output"):
    pass


class LocalShellCallOutput(Output, tag="local_shell_call_output"):
    pass


class ApplyPatchCallOutput(Output, tag="apply_patch_call_output"):
    pass


class ShellCallOutput(Output, tag="shell_call_output"):
    output: Any = None
    max_output_length: int | None = None


class ToolSearchOutput(Output, tag="tool_search_output"):
    execution: str | None = None
    tools: list[Any] | None = None


class AdditionalTools(_Item, tag="additional_tools"):
    role: str | None = None
    tools: list[Any] | None = None


class Compaction(_Item, tag="compaction"):
    encrypted_content: str | None = None


class CompactionTrigger(_Item, tag="compaction_trigger"):
    pass


class ItemReference(_Item, tag="item_reference"):
    pass


class WebSearchCall(_Item, tag="web_search_call"):
    action: Any = None


class Unknown(Struct):
    type: str
    content: Content = None  # whatever in it can be read


_Known = (
    Message
    | AgentMessage
    | Reasoning
    | FunctionCall
    | CustomToolCall
    | ToolSearchCall
    | ShellCall
    | LocalShellCall
    | ApplyPatchCall
    | FunctionCallOutput
    | CustomToolCallOutput
    | LocalShellCallOutput
    | ApplyPatchCallOutput
    | ShellCallOutput
    | ToolSearchOutput
    | AdditionalTools
    | Compaction
    | CompactionTrigger
    | ItemReference
    | WebSearchCall
)
Item = _Known | Unknown

_SHALLOW = {Message, Reasoning, FunctionCall, FunctionCallOutput, CustomToolCall, CustomToolCallOutput}
_KNOWN = msgspec.json.Decoder(_Known)
_ANY = msgspec.json.Decoder(float_hook=float)  # the hook lets through numbers that are out of range
_PART_TYPE = re.compile("text|image|video|audio|file|refusal|encrypted")  # anything else is data to show as JSON
_CLASSES = {cls.__struct_config__.tag: cls for cls in get_args(_Known)}
_FIELD_TYPES = {tag: {f.name: f.type for f in msgspec.structs.fields(cls)} for tag, cls in _CLASSES.items()}


def decode_item(raw: Raw, decisions: Decisions, levels: int) -> Item:
    try:
        try:
            item: Item = _KNOWN.decode(raw)
        except msgspec.ValidationError:
            check_depth(raw, levels, "input")
            return _from_loose(_ANY.decode(raw), decisions)
        if type(item) not in _SHALLOW:
            check_depth(raw, levels, "input")
    except JSON_ERRORS as error:
        raise json_error(error, "input") from None
    return item


def part_texts(content: Any, field: str = "text") -> list[str]:
    """The texts in an item's content or summary: a string, or a list of parts as JSON objects or `Part`s."""
    if isinstance(content, str):
        return [content]
    if not isinstance(content, list):
        return []
    texts = []
    for part in content:
        text = part.get(field) if isinstance(part, dict) else getattr(part, field, None)
        if isinstance(text, str):
            texts.append(text)
    return texts


def reasoning_text(content: Any) -> str:
    """The text of a reasoning item's summary or content, exactly as a signature covers it."""
    return "\n\n".join(filter(None, part_texts(content)))


def item_type(value: dict[str, Any]) -> str:
    """Messages and references may leave their type out."""
    return str(value.get("type") or ("item_reference" if value.keys() - {"type"} == {"id"} else "message"))


class ItemHeader(Struct):
    """What an item is, read without decoding its content."""

    id: str | None = None
    type: str | None = None
    role: str | None = None
    call_id: str | None = None


_LABEL = msgspec.json.Decoder(ItemHeader)


def item_header(item: Raw) -> ItemHeader:
    try:
        return _LABEL.decode(item)
    except JSON_ERRORS:
        return ItemHeader()


def as_object(item: Raw) -> dict[str, Any]:
    value = _ANY.decode(bytes(item).decode(errors="replace"))
    return value if isinstance(value, dict) else {"role": "user", "content": value}


def as_resource(item_id: str, raw: Raw) -> dict[str, Any]:
    """Requests may use short forms. A listed item has an id, a type, a status and its content in parts."""
    given = as_object(raw)
    item = given | {"id": item_id, "type": item_type(given), "status": given.get("status") or "completed"}
    if item["type"] == "message" and isinstance(text := item.get("content"), str):
        is_output = item.get("role") == "assistant"
        item["content"] = [
            {"text": text} | ({"type": "output_text", "annotations": []} if is_output else {"type": "input_text"})
        ]
    return item


def _from_loose(value: Any, decisions: Decisions) -> Item:
    if isinstance(value, str):
        return Message(content=value)
    if not isinstance(value, dict):
        return Unknown("non_object")
    tag = item_type(value)
    if tag not in _CLASSES:
        content = value.get("content") or value.get("text")
        return Unknown(tag, _content(content) if content else None)
    fields = {}
    for name, given in value.items():
        kind = _FIELD_TYPES[tag].get(name)
        if name == "type" or given is None:
            continue
        if kind is None:
            decisions.dropped(f"input.{name}", "providers have no such field on a message")
            continue
        try:
            fields[name] = msgspec.convert(given, kind)
        except msgspec.ValidationError:
            decisions.repaired(f"input.{tag}.{name}", "the value had an unexpected shape")
            if kind == Content:
                fields[name] = _content(given)
            elif kind in (str, str | None):
                fields[name] = to_json(given)
    item: Item = _CLASSES[tag](**fields)
    return item


def _content(value: Any) -> list[Part]:
    return [_part(each) for each in (value if isinstance(value, list) else [value])]


def _part(value: Any) -> Part:
    if isinstance(value, dict) and value.keys() == {"text"}:
        value = value["text"]
    if not (isinstance(value, dict) and _PART_TYPE.search(str(value.get("type")))):
        return Part("input_text", text=value if isinstance(value, str) else to_json(value))
    fields = dict(value)
    for name in ("image_url", "video_url"):
        if isinstance(nested := fields.get(name), dict):  # the Chat Completions form
            fields |= {name: nested.get("url"), "detail": nested.get("detail")}
    if not isinstance(fields.get("text"), str | None):
        fields["text"] = to_json(fields["text"])
    texts = {name: fields[name] for name in Part.__struct_fields__ if isinstance(fields.get(name), str)}
    return Part(**texts | {"type": str(value["type"])})
