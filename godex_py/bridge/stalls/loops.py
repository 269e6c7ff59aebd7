"""Finds a loop at the end of a history: the same calls with the same results, again and again.

A *step* is the calls of one reply, with their results. A loop is one step, or a cycle of a few, that repeats with
nothing else between. So a test that fails the same way after each of twenty different edits is no loop.

This runs for every request of a coding agent. It reads the history backwards and only as far as it must, which is five
steps unless the last repeats one. It reads results, which may be large, only where the calls are the same.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import attrgetter

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.stalls.comparison import comparable_arguments, comparable_result
from godex_py.protocol.client import AgentProfile
from godex_py.protocol.errors import GatewayError, refusal
from godex_py.protocol.items import part_texts
from godex_py.protocol.json_text import JSON_ERRORS, NULL

WARN_AFTER = 4  # repeats
STOP_AFTER = 20
_LONGEST_CYCLE = 4  # steps
_MOST_QUOTED = 200  # characters of a call's arguments


class Loop(Struct, frozen=True):
    """A call that has had the same result `repeats` times running. Of a cycle, it is one of the latest calls."""

    tool: str
    arguments: str
    repeats: int

    @property
    def _quoted_arguments(self) -> str:
        if len(self.arguments) > _MOST_QUOTED:
            return self.arguments[:_MOST_QUOTED] + "..."
        return self.arguments

    def warning(self) -> str:
        """What the model is told."""
        return (
            f"You have called {self.tool} with {self._quoted_arguments} {self.repeats} times running, and the result "
            "was the same each time. Repeating it is unlikely to change that. Try another way, or tell the user what "
            "is blocking you."
        )

    def error(self) -> GatewayError:
        """What the user is told when the turn is stopped."""
        quoted = f": {self._quoted_arguments}"
        message = (
            f"The gateway stopped this turn because the model is in a loop: it called {self.tool} {self.repeats} times "
            f"running and had the same result each time. Send a message to go on. The call was{quoted}"
        )
        error = refusal("request", "tool_call_loop", message)
        error.quoted = quoted
        return error


LoopFinder = Callable[[Sequence[Raw], AgentProfile], Loop | None]


class _Item(Struct, gc=False):
    """The fields of an item that matter here. The large ones stay undecoded."""

    type: str | None = None
    role: str | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    # A call has one of these four.
    arguments: Raw = NULL
    input: Raw = NULL
    action: Raw = NULL
    operation: Raw = NULL
    output: Raw = NULL


class _Results:
    """The output items of one step. They are decoded when the first is asked for."""

    def __init__(self) -> None:
        self.items: list[Raw] = []

    @cached_property
    def by_call_id(self) -> dict[str | None, Raw]:
        return {item.call_id: item.output for item in map(_decode_item, reversed(self.items))}


class _Call(Struct):
    """A call in the history."""

    namespace: str
    tool: str
    arguments: str  # in comparable form
    call_id: str | None
    results: _Results

    @property
    def result(self) -> Raw:
        return self.results.by_call_id.get(self.call_id, NULL)


_Step = list[_Call]  # sorted, since the order of parallel calls means nothing
_BEGINS_LIKE_OUTPUT = re.compile(rb'\{\s*"type":\s*"\w+_output"')
_SOME_OUTPUT = _Item("function_call_output")
_identity = attrgetter("namespace", "tool", "arguments")
_decode_item = msgspec.json.Decoder(_Item).decode
_decode_value = msgspec.json.Decoder(float_hook=float).decode


def find_loop(items: Sequence[Raw], agent: AgentProfile) -> Loop | None:
    """The loop in which the history ends, if it has repeated often enough for a warning."""
    try:
        return _find_loop(_steps_from_end(items), agent)
    except JSON_ERRORS:
        return None  # history repair deals with malformed items


def assume_loop(items: Sequence[Raw], repeats: int) -> Loop | None:
    """The history's latest call as a loop of so many repeats, whatever came before it."""
    try:
        step = next(_steps_from_end(items), None)
    except JSON_ERRORS:
        return None
    return Loop(step[0].tool, step[0].arguments, repeats) if step else None


def _find_loop(steps_from_end: Iterator[_Step], agent: AgentProfile) -> Loop | None:
    steps = list(islice(steps_from_end, _LONGEST_CYCLE + 1))
    if not any(_is_same_step(steps[0], earlier) for earlier in steps[1:]):
        return None
    steps += islice(steps_from_end, STOP_AFTER * _LONGEST_CYCLE)
    for cycle_length in range(1, _LONGEST_CYCLE + 1):
        repeats = _count_repeats(steps, cycle_length)
        if repeats < WARN_AFTER:
            continue
        calls = [call for step in steps[:cycle_length] for call in step]
        if any(_is_waiting(call, agent) for call in calls):
            return None
        return Loop(calls[0].tool, calls[0].arguments, repeats)
    return None


def _count_repeats(steps: list[_Step], cycle_length: int) -> int:
    """How many times running the latest `cycle_length` steps have been taken, up to `STOP_AFTER`."""
    matches = 0
    for step, earlier in zip(steps, steps[cycle_length : STOP_AFTER * cycle_length], strict=False):
        if not _is_same_step(step, earlier):
            break
        matches += 1
    return matches // cycle_length + 1


def _steps_from_end(items: Sequence[Raw]) -> Iterator[_Step]:
    """The steps since the user last spoke, the latest first."""
    results = _Results()
    step: _Step = []
    for raw in reversed(items):
        item = _SOME_OUTPUT if _BEGINS_LIKE_OUTPUT.match(memoryview(raw)) else _decode_item(raw)
        item_type = item.type or "message"
        if item_type.endswith("_output"):
            if step:
                yield sorted(step, key=_identity)
                step, results = [], _Results()
            results.items.append(raw)
        elif item_type.endswith("_call") and item.call_id and results.items:
            tool = item.name or item_type.removesuffix("_call")
            step.append(_Call(item.namespace or "", tool, _arguments_of(item), item.call_id, results))
        elif item.role == "user" or item_type in ("agent_message", "compaction"):
            break
    if step:
        yield sorted(step, key=_identity)


def _arguments_of(call: _Item) -> str:
    for field in (call.arguments, call.input, call.action, call.operation):
        if field is not NULL:
            return comparable_arguments(_decode_value(field))
    return ""


def _is_same_step(step: _Step, other: _Step) -> bool:
    """Whether two steps have the same calls and the same results."""
    if list(map(_identity, step)) != list(map(_identity, other)):
        return False
    return all(_result_of(call) == _result_of(other_call) for call, other_call in zip(step, other, strict=True))


def _result_of(call: _Call) -> str:
    return comparable_result(_decode_value(call.result))


def _is_waiting(call: _Call, agent: AgentProfile) -> bool:
    result = _decode_value(call.result)
    return agent.is_waiting(call.tool, call.arguments, "\n".join(part_texts(result)))
