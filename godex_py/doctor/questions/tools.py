"""Whether a tool is called, also when forced, and whether the call is taken back."""

from godex_py.doctor.findings import Finding, ok, problem, skipped
from godex_py.doctor.trials import PLAIN, Fields, Trials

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


async def free_call(trials: Trials) -> list[Finding]:
    findings, outcome = [], await trials.send(_CALL)
    if outcome.fault:
        mend = await trials.first_accepted(_CALL, [{"extra_body_with_tools": {}}])
        findings.append(trials.disagreement("tools", f"a request with a tool is refused: {outcome.refusal}", mend))
        outcome = await trials.send(_CALL)
    if not (outcome.fault or outcome.items("function_call")):
        fix = "Codex needs tool calls. On your own server, turn its tool parser on; else use another model."
        findings.append(problem("tools", f"asked for a call, the model wrote: {outcome.text[:200]}", fix))
    return findings or [ok("tools", "the model calls a tool")]


async def forced_call(trials: Trials) -> list[Finding]:
    if not (await trials.send(_CALL)).items("function_call"):
        return []
    model = trials.model()
    thinks = model.default_effort not in (None, "none")
    narrower = model.tool_choices_while_thinking if thinks else None
    modes = model.tool_choices if narrower is None else narrower
    faults = {}
    for mode in (mode for mode in modes if mode in _FORCED_CHOICES):
        outcome = await trials.send(PLAIN | {"tools": [_TOOL], "tool_choice": _FORCED_CHOICES[mode]})
        if fault := outcome.broken_promise:
            faults[mode] = f"{mode} {fault}"
    if not faults:
        return []
    field = "tool_choices_while_thinking" if thinks else "tool_choices"
    mend = {field: [mode for mode in modes if mode not in faults]}
    return [trials.disagreement("tool choice", "; ".join(faults.values()), mend)]


async def pass_back(trials: Trials) -> list[Finding]:
    called = await trials.send(_CALL)
    if not (calls := called.items("function_call")):
        return [skipped("pass-back", "it needs a tool call")]
    results = [{"type": "function_call_output", "call_id": call["call_id"], "output": "Sunny."} for call in calls]
    findings = []
    names = _REASONING_FIELDS if trials.api == "chat" else ()
    if called.items("reasoning"):
        request = _CALL | {"input": [_WEATHER, *called.output, *results]}
        if refusal := (await trials.send(request)).refusal:
            ways: list[Fields] = [{"reasoning_replay": "field", "reasoning_field": name} for name in names]
            ways += [{"reasoning_replay": way} for way in ("field", "text", "drop")]
            mend = await trials.first_accepted(request, ways)
            findings.append(trials.disagreement("pass-back", f"a call with its reasoning is refused: {refusal}", mend))
    # As after a change of model, or when the model did not think.
    if trials.api != "chat":  # there a host knows its own calls by their ids, and misses their reasoning
        calls = [call | {"id": None, "call_id": f"call_{number}"} for number, call in enumerate(calls)]
        results = [result | {"call_id": call["call_id"]} for call, result in zip(calls, results, strict=True)]
    request = _CALL | {"input": [_WEATHER, *calls, *results]}
    if refusal := (await trials.send(request)).refusal:
        ways = [{"reasoning_filler": " ", "reasoning_field": name} for name in names]
        mend = await trials.first_accepted(request, [{"reasoning_filler": " "}, {"reasoning_filler": None}, *ways])
        findings.append(trials.disagreement("pass-back", f"a call without reasoning is refused: {refusal}", mend))
    return findings or [ok("pass-back", "a call and its result are taken back")]
