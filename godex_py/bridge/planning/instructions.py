"""The instructions that ask a model for what its provider cannot enforce, or for a corrected reply.

They apply to one request only, so they are sent after the history, outside the prefix that the provider caches.
"""

from godex_py.bridge.messages import ToolCall
from godex_py.bridge.planning.constraints import Violation
from godex_py.bridge.planning.tool_choice import ToolOffer
from godex_py.protocol.json_text import to_json
from godex_py.protocol.request import Format

_MAX_QUOTE_LENGTH = 20_000  # characters of a refused reply


def plan_instructions(
    offer: ToolOffer, requested_format: Format | None, sent_format: Format | None, *, ask_for_single_call: bool
) -> list[str]:
    """The instructions that make up for the difference between what the client requested and what is sent."""
    instructions = []
    if offer.requested.forces_call and offer.sent != offer.requested:
        instructions.append(f"Reply with a call to {offer.requested.name or 'one of the tools'}, not with text.")
    if ask_for_single_call:
        instructions.append("Make at most one tool call in this reply.")
    if requested_format and not offer.requested.forces_call:
        # Even native JSON mode needs the instruction: providers refuse that mode unless the prompt says "json".
        provider_enforces_schema = requested_format.type == "json_schema" and sent_format == requested_format
        if not provider_enforces_schema:
            instructions.append(_json_instruction(requested_format, may_call=offer.may_call))
    return instructions


def _json_instruction(requested_format: Format, *, may_call: bool) -> str:
    subject = "Use tools as needed. Your final answer" if may_call else "Your answer"
    instruction = f"{subject} must be valid json alone, with no other text and no code fence."
    if requested_format.type == "json_schema":
        instruction += f" It must match this JSON Schema:\n{to_json(requested_format.schema)}"
    if requested_format.description:
        instruction += f"\nWhat it is for: {requested_format.description}"
    return instruction


def correction_instruction(violation: Violation, text: str, calls: list[ToolCall]) -> str:
    """The instruction for a retry. It names the violation, and quotes the text and calls of the refused reply."""
    call_lines = [f"(arguments of the call to {call.name}) {call.arguments}" for call in calls]
    reply = "\n".join([text, *call_lines]).strip()
    quote = f" It read:\n<reply>\n{reply[:_MAX_QUOTE_LENGTH]}\n</reply>\n" if reply else " "
    return f"Your last reply was refused, because {violation.description}.{quote}Reply again, without that fault."
