"""What differs between a recording and its replay, less what could never be the same."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from godex_py.protocol.envelope import is_envelope
from godex_py.trace.export.format import TraceExport
from godex_py.trace.export.json_diff import Difference, differences
from godex_py.trace.query.reader import parse_json
from godex_py.util.secrets import MASK

# The recorded request has been mended and restored already, and has no connection to lose.
_NOT_REPEATED = re.compile("repaired (body: |tools: the thread's tools|upstream: .*; sent again on a new one)")
_SHOWN = 8  # differences in each part; the first usually causes the rest


def compare(recorded: TraceExport, replayed: TraceExport) -> list[Difference]:
    old, new = _comparable(recorded), _comparable(replayed)
    if any(MASK in event for event in recorded.events):
        old["events"], new["events"] = _without_cuts(old["events"]), _without_cuts(new["events"])
    if recorded.front == "chat":  # that front's own decisions came before the request that is replayed
        old["decisions"] = {name: count for name, count in old["decisions"].items() if name in new["decisions"]}
    if recorded.outcome.is_broken_off:  # so only its beginning can be compared
        old = {part: value for part, value in old.items() if part in ("upstream", "events")}
        new = {part: new[part][: len(value)] for part, value in old.items()}
    return [found for part in old for found in islice(differences(old[part], new[part], part), _SHOWN)]


def _comparable(recording: TraceExport) -> dict[str, Any]:
    decisions = ((f"{d['action']} {d['subject']}: {d['reason']}", d["count"]) for d in recording.outcome.decisions)
    return {
        "status": recording.outcome.status,
        "errors": recording.outcome.codes,
        "decisions": dict(sorted((name, count) for name, count in decisions if not _NOT_REPEATED.match(name))),
        "upstream": [{"target": call.target, "body": call.body} for call in recording.calls],
        "events": [*_timeless(recording.events)],
    }


def _without_cuts(events: list[Any]) -> list[Any]:
    """With each run of deltas joined into one, since masking a key changes where a text is cut."""
    joined: list[Any] = []
    for event in map(_without_envelopes, events):
        delta = event.get("delta")
        if delta == "":
            continue
        if isinstance(delta, str) and joined and joined[-1] | {"delta": delta} == event:
            joined[-1]["delta"] += delta
        else:
            joined.append(event)
    return joined


def _without_envelopes(value: Any) -> Any:
    """Their digests and lengths are those of the text before it was masked."""
    if isinstance(value, dict):
        return {name: _without_envelopes(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [*map(_without_envelopes, value)]
    return None if isinstance(value, str) and is_envelope(value) else value


def _timeless(events: list[str]) -> Iterator[Any]:
    """Less what depends on the clock, the network or the client's earlier tries."""
    documents = [document for document in map(parse_json, events) if isinstance(document, dict)]
    documents = [document for document in documents if document.get("type") != "response.in_progress"]
    for document in documents:
        document.pop("sequence_number", None)
        for name in ("completed_at", "error"):
            document.get("response", {}).pop(name, None)
    # Keep-alives may have opened a stream that would otherwise have ended as an HTTP error.
    if any(document.get("type") not in ("response.created", "response.failed") for document in documents):
        yield from documents
