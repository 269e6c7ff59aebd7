"""Summarises a thread, in whichever of its three ways the client asks for that."""

from typing import Any, get_args

from msgspec import Raw

from godex_py.bridge.capabilities import Effort
from godex_py.bridge.history.shortening import kept_beside_summary, shorten_history, text_size
from godex_py.bridge.stream.machine import Reply
from godex_py.bridge.stream.writer import usage_object
from godex_py.bridge.tools.restore import FinishedItem
from godex_py.protocol.envelope import Envelope
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.items import as_resource, item_header
from godex_py.protocol.request import Request
from godex_py.providers.registry.target import Target
from godex_py.responses.answer import TurnResult
from godex_py.responses.model_call import Caller
from godex_py.session.ids import item_ids

_ENTRY_BYTES = 300
_SHRINKINGS = 6
_LONGEST_SUMMARY_TOKENS = 32_768
_MOST_KEPT_BYTES = 80_000
_NO_TOOLS = "Reply with the summary alone, as plain text. Do not call a tool, and do not go on with the task."
_ASK = """\
Stop here: this conversation is about to be replaced by a summary. Write that summary for a colleague who will \
carry on without seeing anything else. Cover:
- what the user wants, with every constraint and preference that they gave;
- what has been done and found, with exact paths, names, commands, numbers and error messages;
- what was decided and why, and what was tried and failed;
- where the work stands now, and the next steps.
Keep whatever still matters from an earlier summary. Write in the language of the conversation."""


def ends_in_trigger(request: Request) -> bool:
    return bool(request.items) and item_header(request.items[-1]).type == "compaction_trigger"


async def compact(caller: Caller, request: Request, target: Target) -> TurnResult:
    """Answer with one item, which holds the summary and which history repair expands again."""
    items = ItemList(request.items[:-1]) if ends_in_trigger(request) else request.items
    summary = await _summary(caller, request.with_items(items), target, [_ASK, _NO_TOOLS])
    item = FinishedItem("cmp", {"type": "compaction", "encrypted_content": Envelope(summary).encode()})
    # In bytes, so about a sixteenth of the window.
    budget = min((target.model.context_window or 2**40) // 4, _MOST_KEPT_BYTES)
    return TurnResult("finished", [item], new_history=kept_beside_summary(items, budget))


def remember_tools(caller: Caller, request: Request) -> None:
    """Note the tools of a thread's ordinary turn, for the request for its summary."""
    # Side requests, which have a format, come with other tools.
    if (thread := caller.record.thread_key) and request.parameters.text_format is None:
        size = len(request.tools) + len(thread.id) + _ENTRY_BYTES
        caller.gateway.memory.thread_tools.put(*thread, request.tools.copy(), size)


async def summarise(caller: Caller, request: Request, target: Target) -> TurnResult:
    """Answer a client's own request for a summary, with text."""
    # It leaves out its tools, though they are the start of the prefix that the provider has cached.
    thread = caller.record.thread_key
    tools = caller.gateway.memory.thread_tools.get(*thread) if thread else None
    if tools and tools != request.tools:
        caller.record.decisions.repaired("tools", "the thread's tools are sent again, so that its cache is hit")
        request = request.with_fields(tools=tools)
        caller.record.body("restored", request.restored_document(), len(tools))
    caller.writer.message(await _summary(caller, request, target, [_NO_TOOLS]), "final_answer")
    return TurnResult("finished")


def compaction_resource(caller: Caller, said: list[Raw]) -> dict[str, Any]:
    """The reply of the compact route: a new input, of the user's messages and the summary."""
    writer = caller.writer
    output = [*map(as_resource, item_ids(said, writer.id_suffix), said), *writer.output]
    usage = caller.usage and usage_object(caller.usage)
    return writer.identity | {"object": "response.compaction", "output": output, "usage": usage}


async def _summary(caller: Caller, request: Request, target: Target, instructions: list[str]) -> str:
    # Clients compact with a tenth of the window left, and some providers count the output limit against it.
    window = target.model.context_window
    limit = window and min(window // 16, _LONGEST_SUMMARY_TOKENS, target.model.max_output_tokens or window)
    request = request.with_fields(text=None, tool_choice=None, parallel_tool_calls=None, max_output_tokens=limit)
    whole = request.items
    budget = 0
    for shrinkings in range(_SHRINKINGS + 1):
        try:
            reply = await _ask(caller, request, target, instructions)
            break
        except GatewayError as error:
            if error.kind is not ErrorKind.OVERFLOW or shrinkings == _SHRINKINGS:
                raise
        budget = budget // 2 if budget else min(text_size(whole) * 3 // 4, 3 * (window or 2**40))
        request = request.with_items(ItemList(shorten_history(whole, budget)))
        caller.record.decisions.degraded("input", "it overflows, so the summary is made from a shortened history")
    if reply.stop != "finished" or reply.calls or not reply.text.strip():
        what = f"was cut ({reply.stop})" if reply.stop != "finished" else "is missing"
        message = f"The summary from {target.provider.name} {what}, so the history stays as it is. Try again."
        raise GatewayError(ErrorKind.UNAVAILABLE, "output", "compaction_failed", message)
    return reply.text.strip()


async def _ask(caller: Caller, request: Request, target: Target, instructions: list[str]) -> Reply:
    translation = caller.translate(request, target)
    translation.plan.instructions += instructions
    reply = await caller.call(translation, "summary", hold_text=True)
    least = next((level for level in get_args(Effort) if level in target.model.efforts), None)
    if reply.stop == "max_output_tokens" and not reply.text.strip() and translation.plan.effort != least:
        caller.record.decisions.repaired("output", f"thinking left the summary no room; asked again at effort {least}")
        translation.plan.effort, translation.plan.thinking_budget = least, None
        reply = await caller.call(translation, "summary", hold_text=True)
    if reply.calls:
        caller.record.decisions.repaired("output", "the model called a tool for a summary; asked again without tools")
        translation.plan = translation.plan.without_tools()
        reply = await caller.call(translation, "summary", hold_text=True)
    return reply
