"""What the client was promised about a reply, and the check of it. It holds whatever the provider can enforce."""

from collections.abc import Mapping

from msgspec import Struct

from godex_py.bridge.call_forms import unfenced
from godex_py.bridge.messages import FlatCall
from godex_py.bridge.schemas import Schema
from godex_py.protocol.faults import Stage


class Breach(Struct, frozen=True):
    stage: Stage
    code: str
    fault: str  # names the place and the rule, and never quotes a value


class Contract(Struct, kw_only=True):
    answer: Schema | None = None  # for the final message; a turn that calls tools is not bound by it
    must_call: bool = False
    permitted: frozenset[str] | None = None  # aliases; None leaves a stray call for the client to answer
    single_call: bool = False
    arguments: Mapping[str, Schema] = {}

    @property
    def holds_text(self) -> bool:
        """Calls are always held back, so only a promise about the text itself delays it."""
        return self.must_call or self.answer is not None

    def breach(self, text: str, calls: list[FlatCall]) -> Breach | None:
        if self.must_call and not calls:
            return Breach("tools", "tool_choice_violated", "it made no tool call, and one is required")
        if self.single_call and len(calls) > 1:
            return Breach(
                "tools", "parallel_tool_calls_violated", f"it made {len(calls)} tool calls; only one is allowed"
            )
        for call in calls:
            if self.permitted is not None and call.name not in self.permitted:
                allowed = f"only {', '.join(sorted(self.permitted)[:20])}" if self.permitted else "no tool"
                return Breach("tools", "tool_choice_violated", f"it called {call.name}, and {allowed} may be called")
            if call.name in self.arguments and (fault := self.arguments[call.name].fault(call.arguments or "{}")):
                return Breach("tools", "invalid_tool_arguments", f"the arguments for {call.name} {fault}")
        if self.answer and not calls and (fault := self.answer.fault(unfenced(text))):
            return Breach("output", "invalid_output", f"the contents of the answer {fault}")
        return None
