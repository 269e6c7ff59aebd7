"""Probe checks of the output limit: which request field sets it, and how large a limit the provider accepts."""

from godex_py.doctor.findings import Finding, ok, skipped, warning
from godex_py.doctor.probe.runner import PLAIN_REQUEST, ProbeRunner

COMMON_OUTPUT_LIMITS = (262_144, 131_072, 65_536, 32_768, 16_384, 8192, 4096, 2048)  # largest first
_CHAT_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
# The whole answer to this request is far longer than its limit.
_COUNTING_REQUEST = {"input": "Count from 1 to 60, with commas between the numbers.", "max_output_tokens": 16}


async def check_limit_field(runner: ProbeRunner) -> list[Finding]:
    """Check that a small limit cuts the reply short. If it does not, try each of Chat's names for the limit field."""
    is_chat = runner.api == "chat"
    outcome = await runner.send(_COUNTING_REQUEST)
    field = runner.model().token_limit_field if is_chat else "a limit"
    if outcome.is_truncated:
        return [ok("output limit", f"{field} cuts the reply")]
    if not outcome.error and "50" not in outcome.text:  # so short a reply does not show that the limit was ignored
        return [skipped("output limit", "the model stopped early by itself")]
    message = f"{field} is refused: {outcome.refusal}" if outcome.error else f"{field} is ignored"
    if is_chat:
        for candidate in _CHAT_LIMIT_FIELDS:
            outcome = await runner.send(_COUNTING_REQUEST, token_limit_field=candidate)
            if outcome.is_truncated:
                return [runner.report_mismatch("output limit", message, {"token_limit_field": candidate})]
    return [warning("output limit", f"{message}, and no other field works", "Do not rely on max_output_tokens.")]


async def check_largest_limit(runner: ProbeRunner) -> list[Finding]:
    """Check that the descriptor's largest limit is accepted. If not, find the largest common limit that is."""
    model = runner.restore_fields("default_output_tokens")
    largest = model.max_output_tokens or model.default_output_tokens
    if largest is None:
        return []
    refusal = (await runner.send(PLAIN_REQUEST, default_output_tokens=largest)).refusal
    if not refusal:
        return [ok("output limit", f"{largest:,} tokens are accepted")]

    message = f"{largest:,} tokens are refused: {refusal}"
    smaller_limits = [limit for limit in COMMON_OUTPUT_LIMITS if limit < largest]
    for limit in smaller_limits:
        outcome = await runner.send(PLAIN_REQUEST, default_output_tokens=limit)
        if not outcome.error:
            # One override is enough, since `max_output_tokens` also caps `default_output_tokens`.
            return [runner.report_mismatch("output limit", message, {"max_output_tokens": limit})]

    # No size is accepted, so it is the field itself that is refused.
    if runner.requires_output_limit:
        return [runner.report_mismatch("output limit", message, None)]
    if model.default_output_tokens is None:
        return []  # `check_limit_field` has reported that, and a limit is sent only if a client asks for one
    return [runner.report_mismatch("output limit", message, {"default_output_tokens": None})]
