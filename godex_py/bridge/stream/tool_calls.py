"""Gathers the pieces of streamed tool calls into whole calls, whichever way the provider cuts and labels them."""

from msgspec import Struct

from godex_py.bridge.messages import ToolCall
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import ToolCallDelta
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.json_text import is_json_object

LONGEST_ID = 64
_WHOLENESS_CHECKS = 50  # each one reads all the arguments so far


class _Draft(Struct):
    after: "_Draft | None"  # the call before it under the same index
    call_id: str = ""
    name: str = ""
    fragments: list[str] = []
    checks: int = 0

    def is_followed_by(self, piece: ToolCallDelta) -> bool:
        """Whether the piece opens another call, though it came under this one's index."""
        if piece.call_id and self.call_id and piece.call_id != self.call_id:
            return bool(piece.name or not self.name or self._is_whole())  # some hosts label every piece afresh
        if not (piece.name and self.name):
            return False
        if piece.name != self.name:
            return bool(self.fragments) or piece.index is None  # or else the name itself comes in pieces
        is_placeholder = bool(piece.call_id) and self.fragments == ["{}"]
        return piece.arguments.lstrip()[:1] in ("", "{") and not is_placeholder and self._is_whole()

    def absorb(self, piece: ToolCallDelta) -> None:
        self.call_id = self.call_id or piece.call_id
        if piece.name != self.name:
            self.name += piece.name
        if self.fragments == ["{}"] and piece.arguments.lstrip().startswith("{"):
            self.fragments.clear()  # it only stood in for the arguments that come now
        if piece.arguments:
            self.fragments.append(piece.arguments)

    def is_echo(self) -> bool:
        """Some hosts close a call by saying its name, or all of it, once more."""
        before = self.after
        if before is None or self.name != before.name or self.call_id not in ("", before.call_id):
            return False
        return not self.fragments or (bool(self.call_id) and "".join(self.fragments) == "".join(before.fragments))

    def _is_whole(self) -> bool:
        if not (self.fragments and self.fragments[-1].rstrip().endswith("}")):
            return False
        self.checks += 1
        return self.checks <= _WHOLENESS_CHECKS and is_json_object("".join(self.fragments))


class CallGatherer:
    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}
        self._by_label: dict[tuple[int | None, str], _Draft] = {}

    def __len__(self) -> int:
        return len(self._drafts)

    def absorb(self, piece: ToolCallDelta) -> None:
        draft = self._by_label.get((piece.index, piece.call_id)) or self._by_index.get(piece.index)
        if draft is None or draft.is_followed_by(piece):
            draft = _Draft(after=draft)
            self._drafts.append(draft)
        self._by_index[piece.index] = self._by_index[None] = draft  # a piece with no index continues the last call
        if piece.call_id:
            self._by_label[piece.index, piece.call_id] = draft
        draft.absorb(piece)

    def finish(self, id_suffix: str, decisions: Decisions) -> list[ToolCall]:
        """The whole calls, in upstream order. `id_suffix` makes minted ids unique to this response."""
        calls: dict[str, ToolCall] = {}
        for draft in self._drafts:
            if not draft.name:
                raise GatewayError(
                    ErrorKind.UNAVAILABLE, "tools", "invalid_tool_call", "The model made a tool call with no name."
                )
            if draft.is_echo():
                decisions.dropped("output.call", "the provider sent it twice, and it must run once")
                continue
            call_id = draft.call_id
            if not 0 < len(call_id) <= LONGEST_ID or call_id in calls:
                decisions.repaired("output.call_id", "it was missing, too long or repeated, so a new one was made")
                call_id = f"call_{id_suffix}_{len(calls)}"
            calls[call_id] = ToolCall(call_id, draft.name, "".join(draft.fragments))
        return list(calls.values())
