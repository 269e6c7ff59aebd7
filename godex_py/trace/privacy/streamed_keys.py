"""Masks a key that a model has streamed in pieces, in the stored events of a request that has ended.

That means parsing every event, so it is done only if the terminal event holds a key, or may lack some of the reply.
"""

from collections import defaultdict

from godex_py.trace.event_buffer import SEPARATOR, EventBatch
from godex_py.trace.privacy.key_masking import KeyMasker
from godex_py.trace.record import TraceRecord
from godex_py.trace.write.file import TraceFile
from godex_py.util.secrets import Secrets

_ESCAPES_IN_ARGUMENTS = (rb"\\u00", rb"\\/")  # a key may be spelled with these


def may_have_streamed_a_key(record: TraceRecord, secrets: Secrets) -> bool:
    replies = [attempt for attempt in record.attempts if attempt.http_status == 200]
    if record.status == "in_progress" or not (replies and secrets.keys):
        return False
    if record.status != "completed" or not record.batches or len(replies) > 1 or replies[0].purpose != "answer":
        return True
    for decision in record.decisions:
        if decision.subject == "stop" or (decision.action == "dropped" and decision.subject.startswith("output")):
            return True
    terminal = record.batches[-1].packed.rpartition(SEPARATOR)[2]
    return secrets.mask_bytes(terminal) != terminal or any(escape in terminal for escape in _ESCAPES_IN_ARGUMENTS)


def mask_streamed_keys(file: TraceFile, request_id: str, secrets: Secrets) -> None:
    masker = KeyMasker(secrets.keys)
    streams: dict[int | None, dict[int, EventBatch]] = defaultdict(
        dict
    )  # the raw events of each attempt, and the converted
    for row, batch in file.batches(request_id).items():
        streams[batch.attempt if batch.kind else None][row] = batch
    for batches in streams.values():
        stored = {row: [*batch.events()] for row, batch in batches.items()}
        # The markers of the packing are no UTF-8, and must come through unchanged.
        events = [event.decode(errors="surrogateescape") for entries in stored.values() for _, event in entries]
        masked = iter(masker.stream(events))
        for row, entries in stored.items():
            new_entries = [(at_ms, next(masked).encode(errors="surrogateescape")) for at_ms, _ in entries]
            if new_entries != entries:
                file.replace_events(row, SEPARATOR.join(map(b" ".join, new_entries)))
