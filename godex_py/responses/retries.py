"""Until there is output, a failure need not reach the client: try again, then try the next target of the chain."""

import random
from collections.abc import Awaitable, Callable
from functools import partial

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import ErrorKind, GatewayError
from godex_py.protocol.items import decode_item
from godex_py.protocol.request import Request
from godex_py.providers.registry.target import Target
from godex_py.responses.answer import TurnResult
from godex_py.responses.model_call import Caller

Job = Callable[[Caller, Request, Target], Awaitable[TurnResult]]

_PASSING = (ErrorKind.THROTTLED, ErrorKind.UNAVAILABLE)
_TARGET_AT_FAULT = (*_PASSING, ErrorKind.QUOTA, ErrorKind.BAD_KEY, ErrorKind.WRONG_ADDRESS)
_FIRST_DELAY_SECONDS = 0.5


async def with_failover(job: Job, caller: Caller, request: Request, chain: list[Target]) -> TurnResult:
    record, health = caller.record, caller.gateway.health
    targets = health.order(chain, record.thread_key)
    if targets[0] is not chain[0]:
        why = f"{chain[0].name} has failed lately or lacks this thread's cache, so {targets[0].name} comes first"
        record.decisions.degraded("model", why)
    errors: dict[str, GatewayError] = {}
    while True:
        target, before = targets.pop(0), record.decisions.copy()
        try:
            ending = await _with_retries(partial(_past_bad_signatures, job), caller, request, target)
        except GatewayError as error:
            if error.kind in _TARGET_AT_FAULT and len(chain) > 1:
                health.failed(target, record.thread_key, error.retry_after)
            # An overflow is for the client to mend: it compacts the thread.
            if error.kind is ErrorKind.OVERFLOW or caller.writer.has_output:
                raise
            if error.code == "upstream_stalled":
                error.kind = (
                    ErrorKind.PERSISTENT
                )  # or the client would repeat these minutes of silence, Codex five times
            errors[target.name] = error
            if not targets:
                raise _most_hopeful(errors) from None
            record.decisions = before  # the next target gets a plan of its own
            before.degraded("model", f"{target.name} failed with {error.code}, so the next in the chain is used")
        else:
            if len(chain) > 1:
                health.served(target, record.thread_key)
            return ending


async def _past_bad_signatures(job: Job, caller: Caller, request: Request, target: Target) -> TurnResult:
    """A provider does not say which one it refuses, so all so far are left out, on later turns too."""
    try:
        return await job(caller, request, target)
    except GatewayError as error:
        if error.kind is not ErrorKind.BAD_SIGNATURE or caller.writer.has_output:
            raise
    items = (decode_item(item, Decisions(), caller.gateway.config.server.max_depth) for item in request.items)
    # A host also pairs the ids of items with its reasoning.
    contents = [text for item in items for name in ("encrypted_content", "id") if (text := getattr(item, name, None))]
    caller.gateway.memory.signature_origins.refused(caller.record.owner, target.origin, contents)
    caller.record.decisions.dropped("input.reasoning.encrypted_content", "the provider refused it; sent again without")
    return await job(caller, request, target)


def _most_hopeful(errors: dict[str, GatewayError]) -> GatewayError:
    """A fallback's spent balance must not stop a client that would get through on its next try."""
    chosen = max(reversed(errors.values()), key=lambda error: error.kind in _PASSING)
    if others := [f"{name} with {error.code}" for name, error in errors.items() if error is not chosen]:
        chosen.message += f" Also failed: {', '.join(others)}."
    return chosen


async def _with_retries(job: Job, caller: Caller, request: Request, target: Target) -> TurnResult:
    limits = caller.gateway.config.upstream
    for retry in range(0 if caller.client.own_tries else limits.retries):
        try:
            return await job(caller, request, target)
        except GatewayError as error:
            asked = error.retry_after or 0
            is_worth_it = (
                error.kind in _PASSING and error.code != "upstream_stalled" and asked <= limits.max_wait_seconds
            )
            if not is_worth_it or caller.writer.has_output:
                raise
            caller.record.decisions.repaired("upstream", f"{target.name} failed with {error.code}, and was asked again")
            # The jitter only ever adds to a delay that the provider asked for.
            backoff = min(_FIRST_DELAY_SECONDS * 2**retry, limits.max_wait_seconds)
            await caller.gateway.pause(max(asked, backoff / 2) + random.uniform(0, backoff / 2))
    return await job(caller, request, target)
