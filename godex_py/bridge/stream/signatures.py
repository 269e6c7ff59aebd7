"""Notes where in a reply each signature stood, and later puts the turn together again as its model said it.

Items alone would lose that order, since calls are emitted last.
"""

from msgspec.structs import replace

from godex_py.bridge.messages import TextBlock, ToolCall
from godex_py.protocol.deltas import Signature
from godex_py.protocol.envelope import Envelope, StoredSignature, text_digest


class SignatureTracker:
    def __init__(self, origin: str, response: str, reply: int) -> None:
        self.text_length = 0  # of the reply so far
        self._blank = Envelope(origin=origin, response=response, reply=reply)
        self._waiting: list[StoredSignature] = []
        self._call_places: list[int] = []
        self._has_signed = False

    def note_calls(self, count: int) -> None:
        self._call_places += [self.text_length] * (count - len(self._call_places))

    def take(self, signature: Signature, thought: str) -> Envelope | None:
        """The envelope for a thought. Other signatures wait for the end, so that they do not cut the text in two."""
        self._has_signed = True
        seal = StoredSignature(
            signature.on, signature.value, text_before=self.text_length, calls_before=len(self._call_places)
        )
        if signature.on in ("thought", "redacted"):
            seal.digest = text_digest(thought) if signature.on == "thought" else ""
            return replace(self._blank, signatures=[seal])
        seal.text_length = min(signature.text_length, self.text_length)
        seal.text_before -= seal.text_length
        self._waiting.append(seal)
        return None

    def remaining(self, calls: list[ToolCall]) -> Envelope | None:
        # A call that text followed gets a seal with no value, only to keep its place.
        places = enumerate(self._call_places if self._has_signed else (), 1)
        early = [
            StoredSignature("call", "", text_before=at, calls_before=number)
            for number, at in places
            if at < self.text_length
        ]
        signatures = [
            seal for seal in early + self._waiting if seal.on == "text" or 0 < seal.calls_before <= len(calls)
        ]
        for seal in signatures:
            seal.call_id = calls[seal.calls_before - 1].id if seal.on == "call" else ""
        return replace(self._blank, signatures=signatures) if signatures else None


def signed_blocks(
    signatures: list[tuple[StoredSignature, str]], text: str, calls: list[ToolCall], given_ids: list[str | None]
) -> list[TextBlock | ToolCall]:
    by_call_id = {seal.call_id: seal.value for seal, _ in signatures if seal.on == "call" and seal.value}
    calls = [replace(call, signature=by_call_id.get(given or "")) for call, given in zip(calls, given_ids, strict=True)]
    calls.sort(key=lambda call: call.signature is None)  # of parallel calls the first is signed, and must stay first
    blocks: list[TextBlock | ToolCall] = []
    said = called = 0
    for seal, thought in sorted(signatures, key=lambda each: (each[0].text_before, each[0].calls_before)):
        start = max(seal.text_before, said)
        blocks += [*_plain(text[said:start]), *calls[called : seal.calls_before]]
        said, called = start + seal.text_length, max(seal.calls_before, called)
        if seal.on != "call":
            blocks.append(TextBlock(seal.on, text[start:said] if seal.on == "text" else thought, seal.value))
    return [*blocks, *_plain(text[said:]), *calls[called:]]


def _plain(text: str) -> list[TextBlock]:
    return [TextBlock("text", text)] if text.strip() else []
