"""Gets an answer from one target: ask, check, correct once, and go round again after a web search."""

import sys

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.messages import ToolCall
from godex_py.bridge.planning.constraints import OutputConstraints, Violation
from godex_py.bridge.stream.machine import Reply
from godex_py.bridge.stream.writer import MESSAGE
from godex_py.bridge.tools.restore import CallRestorer, FinishedItem, strip_code_fence
from godex_py.protocol.deltas import StopReason
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.request import Request
from godex_py.providers.registry.target import Target
from godex_py.responses.model_call import Caller
from godex_py.responses.translation import Translation
from godex_py.responses.web_search import run_searches

_SEARCHES_PER_ROUND = 6


class TurnResult(Struct):
    """How a response ends. Its items are written only once the response is stored."""

    stop: StopReason
    items: list[FinishedItem] = []
    new_history: list[Raw] | None = None  # after a compaction: all that is left before these items


async def answer(caller: Caller, request: Request, target: Target) -> TurnResult:
    decisions, asked = caller.record.decisions, request
    searches_left = request.parameters.max_tool_calls or sys.maxsize
    rounds_left = caller.gateway.config.web_search.max_rounds
    while True:
        translation = caller.translate(asked, target)
        plan = translation.plan
        # At the limit the tool first stays, for the sake of the cache, and its results say that it is used up.
        is_withdrawn = rounds_left < -1
        if is_withdrawn:
            decisions.dropped("tools.web_search", "the model searched past its limit, so it must do without")
            plan = translation.plan = plan.without_search()
        restorer = CallRestorer(
            plan.tools, plan.retired_tools, caller.client, decisions, is_native="tools" in target.model.native
        )
        reply = await _checked_reply(caller, translation, restorer)
        if reply.stop != "finished":
            if reply.held and reply.text.strip() and not plan.constraints.holds_text:
                caller.writer.write(MESSAGE, reply.text)
            elif reply.held and reply.text:
                decisions.dropped("output.text", f"the reply was cut ({reply.stop}) before it could be checked")
            if reply.envelope and not reply.held:
                caller.writer.close("incomplete", phase=None)
                caller.writer.attach_envelope(reply.envelope.encode(), on_open_reasoning=False)
            return TurnResult(reply.stop)

        searches: list[ToolCall] = [call for call in reply.calls if call.name == plan.search_alias]
        # All or none, since a client runs each call at once.
        calls = [restorer.restore(call) for call in reply.calls if call.name != plan.search_alias]
        _close_text(caller, reply, is_json=plan.constraints.answer is not None and not reply.calls)
        if reply.envelope:
            caller.writer.attach_envelope(reply.envelope.encode(), on_open_reasoning=False)
        if searches and is_withdrawn and not calls:
            message = f"{target.name} keeps searching past web_search.max_rounds. Raise that, or ask for less."
            raise GatewayError(ErrorKind.BAD_OUTPUT, "tools", "too_many_searches", message)
        if searches:
            allowed = min(searches_left, _SEARCHES_PER_ROUND) if rounds_left > 0 else 0
            searches_left -= min(allowed, len(searches))
            domains = plan.tools[searches[0].name].domains
            await run_searches(caller, target, searches, domains, allowed=allowed, model_goes_on=not calls)
        if calls or not searches:
            return TurnResult(reply.stop, calls)
        # The next round is the request that the client would send back, so later turns extend its prefix.
        said = [Raw(msgspec.json.encode(item)) for item in caller.writer.output]
        asked = request.after_a_call().with_items(request.items.extended(said))
        rounds_left -= 1


async def _checked_reply(caller: Caller, translation: Translation, restorer: CallRestorer) -> Reply:
    plan, target, decisions = translation.plan, translation.target, caller.record.decisions
    constraints = plan.constraints
    await caller.gateway.schemas.admit(caller.record.owner, plan.checked_schemas)
    reply = await caller.call(translation, "answer", hold_text=constraints.holds_text)
    if violation := await _breach(caller, constraints, reply, restorer):
        decisions.repaired("output", f"the reply was refused and asked for again: {violation.description}")
        # Text that has gone out cannot be taken back, so the second reply must not say it all again.
        announced = bool(reply.text.strip()) and not reply.held
        translation.plan = plan.corrected(violation, reply.text if reply.held else "", reply.calls)
        caller.writer.close()
        if reply.held and caller.ciphertexts:  # the items that they belong with never go out
            caller.gateway.memory.signature_origins.refused(caller.record.owner, target.origin, caller.ciphertexts)
        reply = await caller.call(translation, "correction", hold_text=constraints.holds_text or announced)
        if announced and reply.calls and reply.text:
            decisions.dropped("output.text", "the refused reply had announced the call already")
            reply.text = ""
        if violation := await _breach(caller, constraints, reply, restorer):
            message = (
                f"{target.name} broke the request's rules twice: {violation.description}. Try again, or another model."
            )
            raise GatewayError(ErrorKind.BAD_OUTPUT, violation.stage, violation.code, message)
    if reply.stop == "finished" and not (reply.calls or reply.text.strip() or reply.may_be_empty):
        message = f"{target.provider.name} finished with neither text nor a tool call. Try again."
        raise GatewayError(ErrorKind.UNAVAILABLE, "output", "empty_reply", message)
    return reply


async def _breach(
    caller: Caller, constraints: OutputConstraints, reply: Reply, restorer: CallRestorer
) -> Violation | None:
    if reply.stop != "finished":
        return None
    calls = restorer.named(reply.calls)
    checks = constraints.schema_checks(reply.text, calls)
    return constraints.violation(calls) or await caller.gateway.schemas.violation(caller.record.owner, checks)


def _close_text(caller: Caller, reply: Reply, *, is_json: bool) -> None:
    phase = "commentary" if reply.calls else "final_answer"
    if not (reply.held and reply.text.strip()):
        caller.writer.close(phase=phase)
        return
    text = strip_code_fence(reply.text) if is_json else reply.text
    if text != reply.text:
        caller.record.decisions.repaired("output.text", "the code fence around the JSON was removed")
    caller.writer.message(text, phase)
