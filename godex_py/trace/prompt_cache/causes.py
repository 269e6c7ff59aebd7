"""Why a turn missed the prompt cache, told from its bodies and those of the turn before."""

from functools import lru_cache
from typing import Literal

from msgspec import Struct

from godex_py.trace.export.json_diff import Difference
from godex_py.trace.prompt_cache.prompts import Change, Prompt, first_change, is_last_instruction, read_prompt
from godex_py.trace.query.reader import TraceReader, parse_json

Cause = Literal["client", "gateway", "model_switch", "compaction", "provider", "growth", "unknown"]

BLOCK_TOKENS = 256  # providers cache in blocks, so the tail of a prompt always misses
_SLACK_BYTES = 1000
_THINKING_FIELDS = ("thinking", "reasoning", "reasoning_effort", "output_config", "tool_choice", "response_format")


class Turn(Struct):
    """A request, and the first of its upstream calls that has usage."""

    id: str
    started_at: str
    attempt: int
    purpose: str
    target: str | None
    input_tokens: int
    cached_tokens: int | None
    miss_price: float | None

    @property
    def share(self) -> float | None:
        return None if self.cached_tokens is None else self.cached_tokens / self.input_tokens


class Finding(Struct):
    cause: Cause
    explanation: str
    difference: Difference | None = None


class Bodies:
    """As prompts, or None where they were not traced. Reading one is dear, so the latest are kept."""

    def __init__(self, reader: TraceReader, turns_kept: int) -> None:
        self._reader = reader
        self._prompt = lru_cache(2 * turns_kept)(self._read)

    def asked(self, turn: Turn) -> Prompt | None:
        return self._prompt(turn.id, None)

    def sent(self, turn: Turn) -> Prompt | None:
        return self._prompt(turn.id, turn.attempt)

    def _read(self, request_id: str, attempt: int | None) -> Prompt | None:
        reader = self._reader
        body = parse_json(reader.body(request_id, "upstream", attempt)) if attempt else reader.whole_request(request_id)
        return read_prompt(body) if isinstance(body, dict) else None


def why_missed(before: Turn, turn: Turn, bodies: Bodies) -> Finding:
    if before.target != turn.target:
        return Finding("model_switch", f"The model changed from {before.target} to {turn.target}.")
    sent_before, sent = bodies.sent(before), bodies.sent(turn)
    asked_before, asked = bodies.asked(before), bodies.asked(turn)
    if not (sent_before and sent and asked_before and asked):
        return Finding("unknown", "The bodies are not in the trace; see trace.capture_payload.")
    change = first_change(sent_before, sent)
    if change is None:
        return _not_honoured(sent_before, sent)
    if before.purpose == "summary" or asked.summaries != asked_before.summaries:
        return Finding("compaction", "A compaction replaced the history by a summary.")
    if by_client := _clients_change(asked_before, asked, change):
        intact_tokens = before.input_tokens * (1 - change.bytes_after / sent_before.size())
        missed_more = (turn.cached_tokens or 0) < intact_tokens / 2 - BLOCK_TOKENS
        also = " The provider missed what came before that too." if missed_more else ""
        return Finding("client", f"The client {by_client.what}.{also}", by_client.difference)
    if " tool " in change.what:
        if asked.declares_tools_after(asked_before):
            explanation = f"The client {change.what}, by a tool search or a late declaration."
            return Finding("client", explanation, change.difference)
        if asked.body.get("tool_choice") != asked_before.body.get("tool_choice"):
            return Finding("client", f"The client changed tool_choice, which for this model {change.what}.")
    if is_last_instruction(sent_before, sent):
        return _not_honoured(sent_before, sent)
    explanation = f"The gateway {change.what}, which the client had not; see the decisions."
    return Finding("gateway", explanation, change.difference)


def _clients_change(asked_before: Prompt, asked: Prompt, upstream: Change) -> Change | None:
    """It is the cause only if it reaches back about as far as the change that went upstream."""
    if change := first_change(asked_before, asked):
        is_at_start = change.bytes_after == asked_before.size()
        if is_at_start or change.bytes_after * 2 + _SLACK_BYTES >= upstream.bytes_after:
            return change
    return None


def _not_honoured(sent_before: Prompt, sent: Prompt) -> Finding:
    changed = [name for name in _THINKING_FIELDS if sent_before.body.get(name) != sent.body.get(name)]
    hint = f"This may be because {changed[0]} changed" if changed else "Its cache may have expired"
    return Finding("provider", f"The prefix was intact, and the provider did not honour it. {hint}.")
