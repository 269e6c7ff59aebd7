"""Whether usage is reported, and where."""

from collections.abc import Iterator
from typing import Any

import msgspec

from godex_py.doctor.findings import Finding, ok, warning
from godex_py.doctor.probe.runner import PLAIN, Outcome, ProbeRunner
from godex_py.providers.registry.descriptor import UsagePaths

_NO_USAGE = warning(
    "usage",
    "none is reported, so costs stay blank and Codex cannot see its context",
    "Turn usage on at the host, if it has such a setting.",
)
_COUNTER_NAMES = {
    "input_tokens": ("prompt_tokens", "input_tokens"),
    "cached_tokens": ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens"),
    "output_tokens": ("completion_tokens", "output_tokens"),
    "reasoning_tokens": ("reasoning_tokens",),
}


async def chat_usage(runner: ProbeRunner) -> list[Finding]:
    model, findings = runner.take_up("ask_for_usage"), []
    outcome = await runner.send(PLAIN)
    if outcome.error:
        message = f"stream_options is refused: {outcome.refusal}"
        findings.append(runner.disagreement("usage", message, {"ask_for_usage": False}))
    elif not model.ask_for_usage and not outcome.usage and not _unread_counters(outcome):
        asked = await runner.send(PLAIN, ask_for_usage=True)
        if asked.usage or _unread_counters(asked):
            findings.append(runner.disagreement("usage", "it comes only when asked for", {"ask_for_usage": True}))
    outcome = await runner.send(PLAIN)
    if unread := _unread_counters(outcome):
        usual = msgspec.structs.asdict(UsagePaths())
        paths = {name: [*own] for name, own in msgspec.structs.asdict(model.usage_paths).items() if own != usual[name]}
        mend = {"usage_paths": paths | {name: [path] for name, path in unread.items()}}
        works = not _unread_counters(await runner.send(PLAIN, **mend))
        message = f"counters are at {', '.join(unread.values())}"
        findings.append(runner.disagreement("usage", message, mend if works else None))
    elif not outcome.usage:
        findings.append(_NO_USAGE)
    return findings or [ok("usage", "it is where the descriptor says")]


async def any_usage(runner: ProbeRunner) -> list[Finding]:
    """Outside Chat the API fixes where it stands, so there is nothing to override."""
    return [ok("usage", "it is reported") if (await runner.send(PLAIN)).usage else _NO_USAGE]


def _unread_counters(outcome: Outcome) -> dict[str, str]:
    """The path of each counter that the reply holds and the descriptor misses."""
    return {
        counter: path
        for chunk in outcome.chunks
        for path, count in _numbers(chunk)
        for counter, names in _COUNTER_NAMES.items()
        if path.rpartition(".")[2] in names
        and getattr(outcome.usage, counter, None) is None
        and (count or outcome.usage)  # all zeros is a placeholder
    }


def _numbers(value: Any, path: str = "") -> Iterator[tuple[str, int]]:
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(inner, f"{path}.{step}" if path else str(step))
    elif type(value) is int:
        yield path, value
