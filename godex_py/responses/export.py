"""Makes a recording fit to be shared."""

import re

from msgspec.structs import replace

from godex_py.checking import checked
from godex_py.config import Config
from godex_py.protocol.client import ClientProfile
from godex_py.providers.errors import error_patterns
from godex_py.providers.registry import load_providers
from godex_py.responses.replay import replay
from godex_py.trace.filler import Filler
from godex_py.trace.recording import Outcome, Recording


async def with_filler(recording: Recording, client: ClientProfile) -> Recording:
    """The request and the raw events are filled. The rest is made from them anew, so the file agrees with itself."""
    providers = load_providers(checked(recording.settings, Config, "settings"), {}).values()
    models = [model for provider in providers for model in (provider.unlisted, *provider.models.values())]
    filler = Filler(recording.request, error_patterns(models))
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
