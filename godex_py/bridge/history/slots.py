"""Fills the slots of a history, and turns them into the encoded messages of a request.

A slot usually holds its messages in encoded form, so a later request of the thread pays nothing for them. A few models
need a last pass over the whole history. For those a slot holds the messages themselves, and each request encodes them.
"""

from collections.abc import Callable
from typing import cast

from msgspec import Raw

from godex_py.bridge.capabilities import Capabilities
from godex_py.bridge.history.control_characters import escape_control_characters
from godex_py.bridge.history.reshaping import needs_reshaping, reshape, split_before_assistant
from godex_py.bridge.messages import Message, MessageEncoder, SystemMessage, Verbatim
from godex_py.protocol.decisions import Decisions

Slot = Raw | list[Message]


class SlotEncoder:
    """Encodes the slots of one model's history."""

    def __init__(self, model: Capabilities, encode: MessageEncoder) -> None:
        self._model = model
        self._encode = encode
        self._needs_escaping = model.refuses_control_characters or model.refuses_special_tokens or model.refuses_emoji
        self._needs_last_pass = needs_reshaping(model) or self._needs_escaping
        self.fill: Callable[[list[Message]], Slot] = list if self._needs_last_pass else encode

    def finish(self, system: Slot | None, slots: list[Slot], decisions: Decisions) -> tuple[Raw | None, list[Raw]]:
        """Return the system message and the other messages, as a plan holds them."""
        if not self._needs_last_pass:
            return cast(Raw | None, system), cast(list[Raw], [slot for slot in slots if slot])
        messages = [message for slot in [system, *slots] if slot for message in _messages_in(slot)]
        if needs_reshaping(self._model):
            messages = reshape(messages, self._model, decisions)
        system_messages = [messages.pop(0)] if isinstance(messages[0], SystemMessage) else []
        encoded = [self._encode(stretch) for stretch in [system_messages, *split_before_assistant(messages)] if stretch]
        if self._needs_escaping:
            encoded = [escape_control_characters(stretch, self._model, decisions) for stretch in encoded]
        return (encoded[0], encoded[1:]) if system_messages else (None, encoded)


def _messages_in(slot: Slot) -> list[Message]:
    return [Verbatim(slot)] if isinstance(slot, Raw) else slot
