"""Rebuilds a signed assistant turn in the order in which its model produced it, as the provider requires.

The client's items have lost that order, since calls are emitted last. So `stream/signatures.py` stored with each
signature how much text and how many calls came before it.
"""

from msgspec.structs import replace

from godex_py.bridge.messages import TextBlock, ToolCall
from godex_py.protocol.envelope import StoredSignature


def rebuild_signed_turn(
    signatures: list[tuple[StoredSignature, str]], text: str, calls: list[ToolCall], client_call_ids: list[str | None]
) -> list[TextBlock | ToolCall]:
    """Interleave a turn's text, calls and signed reasoning. Each signature is paired with the reasoning it signs."""
    calls = _sign_calls(calls, client_call_ids, signatures)
    blocks: list[TextBlock | ToolCall] = []
    text_used = calls_used = 0
    for signature, reasoning in sorted(signatures, key=_position):
        # First comes whatever stood between the previous signature and this one.
        start = max(signature.text_before, text_used)
        blocks += _unsigned_text(text[text_used:start])
        blocks += calls[calls_used : signature.calls_before]
        text_used = start + signature.text_length
        calls_used = max(signature.calls_before, calls_used)

        if signature.on == "text":
            blocks.append(TextBlock("text", text[start:text_used], signature.value))
        elif signature.on != "call":
            blocks.append(TextBlock(signature.on, reasoning, signature.value))
    return [*blocks, *_unsigned_text(text[text_used:]), *calls[calls_used:]]


def _sign_calls(
    calls: list[ToolCall], client_call_ids: list[str | None], signatures: list[tuple[StoredSignature, str]]
) -> list[ToolCall]:
    """Copies of the calls with their signatures, the signed calls first."""
    signature_by_call_id = {
        signature.call_id: signature.value for signature, _ in signatures if signature.on == "call" and signature.value
    }
    signed_calls = [
        replace(call, signature=signature_by_call_id.get(client_id or ""))
        for call, client_id in zip(calls, client_call_ids, strict=True)
    ]
    # Of parallel calls only the first is signed, and it must stay first.
    signed_calls.sort(key=lambda call: call.signature is None)
    return signed_calls


def _position(entry: tuple[StoredSignature, str]) -> tuple[int, int]:
    signature, _ = entry
    return signature.text_before, signature.calls_before


def _unsigned_text(text: str) -> list[TextBlock]:
    """A block for the text, or none if it is blank."""
    return [TextBlock("text", text)] if text.strip() else []
