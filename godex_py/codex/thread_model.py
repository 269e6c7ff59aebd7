"""Checks that a resumed thread's model still leads to the provider that the thread was on."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from godex_py.codex.catalog_lookup import Entry, is_sent_unchanged, is_served, providers_for
from godex_py.codex.installation import CodexError
from godex_py.providers.registry.descriptor import SPECS, load_descriptor
from godex_py.trace.query.reader import TraceError, open_reader

_LAST_PROVIDER = """
    SELECT provider FROM requests WHERE thread = ? AND model = ? AND provider NOT NULL
    ORDER BY started_at DESC LIMIT 1"""


def check_thread_model(thread_id: str, model: str, entries: Sequence[Entry], trace_path: Path) -> None:
    """Refuse to resume a thread whose model is no longer served, or is now routed to another provider.

    Codex remembers only the model's name. The trace, if it still has the thread, says where that name led.
    """
    earlier = _traced_provider(trace_path, thread_id, model)
    current = providers_for(entries, model)
    if earlier in current:
        return
    fix = "Choose a model with -m, or, if the thread ran with a different config, use that config."
    if not _is_still_available(entries, model):
        raise CodexError(f"this thread ran on {model}, which the gateway does not serve now. {fix}")
    if earlier:
        raise CodexError(f"this thread ran on {model} at {earlier}, but that name now leads to {current[0]}. {fix}")


def _is_still_available(entries: Sequence[Entry], model: str) -> bool:
    """An unlisted name counts if it goes upstream as it is, and does not seem to belong to another provider."""
    if is_served(entries, model):
        return True
    if "/" in model or not is_sent_unchanged(entries, model):
        return False
    return not any(model in load_descriptor(spec).models for spec in SPECS)


def _traced_provider(trace_path: Path, thread_id: str, model: str) -> str | None:
    """The provider that last served this model in this thread, if the trace has it."""
    with suppress(TraceError), open_reader(trace_path) as trace:
        for row in trace.rows(_LAST_PROVIDER, (thread_id, model)):
            return str(row["provider"])
    return None
