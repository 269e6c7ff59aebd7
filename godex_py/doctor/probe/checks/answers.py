"""Probe checks of plain answers, of the fixed fields that the descriptor adds to each request, and of JSON formats."""

from godex_py.doctor.findings import Finding, ok, skipped
from godex_py.doctor.probe.checks.limits import COMMON_OUTPUT_LIMITS
from godex_py.doctor.probe.runner import PLAIN_ANSWER, PLAIN_REQUEST, Fields, Outcome, ProbeRunner

# For each descriptor field that adds something to every request, the value with which it adds nothing.
_NEUTRAL_FIELDS: Fields = {
    "extra_body": {},
    "ask_for_usage": False,
    "default_output_tokens": None,
    "default_effort": None,
}
_SUM_SCHEMA = {
    "type": "object",
    "properties": {"sum": {"type": "integer"}},
    "required": ["sum"],
    "additionalProperties": False,
}
_FORMAT_OPTIONS = {"json_object": {}, "json_schema": {"name": "sum", "schema": _SUM_SCHEMA, "strict": True}}


async def check_plain_answer(runner: ProbeRunner) -> list[Finding]:
    """Check that a plain question is answered. If nothing makes that work, raise the error, which ends the probe."""
    findings = []
    outcome = await runner.try_send(PLAIN_REQUEST)
    if outcome.refused:
        # Any of several fields may be the cause, so all are neutralised. Later checks restore them one at a time.
        runner.neutralized_fields = dict(_NEUTRAL_FIELDS)
        if runner.requires_output_limit:
            runner.neutralized_fields["default_output_tokens"] = min(COMMON_OUTPUT_LIMITS)
        outcome = await runner.try_send(PLAIN_REQUEST)
    finish_reason = outcome.finish_reason
    if outcome.error and finish_reason and _is_answer_with_unknown_finish(runner, outcome):
        message = f"a complete answer ends with the unknown finish reason {finish_reason}"
        overrides = {"finish_reasons": runner.model().finish_reasons | {finish_reason: "finished"}}
        findings.append(runner.report_mismatch("answer", message, overrides))
        outcome = await runner.try_send(PLAIN_REQUEST)
    if outcome.error:
        raise outcome.error
    return findings or [ok("answer", "a plain question is answered")]


def _is_answer_with_unknown_finish(runner: ProbeRunner, outcome: Outcome) -> bool:
    """Whether the reply has the right answer, and a finish reason that the descriptor does not know.

    The answer is required because an unknown finish reason could also mean a failure.
    """
    known_reasons = ("stop", "length", "content_filter", *runner.model().finish_reasons)
    return outcome.finish_reason not in known_reasons and PLAIN_ANSWER in "".join(outcome.delta_texts("content"))


async def check_fixed_fields(runner: ProbeRunner) -> list[Finding]:
    """Check that the descriptor's `extra_body` is accepted. If not, add its fields one by one to see which are."""
    extra_body = runner.restore_fields("extra_body").extra_body
    if not extra_body:
        return []
    refusal = (await runner.send(PLAIN_REQUEST)).refusal
    if not refusal:
        return []
    accepted: Fields = {}
    for name, value in extra_body.items():
        outcome = await runner.send(PLAIN_REQUEST, extra_body=accepted | {name: value})
        if not outcome.error:
            accepted[name] = value
    refused_names = ", ".join(name for name in extra_body if name not in accepted)
    return [runner.report_mismatch("fixed fields", f"{refused_names} is refused: {refusal}", {"extra_body": accepted})]


async def check_json_formats(runner: ProbeRunner) -> list[Finding]:
    """Check that the provider itself enforces each JSON output format that the descriptor lists."""
    formats = runner.model().formats
    if not formats:
        return [
            skipped(
                "JSON", "the descriptor lists no JSON format, so the gateway instructs the model and checks its answer"
            )
        ]
    violations = {}
    for name in formats:
        text_format = {"type": name, **_FORMAT_OPTIONS[name]}
        outcome = await runner.send({"input": "What is the sum of 17 and 25?", "text": {"format": text_format}})
        if violation := outcome.violation:
            violations[name] = f"{name} {violation}"
    if not violations:
        return [ok("JSON", f"{', '.join(formats)}: honoured")]
    overrides = {"formats": [name for name in formats if name not in violations]}
    return [runner.report_mismatch("JSON", "; ".join(violations.values()), overrides)]
