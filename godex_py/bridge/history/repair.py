"""Mends any list of items into messages that a provider takes.

It is a fold: `add` takes one item at a time and never looks ahead, so a later request can resume where an
earlier one stopped. Messages are only ever appended, which keeps the provider's prompt cache valid. The one
exception is a result that arrives for a call which was already sent with another answer.
"""

import re
from typing import Any

from msgspec import Raw, Struct

from godex_py.bridge.capabilities import Capabilities
from godex_py.bridge.history.assistant_turn import AssistantTurn
from godex_py.bridge.history.content import ContentReader
from godex_py.bridge.history.passthrough import IsOwn, Passthrough, edited
from godex_py.bridge.messages import MessageEncoder, SystemMessage, TextBlock, TextOrMedia, ToolCall, UserMessage
from godex_py.bridge.stream.tool_calls import LONGEST_ID
from godex_py.bridge.tools.declarations import WEB_SEARCH, SearchSource, Tool
from godex_py.bridge.tools.name_map import ToolMap
from godex_py.bridge.tools.restore import flatten_call, object_arguments
from godex_py.protocol import items
from godex_py.protocol.decisions import Decisions, rejection
from godex_py.protocol.envelope import StoredSearch, decode_envelope
from godex_py.protocol.json_text import to_json

_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]+")
_NOTHING = Raw(b"")
_TOOL_TRAFFIC = (items.Call, items.Output)
_AFTER_COMPACTION = "[The conversation up to here was replaced by this summary of it. Carry on from where it ends.]"


class HistoryOptions(Struct, frozen=True):
    """The model that a history is mended for."""

    model: Capabilities
    encode_messages: MessageEncoder
    origin: str  # whose signatures it takes
    is_own: IsOwn
    search: SearchSource
    levels: int  # of nesting that an item may have


class History:
    """A conversation as one model will be sent it, built up from the client's items."""

    def __init__(self, audience: HistoryOptions, instructions: str | None, tools: list[Any]) -> None:
        self._model = model = audience.model
        self._spell = audience.encode_messages
        self._levels = audience.levels
        self._origin = audience.origin
        self._is_own = audience.is_own
        self._decisions = Decisions()
        self._content = ContentReader(model, self._decisions)
        self._passage = Passthrough(model, self._content, audience.is_own) if model.native else None
        self.tools = ToolMap(model, self._decisions, audience.search)
        self.tools.declare_own(tools)
        self._opening: list[str] | None = [instructions] if instructions else []  # None once the talk has begun
        self._system: Raw | None = None
        self._slots: list[Raw] = []  # finished messages, already spelled
        self._unspelled: dict[int, AssistantTurn] = {}  # by slot: the exchanges that may still change
        self._latest: AssistantTurn | None = None
        self._speaking = False  # the latest exchange can still take reasoning, text and calls
        self._calls: dict[str | None, list[tuple[AssistantTurn, ToolCall]]] = {}  # by the client's id
        self._sent_ids: set[str] = set()
        self._searches_without_results = 0

    @property
    def media_bytes(self) -> int:
        return self._content.media_bytes

    @property
    def ends_in_answer(self) -> bool:
        latest = self._latest
        return bool(latest and latest.slot == len(self._slots) - 1 and latest.texts and not latest.calls)

    def add(self, raw: Raw) -> None:
        untouched = None
        if self._passage and (passing := self._passing(self._passage, raw)):
            item, untouched = passing
        else:
            item = items.decode_item(raw, self._decisions, self._levels)
        if type(item) is items.Reasoning:
            self._add_reasoning(item, untouched)
        elif type(item) is items.Message:
            self._add_message(item, untouched)
        elif not isinstance(item, _TOOL_TRAFFIC):
            self._add_rare(item, untouched)
        elif not self._model.takes_tools:
            self._decisions.dropped("input.call", "this model only chats, so calls and their results are left out")
        elif isinstance(item, items.Output):
            self._add_output(item, untouched)
        else:
            tool, arguments = flatten_call(item, self._decisions)
            self._add_call(item.call_id or item.id, tool, arguments, untouched)

    def messages(self, decisions: Decisions) -> tuple[Raw | None, list[Raw]]:
        """The system message and the others so far. This changes nothing, so that more items can follow."""
        if self._opening is not None:
            return self._opening_messages(self._opening, decisions, user_follows=False)
        slots = self._slots.copy()
        for slot, exchange in self._unspelled.items():
            slots[slot] = self._spell(exchange.messages(self._model, decisions))
        return self._system, list(filter(None, slots))

    def report(self, decisions: Decisions) -> None:
        decisions.merge(self._decisions)
        if self._searches_without_results > 0:
            decisions.dropped("input.web_search_call", "another provider ran it, and its results are not in the item")

    def _passing(self, passage: Passthrough, raw: Raw) -> tuple[items.Item, Raw] | None:
        """The item and its bytes, if they can go upstream as they are."""
        remarks = Decisions()
        item = items.decode_item(raw, remarks, self._levels)
        is_sound = bytes(memoryview(raw)[:1]) == b"{" and all(each.action == "dropped" for each in remarks)
        return (item, untouched) if is_sound and (untouched := passage.item(item, raw)) else None

    def _add_rare(self, item: items.Item, untouched: Raw | None) -> None:
        match item:
            case items.AdditionalTools():
                self.tools.declare(item.tools or [], late=self._opening is None)
                if untouched:
                    self._pass(untouched)
            case items.WebSearchCall() | items.Unknown() if untouched and self._is_in_model_turn(item):
                self._model_turn().items.append(untouched)
                self._model_turn().has_hosted_items = True
            case _ if untouched:
                self._pass(untouched)
            case items.AgentMessage():
                self._decisions.degraded("input.agent_message", "sent as labelled user text")
                self._say(f"[Message from agent {item.author or 'unknown'}]", self._content.pieces(item.content))
            case items.WebSearchCall():
                self._searches_without_results += 1  # until the item with its results comes
            case items.Compaction() if summary := decode_envelope(item.encrypted_content).summary:
                self._say(_AFTER_COMPACTION, [summary])
            case items.Compaction():
                self._decisions.degraded("input.compaction", "another provider encrypted it; replaced by a note")
                self._say("[Earlier turns were compacted into a summary that cannot be read here.]", [])
            case items.CompactionTrigger():
                self._decisions.dropped("input.compaction_trigger", "only the last item can ask for a compaction")
            case items.ItemReference():  # a usable one has been resolved by now
                raise rejection("input.item_reference", "item_not_found", f"Item {item.id} cannot be resolved here.")
            case items.Unknown(kind, content) if content:
                self._decisions.degraded(f"input.{kind}", "providers have no such item; its text is sent as user text")
                self._say(f"[{kind}]", self._content.pieces(content))
            case items.Unknown(kind):
                self._decisions.dropped(f"input.{kind}", "providers have no such item")

    def _is_in_model_turn(self, item: items.WebSearchCall | items.Unknown) -> bool:
        return isinstance(item, items.WebSearchCall) or item.type.endswith(("_call", "_list_tools", "_request"))

    def _add_message(self, item: items.Message, untouched: Raw | None) -> None:
        if item.role == "assistant":
            if (text := self._content.text(item.content)).strip():
                exchange = self._model_turn()
                exchange.texts.append(text)
                exchange.text_length += len(text)
                exchange.items.append(untouched or TextBlock("text", text))
                return
        elif untouched:
            self._pass(untouched)
            return
        elif pieces := self._content.pieces(item.content):
            texts = [piece for piece in pieces if isinstance(piece, str)]
            if item.role == "user":
                self._say(None if texts else "[Attached]", pieces)
            elif item.role not in ("system", "developer"):
                self._decisions.degraded("input.message.role", "an unknown role is sent as labelled user text")
                self._say(f"[{item.role}]", pieces)
            elif self._opening is not None and texts == pieces:
                self._opening += texts
            else:
                # Moving it up into the system message would make the provider bill the whole thread afresh.
                self._decisions.degraded(f"input.{item.role}", "later instructions stay in place, as user text")
                self._say("[Developer instructions]", pieces)
            return
        self._decisions.dropped("input.message", "it is empty")

    def _add_reasoning(self, item: items.Reasoning, untouched: Raw | None) -> None:
        if untouched:
            self._model_turn().items.append(untouched)
            return
        envelope = decode_envelope(item.encrypted_content)
        text = items.reasoning_text(item.summary) or items.reasoning_text(item.content)
        if envelope.search:
            if self._model.takes_tools:
                self._add_search(envelope.search)
        elif (
            envelope.signatures
            and envelope.origin == self._origin
            and self._is_own(item.encrypted_content or "") is not False
        ):
            text = self._model_turn().add_seals(envelope, text, self._decisions)
        elif item.encrypted_content:
            self._decisions.dropped("input.reasoning.encrypted_content", "only its issuer can read it")
        if self._passage and not envelope.search:
            self._model_turn().keeps_ids = False
        if text:
            exchange = self._model_turn()
            exchange.reasoning.append(text)
            exchange.items.append(TextBlock("thought", text))

    def _add_search(self, search: StoredSearch) -> None:
        self._searches_without_results -= 1
        exchange = self._add_call(search.call_id, WEB_SEARCH, object_arguments(search.arguments, self._decisions))
        exchange.results[exchange.calls[-1].id] = [search.result]
        self._speaking = not search.ends_turn

    def _add_call(
        self, given_id: str | None, tool: Tool, arguments: str, untouched: Raw | None = None
    ) -> AssistantTurn:
        sent_id = given_id or ""
        is_illegal = self._model.plain_call_ids and not _PLAIN_ID.fullmatch(sent_id)
        if is_illegal or not 0 < len(sent_id) <= LONGEST_ID or sent_id in self._sent_ids:
            self._decisions.repaired("input.call.call_id", "it was missing, illegal, too long or used before")
            sent_id = f"call_{len(self._sent_ids)}"
            while sent_id in self._sent_ids:
                sent_id += "x"
        self._sent_ids.add(sent_id)
        exchange, call = self._model_turn(), ToolCall(sent_id, self.tools.alias(tool), arguments)
        if untouched and (call.name == tool.name or "tools" in self._model.native):
            call.item = untouched if sent_id == given_id else edited(untouched, call_id=sent_id)
        exchange.calls.append(call)
        exchange.items.append(call)
        exchange.given_ids.append(given_id)
        namesakes = self._calls.get(given_id)
        if namesakes and namesakes[0][0] is exchange:
            namesakes.append((exchange, call))
        else:
            self._calls[given_id] = [(exchange, call)]
        return exchange

    def _add_output(self, item: items.Output, untouched: Raw | None) -> None:
        pieces = self._output_pieces(item)
        self._speaking = False
        given_id = item.call_id or (item.id if isinstance(item, items.LocalShellCallOutput) else None)
        waiting = self._calls.get(given_id) if given_id or isinstance(item, items.ToolSearchOutput) else None
        if not waiting:
            self._decisions.repaired("input.output", "no call is waiting for it, so it is sent as labelled user text")
            self._say(f"[Output of {item.name or 'a tool'}{f', call {given_id}' if given_id else ''}]", pieces)
            return
        exchange, call = waiting.pop(0) if len(waiting) > 1 else waiting[0]
        if call.id in exchange.results:
            self._decisions.repaired("input.output", "one call has several outputs, so they are joined")
        elif exchange.slot != len(self._slots) - 1:
            self._decisions.repaired("input.output", "other items came between it and its call; it moved up")
        if untouched and call.item and call.id not in exchange.results:
            exchange.result_items[call.id] = untouched if call.id == given_id else edited(untouched, call_id=call.id)
        else:
            exchange.result_items.pop(call.id, None)
        exchange.results.setdefault(call.id, []).extend(pieces)
        if exchange is not self._latest:
            self._settle(exchange)

    def _output_pieces(self, item: items.Output) -> list[TextOrMedia]:
        if isinstance(item, items.ToolSearchOutput):
            aliases = self.tools.declare(item.tools or [], found=True, late=True)
            return [f"You can now call: {', '.join(aliases)}" if aliases else "No tools were found."]
        if isinstance(item, items.ShellCallOutput):
            return [item.output if isinstance(item.output, str) else to_json(item.output)]
        if isinstance(item, items.ApplyPatchCallOutput):
            return [f"Status: {item.status or 'completed'}", *self._content.pieces(item.output)]
        return self._content.pieces(item.output)

    def _model_turn(self) -> AssistantTurn:
        if self._latest is None or not self._speaking:
            self._begin(user_follows=False)
            earlier, self._latest = self._latest, AssistantTurn(len(self._slots))
            self._unspelled[self._latest.slot] = self._latest
            self._slots.append(_NOTHING)
            self._speaking = True
            if earlier:
                self._settle(earlier)
        return self._latest

    def _settle(self, exchange: AssistantTurn) -> None:
        """Spell an earlier exchange for good, unless a call of it may yet get its result."""
        if len(exchange.results) < len(exchange.calls):
            return
        self._slots[exchange.slot] = self._spell(exchange.messages(self._model, self._decisions))
        del self._unspelled[exchange.slot]
        for given_id in exchange.given_ids:
            if (waiting := self._calls.get(given_id)) and waiting[0][0] is exchange:
                del self._calls[given_id]

    def _say(self, label: str | None, pieces: list[TextOrMedia]) -> None:
        self._pass(self._spell([UserMessage([label, *pieces] if label else pieces)]))

    def _pass(self, spelled: Raw) -> None:
        self._begin(user_follows=True)
        self._speaking = False
        self._slots.append(spelled)

    def _begin(self, *, user_follows: bool) -> None:
        if (opening := self._opening) is not None:
            self._system, self._slots = self._opening_messages(opening, self._decisions, user_follows=user_follows)
            self._opening = None

    def _opening_messages(
        self, texts: list[str], decisions: Decisions, *, user_follows: bool
    ) -> tuple[Raw | None, list[Raw]]:
        system = self._spell([SystemMessage("\n\n".join(texts))]) if "".join(texts).strip() else None
        if user_follows:
            return system, []
        decisions.repaired("input", "providers want a user message first, so a neutral one is added")
        return system, [self._spell([UserMessage(["Go ahead."])])]
