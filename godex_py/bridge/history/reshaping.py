"""Rearranges a repaired history for a model whose chat template accepts only some sequences of messages.

Few models need this. It takes the whole history at once, so for them messages are encoded on every turn.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from godex_py.bridge.capabilities import Capabilities
from godex_py.bridge.messages import (
    AssistantMessage,
    Message,
    SystemMessage,
    TextBlock,
    ToolCall,
    ToolResult,
    UserMessage,
    split_off_media,
)
from godex_py.protocol.decisions import Decisions

_ACKNOWLEDGEMENT = "Noted."


def needs_reshaping(model: Capabilities) -> bool:
    takes_any_sequence = model.takes_system_role and model.call_replay == "together"
    return model.alternating_roles or not takes_any_sequence


def reshape(messages: list[Message], model: Capabilities, decisions: Decisions) -> list[Message]:
    """The messages in a sequence that the model accepts. Nothing that they say is left out."""
    if not model.takes_system_role and isinstance(first := messages[0], SystemMessage):
        decisions.degraded("instructions", "this model has no system role, so the instructions are sent as user text")
        messages = [UserMessage(["[Instructions]", first.text]), *messages[1:]]
    messages = _join_neighbours(messages, AssistantMessage)
    if model.call_replay == "one_by_one":
        messages = list(_with_calls_one_by_one(messages, model, decisions))
    elif model.call_replay == "text":
        messages = list(_with_calls_as_text(messages, decisions))
    if model.alternating_roles:
        messages = _with_alternating_roles(messages, model, decisions)
    return messages


def split_before_assistant(messages: list[Message]) -> list[list[Message]]:
    """The messages in the stretches that a codec encodes at once: each has at most one set of calls and results."""
    stretches: list[list[Message]] = []
    for message in messages:
        if not stretches or isinstance(message, AssistantMessage):
            stretches.append([])
        stretches[-1].append(message)
    return stretches


def acknowledgement(model: Capabilities) -> AssistantMessage:
    """A neutral message of the assistant, to stand where the roles would otherwise not alternate."""
    return AssistantMessage([*_reasoning_filler(model), TextBlock("text", _ACKNOWLEDGEMENT)])


def _reasoning_filler(model: Capabilities) -> list[TextBlock]:
    return [] if model.reasoning_filler is None else [TextBlock("thought", model.reasoning_filler)]


def _join_neighbours(messages: Iterable[Message], role: type[UserMessage | AssistantMessage]) -> list[Message]:
    """The messages, with each run of messages of this role made into one. Those of that role are copies."""
    joined: list[Message] = []
    for message in messages:
        previous = joined[-1] if joined else None
        if not isinstance(message, role):
            joined.append(message)
        elif isinstance(message, UserMessage):
            if not isinstance(previous, UserMessage):
                joined.append(previous := UserMessage([]))
            previous.pieces += message.pieces
        else:
            if not isinstance(previous, AssistantMessage):
                joined.append(previous := AssistantMessage([]))
            previous.blocks += message.blocks
    return joined


def _with_calls_one_by_one(messages: list[Message], model: Capabilities, decisions: Decisions) -> Iterator[Message]:
    """Leave only its first call in each message. Every other call gets a message just before its result."""
    moved_ids: set[str] = set()
    for message in messages:
        if isinstance(message, AssistantMessage):
            call_ids = [block.id for block in message.blocks if isinstance(block, ToolCall)]
            moved_ids = set(call_ids[1:])
            blocks = [block for block in message.blocks if not (isinstance(block, ToolCall) and block.id in moved_ids)]
            yield AssistantMessage(blocks)
            continue
        if isinstance(message, ToolResult) and message.call.id in moved_ids:
            decisions.repaired("input.call", "this model accepts one call in a message, so parallel calls are split")
            call = replace(message.call, signature=message.call.signature or model.call_signature_filler)
            yield AssistantMessage([*_reasoning_filler(model), call])
        yield message


def _with_calls_as_text(messages: list[Message], decisions: Decisions) -> Iterator[Message]:
    """Report each call together with its result in the user's role, where the model is least likely to imitate it."""
    for message in messages:
        if isinstance(message, AssistantMessage):
            blocks = [block for block in message.blocks if isinstance(block, TextBlock)]
            if any(block.kind == "text" for block in blocks):
                yield AssistantMessage([*blocks])
            elif reasoning := "".join(block.text for block in blocks).strip():
                yield UserMessage([f"[You thought: {reasoning}]"])  # providers refuse a message of reasoning alone
        elif isinstance(message, ToolResult):
            decisions.degraded("input.call", "this model accepts no earlier calls, so they are sent as user text")
            label = f"[You called the tool {message.call.name} with {message.call.arguments}. Its result:]"
            yield UserMessage([label, message.text, *message.media])
        else:
            yield message


def _with_alternating_roles(messages: list[Message], model: Capabilities, decisions: Decisions) -> list[Message]:
    """Join the user's consecutive messages, and let the assistant speak between a tool result and the user."""
    joined = _join_neighbours(_join_neighbours(messages, UserMessage), AssistantMessage)
    alternating: list[Message] = []
    for message in joined:
        if isinstance(message, UserMessage):
            if alternating and isinstance(alternating[-1], ToolResult):
                alternating.append(acknowledgement(model))
            texts, media = split_off_media(message.pieces)
            message.pieces = ["\n\n".join(texts), *media]
        elif isinstance(message, AssistantMessage):
            message.blocks = _join_text_blocks(message.blocks)
        alternating.append(message)
    if not len(messages) == len(joined) == len(alternating):
        decisions.repaired(
            "input", "this model requires the roles to alternate, so messages are joined or a neutral one is added"
        )
    return alternating


def _join_text_blocks(blocks: list[TextBlock | ToolCall]) -> list[TextBlock | ToolCall]:
    """The blocks with all text in the place of the first. Signed blocks must stay as they are."""
    texts = [block for block in blocks if isinstance(block, TextBlock) and block.kind == "text"]
    if len(texts) < 2 or any(block.signature for block in blocks):
        return blocks
    whole_text = TextBlock("text", "\n\n".join(block.text for block in texts))
    later_texts = {id(block) for block in texts[1:]}
    return [whole_text if block is texts[0] else block for block in blocks if id(block) not in later_texts]
