"""Decides which tools a model is offered, and how it is made to use them."""

from typing import cast

from msgspec import Struct

from godex_py.bridge.capabilities import Capabilities, ChoiceMode
from godex_py.bridge.tools.declarations import identity_of
from godex_py.bridge.tools.name_map import ToolMap
from godex_py.protocol.decisions import Decisions, rejection
from godex_py.protocol.request import ToolChoice


class Choice(Struct, frozen=True):
    mode: ChoiceMode
    name: str | None = None  # the alias, when the mode is "named"


class Offer(Struct, frozen=True):
    aliases: list[str]
    asked: Choice
    sent: Choice
    permitted: frozenset[str] | None  # what the choice lets the model call, if it says
    is_native: bool = False  # the provider understands the choice as it is, and enforces it

    @property
    def may_call(self) -> bool:
        return bool(self.aliases) and self.asked.mode != "none"


AUTO = Choice("auto")


def plan_offer(
    given: str | ToolChoice | None,
    tools: ToolMap,
    model: Capabilities,
    decisions: Decisions,
    *,
    thinking: bool,
    strict: bool,
) -> Offer:
    aliases = list(tools.declared)
    if "tools" in model.native or (tools.untouched and _is_for_host(given, aliases, model)):
        return Offer(aliases, AUTO, AUTO, None, is_native=True)
    narrowed = False
    if isinstance(given, ToolChoice) and given.type == "allowed_tools":
        narrowed = True
        namesakes = _namesakes(tools)
        allowed = {_alias(each, tools, namesakes, optional=True) for each in given.tools or ()}
        spaces = {each.name for each in given.tools or () if each.type == "namespace" and each.name}
        aliases = [alias for alias in aliases if alias in allowed or tools.declared[alias].namespace in spaces]
        _degrade("allowed_tools", "only the allowed tools are sent", decisions, strict=strict)
        given = given.mode
    asked = _choice(given, tools)
    permitted = {"auto": aliases if narrowed else None, "required": aliases, "none": [], "named": [asked.name or ""]}
    bound = None if (names := permitted[asked.mode]) is None else frozenset(names)
    if not aliases:
        if asked.mode == "required":
            raise rejection("tool_choice", "invalid_value", "tool_choice requires a call, but no tool is usable.")
        return Offer([], asked, AUTO, bound)

    native = model.tool_choices_while_thinking if thinking else None
    sent = asked if asked.mode == "auto" or asked.mode in (native or model.tool_choices) else AUTO
    if sent != asked:
        lacking = f"{asked.mode} while thinking" if asked.mode in model.tool_choices else asked.mode
        _degrade(
            lacking,
            "no tools are sent" if asked.mode == "none" else "it is instructed and checked",
            decisions,
            strict=strict,
        )
        if asked.mode == "none":
            aliases = []
    return Offer(_within_limit(aliases, tools, model, decisions), asked, sent, bound)


def _is_for_host(given: str | ToolChoice | None, aliases: list[str], model: Capabilities) -> bool:
    return given.type.startswith(model.hosted_tools) if isinstance(given, ToolChoice) else not aliases


def _choice(given: str | ToolChoice | None, tools: ToolMap) -> Choice:
    if isinstance(given, ToolChoice):
        return Choice("named", _alias(given, tools, _namesakes(tools), optional=False))
    if given not in (None, "auto", "none", "required"):
        raise rejection("tool_choice", "invalid_value", "tool_choice must be auto, none, required or a tool.")
    return Choice(cast(ChoiceMode, given or "auto"))


def _namesakes(tools: ToolMap) -> dict[str | None, list[str]]:
    """The aliases of the tools that go by each name, with or without their namespace."""
    by_name: dict[str | None, list[str]] = {}
    for alias, tool in tools.declared.items():
        for name in {tool.name, tool.label}:
            by_name.setdefault(name, []).append(alias)
    return by_name


def _alias(named: ToolChoice, tools: ToolMap, namesakes: dict[str | None, list[str]], *, optional: bool) -> str | None:
    """`optional` passes over a hosted tool, which was dropped with a decision of its own."""
    by_name = named.type in ("function", "custom")
    kind = "web_search" if named.type.startswith("web_search") else named.type
    alias = tools.find(identity_of(named.namespace, named.name or "") if by_name else (None, kind))
    if alias is None and by_name and not named.namespace:
        candidates = namesakes.get(named.name, [])
        alias = candidates[0] if len(candidates) == 1 else None
    if alias is None and (by_name or not optional):
        reason = f"tool_choice names {named.name or named.type}, which is not among the usable tools."
        raise rejection("tool_choice", "invalid_value", reason)
    return alias


def _degrade(lacking: str, remedy: str, decisions: Decisions, *, strict: bool) -> None:
    if strict:
        reason = f"This model lacks tool_choice {lacking}, and compatibility is strict."
        raise rejection("tool_choice", "unsupported_parameter", reason)
    decisions.degraded("tool_choice", f"this model lacks {lacking}, so {remedy}")


def _within_limit(aliases: list[str], tools: ToolMap, model: Capabilities, decisions: Decisions) -> list[str]:
    excess = len(aliases) - (model.max_tools or len(aliases))
    if excess <= 0:
        return aliases
    # Searches pile up tools for as long as a thread lives. The oldest finds give way: they can be found again.
    offered = set(aliases)
    evicted = set([alias for alias in tools.found if alias in offered][:excess])
    if len(evicted) < excess:
        reason = f"This model takes {model.max_tools} tools and the request has {len(aliases)}. Disable an MCP server."
        raise rejection("tools", "too_many_tools", reason)
    decisions.dropped("tools", f"this model takes {model.max_tools} tools, so the oldest search results are left out")
    return [alias for alias in aliases if alias not in evicted]
