"""The usual job: get an answer from one target.

The model is called, and its reply is checked against the request's constraints and corrected once if need be. If the
reply asks for web searches, the gateway runs them and calls the model again.
"""

from typing import NamedTuple

import msgspec
from msgspec import Raw

from godex_py.bridge.messages import ToolCall
from godex_py.bridge.planning.constraints import OutputConstraints, Violation
from godex_py.bridge.planning.plan import Plan
from godex_py.bridge.stream.machine import Reply
from godex_py.bridge.stream.writer import MESSAGE, FinishedItem
from godex_py.bridge.tools.restore import CallRestorer, strip_code_fence
from godex_py.protocol.deltas import StopReason
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.request import Request
from godex_py.providers.registry.target import Target
from godex_py.responses.context import TurnContext
from godex_py.responses.job import JobResult
from godex_py.responses.model_call import ReplyMode, call_model, native_ciphertexts
from godex_py.responses.translation import Translation
from godex_py.responses.web_search import SearchBudget, run_searches


class _Round(NamedTuple):
    """How one reply ended, and the calls in it."""

    stop: StopReason
    client_calls: list[FinishedItem]
    searches: list[ToolCall]  # the gateway runs these itself


async def answer(context: TurnContext, request: Request, target: Target) -> JobResult:
    """Answer in rounds, each of which is one valid reply of the model. Only a web search leads to another round."""
    budget = SearchBudget(request.parameters.max_tool_calls, context.config.web_search.max_rounds)
    next_request = request
    while True:
        translation = context.translate_for_answer(next_request, target)
        if budget.is_tool_withdrawn:
            reason = "the model kept searching past its limit, so the search tool was withdrawn"
            context.decisions.dropped("tools.web_search", reason)
            translation.plan = translation.plan.without_search()
        stop, client_calls, searches = await _run_round(context, translation)
        if searches:
            await run_searches(context, translation, searches, budget, model_goes_on=not client_calls)
        if client_calls or not searches:
            return JobResult(stop, client_calls)
        # The next round is the very request that the client would send back, so that later turns extend its prefix.
        output = [Raw(msgspec.json.encode(item)) for item in context.writer.output]
        next_request = request.without_forced_call().with_items(request.items.extended(output))


async def _run_round(context: TurnContext, translation: Translation) -> _Round:
    """Get one valid reply, and write all of it except its tool calls."""
    plan, is_native = translation.plan, "tools" in translation.target.model.native
    restorer = CallRestorer(plan.tools, plan.retired_tools, context.client, context.decisions, is_native=is_native)
    reply = await _get_valid_reply(context, translation, restorer)
    if reply.stop != "finished":
        _write_cut_reply(context, reply, plan)
        return _Round(reply.stop, [], [])
    # All calls are restored before any is written. One may fail, and a client runs each call the moment it sees it.
    client_calls = [restorer.restore(call) for call in reply.calls if call.name != plan.search_alias]
    searches = [call for call in reply.calls if call.name == plan.search_alias]
    _write_finished_reply(context, reply, plan)
    return _Round(reply.stop, client_calls, searches)


async def _get_valid_reply(context: TurnContext, translation: Translation, restorer: CallRestorer) -> Reply:
    """Call the model, and once more if its reply violates the request's constraints."""
    plan = translation.plan
    await context.gateway.schemas.check_usable(context.owner, plan.checked_schemas)
    mode = ReplyMode.HOLD_TEXT if plan.constraints.holds_text else ReplyMode.LIVE
    reply = await call_model(context, translation, "answer", mode, joins_response=True)
    if violation := await _find_violation(context, plan.constraints, reply, restorer):
        reply = await _get_corrected_reply(context, translation, reply, violation)
        if violation := await _find_violation(context, plan.constraints, reply, restorer):
            name = translation.target.name
            message = (
                f"{name} did not satisfy the request's constraints, even after a retry: "
                f"{violation.description}. Try again, or use another model."
            )
            raise GatewayError(ErrorKind.BAD_OUTPUT, violation.stage, violation.code, message)

    is_empty = not reply.calls and not reply.text.strip()
    if reply.stop == "finished" and is_empty and not reply.may_be_empty:
        message = f"{translation.target.provider.name} finished with neither text nor a tool call. Try again."
        raise GatewayError(ErrorKind.UNAVAILABLE, "output", "empty_reply", message)
    return reply


async def _get_corrected_reply(
    context: TurnContext, translation: Translation, rejected: Reply, violation: Violation
) -> Reply:
    """Tell the model what was wrong with its reply, and ask again."""
    context.decisions.repaired(
        "output",
        f"the reply did not satisfy the request's constraints, so the model was asked again: {violation.description}",
    )
    translation.plan = translation.plan.with_correction(
        violation, rejected.text if rejected.is_text_held else "", rejected.calls
    )
    context.writer.close()
    if rejected.is_text_held:
        # The provider pairs its reasoning with the items that followed it, and the client never gets those.
        context.withhold_signatures(translation.target, native_ciphertexts(context.writer))

    # Text that the client has seen cannot be taken back, so the second reply must not say it all again.
    client_saw_text = bool(rejected.text.strip()) and not rejected.is_text_held
    must_hold_text = translation.plan.constraints.holds_text or client_saw_text
    mode = ReplyMode.HOLD_TEXT if must_hold_text else ReplyMode.LIVE
    reply = await call_model(context, translation, "correction", mode, joins_response=True)
    if client_saw_text and reply.calls and reply.text:
        context.decisions.dropped(
            "output.text", "the retry's text was dropped because the rejected reply had already announced the call"
        )
        reply.text = ""
    return reply


async def _find_violation(
    context: TurnContext, constraints: OutputConstraints, reply: Reply, restorer: CallRestorer
) -> Violation | None:
    if reply.stop != "finished":
        return None
    calls = restorer.with_resolved_names(reply.calls)
    if violation := constraints.check_calls(calls):
        return violation
    return await context.gateway.schemas.find_violation(context.owner, constraints.schema_checks(reply.text, calls))


def _write_finished_reply(context: TurnContext, reply: Reply, plan: Plan) -> None:
    """Write what has not been streamed yet of a reply that ended cleanly, except its tool calls."""
    phase = "commentary" if reply.calls else "final_answer"
    if reply.is_text_held and reply.text.strip():
        must_be_json = plan.constraints.answer_schema is not None and not reply.calls
        text = strip_code_fence(reply.text) if must_be_json else reply.text
        if text != reply.text:
            context.decisions.repaired("output.text", "the code fence around the JSON was removed")
        context.writer.write_message(text, phase)
    else:
        context.writer.close(phase=phase)
    if reply.envelope:
        context.writer.attach_envelope(reply.envelope.encode(), on_open_reasoning=False)


def _write_cut_reply(context: TurnContext, reply: Reply, plan: Plan) -> None:
    """Write what can be kept of a reply that the provider cut short."""
    if not reply.is_text_held:
        if reply.envelope:
            context.writer.close("incomplete", phase=None)
            context.writer.attach_envelope(reply.envelope.encode(), on_open_reasoning=False)
    elif reply.text.strip() and not plan.constraints.holds_text:
        context.writer.write(MESSAGE, reply.text)
    elif reply.text:
        context.decisions.dropped(
            "output.text", f"the reply was cut short ({reply.stop}) before its text could be checked"
        )
