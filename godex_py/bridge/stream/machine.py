"""The state machine of one upstream reply.

Reasoning passes straight on, and so does text unless it must be checked. Calls are only gathered: a client runs
a call the moment it sees it, so none leaves before the reply is known to have finished cleanly.
"""

from collections import defaultdict
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.capabilities import Capabilities
from godex_py.bridge.messages import ToolCall
from godex_py.bridge.stream.markup import Leak, MarkupFinder, SchemaOf, without_closing_tags
from godex_py.bridge.stream.signatures import SignatureTracker
from godex_py.bridge.stream.stop_sequences import StopCutter
from godex_py.bridge.stream.tool_calls import CallGatherer
from godex_py.bridge.stream.writer import MESSAGE, REASONING, EventWriter, TextItemKind
from godex_py.bridge.tools.restore import FinishedItem
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import (
    Delta,
    DeltaBatch,
    NativeItem,
    PartStart,
    ReasoningDelta,
    Signature,
    Stop,
    StopReason,
    TextDelta,
    ToolCallDelta,
    Usage,
)
from godex_py.protocol.envelope import Envelope
from godex_py.protocol.errors import ErrorKind, GatewayError


class Phase(Enum):
    WAITING = auto()  # nothing has been said yet
    OPEN = auto()  # the model is speaking
    DRAINING = auto()  # it has stopped; usage may still follow
    ENDED = auto()
    FAILED = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python, and this runs once a token


class Eof:
    """The end of the upstream body."""


def _row(content: Phase, usage: Phase, stop: Phase, eof: Phase) -> dict[type, Phase]:
    said = (TextDelta, ReasoningDelta, ToolCallDelta, PartStart, NativeItem)
    return dict.fromkeys(said, content) | {Usage: usage, Signature: usage, Stop: stop, Eof: eof}


# A `GatewayError` raised by the backend leads to FAILED from anywhere. ENDED and FAILED take no input.
NEXT = {
    Phase.WAITING: _row(content=Phase.OPEN, usage=Phase.WAITING, stop=Phase.DRAINING, eof=Phase.FAILED),
    Phase.OPEN: _row(content=Phase.OPEN, usage=Phase.OPEN, stop=Phase.DRAINING, eof=Phase.FAILED),
    Phase.DRAINING: _row(content=Phase.OPEN, usage=Phase.DRAINING, stop=Phase.DRAINING, eof=Phase.ENDED),
}
_OPEN = Phase.OPEN  # looking it up in the enum is slow


class Reply(Struct):
    stop: StopReason
    text: str
    held: bool  # the text has not been passed on
    calls: list[ToolCall]
    envelope: Envelope | None = None  # the signatures that have not gone out on a thought
    may_be_empty: bool = False  # a hosted tool has answered, or a stop sequence came first


class StreamOptions(Struct, kw_only=True):
    """How one reply is to be read."""

    provider: str
    model: Capabilities
    origin: str = ""
    number: int = 0  # of this reply within its response
    stops: list[str] = []
    schema_of: SchemaOf | None  # for the tools that leaked markup may name
    largest_output: float  # in characters
    hold_text: bool = False
    hide_reasoning: bool = False


class StreamMachine:
    def __init__(self, writer: EventWriter, decisions: Decisions, reading: StreamOptions) -> None:
        self.phase = Phase.WAITING
        self.usage: Usage | None = None
        self._writer = writer
        self._decisions = decisions
        self._reading = reading
        self._markup = self._new_finder()
        self._cutter = StopCutter(reading.stops) if reading.stops else None
        self._calls = CallGatherer()
        self._call_items: dict[str, Raw] = {}
        self._may_be_empty = False
        self._seals = SignatureTracker(reading.origin, writer.id_suffix[:8], reading.number)
        self._stop = Stop("finished")
        self._texts: list[str] = []
        self._thoughts: list[str] = []
        self._size = 0
        self._speaking: TextItemKind | None = None
        self._blanks: dict[str, list[str]] = defaultdict(list)

    @property
    def has_spoken(self) -> bool:
        return self._size > 0

    def feed(self, deltas: Iterable[Delta]) -> None:
        for delta in deltas:
            if type(delta) is DeltaBatch:
                self._feed_run(delta)
                continue
            if self.phase is Phase.DRAINING and isinstance(delta, TextDelta | ReasoningDelta) and delta.text.isspace():
                continue  # padding after the stop does not reopen the reply
            self.phase = NEXT[self.phase][type(delta)]
            if type(delta) is TextDelta:
                self._size += len(delta.text)
                self._text(self._markup.feed(delta.text) if self._markup else delta.text)
            elif type(delta) is ReasoningDelta:
                self._size += len(delta.text)
                self._thoughts.append(delta.text)
                if not self._reading.hide_reasoning:
                    self._say(REASONING, delta.text)
            elif type(delta) is ToolCallDelta:
                self._size += len(delta.arguments) or len(delta.name) + len(delta.call_id)
                if not (self._cutter and self._cutter.has_cut):
                    self._calls.absorb(delta)
                    self._seals.note_calls(len(self._calls))
            elif type(delta) is Usage:
                self.usage = delta
            elif type(delta) is Stop and self._stop.reason == "finished":  # a later "stop" does not undo a cut
                self._stop = delta
            elif type(delta) is Signature:
                self._size += len(delta.value)
                self._sign(delta)
            elif type(delta) is PartStart:
                self._writer.open_part(delta.item_id)
                self._speaking = self._speaking if self._writer.is_open else None
            elif type(delta) is NativeItem:
                self._pass_on(delta.item)
        if self._size > self._reading.largest_output:
            message = f"The reply from {self._reading.provider} is larger than upstream.max_output_mb. Ask for less."
            raise GatewayError(ErrorKind.BAD_OUTPUT, "stream", "output_too_large", message)

    def end(self) -> Reply:
        """Close the reply at the end of the upstream body, or raise the reason why it is none."""
        provider, model, stop = self._reading.provider, self._reading.model, self._stop.reason
        before, self.phase = self.phase, NEXT[self.phase][Eof]
        if self.phase is Phase.FAILED:
            what = "sent an empty reply" if before is Phase.WAITING else "ended its reply without a finish reason"
            raise GatewayError(ErrorKind.UNAVAILABLE, "stream", "stream_cut", f"{provider} {what}. Try again.")
        if model.overflows_silently and self._overflowed(model.context_window):
            self._decisions.repaired("output", "the provider clipped the input without a word; reported as an overflow")
            message = f"The conversation is too long for {provider}, which clipped it. Compact it or start a new one."
            raise GatewayError(ErrorKind.OVERFLOW, "stream", "context_length_exceeded", message)
        if self._markup:
            self._recover_calls(self._markup.finish())
        if self._cutter:
            cutter, self._cutter = self._cutter, None
            self._text(cutter.finish())
            if cutter.has_cut:
                self._stop = Stop(stop := "finished")
            self._may_be_empty |= cutter.has_cut or model.max_stops > 0  # then the provider may have cut it
        if self._stop.for_calls and not self._calls:
            message = f"{provider} announced a tool call and sent none. Try again."
            raise GatewayError(ErrorKind.UNAVAILABLE, "tools", "lost_tool_call", message)
        calls = self._calls.finish(self._writer.id_suffix, self._decisions) if stop == "finished" else []
        if self._calls and not calls:
            self._decisions.dropped("output.call", f"the reply was cut ({stop}), so its calls must not run")
        for call in calls if self._markup else ():
            if (mended := without_closing_tags(call.arguments)) != call.arguments:
                self._decisions.repaired("output.call", "its arguments ended in markup, which was removed")
                call.arguments = mended
        for call in calls if self._call_items else ():
            call.item = self._call_items.get(call.id)
        envelope = self._seals.remaining(calls)
        return Reply(stop, "".join(self._texts), self._reading.hold_text, calls, envelope, self._may_be_empty)

    def _feed_run(self, run: DeltaBatch) -> None:
        """At one go, while the pieces only continue the open item and none needs a look of its own."""
        is_text, pieces = run.kind is TextDelta, run.pieces
        prose = MESSAGE if is_text else REASONING
        if self._speaking is not prose:  # the first that is not blank may open it
            opening = next((number for number, piece in enumerate(pieces, 1) if not piece.isspace()), 0)
            self.feed(map(run.kind, pieces[:opening]))
            pieces = pieces[opening:]
        if not pieces:
            return
        whole = "".join(pieces)
        continues = self._speaking is prose and self.phase is _OPEN
        if continues and not (is_text and (self._cutter or (self._markup and not self._markup.let_pass(whole)))):
            self._size += len(whole)
            (self._texts if is_text else self._thoughts).append(whole)
            self._seals.text_length += len(whole) * is_text
            self._writer.write_all(pieces)
        else:
            self.feed(map(run.kind, pieces))

    def _sign(self, signature: Signature) -> None:
        if self._reading.hide_reasoning:
            return
        is_on_thought = signature.on == "thought"
        if is_on_thought and (blanks := "".join(self._blanks.pop(REASONING.id_prefix, ()))):  # it covers these too
            self._writer.write(REASONING, blanks)
        if envelope := self._seals.take(signature, self._writer.open_thought):
            self._writer.attach_envelope(envelope.encode(), on_open_reasoning=is_on_thought)
            self._speaking = None

    def _pass_on(self, item: dict[str, Any]) -> None:
        kind, self._speaking = item.get("type"), None
        item = {name: value for name, value in item.items() if name != "id" or isinstance(value, str)}
        if kind == "message":
            if not (self._reading.hold_text or self._cutter or self._markup):
                self._writer.close_as(MESSAGE, item)
        elif kind == "reasoning":
            if not (self._reading.hide_reasoning or self._writer.close_as(REASONING, item)):
                self._decisions.dropped("output.reasoning.encrypted_content", "it came after its item had ended")
        elif isinstance(call_id := item.get("call_id"), str) and item.get("execution") != "server":
            # The client runs it, so it waits for the end like any other call.
            name = ".".join(filter(None, (item.get("namespace"), item.get("name")))) or str(kind).removesuffix("_call")
            arguments = item.get("arguments") if kind == "function_call" else None
            self._calls.absorb(ToolCallDelta(len(self._calls), call_id, name, arguments or "{}"))
            self._call_items[call_id] = encoded = Raw(msgspec.json.encode(item))
            self._size += len(encoded)
        elif not self._reading.hide_reasoning:
            self._may_be_empty = True
            self._writer.item(FinishedItem("item", item))

    def _new_finder(self) -> MarkupFinder | None:
        forms = self._reading.model.leaked_markup
        return MarkupFinder(forms, self._reading.schema_of) if forms else None

    def _recover_calls(self, leak: Leak) -> None:
        self._text(leak.text)
        if not (self._calls or leak.calls or leak.broken or "".join(self._texts).strip()) and (
            finder := self._new_finder()
        ):
            # Some models make the call while still thinking. It counts only if the reply has nothing else.
            finder.feed("".join(self._thoughts))
            leak = Leak(calls=finder.finish().calls)
        if leak.broken and self._stop.reason == "finished" and not self._calls:
            message = f"{self._reading.provider} wrote a tool call as broken markup, so nothing was run. Try again."
            raise GatewayError(ErrorKind.UNAVAILABLE, "tools", "broken_tool_markup", message)
        if leak.undeclared:
            self._decisions.degraded("output.text", "it holds markup for a tool that is not declared, and stays text")
        if leak.broken or (leak.calls and self._calls):
            self._decisions.dropped(
                "output.text", "tool-call markup was removed: it is cut, or the real calls came too"
            )
            return
        for index, (name, arguments) in enumerate(leak.calls):
            self._decisions.repaired("output.text", "tool-call markup became a call")
            self._calls.absorb(
                ToolCallDelta(
                    index, f"call_{self._writer.id_suffix}_{len(self._writer.output)}_{index}", name, arguments
                )
            )

    def _text(self, text: str) -> None:
        if self._cutter:
            text = self._cutter.feed(text)
        if text:
            self._texts.append(text)
            self._seals.text_length += len(text)
            if not self._reading.hold_text:
                self._say(MESSAGE, text)

    def _overflowed(self, window: int | None) -> bool:
        if not (window and self.usage and self.usage.input_tokens):
            return False
        no_room = self._stop.reason == "max_output_tokens" and not self.usage.output_tokens
        return self.usage.input_tokens > window * (0.99 if no_room else 1)

    def _say(self, prose: TextItemKind, text: str) -> None:
        if self._speaking is not prose:
            # Models put blank lines between the parts of a reply. Those alone must not open an item.
            if text.isspace():
                self._blanks[prose.id_prefix].append(text)
                return
            text, self._speaking = "".join([*self._blanks.pop(prose.id_prefix, ()), text]), prose
        self._writer.write(prose, text)
