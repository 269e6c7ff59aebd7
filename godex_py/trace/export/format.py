"""One request with all that is needed to run it again. As JSON, this is the file of `godex trace export`.

Users keep these files, so a field may be added, with a default, but never renamed or reused.
"""

import json
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from godex_py import __version__
from godex_py.trace.query.reader import TraceError, TraceReader, parse_json
from godex_py.trace.record import FrontName, TraceRecord


class RecordedCall(Struct, kw_only=True):
    purpose: str
    target: str
    http_status: int | None = None
    error_code: str | None = None
    retry_after: float | None = None
    body: Any = None
    is_stream: bool = False
    events: list[str] = []


class Outcome(Struct, kw_only=True):
    status: str
    errors: list[dict[str, str]] = []
    decisions: list[dict[str, Any]] = []

    @property
    def codes(self) -> list[str]:
        return [error["code"] for error in self.errors]

    @property
    def is_broken_off(self) -> bool:
        """From outside: by the client, or by the end of the gateway."""
        return self.status in ("cancelled", "in_progress") or self.codes == ["shutting_down"]


class TraceExport(Struct, kw_only=True):
    format: Literal["godex-py trace export 1"] = "godex-py trace export 1"
    version: str = __version__
    content: Literal["original", "filler"] = "original"
    id: str
    started_at: str
    client: str
    front: FrontName = "http"
    outcome: Outcome
    original_outcome: Outcome | None = None  # if filler, or newer code, has led to another
    settings: dict[str, Any]
    request: Any  # text, if it was no JSON
    calls: list[RecordedCall] = []
    events: list[str] = []

    def as_file(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self), indent=1, ensure_ascii=False).encode(errors="replace") + b"\n"

    def rerun_as(self, record: TraceRecord) -> "TraceExport":
        """What this one would be, had it gone as in the record."""
        bodies = {body.attempt: body.document for body in record.bodies if body.side == "upstream"}
        calls = [
            msgspec.structs.replace(
                self.calls[index] if index < len(self.calls) else RecordedCall(purpose="", target=""),
                purpose=attempt.purpose,
                target=_target(attempt.provider, attempt.upstream_model),
                body=json.loads(msgspec.json.encode(bodies[attempt.number])),
            )
            for index, attempt in enumerate(record.attempts)
        ]
        outcome = Outcome(
            status=record.status,
            errors=[{"stage": f.stage, "code": f.code, "message": f.message} for f in record.errors],
            decisions=msgspec.to_builtins([*record.decisions]),
        )
        events = [event.decode() for batch in record.converted.take() for _, event in batch.events()]
        return msgspec.structs.replace(self, version=__version__, outcome=outcome, calls=calls, events=events)


def from_trace(reader: TraceReader, name: str) -> TraceExport:
    row = reader.request(name)
    request_id = row["id"]
    if loss := reader.loss(request_id):
        raise _incomplete(request_id, loss)
    if (request := reader.whole_request(request_id)) is None:
        why = "it was refused before its body was read, or trace.capture_payload was off"
        raise TraceError(f"The trace has no body for {request_id}: {why}.")
    if row["front"] == "chat" and not reader.body(request_id, "restored"):
        raise TraceError(f"{request_id} was refused before it reached the pipeline; `godex trace show` says why.")
    events = sorted(reader.events(request_id), key=lambda event: event["seq"])

    def call(attempt: dict[str, Any]) -> RecordedCall:
        raw = [event for event in events if (event["side"], event["attempt"]) == ("raw", attempt["attempt"])]
        return RecordedCall(
            **{key: attempt[key] for key in ("purpose", "http_status", "error_code", "retry_after")},
            target=_target(attempt["provider"], attempt["upstream_model"]),
            body=parse_json(reader.body(request_id, "upstream", attempt["attempt"])),
            is_stream=any(event["type"] != "body" for event in raw),
            events=[event["payload"] for event in raw],
        )

    calls = [*map(call, reader.attempts(request_id))]
    if any(each.body is None for each in calls):  # the first release did not mark its losses
        raise _incomplete(request_id, "a body that went upstream is not in the trace")
    (settings,) = reader.rows("SELECT text FROM settings WHERE id = ?", (row["settings"],))
    return TraceExport(
        id=request_id,
        started_at=row["started_at"],
        client=row["client"],
        front=row["front"] or "http",
        outcome=Outcome(status=row["status"], errors=reader.errors(request_id), decisions=reader.decisions(request_id)),
        settings=parse_json(settings["text"]),
        request=request,
        calls=calls,
        events=[event["payload"] for event in events if event["side"] == "converted"],
    )


def _incomplete(request_id: str, why: str) -> TraceError:
    return TraceError(f"The trace of {request_id} is incomplete, so it cannot be replayed or exported ({why}).")


def from_json(content: bytes) -> TraceExport:
    return msgspec.convert(json.loads(content), TraceExport)  # json also reads what an editor has saved with a BOM


def from_file(path: Path) -> TraceExport:
    try:
        return from_json(path.read_bytes())
    except OSError as error:
        raise TraceError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise TraceError(f"{path} is no trace export that this release reads: {error}.") from None


def _target(provider: str, model: str | None) -> str:
    return f"{provider}/{model or ''}"
