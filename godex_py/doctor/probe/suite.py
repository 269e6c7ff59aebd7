"""Compares a model with its descriptor, and words the difference as config."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from godex_py.doctor.findings import Finding, problem
from godex_py.doctor.probe.checks import answers, limits, thinking, tools, usage
from godex_py.doctor.probe.runner import PLAIN, Fields, ProbeRunner
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import GatewayError
from godex_py.providers.registry.descriptor import PROGRAMS, Model
from godex_py.providers.registry.target import Target
from godex_py.responses.gateway import Gateway


class Probe(Struct):
    model: str
    findings: list[Finding]
    requests: int = 0
    override: dict[str, Any] | None = None


async def probe(gateway: Gateway, name: str) -> Probe:
    try:
        target = gateway.router.route(name, Decisions())[0]
    except GatewayError as error:
        return Probe(name, [problem("probe", error.message, "`godex models` lists the names.")])
    findings: list[Finding] = []
    async with gateway.running():
        runner = ProbeRunner(gateway, target)
        try:
            for question in _questions_for(target.model):
                findings += await question(runner)
            # A balance that ran out midway may have been worded like a refusal. Then this one fails too.
            disagrees = any(finding.level == "problem" for finding in findings)
            if disagrees and (control := (await runner.send_anew(PLAIN, runner.model())).error):
                raise control
        except GatewayError as error:
            stop = problem("probe", f"stopped: {error.message}", "Mend that and probe again.")
            return Probe(target.name, [*(each for each in findings if each.level == "ok"), stop], runner.calls)
    return Probe(target.name, findings, runner.calls, _as_config(gateway, target, runner.overrides))


def _questions_for(model: Model) -> list[Callable[[ProbeRunner], Awaitable[list[Finding]]]]:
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
