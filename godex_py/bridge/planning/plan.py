"""The compatibility plan: everything that goes upstream, decided once. Codecs spell it and decide nothing."""

from typing import Any

from msgspec import Raw, Struct
from msgspec.structs import replace

from godex_py.bridge.capabilities import Capabilities, Effort
from godex_py.bridge.history.repair import History
from godex_py.bridge.messages import ToolCall
from godex_py.bridge.planning.constraints import OutputConstraints, Violation
from godex_py.bridge.planning.output_format import plan_constraints, plan_format, plan_instructions
from godex_py.bridge.planning.parameters import (
    plan_budget,
    plan_effort,
    plan_output_limit,
    plan_sampling,
    plan_stops,
    plan_user,
    review_fields,
)
from godex_py.bridge.planning.tool_choice import Choice, plan_offer
from godex_py.bridge.tools.declarations import WEB_SEARCH, Tool
from godex_py.bridge.tools.name_map import Function
from godex_py.bridge.tools.restore import meant_alias
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.request import Format, Request

_LONGEST_QUOTE = 20_000


class Plan(Struct, kw_only=True):
    """A request as it will be sent to one model, before a codec puts it into the provider's format."""

    system: Raw | None
    messages: list[Raw]  # the history, spelled by the codec
    instructions: list[str]  # for this request only: they follow the history, outside the cached prefix
    functions: list[Function]
    untouched_tools: list[Raw]  # declarations that the provider takes as they are
    untouched_fields: dict[str, Any]
    tools: dict[str, Tool]  # by alias, to restore the calls in the reply
    retired_tools: dict[str, Tool]  # those that only old calls mention
    tool_choice: Choice
    parallel_tool_calls: bool | None
    format: Format | None
    effort: Effort | None
    thinking_budget: int | None
    stops: list[str]
    sent_stops: list[str]
    temperature: float | None
    top_p: float | None
    output_limit: int | None
    user: str | None
    constraints: OutputConstraints
    search_alias: str | None  # of the function that the gateway runs itself

    @property
    def checked_schemas(self) -> dict[str, Raw]:
        """The schemas that the reply is held to, by the request's name for each."""
        schemas = {f"tools.{self.tools[alias].label}": schema for alias, schema in self.constraints.arguments.items()}
        if self.constraints.answer is not None:
            schemas["text.format"] = self.constraints.answer
        return schemas

    def schema_of(self, name: str) -> Raw | None:
        alias = meant_alias(self.tools, name)
        return next((function.parameters for function in self.functions if function.name == alias), None)

    def without_tools(self) -> "Plan":
        fields = {name: value for name, value in self.untouched_fields.items() if name != "tool_choice"}
        return replace(self, functions=[], untouched_tools=[], untouched_fields=fields)

    def without_search(self) -> "Plan":
        functions = [function for function in self.functions if function.name != self.search_alias]
        return replace(
            self,
            functions=functions,
            instructions=[*self.instructions, "No more web searches are possible. Go on with what you have found."],
        )

    def corrected(self, violation: Violation, text: str, calls: list[ToolCall]) -> "Plan":
        """The same plan, with a last instruction that names the fault in the model's reply."""
        text = "\n".join(
            [text, *(f"(arguments of the call to {call.name}) {call.arguments}" for call in calls)]
        ).strip()
        quoted = f" It read:\n<reply>\n{text[:_LONGEST_QUOTE]}\n</reply>\n" if text else " "
        correction = (
            f"Your last reply was refused, because {violation.description}.{quoted}Reply again, without that fault."
        )
        return replace(self, instructions=[*self.instructions, correction])


def make_plan(
    request: Request,
    history: History,
    model: Capabilities,
    client: ClientProfile,
    decisions: Decisions,
    *,
    strict: bool,
) -> Plan:
    given = request.parameters
    untouched_fields = review_fields(request, model, decisions)
    history.report(decisions)
    system, messages = history.messages(decisions)

    text_bytes = sum(map(len, messages)) + len(system or b"") - history.media_bytes
    text_bytes += sum(len(tool.description) + len(tool.parameters) for tool in history.tools.declared.values())
    output_limit = plan_output_limit(given.max_output_tokens, text_bytes, model, decisions)
    effort = plan_effort(given.reasoning.effort if given.reasoning else None, model, decisions)
    if (budget := plan_budget(effort, output_limit, model, decisions)) == 0:
        effort = "none"
    thinking = effort not in (None, "none")
    unsampled = "this model ignores it while thinking" if thinking and not model.sampling_while_thinking else None
    unsampled = unsampled if model.takes_sampling else "this model has no such setting"

    offer = plan_offer(given.tool_choice, history.tools, model, decisions, thinking=thinking, strict=strict)
    functions = [] if "tools" in model.native else history.tools.functions(offer.aliases, strict=model.strict_tools)
    if offer.is_native and given.tool_choice and (history.tools.untouched or offer.aliases):
        untouched_fields["tool_choice"] = request.fields["tool_choice"]
    asked_format = given.text_format
    sent_format = plan_format(asked_format, offer, model, decisions, strict=strict)

    strict_tools = {alias: tool for alias in offer.aliases if (tool := history.tools.declared[alias]).strict}
    single_call = bool(offer.aliases) and given.parallel_tool_calls is False
    for subject, wanted, native in (
        ("tools.strict", bool(strict_tools), model.strict_tools),
        ("parallel_tool_calls", single_call, model.parallel_switch),
    ):
        if wanted and not native and client.checks_own_calls:
            decisions.dropped(subject, "this model has no such switch, and the client copes without it")
        elif wanted and not native:
            decisions.degraded(subject, "this model has no such switch, so its calls are checked")
    constraints = plan_constraints(offer, asked_format)
    if not client.checks_own_calls:
        constraints.single_call = single_call
        constraints.arguments = {alias: tool.parameters for alias, tool in strict_tools.items()}

    instructions = plan_instructions(
        offer, asked_format, sent_format, single_call=constraints.single_call and not model.parallel_switch
    )
    if model.refuses_prefill and history.ends_in_answer and not instructions:
        decisions.repaired("input", "this model wants the last word to be the user's, so a neutral one is added")
        instructions = ["Go on."]
    return Plan(
        system=system,
        messages=messages,
        instructions=instructions,
        untouched_tools=history.tools.untouched,
        untouched_fields=untouched_fields,
        functions=functions,
        tools=history.tools.declared.copy(),
        retired_tools=history.tools.retired.copy(),
        tool_choice=offer.sent,
        parallel_tool_calls=given.parallel_tool_calls if model.parallel_switch else None,
        format=sent_format,
        effort=effort,
        temperature=plan_sampling(
            "temperature", given.temperature, model.temperature, ignored=unsampled, decisions=decisions
        ),
        top_p=plan_sampling("top_p", given.top_p, model.top_p, ignored=unsampled, decisions=decisions),
        output_limit=output_limit,
        thinking_budget=budget,
        stops=given.stops,
        sent_stops=plan_stops(given.stops, model, decisions),
        user=plan_user(given, model, decisions),
        constraints=constraints,
        search_alias=history.tools.find(WEB_SEARCH.identity),
    )
