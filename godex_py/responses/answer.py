"""The usual job: get an answer from one target.

The model is called, and its reply is checked against the request's constraints and corrected once if need be. If the
reply asks for web searches, the gateway runs them and calls the model again.
"""

import msgspec
from msgspec import Raw

from godex_py.bridge.planning.constraints import OutputConstraints, Violation
from godex_py.bridge.planning.plan import Plan
from godex_py.bridge.stream.machine import Reply
from godex_py.bridge.stream.writer import MESSAGE
from godex_py.bridge.tools.restore import CallRestorer, strip_code_fence
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.request import Request
from godex_py.providers.registry.target import Target
from godex_py.responses.context import TurnContext
from godex_py.responses.job import TurnResult
from godex_py.responses.model_call import ReplyMode, call_model, native_ciphertexts
from godex_py.responses.translation import Translation
from godex_py.responses.web_search import SearchBudget, run_searches


async def answer(turn: TurnContext, request: Request, target: Target) -> TurnResult:
    budget = SearchBudget(request.parameters.max_tool_calls, turn.config.web_search.max_rounds)
    next_request = request
    while True:
        translation = turn.translate_for_answer(next_request, target)
        if budget.is_tool_withdrawn:
            turn.decisions.dropped(
                "tools.web_search", "the model kept searching past its limit, so the search tool was withdrawn"
            )
            translation.plan = translation.plan.without_search()
        plan = translation.plan
        is_native = "tools" in target.model.native
        restorer = CallRestorer(plan.tools, plan.retired_tools, turn.client, turn.decisions, is_native=is_native)

        reply = await _get_valid_reply(turn, translation, restorer)
        if reply.stop != "finished":
            _write_cut_reply(turn, reply, plan)
            return TurnResult(reply.stop)

        searches = [call for call in reply.calls if call.name == plan.search_alias]
        # All calls are restored before any is written. One may fail, and a client runs each call the moment it sees it.
        client_calls = [restorer.restore(call) for call in reply.calls if call.name != plan.search_alias]
        _write_finished_reply(turn, reply, plan)
        if not searches:
            return TurnResult(reply.stop, client_calls)

        if budget.is_tool_withdrawn and not client_calls:
            message = f"{target.name} keeps searching past web_search.max_rounds. Raise that setting, or ask for less."
            raise GatewayError(ErrorKind.BAD_OUTPUT, "tools", "too_many_searches", message)
        allowed = budget.start_round(len(searches))
        domains = plan.tools[searches[0].name].domains
        await run_searches(turn, target, searches, domains, allowed=allowed, model_goes_on=not client_calls)
        if client_calls:
            return TurnResult(reply.stop, client_calls)

        # The next round is the very request that the client would send back, so that later turns extend its prefix.
        output = [Raw(msgspec.json.encode(item)) for item in turn.writer.output]
        next_request = request.without_forced_call().with_items(request.items.extended(output))


async def _get_valid_reply(turn: TurnContext, translation: Translation, restorer: CallRestorer) -> Reply:
    """Call the model, and once more if its reply violates the request's constraints."""
    plan = translation.plan
    await turn.gateway.schemas.check_usable(turn.owner, plan.checked_schemas)
    mode = ReplyMode.HOLD_TEXT if plan.constraints.holds_text else ReplyMode.LIVE
    reply = await call_model(turn, translation, "answer", mode, is_answer=True)
    if violation := await _find_violation(turn, plan.constraints, reply, restorer):
        reply = await _get_corrected_reply(turn, translation, reply, violation)
        if violation := await _find_violation(turn, plan.constraints, reply, restorer):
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
    turn: TurnContext, translation: Translation, rejected: Reply, violation: Violation
) -> Reply:
    """Tell the model what was wrong with its reply, and ask again."""
    turn.decisions.repaired(
        "output",
        f"the reply did not satisfy the request's constraints, so the model was asked again: {violation.description}",
    )
    translation.plan = translation.plan.with_correction(
        violation, rejected.text if rejected.is_text_held else "", rejected.calls
    )
    turn.writer.close()
    if rejected.is_text_held:
        # The provider pairs its reasoning with the items that followed it, and the client never gets those.
        turn.withhold_signatures(translation.target, native_ciphertexts(turn.writer))

    # Text that the client has seen cannot be taken back, so the second reply must not say it all again.
    client_saw_text = bool(rejected.text.strip()) and not rejected.is_text_held
    must_hold_text = translation.plan.constraints.holds_text or client_saw_text
    mode = ReplyMode.HOLD_TEXT if must_hold_text else ReplyMode.LIVE
    reply = await call_model(turn, translation, "correction", mode, is_answer=True)
    if client_saw_text and reply.calls and reply.text:
        turn.decisions.dropped(
            "output.text", "the retry's text was dropped because the rejected reply had already announced the call"
        )
        reply.text = ""
    return reply


async def _find_violation(
    turn: TurnContext, constraints: OutputConstraints, reply: Reply, restorer: CallRestorer
) -> Violation | None:
    if reply.stop != "finished":
        return None
    calls = restorer.with_resolved_names(reply.calls)
    if violation := constraints.check_calls(calls):
        return violation
    return await turn.gateway.schemas.find_violation(turn.owner, constraints.schema_checks(reply.text, calls))


def _write_finished_reply(turn: TurnContext, reply: Reply, plan: Plan) -> None:
    """Write what has not been streamed yet of a reply that ended cleanly, except its tool calls."""
    phase = "commentary" if reply.calls else "final_answer"
    if reply.is_text_held and reply.text.strip():
        must_be_json = plan.constraints.answer_schema is not None and not reply.calls
        text = strip_code_fence(reply.text) if must_be_json else reply.text
        if text != reply.text:
            turn.decisions.repaired("output.text", "the code fence around the JSON was removed")
        turn.writer.write_message(text, phase)
    else:
        turn.writer.close(phase=phase)
    if reply.envelope:
        turn.writer.attach_envelope(reply.envelope.encode(), on_open_reasoning=False)


def _write_cut_reply(turn: TurnContext, reply: Reply, plan: Plan) -> None:
    """Write what can be kept of a reply that the provider cut short."""
    if not reply.is_text_held:
        if reply.envelope:
            turn.writer.close("incomplete", phase=None)
            turn.writer.attach_envelope(reply.envelope.encode(), on_open_reasoning=False)
    elif reply.text.strip() and not plan.constraints.holds_text:
        turn.writer.write(MESSAGE, reply.text)
    elif reply.text:
        turn.decisions.dropped(
            "output.text", f"the reply was cut short ({reply.stop}) before its text could be checked"
        )
