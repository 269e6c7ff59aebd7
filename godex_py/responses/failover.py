"""Until there is output, a failure need not reach the client: try again, then try the next target of the chain."""

import random
from collections.abc import Awaitable, Callable
from functools import partial

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.faults import Fault, Kind
from godex_py.protocol.items import decode_item
from godex_py.protocol.request import Request
from godex_py.providers.target import Target
from godex_py.responses.answering import Ending
from godex_py.responses.caller import Caller

Job = Callable[[Caller, Request, Target], Awaitable[Ending]]

_PASSING = (Kind.THROTTLED, Kind.UNAVAILABLE)
_TARGET_AT_FAULT = (*_PASSING, Kind.QUOTA, Kind.BAD_KEY, Kind.WRONG_ADDRESS)
_FIRST_DELAY_SECONDS = 0.5


async def with_failover(job: Job, caller: Caller, request: Request, chain: list[Target]) -> Ending:
    record, standings = caller.record, caller.gateway.standings
    targets = standings.order(chain, record.own_thread)
    if targets[0] is not chain[0]:
        why = f"{chain[0].name} has failed lately or lacks this thread's cache, so {targets[0].name} comes first"
        record.decisions.degraded("model", why)
    faults: dict[str, Fault] = {}
    while True:
        target, before = targets.pop(0), record.decisions.copy()
        try:
            ending = await _with_retries(partial(_past_bad_signatures, job), caller, request, target)
        except Fault as fault:
            if fault.kind in _TARGET_AT_FAULT and len(chain) > 1:
                standings.failed(target, record.own_thread, fault.retry_after)
            # An overflow is for the client to mend: it compacts the thread.
            if fault.kind is Kind.OVERFLOW or caller.writer.has_output:
                raise
            if fault.code == "upstream_stalled":
                fault.kind = Kind.PERSISTENT  # or the client would repeat these minutes of silence, Codex five times
            faults[target.name] = fault
            if not targets:
                raise _most_hopeful(faults) from None
            record.decisions = before  # the next target gets a plan of its own
            before.degraded("model", f"{target.name} failed with {fault.code}, so the next in the chain is used")
        else:
            if len(chain) > 1:
                standings.served(target, record.own_thread)
            return ending


async def _past_bad_signatures(job: Job, caller: Caller, request: Request, target: Target) -> Ending:
    """A provider does not say which one it refuses, so all so far are left out, on later turns too."""
    try:
        return await job(caller, request, target)
    except Fault as fault:
        if fault.kind is not Kind.BAD_SIGNATURE or caller.writer.has_output:
            raise
    items = (decode_item(item, Decisions(), caller.gateway.config.server.max_depth) for item in request.items)
    # A host also pairs the ids of items with its reasoning.
    contents = [text for item in items for name in ("encrypted_content", "id") if (text := getattr(item, name, None))]
    caller.gateway.memory.issuers.refused(caller.record.owner, target.origin, contents)
    caller.record.decisions.dropped("input.reasoning.encrypted_content", "the provider refused it; sent again without")
    return await job(caller, request, target)


def _most_hopeful(faults: dict[str, Fault]) -> Fault:
    """A fallback's spent balance must not stop a client that would get through on its next try."""
    chosen = max(reversed(faults.values()), key=lambda fault: fault.kind in _PASSING)
    if others := [f"{name} with {fault.code}" for name, fault in faults.items() if fault is not chosen]:
        chosen.message += f" Also failed: {', '.join(others)}."
    return chosen


async def _with_retries(job: Job, caller: Caller, request: Request, target: Target) -> Ending:
    limits = caller.gateway.config.upstream
    for retry in range(0 if caller.client.own_tries else limits.retries):
        try:
            return await job(caller, request, target)
        except Fault as fault:
            asked = fault.retry_after or 0
            is_worth_it = (
                fault.kind in _PASSING and fault.code != "upstream_stalled" and asked <= limits.max_wait_seconds
            )
            if not is_worth_it or caller.writer.has_output:
                raise
            caller.record.decisions.repaired("upstream", f"{target.name} failed with {fault.code}, and was asked again")
            # The jitter only ever adds to a delay that the provider asked for.
            backoff = min(_FIRST_DELAY_SECONDS * 2**retry, limits.max_wait_seconds)
            await caller.gateway.pause(max(asked, backoff / 2) + random.uniform(0, backoff / 2))
    return await job(caller, request, target)
