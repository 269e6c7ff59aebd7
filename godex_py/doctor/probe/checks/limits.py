"""Which field limits the output, and how large a limit is accepted."""

from godex_py.doctor.findings import Finding, ok, skipped, warning
from godex_py.doctor.probe.runner import PLAIN, ProbeRunner

_LONG = {"input": "Count from 1 to 60, with commas between the numbers.", "max_output_tokens": 16}
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
USUAL_LIMITS = (262_144, 131_072, 65_536, 32_768, 16_384, 8192, 4096, 2048)


async def limit_field(runner: ProbeRunner) -> list[Finding]:
    is_chat, outcome = runner.api == "chat", await runner.send(_LONG)
    field = runner.model().token_limit_field if is_chat else "a limit"
    if outcome.cut:
        return [ok("output limit", f"{field} cuts the reply")]
    if not outcome.error and "50" not in outcome.text:
        return [skipped("output limit", "the model stopped early by itself")]
    message = f"{field} is refused: {outcome.refusal}" if outcome.error else f"{field} is ignored"
    for other in _LIMIT_FIELDS if is_chat else ():
        if (await runner.send(_LONG, token_limit_field=other)).cut:
            return [runner.disagreement("output limit", message, {"token_limit_field": other})]
    return [warning("output limit", f"{message}, and no other field works", "Do not rely on max_output_tokens.")]


async def limit_size(runner: ProbeRunner) -> list[Finding]:
    model = runner.take_up("default_output_tokens")
    largest = model.max_output_tokens or model.default_output_tokens
    if largest is None:
        return []
    if not (refusal := (await runner.send(PLAIN, default_output_tokens=largest)).refusal):
        return [ok("output limit", f"{largest:,} tokens are accepted")]
    message = f"{largest:,} tokens are refused: {refusal}"
    for limit in (limit for limit in USUAL_LIMITS if limit < largest):
        if not (await runner.send(PLAIN, default_output_tokens=limit)).error:
            return [runner.disagreement("output limit", message, {"max_output_tokens": limit})]  # caps the default too
    if runner.needs_limit:
        return [runner.disagreement("output limit", message, None)]
    if model.default_output_tokens is None:
        return []  # the field itself is refused, which has been said, and no limit is sent unasked
    return [runner.disagreement("output limit", message, {"default_output_tokens": None})]
