"""Ends a request's record, and tells the operator about it in one line."""

import logging

from godex_py.bridge.events import Status
from godex_py.protocol.faults import Fault
from godex_py.responses.gateway import Gateway
from godex_py.trace.record import Record

log = logging.getLogger("godex")


def conclude(gateway: Gateway, record: Record, status: Status, fault: Fault | None = None) -> None:
    if record.status != "in_progress":
        return
    if fault:
        record.faults.append(fault)
        record.decisions.note_refusal(fault)
    elif record.faults:  # it was noted from outside the turn, as when its client was dropped
        fault = record.faults[-1]
    record.finish(status)
    gateway.metrics.observe(record)
    level = logging.WARNING if fault else logging.INFO
    if log.isEnabledFor(level):
        facts = {
            "request_id": record.id,
            "status": status,
            "key": record.key_name,
            "total_ms": round(record.total_ms or 0, 1),
        }
        log.log(level, "%s", gateway.secrets.mask(_line(record, fault)), extra={"facts": facts})


def leave(gateway: Gateway, record: Record) -> None:
    """The last step of every turn. One that has not ended otherwise was cancelled."""
    conclude(gateway, record, "cancelled")
    # A traceback leads back to the record, and that cycle would hold the request's body until a collection.
    for fault in (*record.faults, *filter(None, [attempt.fault for attempt in record.attempts])):
        fault.__traceback__ = fault.__context__ = None


def _line(record: Record, fault: Fault | None) -> str:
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
    if fault:
        words.append(f"{fault.stage}: {fault.message}")
    return "  ".join(filter(None, words))
