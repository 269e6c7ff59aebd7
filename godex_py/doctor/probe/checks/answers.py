"""Whether a plain question is answered, with the descriptor's fixed fields and in its formats."""

from godex_py.doctor.findings import Finding, ok, skipped
from godex_py.doctor.probe.checks.limits import USUAL_LIMITS
from godex_py.doctor.probe.runner import PLAIN, PLAIN_ANSWER, Fields, Outcome, ProbeRunner

_BARE: Fields = {
    "extra_body": {},
    "ask_for_usage": False,
    "default_output_tokens": None,
    "default_effort": None,
}
_SCHEMA = {
    "type": "object",
    "properties": {"sum": {"type": "integer"}},
    "required": ["sum"],
    "additionalProperties": False,
}
_FORMATS = {"json_object": {}, "json_schema": {"name": "sum", "schema": _SCHEMA, "strict": True}}


async def answer(runner: ProbeRunner) -> list[Finding]:
    findings = []
    outcome = await runner.attempt(PLAIN)
    if outcome.refused:
        # Any of several fields may be the cause. Each comes back in its own question.
        runner.set_aside = dict(_BARE)
        if runner.needs_limit:
            runner.set_aside["default_output_tokens"] = USUAL_LIMITS[-1]
        outcome = await runner.attempt(PLAIN)
    if outcome.error and (word := outcome.finish_reason) and _ends_well(runner, outcome):
        mend = {"finish_reasons": runner.model().finish_reasons | {word: "finished"}}
        findings.append(runner.disagreement("answer", f"a whole answer ends with the unknown word {word}", mend))
        outcome = await runner.attempt(PLAIN)
    if outcome.error:
        raise outcome.error
    return findings or [ok("answer", "a plain question is answered")]


def _ends_well(runner: ProbeRunner, outcome: Outcome) -> bool:
    """An unknown finish reason may also name a failure, so the answer has to be there."""
    known = ("stop", "length", "content_filter", *runner.model().finish_reasons)
    return outcome.finish_reason not in known and PLAIN_ANSWER in "".join(outcome.pieces("content"))


async def fixed_fields(runner: ProbeRunner) -> list[Finding]:
    fields = runner.take_up("extra_body").extra_body
    if not fields or not (refusal := (await runner.send(PLAIN)).refusal):
        return []
    kept: Fields = {}
    for name, value in fields.items():
        if not (await runner.send(PLAIN, extra_body=kept | {name: value})).error:
            kept[name] = value
    message = f"{', '.join(name for name in fields if name not in kept)} is refused: {refusal}"
    return [runner.disagreement("fixed fields", message, {"extra_body": kept})]


async def json_mode(runner: ProbeRunner) -> list[Finding]:
    formats = runner.model().formats
    if not formats:
        return [skipped("JSON", "the descriptor has no format, so the gateway instructs and checks")]
    errors = {}
    for name in formats:
        request = {"input": "What is the sum of 17 and 25?", "text": {"format": {"type": name, **_FORMATS[name]}}}
        if error := (await runner.send(request)).broken_promise:
            errors[name] = f"{name} {error}"
    if not errors:
        return [ok("JSON", f"{', '.join(formats)}: honoured")]
    mend = {"formats": [name for name in formats if name not in errors]}
    return [runner.disagreement("JSON", "; ".join(errors.values()), mend)]
