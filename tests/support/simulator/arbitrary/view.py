"""A request's body in terms that are the same on every API."""

import base64
import struct
from dataclasses import dataclass, field

from ..api import subschemas


@dataclass(frozen=True)
class Image:
    media_type: str
    encoded: str  # base64
    detail: str | None = None

    @property
    def data(self):
        return base64.b64decode(self.encoded)

    @property
    def is_png(self):
        return self.data.startswith(b"\x89PNG")

    @property
    def size(self):
        """The width and height of a PNG or a baseline JPEG."""
        if self.is_png:
            return struct.unpack_from(">II", self.data, 16)
        height, width = struct.unpack_from(">HH", self.data, self.data.index(b"\xff\xc0") + 5)
        return width, height


@dataclass(frozen=True)
class ToolCall:
    id: str | None
    name: str
    arguments: dict


@dataclass
class Message:
    """One speaker's turn. Instructions are a `system` message, and each tool result is a `tool` message."""

    role: str
    texts: list[str] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)  # its text, or its signature where it has one


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict  # empty for a tool that takes free text
    namespace: str | None = None


@dataclass(frozen=True)
class View:
    api: str
    body: dict
    history: list[dict]  # the messages, contents or items, in the API's own form
    messages: list[Message]
    tools: list[Tool]
    output_limit: int | None
    output_schema: dict | None
    effort: dict  # the fields that control thinking
    sampling: dict  # temperature and top_p, under those names

    def said_by(self, *roles):
        return [message for message in self.messages if message.role in roles]

    @property
    def roles(self):
        return [message.role for message in self.messages]

    @property
    def texts(self):
        return [text for message in self.messages for text in message.texts]

    @property
    def images(self):
        return [image for message in self.messages for image in message.images]

    @property
    def calls(self):
        return [call for message in self.messages for call in message.calls]

    @property
    def schemas(self):
        """Every tool's schema, and all those within them."""
        return [schema for tool in self.tools for schema in subschemas(tool.schema)]

    @property
    def argument_names(self):
        return [name for schema in self.schemas for name in schema.get("properties", {})]


def has_field(value, name):
    """Whether an object anywhere in this JSON value has a member of that name."""
    if isinstance(value, dict):
        return name in value or has_field(list(value.values()), name)
    return isinstance(value, list) and any(has_field(inner, name) for inner in value)
