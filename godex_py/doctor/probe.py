"""Compares a model with its descriptor, and words the difference as config."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from godex_py.doctor.findings import Finding, problem
from godex_py.doctor.questions import answers, limits, thinking, tools, usage
from godex_py.doctor.trials import PLAIN, Fields, Trials
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.faults import Fault
from godex_py.providers.descriptor import PROGRAMS, Model
from godex_py.providers.target import Target
from godex_py.responses.gateway import Gateway


class Probe(Struct):
    model: str
    findings: list[Finding]
    requests: int = 0
    override: dict[str, Any] | None = None


async def probe(gateway: Gateway, name: str) -> Probe:
    try:
        target = gateway.router.route(name, Decisions())[0]
    except Fault as fault:
        return Probe(name, [problem("probe", fault.message, "`godex models` lists the names.")])
    findings: list[Finding] = []
    async with gateway.running():
        trials = Trials(gateway, target)
        try:
            for question in _questions_for(target.model):
                findings += await question(trials)
            # A balance that ran out midway may have been worded like a refusal. Then this one fails too.
            disagrees = any(finding.level == "problem" for finding in findings)
            if disagrees and (control := (await trials.send_anew(PLAIN, trials.model())).fault):
                raise control
        except Fault as fault:
            stop = problem("probe", f"stopped: {fault.message}", "Mend that and probe again.")
            return Probe(target.name, [*(each for each in findings if each.level == "ok"), stop], trials.calls)
    return Probe(target.name, findings, trials.calls, _as_config(gateway, target, trials.overrides))


def _questions_for(model: Model) -> list[Callable[[Trials], Awaitable[list[Finding]]]]:
    """In this order, since each relies on what the earlier ones have mended."""
    if model.api in PROGRAMS:  # each run is slow and spends the user's plan, and it has no fields to vary
        return [answers.answer, usage.any_usage]
    is_chat = model.api == "chat"
    return [
        answers.answer,
        answers.fixed_fields,
        usage.chat_usage if is_chat else usage.any_usage,
        limits.limit_field,
        limits.limit_size,
        thinking.efforts,
        *([thinking.reasoning] if is_chat else []),
        *([tools.free_call, tools.forced_call, tools.pass_back] if model.takes_tools else []),
        answers.json_mode,
    ]


def _as_config(gateway: Gateway, target: Target, overrides: Fields) -> dict[str, Any] | None:
    if not overrides:
        return None
    # Listing one provider would switch off those that are on by their key variables alone.
    others: Fields = {} if gateway.config.providers else {name: {} for name in gateway.providers}
    return {"providers": others | {target.provider.name: {"models": {target.model_id: overrides}}}}
