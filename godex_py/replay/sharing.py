"""Makes a recording fit to be shared."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from godex_py.config import Config
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.envelope import decode_envelope, is_envelope, text_digest
from godex_py.protocol.items import reasoning_text
from godex_py.providers.errors import error_patterns
from godex_py.providers.registry.loader import load_providers
from godex_py.replay.offline import replay
from godex_py.trace.export.format import Outcome, TraceExport, from_json
from godex_py.trace.privacy.key_masking import KeyMasker
from godex_py.trace.privacy.redactor import Redactor
from godex_py.util.secrets import MASK
from godex_py.util.validation import validate


def without_keys(recording: TraceExport, keys: Iterable[str]) -> TraceExport:
    """The recording with these keys masked, whether they stand whole, escaped or in the pieces of a stream."""
    masker = KeyMasker(keys)
    calls = [replace(call, events=masker.stream(call.events)) for call in recording.calls]
    file = replace(recording, calls=calls, events=masker.stream(recording.events)).as_file()
    masked = from_json(masker.text(file.decode()).encode())
    match masked.request:
        case {"input": list(items)}:
            for item in items:
                _seal_again(item)
    return masked


def _seal_again(item: Any) -> None:
    """Make the seals of masked reasoning match it, or a replay would take it for edited and drop its signature."""
    match item:
        case {"encrypted_content": str(content)} if is_envelope(content) and MASK in reasoning_text(
            item.get("summary")
        ):
            envelope = decode_envelope(content)
            for seal in envelope.signatures:
                seal.digest = seal.digest and text_digest(reasoning_text(item.get("summary")))
                item["encrypted_content"] = envelope.encode()


async def with_filler(recording: TraceExport, client: ClientProfile) -> TraceExport:
    """The request and the raw events are filled. The rest is made from them anew, so the file agrees with itself."""
    providers = load_providers(validate(recording.settings, Config, "settings"), {}).values()
    models = [model for provider in providers for model in (provider.unlisted, *provider.models.values())]
    filler = Redactor(recording.request, error_patterns(models))
    calls = [
        replace(c, body=filler.request(c.body), events=filler.events(c.events, is_error=c.http_status != 200))
        for c in recording.calls
    ]
    request = filler.request(recording.request)
    filled = await replay(replace(recording, content="filler", request=request, calls=calls), client)
    if recording.outcome.is_broken_off:  # the replay went on to find its stream cut
        outcome = replace(filled.outcome, status="cancelled", errors=[])
        return replace(filled, outcome=outcome, events=filled.events[: len(recording.events)])
    unfilled = await replay(recording, client)
    if _gist(filled.outcome) != _gist(unfilled.outcome) or filled.outcome.status != recording.outcome.status:
        errors = [error | {"message": filler.error(error["message"])} for error in recording.outcome.errors]
        filled.original_outcome = Outcome(status=recording.outcome.status, errors=errors)
    return filled


def _gist(outcome: Outcome) -> tuple[object, ...]:
    changes = {(re.sub(r"\..*", "", each["subject"]), each["action"]) for each in outcome.decisions}
    return outcome.status, outcome.codes, changes
