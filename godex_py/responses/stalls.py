"""Acts on a coding agent's stalls: stops a loop or warns of it, and asks the model about a step that it only announced.

`bridge/stalls/` finds the stalls. `answer.py` calls this module, and asks about silence itself.
"""

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from godex_py.bridge.stalls.follow_up import AFTER_ANNOUNCEMENT
from godex_py.bridge.stalls.loops import STOP_AFTER, WARN_AFTER, Loop
from godex_py.bridge.stream.machine import Reply
from godex_py.bridge.stream.signatures import continue_envelope
from godex_py.protocol.envelope import decode_envelope
from godex_py.protocol.request import Request
from godex_py.responses.context import TurnContext
from godex_py.responses.model_call import ReplyMode, call_model
from godex_py.responses.translation import Translation


def check_for_loop(context: TurnContext, request: Request) -> Loop | None:
    """The loop of which the model is to be warned, if there is one. Raise if it has gone on for too long."""
    agent = context.client.agent
    if agent is None or not context.config.stalls.loops:
        return None
    loop = context.gateway.find_loop(request.items, agent)
    if loop and loop.repeats >= STOP_AFTER:
        reason = f"a call had the same result {loop.repeats} times running, so the turn was stopped"
        context.decisions.rejected("stalls.loops", reason)
        raise loop.error()
    return loop


def warn_of_loop(context: TurnContext, translation: Translation, loop: Loop) -> None:
    translation.plan = translation.plan.with_instruction(loop.warning())
    reason = f"a call had the same result at least {WARN_AFTER} times running, so the model was told"
    context.decisions.repaired("stalls.loops", reason)


async def ask_about_announcement(
    context: TurnContext, request: Request, translation: Translation, announcement: Reply
) -> Reply:
    """Show the model its announcement, and ask whether it meant to make a call. The client sees none of the reply."""
    # The announcement is sent as the client will send it back, so that the next turn extends this call's prefix.
    output = context.writer.output_if_closed()[announcement.first_item :]
    if announcement.envelope:
        output.append({"type": "reasoning", "summary": [], "encrypted_content": announcement.envelope.encode()})
    items = request.items.extended(Raw(msgspec.json.encode(item)) for item in output)

    # Only the messages of the new plan are used, so its decisions are not kept.
    earlier_decisions = context.decisions.copy()
    longer = context.translate(request.with_items(items), translation.target).plan
    context.decisions.roll_back(earlier_decisions)

    plan = replace(translation.plan, messages=longer.messages, before_instructions=longer.before_instructions)
    question = plan.with_instruction(AFTER_ANNOUNCEMENT)
    return await call_model(
        context, replace(translation, plan=question), "follow_up", ReplyMode.LIVE, joins_response=False
    )


def join_response(context: TurnContext, announcement: Reply, follow_up: Reply) -> None:
    """End the announcement as commentary, and write the follow-up after it, except for its calls.

    Its reasoning and text go with the calls, because a provider that signs a reply wants it back whole.
    """
    writer = context.writer
    writer.close_as_commentary()
    if announcement.envelope:
        writer.attach_envelope(announcement.envelope.encode(), on_open_reasoning=False)

    follow_up.writer.close()
    if follow_up.envelope:
        follow_up.writer.attach_envelope(follow_up.envelope.encode(), on_open_reasoning=False)
    for item in follow_up.writer.output:
        envelope = decode_envelope(item.get("encrypted_content"))
        if envelope.signatures:
            continued = continue_envelope(envelope, announcement.number, len(announcement.text))
            item["encrypted_content"] = continued.encode()
        writer.write_copy(item)
    context.set_latest_usage(follow_up.usage)
