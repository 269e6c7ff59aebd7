"""Whether a tool is called, also when forced, and whether the call is taken back."""

from godex_py.doctor.findings import Finding, ok, problem, skipped
from godex_py.doctor.probe.runner import PLAIN, Fields, ProbeRunner

_TOOL = {
    "type": "function",
    "name": "get_weather",
    "description": "The weather in a city now.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    "strict": False,
}
_WEATHER = {"role": "user", "content": "Call get_weather for Paris, then tell me the result in three words."}
_CALL = {"input": [_WEATHER], "tools": [_TOOL]}
_FORCED_CHOICES = {"required": "required", "named": {"type": "function", "name": _TOOL["name"]}}
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


async def free_call(runner: ProbeRunner) -> list[Finding]:
    findings, outcome = [], await runner.send(_CALL)
    if outcome.error:
        mend = await runner.first_accepted(_CALL, [{"extra_body_with_tools": {}}])
        findings.append(runner.disagreement("tools", f"a request with a tool is refused: {outcome.refusal}", mend))
        outcome = await runner.send(_CALL)
    if not (outcome.error or outcome.items("function_call")):
        fix = "Codex needs tool calls. On your own server, turn its tool parser on; else use another model."
        findings.append(problem("tools", f"asked for a call, the model wrote: {outcome.text[:200]}", fix))
    return findings or [ok("tools", "the model calls a tool")]


async def forced_call(runner: ProbeRunner) -> list[Finding]:
    if not (await runner.send(_CALL)).items("function_call"):
        return []
    model = runner.model()
    thinks = model.default_effort not in (None, "none")
    narrower = model.tool_choices_while_thinking if thinks else None
    modes = model.tool_choices if narrower is None else narrower
    errors = {}
    for mode in (mode for mode in modes if mode in _FORCED_CHOICES):
        outcome = await runner.send(PLAIN | {"tools": [_TOOL], "tool_choice": _FORCED_CHOICES[mode]})
        if error := outcome.broken_promise:
            errors[mode] = f"{mode} {error}"
    if not errors:
        return []
    field = "tool_choices_while_thinking" if thinks else "tool_choices"
    mend = {field: [mode for mode in modes if mode not in errors]}
    return [runner.disagreement("tool choice", "; ".join(errors.values()), mend)]


async def pass_back(runner: ProbeRunner) -> list[Finding]:
    called = await runner.send(_CALL)
    if not (calls := called.items("function_call")):
        return [skipped("pass-back", "it needs a tool call")]
    results = [{"type": "function_call_output", "call_id": call["call_id"], "output": "Sunny."} for call in calls]
    findings = []
    names = _REASONING_FIELDS if runner.api == "chat" else ()
    if called.items("reasoning"):
        request = _CALL | {"input": [_WEATHER, *called.output, *results]}
        if refusal := (await runner.send(request)).refusal:
            ways: list[Fields] = [{"reasoning_replay": "field", "reasoning_field": name} for name in names]
            ways += [{"reasoning_replay": way} for way in ("field", "text", "drop")]
            mend = await runner.first_accepted(request, ways)
            findings.append(runner.disagreement("pass-back", f"a call with its reasoning is refused: {refusal}", mend))
    # As after a change of model, or when the model did not think.
    if runner.api != "chat":  # there a host knows its own calls by their ids, and misses their reasoning
        calls = [call | {"id": None, "call_id": f"call_{number}"} for number, call in enumerate(calls)]
        results = [result | {"call_id": call["call_id"]} for call, result in zip(calls, results, strict=True)]
    request = _CALL | {"input": [_WEATHER, *calls, *results]}
    if refusal := (await runner.send(request)).refusal:
        ways = [{"reasoning_filler": " ", "reasoning_field": name} for name in names]
        mend = await runner.first_accepted(request, [{"reasoning_filler": " "}, {"reasoning_filler": None}, *ways])
        findings.append(runner.disagreement("pass-back", f"a call without reasoning is refused: {refusal}", mend))
    return findings or [ok("pass-back", "a call and its result are taken back")]
