"""Maps each tool the client declared to the name sent upstream, and back again.

Declarations, history and replies share this one map; otherwise a renamed tool could not be restored.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.capabilities import Capabilities
from godex_py.bridge.schemas.dialect import SchemaDialect, Unfit, fitted
from godex_py.bridge.tools.declarations import Identity, SearchSource, Tool, read_tools
from godex_py.protocol.decisions import Decisions
from godex_py.util.digests import digest

_LONGEST_NAME = 64
_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]|^[0-9-]")


class Function(Struct, gc=False):
    name: str
    description: str
    parameters: Raw
    strict: bool


class ToolMap:
    def __init__(self, model: Capabilities, decisions: Decisions, search: SearchSource) -> None:
        self._model = model
        self._is_native = "tools" in model.native
        self._search = None if self._is_native else search
        self._decisions = Decisions() if self._is_native else decisions  # then the map only serves to check calls
        self._fitted: dict[str, Raw] = {}  # by alias: the schemas that had to change
        self.untouched: list[Raw] = []  # the declarations that go upstream as they are
        self._aliases: dict[Identity, str] = {}
        self._notes: dict[str, str] = {}
        self.retired: dict[str, Tool] = {}  # by alias: named in old calls, and not declared
        self.declared: dict[str, Tool] = {}  # by alias, in order of first appearance
        self.found: dict[str, None] = {}  # the aliases that came from a tool search, latest last

    def declare_own(self, declarations: list[Any]) -> None:
        """The request's `tools`, of which the provider may run some itself."""

        def is_hosted(declared: Any) -> bool:
            return isinstance(declared, dict) and str(declared.get("type")).startswith(self._model.hosted_tools)

        self.untouched = [Raw(msgspec.json.encode(each)) for each in declarations if self._is_native or is_hosted(each)]
        self.declare([each for each in declarations if not is_hosted(each)])

    def declare(self, declarations: list[Any], *, found: bool = False, late: bool = False) -> list[str]:
        """Add tools at the end, or redefine them in place. Return their aliases."""
        if declarations and not self._model.takes_tools:
            self._decisions.dropped("tools", "this model only chats")
            return []
        tools = list(read_tools(declarations, self._notes, self._decisions, self._search))
        # Sorted, so that the winner of a contested name does not depend on the order of declaration.
        for tool in sorted(tools, key=lambda tool: (tool.identity[0] is None, tool.identity[0] or "", tool.name)):
            self.alias(tool)
        aliases = [self._aliases[tool.identity] for tool in tools]
        for alias, tool in zip(aliases, tools, strict=True):
            earlier = self.declared.get(alias)
            if earlier not in (None, tool):
                self._decisions.repaired(f"tools.{tool.label}", "it was redefined, and the latest definition is sent")
            elif late and not earlier:
                self._decisions.repaired(f"tools.{tool.label}", "it was declared mid-thread, and is added at the end")
            if found and (not earlier or alias in self.found):
                self.found.pop(alias, None)
                self.found[alias] = None
            self.declared[alias] = tool
            self._fit(alias, tool)
            self.retired.pop(alias, None)
        return aliases

    def alias(self, tool: Tool) -> str:
        identity = tool.identity
        if alias := self._aliases.get(identity):
            return alias
        namespace, name = identity
        alias = f"{namespace}__{name}" if namespace else name
        if self._is_taken(alias) or len(alias) > _LONGEST_NAME or _ILLEGAL.search(alias):
            alias = self._unique_alias(identity)
            self._decisions.repaired(f"tools.{tool.label}", f"its name is illegal, too long or taken; sent as {alias}")
        self._aliases[identity] = alias
        self.retired[alias] = tool
        return alias

    def find(self, identity: Identity) -> str | None:
        alias = self._aliases.get(identity)
        return alias if alias in self.declared else None

    def functions(self, aliases: Iterable[str], *, strict: bool) -> list[Function]:
        unsaid = dict(self._notes)  # a namespace's description is sent once, on its first tool
        functions = []
        for alias in aliases:
            tool = self.declared[alias]
            description = tool.description
            if note := unsaid.pop(tool.namespace or "", None):
                description += f"\n\nAbout all {tool.namespace} tools: {note}"
            functions.append(
                Function(alias, description, self._fitted.get(alias, tool.parameters), strict and tool.strict)
            )
        return functions

    def _fit(self, alias: str, tool: Tool) -> None:
        self._fitted.pop(alias, None)
        if self._model.tool_schemas != SchemaDialect():
            schema = msgspec.json.decode(tool.parameters)
            with suppress(Unfit):
                if (fit := fitted(schema, self._model.tool_schemas)) != schema:
                    self._decisions.degraded(f"tools.{tool.label}", "its schema is put in terms that this model takes")
                    self._fitted[alias] = Raw(msgspec.json.encode(fit))

    def _is_taken(self, alias: str) -> bool:
        return alias in self.declared or alias in self.retired

    def _unique_alias(self, identity: Identity) -> str:
        namespace, name = identity
        room = _LONGEST_NAME - 9
        # The name tells the model more than the namespace does, so the namespace is cut first.
        stem = f"{namespace[: max(room - 2 - len(name), 12)]}__{name}" if namespace else name
        suffix = digest(repr(identity).encode())
        while self._is_taken(alias := f"{_ILLEGAL.sub('_', stem[:room])}_{suffix.hex()[:8]}"):
            suffix = digest(suffix)
        return alias
