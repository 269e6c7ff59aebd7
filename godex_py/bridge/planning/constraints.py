"""What the client was promised about a reply, and the check of it. It holds whatever the provider can enforce."""

from collections.abc import Mapping

from msgspec import Raw, Struct

from godex_py.bridge.messages import ToolCall
from godex_py.bridge.tools.restore import strip_code_fence
from godex_py.protocol.errors import Stage


class Violation(Struct, frozen=True):
    stage: Stage
    code: str
    description: str  # names the place and the rule, and never quotes a value


class SchemaCheck(Struct, frozen=True):
    """A text that must match a schema, and how to name the breach if it does not."""

    schema: Raw
    text: str
    stage: Stage
    code: str
    subject: str


class OutputConstraints(Struct, kw_only=True):
    """The rules that a reply must meet: the client's output schema, tool choice and strict tools."""

    answer: Raw | None = None  # the schema of the final message; a turn that calls tools is not bound by it
    must_call: bool = False
    permitted: frozenset[str] | None = None  # aliases; None leaves a stray call for the client to answer
    single_call: bool = False
    arguments: Mapping[str, Raw] = {}  # the schemas of strict tools, by alias

    @property
    def holds_text(self) -> bool:
        """Calls are always held back, so only a promise about the text itself delays it."""
        return self.must_call or self.answer is not None

    def violation(self, calls: list[ToolCall]) -> Violation | None:
        """What is wrong with the calls that were made, their arguments apart."""
        if self.must_call and not calls:
            return Violation("tools", "tool_choice_violated", "it made no tool call, and one is required")
        if self.single_call and len(calls) > 1:
            return Violation(
                "tools", "parallel_tool_calls_violated", f"it made {len(calls)} tool calls; only one is allowed"
            )
        for call in calls:
            if self.permitted is not None and call.name not in self.permitted:
                allowed = f"only {', '.join(sorted(self.permitted)[:20])}" if self.permitted else "no tool"
                return Violation("tools", "tool_choice_violated", f"it called {call.name}, and {allowed} may be called")
        return None

    def schema_checks(self, text: str, calls: list[ToolCall]) -> list[SchemaCheck]:
        """The rest of the check. It has no bound on its cost, so it is left to the caller."""
        if self.answer is not None and not calls:
            return [
                SchemaCheck(
                    self.answer, strip_code_fence(text), "output", "invalid_output", "the contents of the answer"
                )
            ]
        checks = []
        for call in calls:
            if schema := self.arguments.get(call.name):
                subject = f"the arguments for {call.name}"
                checks.append(SchemaCheck(schema, call.arguments or "{}", "tools", "invalid_tool_arguments", subject))
        return checks
