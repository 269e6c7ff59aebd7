"""Bursts of large turns, and an audit that the trace has all of them whole. They are a part of `bench.soak`."""

import json
import sys
import time
from dataclasses import dataclass

import anyio
import psutil
from xxhash import xxh3_128_digest

from bench.rig import Rig, running_rig
from tests.support.items import user

ITEM_BYTES = 4000
TRACE_TIMEOUT_SECONDS = 60
LACKING_A_BODY = """
    SELECT id FROM requests
    WHERE (SELECT count(*) FROM body_frames WHERE request_id = id AND side != 'restored')
        != 1 + (SELECT count(*) FROM attempts WHERE request_id = id)"""
LACKING_ITS_END = """
    SELECT id FROM requests WHERE status IN ('completed', 'incomplete')
    AND NOT EXISTS (
        SELECT 1 FROM events WHERE request_id = id AND type = 'response.' || status AND json_valid(payload))"""


@dataclass
class Burst:
    """A number of clients that send large turns at the same time. Small requests go on beside them."""

    clients: int
    megabytes: float
    turns: int = 1  # one after another; only a thread's first is new to the trace

    def __str__(self):
        return f"{self.clients} x {self.megabytes:g} MB, {self.turns} of each"


QUICK = [Burst(40, 2.4, turns=2), Burst(100, 0.4, turns=2), Burst(1, 33, turns=3)]
ALL = [*QUICK, Burst(40, 2.4, turns=10), Burst(100, 2.4), Burst(4, 66, turns=2)]


class BurstRig(Rig):
    """A rig that notes the digest of every body sent, so that the trace's bodies can be checked against them."""

    def __init__(self):
        self.digests = {"client": set(), "upstream": set()}
        self.peak_memory = 0

    async def answer(self, request):
        self.digests["upstream"].add(xxh3_128_digest(await request.read()))
        return await super().answer(request)

    async def send(self, body):
        self.digests["client"].add(xxh3_128_digest(body))
        await self.post(body)

    async def large_turns(self, items, count):
        for turn in range(count):
            items += b"," + compact(user(f"Turn {turn}."))
            await self.send(request_of(items))

    async def small_turns(self):
        gateway = psutil.Process(self.gateway.process.pid)
        while True:
            self.peak_memory = max(self.peak_memory, gateway.memory_info().rss)
            with anyio.CancelScope(shield=True):
                await self.send(request_of(compact(user(f"Small {len(self.digests['client'])}."))))
            await anyio.sleep(0.02)

    async def play(self, burst):
        count = int(burst.megabytes * 1e6 / ITEM_BYTES)
        threads = [b",".join(item(client, number) for number in range(count)) for client in range(burst.clients)]
        async with anyio.create_task_group() as beside:
            beside.start_soon(self.small_turns)
            async with anyio.create_task_group() as clients:
                for items in threads:
                    clients.start_soon(self.large_turns, items, burst.turns)
            beside.cancel_scope.cancel()

    async def audit(self):
        """Wait until the trace has every request, and return what it lacks or has wrong."""
        ended = "SELECT count(*) FROM requests WHERE status = 'completed'"
        deadline = time.monotonic() + TRACE_TIMEOUT_SECONDS
        while self.gateway.query(ended) != [(len(self.digests["client"]),)]:
            if time.monotonic() > deadline:
                return ["the trace lacks requests"]
            await anyio.sleep(0.1)
        problems = await missing_from_trace(self)
        bodies = "SELECT side, CAST(payload AS BLOB) FROM bodies WHERE request_id = ?"
        for (request_id,) in self.gateway.query("SELECT id FROM requests"):
            for side, payload in self.gateway.query(bodies, request_id):
                if xxh3_128_digest(payload) not in self.digests[side]:
                    problems.append(f"the {side} body of {request_id} is not what was sent")
        return problems


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def item(client, number):
    return compact(user(f"Client {client}, item {number}: ".ljust(ITEM_BYTES - 80, "x")))


def request_of(items):
    """A request, encoded as the trace gives a client's body back, so that the two can be compared as bytes."""
    return b'{"input":[%b],"stream":true,"store":false}' % items


async def missing_from_trace(rig):
    """Descriptions of the rows, bodies and terminal events that the trace lacks."""
    problems = []
    async with rig.http.get(rig.gateway.url.replace("/v1", "/health")) as health:
        if lost := (await health.json())["trace"]["lost_rows"]:
            problems.append(f"the trace lost {lost} rows")
    for what, query in [("a body", LACKING_A_BODY), ("their terminal event", LACKING_ITS_END)]:
        if lacking := rig.gateway.query(query):
            problems.append(f"{len(lacking)} requests lack {what}, such as {lacking[0][0]}")
    return problems


async def run(bursts):
    """Run each burst against a gateway of its own, and return the problems."""
    problems = []
    for burst in bursts:
        async with running_rig(BurstRig()) as rig:
            start = time.monotonic()
            await rig.play(burst)
            print(
                f"Burst of {burst}: {time.monotonic() - start:.1f} s, {rig.peak_memory / 1e6:.0f} MB of memory at most"
            )
            problems += [f"{burst}: {problem}" for problem in await rig.audit()]
    return problems


if __name__ == "__main__":
    sys.exit("\n".join(anyio.run(run, ALL)[:20]) or None)
