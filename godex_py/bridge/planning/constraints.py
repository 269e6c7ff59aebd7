"""The rules that a reply must meet, and the check of a reply against them.

The gateway checks them itself, whether or not the provider can enforce them.
"""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.messages import ToolCall
from godex_py.bridge.planning.tool_choice import ToolOffer
from godex_py.bridge.tools.restore import strip_code_fence
from godex_py.protocol.errors import Stage
from godex_py.protocol.request import Format

_MAX_TOOLS_NAMED = 20  # in the description of a violation


class Violation(Struct, frozen=True):
    """A rule that a reply broke. The stage and code are those of the error, if a retry does not help."""

    stage: Stage
    code: str
    description: str  # names the place and the rule, and never quotes a value


class SchemaCheck(Struct, frozen=True):
    """A text that must match a schema, and how to report the violation if it does not."""

    schema: Raw
    text: str
    stage: Stage
    code: str
    subject: str  # what the text is, as the start of the violation's description


class OutputConstraints(Struct, kw_only=True):
    """The rules that a reply must meet: the client's output schema, tool choice and strict tools."""

    answer_schema: Raw | None = None  # the schema of the final message; a reply that calls tools is not bound by it
    must_call: bool = False  # the reply must make a tool call
    permitted: frozenset[str] | None = None  # the aliases it may call; None leaves a stray call to the client
    single_call: bool = False  # it may make at most one call
    argument_schemas: Mapping[str, Raw] = {}  # the schemas of strict tools, by alias

    @property
    def holds_text(self) -> bool:
        """Whether the reply's text must be held back until it is checked.

        Calls are always held back, so only a rule that concerns the text itself delays the text.
        """
        return self.must_call or self.answer_schema is not None

    def check_calls(self, calls: list[ToolCall]) -> Violation | None:
        """Check how many calls the reply made, and to which tools. `schema_checks` covers their arguments."""
        if self.must_call and not calls:
            return Violation("tools", "tool_choice_violated", "it made no tool call, and one is required")
        if self.single_call and len(calls) > 1:
            description = f"it made {len(calls)} tool calls; only one is allowed"
            return Violation("tools", "parallel_tool_calls_violated", description)
        if self.permitted is None:
            return None
        for call in calls:
            if call.name not in self.permitted:
                names = sorted(self.permitted)[:_MAX_TOOLS_NAMED]
                allowed = f"only {', '.join(names)}" if names else "no tool"
                return Violation("tools", "tool_choice_violated", f"it called {call.name}, and {allowed} may be called")
        return None

    def schema_checks(self, text: str, calls: list[ToolCall]) -> list[SchemaCheck]:
        """The schema checks that the reply must pass. Their cost has no bound, so running them is up to the caller."""
        if self.answer_schema is not None and not calls:
            subject = "the contents of the answer"
            return [SchemaCheck(self.answer_schema, strip_code_fence(text), "output", "invalid_output", subject)]
        checks = []
        for call in calls:
            if schema := self.argument_schemas.get(call.name):
                subject = f"the arguments for {call.name}"
                checks.append(SchemaCheck(schema, call.arguments or "{}", "tools", "invalid_tool_arguments", subject))
        return checks


def plan_constraints(offer: ToolOffer, requested_format: Format | None) -> OutputConstraints:
    """The constraints that follow from the request's `tool_choice` and `text.format`."""
    constraints = OutputConstraints(must_call=offer.requested.forces_call, permitted=offer.permitted)
    if requested_format is not None:
        schema = requested_format.schema if requested_format.type == "json_schema" else {"type": "object"}
        constraints.answer_schema = Raw(msgspec.json.encode(schema))
        if not offer.aliases:
            # A reply with a call is not bound by the schema, so a call to an invented tool would escape the check.
            constraints.permitted = frozenset()
    return constraints
