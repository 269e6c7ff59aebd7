"""Ends a request's record, and tells the operator about it in one line."""

import logging

from godex_py.bridge.stream.writer import Status
from godex_py.protocol.errors import GatewayError
from godex_py.responses.gateway import Gateway
from godex_py.trace.record import TraceRecord

log = logging.getLogger("godex")


def conclude(gateway: Gateway, record: TraceRecord, status: Status, error: GatewayError | None = None) -> None:
    if record.status != "in_progress":
        return
    if error:
        record.errors.append(error)
        record.decisions.note_refusal(error)
    elif record.errors:  # it was noted from outside the turn, as when its client was dropped
        error = record.errors[-1]
    record.finish(status)
    gateway.metrics.observe(record)
    level = logging.WARNING if error else logging.INFO
    if log.isEnabledFor(level):
        facts = {
            "request_id": record.id,
            "status": status,
            "key": record.key_name,
            "total_ms": round(record.total_ms or 0, 1),
        }
        log.log(level, "%s", gateway.secrets.mask(_line(record, error)), extra={"facts": facts})


def leave(gateway: Gateway, record: TraceRecord) -> None:
    """The last step of every turn. One that has not ended otherwise was cancelled."""
    conclude(gateway, record, "cancelled")
    # A traceback leads back to the record, and that cycle would hold the request's body until a collection.
    for error in (*record.errors, *filter(None, [attempt.error for attempt in record.attempts])):
        error.__traceback__ = error.__context__ = None


def _line(record: TraceRecord, error: GatewayError | None) -> str:
    route = [
        record.model and record.model[:100],
        record.provider and f"{record.provider}/{record.upstream_model}"[:120],
    ]
    words = [record.id, record.status, " -> ".join(dict.fromkeys(filter(None, route))), f"{record.total_ms:.0f} ms"]
    if usage := record.usage:
        counts = {"in": usage.input_tokens, "cached": usage.cached_tokens, "out": usage.output_tokens}
        words.append(", ".join(f"{count} {name}" for name, count in counts.items() if count is not None))
    if (cost := record.cost_usd) is not None:
        words.append(f"${cost:.4f}")
    if changes := len(record.decisions):
        words.append(f"{changes} decision{'s' * (changes > 1)}")
    if error:
        words.append(f"{error.stage}: {error.message}")
    return "  ".join(filter(None, words))
