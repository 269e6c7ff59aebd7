"""Whether a plain question is answered, with the descriptor's fixed fields and in its formats."""

from godex_py.doctor.findings import Finding, ok, skipped
from godex_py.doctor.questions.limits import USUAL_LIMITS
from godex_py.doctor.trials import PLAIN, PLAIN_ANSWER, Fields, Outcome, Trials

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


async def answer(trials: Trials) -> list[Finding]:
    findings = []
    outcome = await trials.attempt(PLAIN)
    if outcome.refused:
        # Any of several fields may be the cause. Each comes back in its own question.
        trials.set_aside = dict(_BARE)
        if trials.needs_limit:
            trials.set_aside["default_output_tokens"] = USUAL_LIMITS[-1]
        outcome = await trials.attempt(PLAIN)
    if outcome.fault and (word := outcome.finish_reason) and _ends_well(trials, outcome):
        mend = {"finish_reasons": trials.model().finish_reasons | {word: "finished"}}
        findings.append(trials.disagreement("answer", f"a whole answer ends with the unknown word {word}", mend))
        outcome = await trials.attempt(PLAIN)
    if outcome.fault:
        raise outcome.fault
    return findings or [ok("answer", "a plain question is answered")]


def _ends_well(trials: Trials, outcome: Outcome) -> bool:
    """An unknown finish reason may also name a failure, so the answer has to be there."""
    known = ("stop", "length", "content_filter", *trials.model().finish_reasons)
    return outcome.finish_reason not in known and PLAIN_ANSWER in "".join(outcome.pieces("content"))


async def fixed_fields(trials: Trials) -> list[Finding]:
    fields = trials.take_up("extra_body").extra_body
    if not fields or not (refusal := (await trials.send(PLAIN)).refusal):
        return []
    kept: Fields = {}
    for name, value in fields.items():
        if not (await trials.send(PLAIN, extra_body=kept | {name: value})).fault:
            kept[name] = value
    message = f"{', '.join(name for name in fields if name not in kept)} is refused: {refusal}"
    return [trials.disagreement("fixed fields", message, {"extra_body": kept})]


async def json_mode(trials: Trials) -> list[Finding]:
    formats = trials.model().formats
    if not formats:
        return [skipped("JSON", "the descriptor has no format, so the gateway instructs and checks")]
    faults = {}
    for name in formats:
        request = {"input": "What is the sum of 17 and 25?", "text": {"format": {"type": name, **_FORMATS[name]}}}
        if fault := (await trials.send(request)).broken_promise:
            faults[name] = f"{name} {fault}"
    if not faults:
        return [ok("JSON", f"{', '.join(formats)}: honoured")]
    mend = {"formats": [name for name in formats if name not in faults]}
    return [trials.disagreement("JSON", "; ".join(faults.values()), mend)]
