"""One turn of the model together with the results of its calls: the unit that providers insist on."""

from msgspec import Raw, Struct
from msgspec.structs import replace

from godex_py.bridge.capabilities import Capabilities
from godex_py.bridge.history.passthrough import edited
from godex_py.bridge.messages import (
    AssistantMessage,
    Media,
    Message,
    TextBlock,
    TextOrMedia,
    ToolCall,
    ToolResult,
    UserMessage,
    Verbatim,
)
from godex_py.bridge.stream.signatures import signed_blocks
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.envelope import Envelope, StoredSignature, text_digest
from godex_py.protocol.items import item_header

NO_RESULT = "Error: this call was interrupted, and no result exists."
_UNFOLLOWED = "nothing followed it, and providers refuse that"


class AssistantTurn(Struct):
    """An assistant turn that is being collected from the history: its reasoning, text, calls and their results."""

    slot: int  # its place in the history
    reasoning: list[str] = []  # that has no signature which this model takes
    texts: list[str] = []
    text_length: int = 0  # of all the texts together
    calls: list[ToolCall] = []
    given_ids: list[str | None] = []  # the client's id for each call
    results: dict[str, list[TextOrMedia]] = {}  # by the id sent upstream

    signatures: list[tuple[StoredSignature, str]] = []  # this model's own, each with its thought
    response: str | None = None  # that issued the latest
    reply: int = 0
    offset: int = 0

    items: list[Raw | TextBlock | ToolCall] = []  # for a native model: the turn in order, as items where it can be
    result_items: dict[str, Raw] = {}
    has_hosted_items: bool = False
    keeps_ids: bool = True  # a host pairs ids with its reasoning, so they go if any of that went

    def add_seals(self, envelope: Envelope, text: str, decisions: Decisions) -> str:
        """Return what of the text is left without a signature."""
        if envelope.response != self.response:  # its places count from where its own text begins
            first, self.response = envelope.signatures[0], envelope.response
            self.offset = max(self.text_length - first.text_before - first.text_length, 0) if self.signatures else 0
        elif self.reply != envelope.reply:
            decisions.dropped("input.reasoning", "it was signed for a reply that was refused and asked for again")
            self.signatures = []
        self.reply = envelope.reply
        for seal in envelope.signatures:
            seal.text_before += self.offset
            if seal.on != "thought":
                self.signatures.append((seal, ""))
            elif seal.digest == text_digest(text):
                self.signatures.append((seal, text))
                text = ""
            else:
                decisions.dropped("input.reasoning.encrypted_content", "the text that it signs has been edited")
        return text

    def messages(self, model: Capabilities, decisions: Decisions) -> list[Message]:
        if not (self.texts or self.calls or self.has_hosted_items):
            decisions.dropped("input.reasoning", _UNFOLLOWED)
            return []
        if model.native:
            return [*self._native(model, decisions), *self._results(self.calls, model, decisions)]
        blocks = self._signed(model, decisions) if self.signatures else self._unsigned(model, decisions)
        calls = [block for block in blocks if isinstance(block, ToolCall)] if self.signatures else self.calls
        if model.call_signature_filler and calls and not calls[0].signature:
            decisions.repaired("input.call", "it lacks this model's signature, so it is marked as exempt")
            blocks[blocks.index(calls[0])] = replace(calls[0], signature=model.call_signature_filler)
        return [AssistantMessage(blocks), *self._results(calls, model, decisions)]

    def _results(self, calls: list[ToolCall], model: Capabilities, decisions: Decisions) -> list[Message]:
        messages: list[Message] = []
        attachments: list[TextOrMedia] = []
        for call in calls:
            if item := self.result_items.get(call.id):
                messages.append(Verbatim(item))
                continue
            pieces = self.results.get(call.id)
            if pieces is None:
                decisions.repaired("input.call", "it has no result, so one says that it was interrupted")
                messages.append(ToolResult(call, NO_RESULT, is_error=True))
                continue
            if len(pieces) == 1 and isinstance(pieces[0], str):  # as nearly always
                messages.append(ToolResult(call, pieces[0]))
                continue
            if not pieces:
                decisions.repaired("input.output", "it was empty, and now says so")
                pieces = ["(no output)"]
            media = [piece for piece in pieces if isinstance(piece, Media)]
            if media and not model.media_in_results:
                decisions.degraded("input.output", "tool results hold only text, so their media follow as a message")
                attachments += [f"From the result of {call.name} (call {call.id}):", *media]
                media = []
            texts = [piece if isinstance(piece, str) else f"[{piece.kind} attached below]" for piece in pieces]
            messages.append(ToolResult(call, "\n".join(texts), media))
        return [*messages, UserMessage(attachments)] if attachments else messages

    def _unsigned(self, model: Capabilities, decisions: Decisions) -> list[TextBlock | ToolCall]:
        text, thought = "\n\n".join(self.texts), _replayed("\n\n".join(self.reasoning), model, decisions)
        if thought and thought.kind == "text":
            text, thought = f"{thought.text}\n\n{text}", None
        return [*filter(None, (thought, TextBlock("text", text) if text else None)), *self.calls]

    def _signed(self, model: Capabilities, decisions: Decisions) -> list[TextBlock | ToolCall]:
        blocks = signed_blocks(self.signatures, "".join(self.texts), self.calls, self.given_ids)
        last = blocks[-1]
        if (
            not (self.calls or model.takes_own_unsigned_thoughts)
            and isinstance(last, TextBlock)
            and last.kind != "text"
        ):
            decisions.dropped("input.reasoning", _UNFOLLOWED)  # all of it, as leaving out a part would be an edit
            return [block for block in blocks if isinstance(block, TextBlock) and block.kind == "text"]
        if self.reasoning and (model.takes_own_unsigned_thoughts or model.reasoning_replay == "field"):
            blocks.insert(0, TextBlock("thought", "\n\n".join(self.reasoning)))
        elif self.reasoning:
            decisions.dropped("input.reasoning", "it has no signature, in a turn that must come back as it was signed")
        return blocks

    def _native(self, model: Capabilities, decisions: Decisions) -> list[Message]:
        messages: list[Message] = []
        if not self.reasoning and (filler := _replayed("", model, decisions)):
            messages.append(AssistantMessage([filler]))
        items = self.items.copy()
        while items and isinstance(last := items[-1], Raw) and item_header(last).type == "reasoning":
            decisions.dropped("input.reasoning", _UNFOLLOWED)
            items.pop()
        for block in items:
            if isinstance(block, Raw):
                messages += self._untouched(block, decisions)
            elif isinstance(block, ToolCall):
                messages += self._untouched(block.item, decisions) if block.item else [AssistantMessage([block])]
            elif words := _replayed(block.text, model, decisions) if block.kind == "thought" else block:
                messages.append(AssistantMessage([words]))
        return messages

    def _untouched(self, item: Raw, decisions: Decisions) -> list[Message]:
        if self.keeps_ids:
            return [Verbatim(item)]
        if (label := item_header(item)).role or label.call_id:
            return [Verbatim(edited(item, id=None))]
        decisions.dropped(f"input.{label.type}", "it belongs with reasoning that this model cannot be given")
        return []


def _replayed(reasoning: str, model: Capabilities, decisions: Decisions) -> TextBlock | None:
    """Reasoning that has no signature, in the form that the model takes."""
    if not reasoning:
        if model.reasoning_filler is None:
            return None
        decisions.repaired("input.reasoning", "a turn had none, and this model requires some: sent a filler")
        return TextBlock("thought", model.reasoning_filler)
    if model.reasoning_replay == "field":
        return TextBlock("thought", reasoning)
    if model.reasoning_replay == "text":
        decisions.degraded("input.reasoning", "this model has no field for it, so it is sent in <think> tags")
        return TextBlock("text", f"<think>\n{reasoning}\n</think>")
    decisions.dropped("input.reasoning", "this model is set not to get earlier reasoning")
    return None
