"""Finds the content in a request or a provider's event: all but what is known to be structure."""

import re
from collections.abc import Container, Iterable, Iterator
from typing import Any

from msgspec import Struct

KeyPath = tuple[str, ...]  # the keys that lead to a value, without positions in lists

# Keys whose values are the protocol's own words or ids.
_STRUCTURE = frozenset(
    "type role id call_id tool_call_id item_id namespace model status phase object detail effort mode syntax"  # noqa: SIM905
    " execution tool_choice include truncation service_tier verbosity previous_response_id finish_reason finishReason"
    " stop_reason blockReason event subtype step_type state terminal_reason $ref $schema".split()
)
# Keys under which users and models write JSON of their own, where a key like `id` means something else.
_FREE_FORM = frozenset(("args", "arguments", "input", "output", "action", "operation", "metadata", "client_metadata"))
# In a request, all that lies under any other key is free-form too.
_NESTED = frozenset(
    ("input", "content", "summary", "output", "tools", "text", "format", "reasoning", "tool_choice", "include")
)
_SCHEMA_DATA = frozenset(("default", "examples", "const", "enum"))
_NAMED = re.compile(r"function|custom|namespace|json_schema|tool_use|\w+_call(_output)?|response\..*")
_TYPED = re.compile(r"\w*(message|text|image|video|file|reasoning|call|output|tools|content|reference)|compaction\w*")


class Place(Struct):
    holder: Any  # an object or a list
    key: str | int
    path: KeyPath

    @property
    def value(self) -> Any:
        return self.holder[self.key]

    def put(self, value: Any) -> None:
        self.holder[self.key] = value


class ContentFinder:
    def __init__(self, names: Container[str], *, is_request: bool) -> None:
        """`names` are those of tools and their parameters."""
        self._names = names
        self._is_request = is_request

    def places(self, document: Any) -> list[Place]:
        return [*self._within(document, ())]

    def _within(self, node: Any, path: KeyPath) -> Iterator[Place]:
        children: Iterable[Place] = ()
        if isinstance(node, list):
            children = (Place(node, position, path) for position in range(len(node)))
        elif isinstance(node, dict):
            if "index" in node:  # so that the pieces of parallel calls have different paths
                path = (str(node["index"]), *path)
            children = (Place(node, key, (*path, key)) for key in node)
        for place in children:
            if self._is_content(place):
                yield place
            else:
                yield from self._within(place.value, place.path)

    def _is_content(self, place: Place) -> bool:
        """As a whole. An object or a list that is not may still hold some."""
        if isinstance(place.value, str):
            return not (place.path and self._is_structure(place))
        if not place.path:
            return False
        if isinstance(place.value, dict | list):
            return _is_free_form(place.path, place.value, is_request=self._is_request)
        return place.path[-1] in _SCHEMA_DATA or place.path[-1] in _FREE_FORM or place.path[-1] == "content"

    def _is_structure(self, place: Place) -> bool:
        path = place.path
        if path[-1] == "name" and isinstance(place.holder, dict):
            is_of_function = "function" in path[-2:] or "functionCall" in path[-2:]
            return is_of_function or bool(_NAMED.fullmatch(str(place.holder.get("type"))))
        if path[-1] == "code":
            return len(path) == 1 or "error" in path
        if path[-1] == "required":
            return place.value in self._names
        return path[-1] in _STRUCTURE or path == ("reasoning", "summary")


def _is_free_form(path: KeyPath, value: dict[str, Any] | list[Any], *, is_request: bool) -> bool:
    key = path[-1]
    if "parameters" in path or "schema" in path:
        return key in _SCHEMA_DATA and path[-2] != "properties"  # there, the key is the name of a parameter
    if is_request and key not in _NESTED:
        return True
    if key in ("args", "arguments", "metadata", "logprobs") or (key == "input" and not is_request):
        return True
    if key not in _FREE_FORM and not (is_request and key in ("content", "summary")):
        return False
    # Items, parts and lists of them go by some of the same keys.
    return isinstance(value, dict) and not (
        (key == "input" and "role" in value) or _TYPED.fullmatch(str(value.get("type")))
    )


def declared_names(node: Any) -> Iterator[str]:
    match node:
        case {"type": "namespace", "name": str(space), "tools": list(tools)}:
            yield from (f"{space}__{tool.get('name')}" for tool in tools if isinstance(tool, dict))
        case {"type": "function" | "custom", "name": str(name)} if name:
            yield name
        case {"type": _, "properties": dict(properties)}:
            yield from filter(None, properties)
    if isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from declared_names(inner)
