"""Turns each tool the client declared into a plain function, the only kind that every provider has."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.tools.builtin import BUILTINS
from godex_py.protocol.decisions import Decisions

# A namespace and a name. The namespace is "" at the top level, and None for a tool known by its type alone.
Identity = tuple[str | None, str]

SearchSource = Literal["vendor", "configured"] | None

_CUSTOM_SCHEMA = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The complete raw input for the tool."}},
    "required": ["input"],
    "additionalProperties": False,
}
_CUSTOM_USE = (
    "Call this tool with one JSON argument, `input`. Whatever is said above about raw or freeform input applies to"
    " the text inside that string: write it as it is, with no further JSON, quotes or Markdown fence around it."
)
_SEARCH_SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}


class Tool(Struct, frozen=True):
    kind: str  # the declared `type`
    name: str
    namespace: str | None = None
    description: str = ""
    parameters: Raw = Raw(b"{}")
    strict: bool = False
    has_grammar: bool = False
    domains: tuple[str, ...] = ()  # to which a web search is limited

    @property
    def identity(self) -> Identity:
        return identity_of(self.namespace, self.name) if self.kind in ("function", "custom") else (None, self.kind)

    @property
    def label(self) -> str:
        return f"{self.namespace}.{self.name}" if self.namespace else self.name


WEB_SEARCH = Tool(
    "web_search",
    "web_search",
    description="Search the web for current information. Returns titles, addresses and excerpts. Keep the query short.",
    parameters=Raw(msgspec.json.encode(_SEARCH_SCHEMA)),
)


def identity_of(namespace: str | None, name: str) -> Identity:
    return "" if namespace in (None, "functions") else namespace, name


def read_tools(
    declarations: list[Any],
    notes: dict[str, str],
    decisions: Decisions,
    search: SearchSource,
    namespace: str | None = None,
) -> Iterator[Tool]:
    """Yield every usable tool, and put what each namespace says of itself into `notes`."""
    for declared in declarations:
        match declared:
            case {"type": "namespace", "name": str(name), "tools": list(members)} if name and namespace is None:
                note = _text(declared.get("description")) or notes.get(name, "")
                if notes.setdefault(name, note) != note:
                    notes[name] = note
                    decisions.repaired(f"tools.{name}", "it was redefined, and the latest description is sent")
                decisions.degraded(f"tools.{name}", "providers have no namespaces, so its tools are listed flat")
                yield from read_tools(members, notes, decisions, search, name)
            case {"type": "function" | "custom" as kind, "name": str(name)} if name:
                yield _named(Tool(kind, name, namespace), declared, decisions)
            case {"type": "tool_search", "execution": "client"}:
                decisions.degraded("tools.tool_search", "offered as a function")
                description = _text(declared.get("description")) or "Search for more tools and load them."
                schema = _object_schema(declared.get("parameters") or _SEARCH_SCHEMA, "tools.tool_search", decisions)
                yield Tool("tool_search", "tool_search", None, description, schema)
            case {"type": str(kind)} if kind.startswith("web_search"):
                yield from _web_search(declared, search, decisions)
            case {"type": "shell", "environment": {"type": "container_auto" | "container_reference"}}:
                decisions.dropped("tools.shell", "there is no hosted container to run it in")
            case {"type": str(kind)} if kind in BUILTINS:
                decisions.degraded(f"tools.{kind}", "offered as a function")
                builtin = BUILTINS[kind]
                yield Tool(kind, kind, None, builtin.description, Raw(msgspec.json.encode(builtin.schema())))
            case {"type": "function" | "custom" | "namespace" as kind}:
                decisions.dropped(f"tools.{kind}", "the declaration is incomplete")
            case {"type": str(kind)}:
                decisions.dropped(f"tools.{kind}", "neither the provider nor the gateway can run this type of tool")
            case _:
                decisions.dropped("tools.untyped", "the declaration has no type")


def _web_search(declared: dict[str, Any], source: SearchSource, decisions: Decisions) -> Iterator[Tool]:
    if source is None:
        decisions.dropped("tools.web_search", "this provider has no search API, and web_search.provider is not set")
    elif source == "vendor" and declared.get("external_web_access") is False:
        decisions.dropped("tools.web_search", "external_web_access is false, and web_search.provider is not set")
    else:
        decisions.degraded("tools.web_search", "offered as a function, which the gateway runs")
        match declared:
            case {"filters": {"allowed_domains": list(domains)}}:
                yield msgspec.structs.replace(WEB_SEARCH, domains=tuple(map(str, domains)))
            case _:
                yield WEB_SEARCH


def _named(tool: Tool, declared: dict[str, Any], decisions: Decisions) -> Tool:
    subject = f"tools.{tool.label}"
    description = _text(declared.get("description"))
    if tool.kind == "function":
        parameters = _object_schema(declared.get("parameters"), subject, decisions)
        strict = declared.get("strict") is True
        return msgspec.structs.replace(tool, description=description or tool.name, parameters=parameters, strict=strict)
    paragraphs = [description, _CUSTOM_USE]
    match declared.get("format"):
        case {"type": "grammar", "syntax": syntax, "definition": str(definition)}:
            paragraphs.append(f"`input` must match this {syntax} grammar:\n{definition.strip()}")
    has_grammar = len(paragraphs) > 2
    explained = "; its grammar is explained, not enforced" if has_grammar else ""
    decisions.degraded(subject, f"a custom tool is offered as a function of one string{explained}")
    return msgspec.structs.replace(
        tool,
        description="\n\n".join(filter(None, paragraphs)),
        parameters=Raw(msgspec.json.encode(_CUSTOM_SCHEMA)),
        has_grammar=has_grammar,
    )


def _object_schema(declared: Any, subject: str, decisions: Decisions) -> Raw:
    """Providers want an object at the root. Arguments always are one, so saying so keeps the meaning."""
    given = declared if isinstance(declared, dict) else {}
    schema = {keyword: value for keyword, value in given.items() if value is not None}
    schema["type"] = "object"
    schema.setdefault("properties", {})
    if schema != declared:
        decisions.repaired(subject, "the root of its schema now says that it is an object with properties")
    return Raw(msgspec.json.encode(schema))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""
