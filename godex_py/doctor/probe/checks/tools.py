"""Probe checks of tools: that the model calls one, obeys `tool_choice`, and accepts its own call back as history."""

from typing import Any

from godex_py.doctor.findings import Finding, ok, problem, skipped
from godex_py.doctor.probe.runner import PLAIN_REQUEST, Fields, ProbeRunner

_Item = dict[str, Any]  # an input or output item of the Responses API

_WEATHER_TOOL = {
    "type": "function",
    "name": "get_weather",
    "description": "The weather in a city now.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    "strict": False,
}
_WEATHER_MESSAGE = {"role": "user", "content": "Call get_weather for Paris, then tell me the result in three words."}
_WEATHER_REQUEST = {"input": [_WEATHER_MESSAGE], "tools": [_WEATHER_TOOL]}
# The `tool_choice` to send for each of the descriptor's modes that forces a call.
_FORCED_TOOL_CHOICES = {"required": "required", "named": {"type": "function", "name": _WEATHER_TOOL["name"]}}
_CHAT_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


async def check_tool_call(runner: ProbeRunner) -> list[Finding]:
    """Check that a request with a tool is accepted, and that the model calls the tool when the prompt asks it to."""
    findings = []
    outcome = await runner.send(_WEATHER_REQUEST)
    if outcome.error:
        overrides = await runner.first_accepted(_WEATHER_REQUEST, [{"extra_body_with_tools": {}}])
        findings.append(
            runner.report_mismatch("tools", f"a request with a tool is refused: {outcome.refusal}", overrides)
        )
        outcome = await runner.send(_WEATHER_REQUEST)
    if not outcome.error and not outcome.items("function_call"):
        fix = "Codex needs tool calls. On your own server, turn its tool parser on; else use another model."
        findings.append(
            problem("tools", f"asked for a tool call, the model wrote text instead: {outcome.text[:200]}", fix)
        )
    return findings or [ok("tools", "the model calls a tool")]


async def check_forced_tool_choice(runner: ProbeRunner) -> list[Finding]:
    """Check that the provider itself enforces each mode of `tool_choice` that the descriptor lists."""
    if not (await runner.send(_WEATHER_REQUEST)).items("function_call"):
        return []  # `check_tool_call` has reported that
    model = runner.model()
    is_reasoning = model.default_effort not in (None, "none")
    modes = model.tool_choices
    if is_reasoning and model.tool_choices_while_thinking is not None:
        modes = model.tool_choices_while_thinking
    violations = await _find_tool_choice_violations(runner, [mode for mode in modes if mode in _FORCED_TOOL_CHOICES])
    if not violations:
        return []
    field = "tool_choices_while_thinking" if is_reasoning else "tool_choices"
    overrides = {field: [mode for mode in modes if mode not in violations]}
    return [runner.report_mismatch("tool choice", "; ".join(violations.values()), overrides)]


async def _find_tool_choice_violations(runner: ProbeRunner, modes: list[str]) -> dict[str, str]:
    """Force a call in each mode, on a question that needs no tool. Return a message for each mode that fails."""
    violations = {}
    for mode in modes:
        outcome = await runner.send(
            PLAIN_REQUEST | {"tools": [_WEATHER_TOOL], "tool_choice": _FORCED_TOOL_CHOICES[mode]}
        )
        if violation := outcome.violation:
            violations[mode] = f"{mode} {violation}"
    return violations


async def check_pass_back(runner: ProbeRunner) -> list[Finding]:
    """Check that the model's call and its result are accepted in the next request, with and without the reasoning."""
    outcome = await runner.send(_WEATHER_REQUEST)
    calls = outcome.items("function_call")
    if not calls:
        return [skipped("pass-back", "this check needs a tool call, and the model made none")]
    findings = []
    if outcome.items("reasoning"):
        findings += await _check_pass_back_with_reasoning(runner, outcome.output)
    findings += await _check_pass_back_without_reasoning(runner, calls)
    return findings or [ok("pass-back", "a call and its result are accepted when sent back")]


async def _check_pass_back_with_reasoning(runner: ProbeRunner, output: list[_Item]) -> list[Finding]:
    """Send the model's whole output back. If that is refused, try the other ways to send reasoning."""
    request = _build_follow_up(output)
    refusal = (await runner.send(request)).refusal
    if not refusal:
        return []
    candidates: list[Fields] = []
    if runner.api == "chat":
        candidates += [{"reasoning_replay": "field", "reasoning_field": name} for name in _CHAT_REASONING_FIELDS]
    candidates += [{"reasoning_replay": mode} for mode in ("field", "text", "drop")]
    overrides = await runner.first_accepted(request, candidates)
    return [runner.report_mismatch("pass-back", f"a call with its reasoning is refused: {refusal}", overrides)]


async def _check_pass_back_without_reasoning(runner: ProbeRunner, calls: list[_Item]) -> list[Finding]:
    """Send only the calls back, as happens after a change of model or when the model did not reason.

    If that is refused, try with and without filler text in the place of the reasoning.
    """
    is_chat = runner.api == "chat"
    if not is_chat:
        # On the other APIs a host recognises its own calls by their ids, and would notice that their reasoning is gone.
        calls = [call | {"id": None, "call_id": f"call_{number}"} for number, call in enumerate(calls)]
    request = _build_follow_up(calls)
    refusal = (await runner.send(request)).refusal
    if not refusal:
        return []
    candidates: list[Fields] = [{"reasoning_filler": " "}, {"reasoning_filler": None}]
    if is_chat:
        candidates += [{"reasoning_filler": " ", "reasoning_field": name} for name in _CHAT_REASONING_FIELDS]
    overrides = await runner.first_accepted(request, candidates)
    return [runner.report_mismatch("pass-back", f"a call without reasoning is refused: {refusal}", overrides)]


def _build_follow_up(model_items: list[_Item]) -> dict[str, Any]:
    """Build the request that continues the weather request: the model's items, and then a result for each call."""
    calls = [item for item in model_items if item["type"] == "function_call"]
    results = [{"type": "function_call_output", "call_id": call["call_id"], "output": "Sunny."} for call in calls]
    return _WEATHER_REQUEST | {"input": [_WEATHER_MESSAGE, *model_items, *results]}
