"""Prints a request's upstream calls for `godex trace show`. The refused tries of a search are told together."""

import textwrap
from itertools import groupby
from typing import NamedTuple

from godex_py.bridge.recovery.steps import Step, parse_steps, summarize
from godex_py.cli.terminal import printable
from godex_py.cli.trace.formatting import format_duration, join_present
from godex_py.trace.query.reader import Row

_WIDTH = 120
_MOST_STEPS_NAMED = 2  # of one refused try


class _Call(NamedTuple):
    attempt: Row
    lessons: list[Step]  # set for the first call to a target
    added: list[Step]  # set for a try: what is new in it
    is_refused_alike: bool = False  # it is a try, and was refused in the same words as the first call


def print_attempts(attempts: list[Row]) -> None:
    print("\nAttempts" if attempts else "\nAttempts: none")
    for _, to_one_target in groupby(attempts, lambda attempt: (attempt["provider"], attempt["upstream_model"])):
        for is_refused_alike, calls in groupby(_as_calls(list(to_one_target)), lambda call: call.is_refused_alike):
            if is_refused_alike:
                _print_refused_tries(list(calls))
            else:
                for call in calls:
                    _print_call(call)


def _as_calls(attempts: list[Row]) -> list[_Call]:
    first = attempts[0]
    lessons = previous = parse_steps(first["simplifications"] or "")
    calls, tried = [_Call(first, lessons, [])], set(lessons)
    for attempt in attempts[1:]:
        steps = parse_steps(attempt["simplifications"] or "")
        if steps == previous:  # a retry, a correction or another round
            calls.append(_Call(attempt, [], []))
            continue
        # If each of its steps has been tried before, what is new is that they come together.
        added = [step for step in steps if step not in tried] or [step for step in steps if step not in lessons]
        is_refused_alike = bool(attempt["error"]) and attempt["error"] in (first["error"] or "")
        calls.append(_Call(attempt, [], added, is_refused_alike))
        tried.update(steps)
        previous = steps
    return calls


def _print_call(call: _Call) -> None:
    attempt = call.attempt
    start = f"{attempt['purpose']} at {format_duration(attempt['at_ms'])}"
    status = f"HTTP {attempt['http_status']}" if attempt["http_status"] else "no reply"
    finish = f"finish {attempt['finish_reason']}" if attempt["finish_reason"] else None
    details = join_present(start, attempt["upstream_model"], attempt["url"], status, finish)
    print(printable(f"  {attempt['attempt']}. {details}"))
    if call.lessons:
        print(printable(f"     Sent with {summarize(call.lessons)}, from earlier lessons."))
    if call.added:
        print(printable(f"     {'Tried' if attempt['error'] else 'Accepted'} with {summarize(call.added)}."))
    if attempt["error"]:
        print(printable(f"     {attempt['error']}"))


def _print_refused_tries(calls: list[_Call]) -> None:
    first, last = calls[0].attempt["attempt"], calls[-1].attempt["attempt"]
    numbers = f"{first}" if first == last else f"{first}-{last}"
    tries = "; ".join(_summarize_briefly(call.added) for call in calls)
    text = printable(f"  {numbers}. Refused too, with: {tries}.")
    print(textwrap.fill(text, _WIDTH, subsequent_indent="     "))


def _summarize_briefly(steps: list[Step]) -> str:
    if len(steps) <= _MOST_STEPS_NAMED:
        return " and ".join(step.summary for step in steps)
    return f"{steps[0].summary} and {len(steps) - 1} more steps"
