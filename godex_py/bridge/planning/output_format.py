"""How a promised format or call is obtained from a model: natively, or by an instruction and a check."""

from contextlib import suppress

import msgspec
from msgspec.structs import replace

from godex_py.bridge.capabilities import Capabilities
from godex_py.bridge.planning.constraints import OutputConstraints
from godex_py.bridge.planning.tool_choice import Offer
from godex_py.bridge.schemas.dialect import Unfit, fitted
from godex_py.protocol.decisions import Decisions, rejection
from godex_py.protocol.json_text import to_json
from godex_py.protocol.request import Format


def plan_format(
    asked: Format | None, offer: Offer, model: Capabilities, decisions: Decisions, *, strict: bool
) -> Format | None:
    if asked is None:
        return None
    if asked.type not in ("json_object", "json_schema") or (asked.type == "json_schema" and asked.schema is None):
        reason = "text.format must be text, json_object, or json_schema with a schema."
        raise rejection("text.format", "invalid_value", reason)
    if asked.type in model.formats and (model.formats_beside_tools or not offer.may_call):
        with suppress(Unfit):
            schema = asked.schema and fitted(asked.schema, model.format_schemas)
            if schema != asked.schema:
                decisions.degraded("text.format", "this model takes part of the schema; the answer is checked by all")
            return replace(asked, schema=schema)
    if strict:
        reason = f"This model lacks text.format {asked.type}, and compatibility is strict."
        raise rejection("text.format", "unsupported_parameter", reason)
    # JSON mode beside tools would push the model to answer when it should call.
    is_object = asked.schema is None or asked.schema.get("type", "object") == "object"
    json_mode = "json_object" in model.formats and is_object and not offer.may_call
    sent = "json_object and an instruction" if json_mode else "an instruction"
    decisions.degraded("text.format", f"this model lacks {asked.type}; sent {sent}, and the answer is checked")
    return Format("json_object") if json_mode else None


def plan_constraints(offer: Offer, asked: Format | None) -> OutputConstraints:
    schema = asked and (asked.schema if asked.type == "json_schema" else {"type": "object"})
    return OutputConstraints(
        answer=None if schema is None else msgspec.Raw(msgspec.json.encode(schema)),
        must_call=offer.asked.mode in ("required", "named"),
        permitted=frozenset()
        if asked and not offer.aliases
        else offer.permitted,  # or a stray call would end the check
    )


def plan_instructions(offer: Offer, asked: Format | None, sent: Format | None, *, single_call: bool) -> list[str]:
    instructions = []
    if offer.asked != offer.sent and offer.asked.mode in ("required", "named"):
        instructions.append(f"Reply with a call to {offer.asked.name or 'one of the tools'}, not with text.")
    if single_call:
        instructions.append("Make at most one tool call in this reply.")
    # Native JSON mode needs this too: providers refuse it unless the prompt says "json".
    if asked and offer.asked.mode in ("auto", "none") and not (sent == asked and asked.type == "json_schema"):
        shape = f" It must match this JSON Schema:\n{to_json(asked.schema)}" if asked.type == "json_schema" else ""
        shape += f"\nWhat it is for: {asked.description}" if asked.description else ""
        when = "Use tools as needed. Your final answer" if offer.may_call else "Your answer"
        instructions.append(f"{when} must be valid json alone, with no other text and no code fence.{shape}")
    return instructions
