"""Masks an API key that a model has streamed in pieces, in the stored events of a request that has ended.

That means parsing every event. But the terminal event normally repeats the whole reply, with any key in one piece. So
the work is done only if that event holds a key, or may lack some of what the model said.
"""

from collections import defaultdict

from godex_py.protocol.decisions import Decision
from godex_py.trace.event_buffer import SEPARATOR, EventBatch
from godex_py.trace.privacy.key_masking import KeyMasker
from godex_py.trace.record import Attempt, TraceRecord
from godex_py.trace.write.file import TraceFile
from godex_py.util.secrets import Secrets

_ESCAPES_IN_ARGUMENTS = (rb"\\u00", rb"\\/")  # a plain search misses a key that is written with these


def may_have_streamed_a_key(record: TraceRecord, secrets: Secrets) -> bool:
    """A cheap check of whether `mask_streamed_keys` is needed. It is false until the request has ended."""
    if record.status == "in_progress" or not secrets.keys:
        return False
    replies = [attempt for attempt in record.attempts if attempt.http_status == 200]
    if not replies:
        return False
    if not _ends_with_whole_reply(record, replies):
        return True
    _, _, terminal_event = record.batches[-1].packed.rpartition(SEPARATOR)
    holds_key = secrets.mask_bytes(terminal_event) != terminal_event
    return holds_key or any(escape in terminal_event for escape in _ESCAPES_IN_ARGUMENTS)


def _ends_with_whole_reply(record: TraceRecord, replies: list[Attempt]) -> bool:
    """Whether the record's last event is sure to repeat all that the model said in these attempts."""
    if record.status != "completed" or not record.batches:
        return False
    if len(replies) > 1 or replies[0].purpose != "answer":
        return False
    return not any(_removes_output(decision) for decision in record.decisions)


def _removes_output(decision: Decision) -> bool:
    """Whether the decision may have kept a part of the reply from the client: by a stop sequence, or by dropping it."""
    return decision.subject == "stop" or (decision.action == "dropped" and decision.subject.startswith("output"))


def mask_streamed_keys(file: TraceFile, request_id: str, secrets: Secrets) -> None:
    """Rewrite those of a request's stored event batches that hold a part of a key."""
    # The raw events of each attempt are one stream. All converted events are another, under None.
    streams: dict[int | None, dict[int, EventBatch]] = defaultdict(dict)
    for rowid, batch in file.event_batches(request_id).items():
        stream = batch.attempt if batch.raw_type else None
        streams[stream][rowid] = batch
    masker = KeyMasker(secrets.keys)
    for batches in streams.values():
        _mask_stream(file, batches, masker)


def _mask_stream(file: TraceFile, batches: dict[int, EventBatch], masker: KeyMasker) -> None:
    entries_by_rowid = {rowid: list(batch.events()) for rowid, batch in batches.items()}
    # The markers of the packing are not valid UTF-8, and must come through unchanged.
    events = [event.decode(errors="surrogateescape") for entries in entries_by_rowid.values() for _, event in entries]
    masked_events = iter(masker.mask_stream(events))
    for rowid, entries in entries_by_rowid.items():
        masked_entries = [(at_ms, next(masked_events).encode(errors="surrogateescape")) for at_ms, _ in entries]
        if masked_entries != entries:
            file.replace_events(rowid, SEPARATOR.join(at_ms + b" " + event for at_ms, event in masked_entries))
