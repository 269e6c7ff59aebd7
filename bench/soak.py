"""Mixed requests, a fifth of them hit by a fault, and then bursts of large turns, each with an audit.

python -m bench.soak [REQUESTS [SEED]]
"""

import json
import random
import re
import statistics
import sys
import time
from collections import Counter
from dataclasses import dataclass

import anyio
import psutil
from aiohttp import web

from bench import bursts
from bench.rig import Rig, running_rig
from tests.support.events import TERMINAL
from tests.support.items import call, chunk, function, out, piece, thought, usage, user

AT_ONCE = 200
STALL_SECONDS = 5
POOL_IDLE_SECONDS = 65  # the pool looks for idle connections every 30 s
ALLOWED_GROWTH = 1.1
FULL_RUN = 20_000
FAULTS = ["cut", "stall", "garbage", "429", "503", "503 once", "leaves at once", "leaves midway"]
STREAM_START = chunk(reasoning_content="Hm.") * 10 + chunk(content="Sure. ") * 10
ENDINGS = {
    "text": chunk("stop", content="Done."),
    "call": piece(0, "a", "shell", '{"cmd":') + piece(arguments='"ls"}') + chunk("tool_calls"),
    "length": chunk("length"),
}


@dataclass
class Order:
    """The script for one request: what the client sends, and what the provider or the client then does."""

    number: int
    fault: str | None
    ending: str
    front: str  # stream, plain or websocket
    codex: bool
    rounds: int

    @property
    def expected(self):
        """The status that the request must end with."""
        if self.fault and self.fault.startswith("leaves"):
            return "cancelled"
        if self.fault and (self.fault != "503 once" or self.codex):  # Codex is left to retry by itself
            return "failed"
        return "incomplete" if self.ending == "length" else "completed"

    def body(self):
        items = [user(f"order {self.number}.")]
        for step in range(self.rounds):
            items += [thought("Look."), call(f"c{step}"), out(f"c{step}", f"line {self.number} {step}\n" * 100)]
        fields = {"input": items, "tools": [function("shell")], "store": not self.codex}
        return fields | {"stream": self.front == "stream", "prompt_cache_key": str(self.number)}


class Soak(Rig):
    """A rig that plays random orders, and collects every departure from what they expect in `problems`."""

    def __init__(self, count, seed):
        rng = random.Random(seed)
        self.orders = [
            Order(
                number,
                fault=rng.choice(FAULTS) if rng.random() < 0.2 else None,
                ending=rng.choice(["text", "text", "call", "call", "length"]),
                front=rng.choice(["stream", "stream", "stream", "plain", "websocket"]),
                codex=rng.random() < 0.5,
                rounds=rng.choice([0, 0, 3, 30]),
            )
            for number in range(count)
        ]
        self.upstream_calls = Counter()
        self.arrived = {}
        self.answering = 0
        self.problems = []
        self.memory = []

    async def answer(self, request):
        order = self.orders[int(re.search(rb"order (\d+)\.", await request.read())[1])]
        self.upstream_calls[order.number] += 1
        self.answering += 1
        try:
            return await self._play(order, request)
        finally:
            self.answering -= 1

    async def _play(self, order, request):
        if order.fault in ("429", "503") or (order.fault == "503 once" and self.upstream_calls[order.number] == 1):
            return web.json_response({"error": {"message": "Busy."}}, status=int(order.fault[:3]))
        reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
        if order.fault != "leaves at once":
            await reply.prepare(request)
            await reply.write(STREAM_START)
        if order.number in self.arrived:
            self.arrived[order.number].set()
        if order.fault == "stall" or order.expected == "cancelled":
            await anyio.sleep_forever()  # until the gateway hangs up
        await anyio.sleep(0.01)
        if order.fault == "cut":
            request.transport.abort()
        elif order.fault == "garbage":
            await reply.write(b"data: {\xff<html>\n\n")
        else:
            await reply.write(ENDINGS[order.ending] + usage(prompt_tokens=9, completion_tokens=2) + b"data: [DONE]\n\n")
        return reply

    async def client(self, orders):
        for order in orders:
            if order.number % 50 == 0:
                self.memory.append(psutil.Process(self.gateway.process.pid).memory_info().rss / 1e6)
            if order.expected == "cancelled":
                await self._leave(order)
            elif (seen := await self._final_statuses(order)) != [order.expected]:
                self.problems.append(f"{order} ended with {seen}")

    async def _leave(self, order):
        self.arrived[order.number] = anyio.Event()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._final_statuses, order)
            await self.arrived[order.number].wait()
            tasks.cancel_scope.cancel()

    async def _final_statuses(self, order):
        """Send the order, and return every final status that the client sees. An error reply counts as `failed`."""
        url, headers = f"{self.gateway.url}/responses", {"originator": "codex_exec"} if order.codex else {}
        if order.front == "websocket":
            events = []
            async with self.http.ws_connect(url, headers=headers) as socket:
                await socket.send_json(order.body() | {"type": "response.create"})
                while not events or events[-1]["type"] not in {*TERMINAL, "error"}:
                    events.append(await socket.receive_json())
            return [events[-1].get("response", {"status": "failed"})["status"]]
        async with self.http.post(url, json=order.body(), headers=headers) as reply:
            content = await reply.read()
        if reply.status != 200 or order.front == "plain":
            return [json.loads(content).get("status", "failed")]
        names = re.findall(r"^event: (.*)", content.decode(), re.MULTILINE)
        return [name.removeprefix("response.") for name in names if name in TERMINAL]

    async def audit(self):
        """Check the trace against the orders, and look for leaked memory and connections."""
        await anyio.sleep(2)
        rows = self.gateway.query("SELECT thread, status FROM requests")
        wanted = Counter((str(order.number), order.expected) for order in self.orders)
        self.problems += [f"the trace lacks {row}" for row in wanted - Counter(rows)]
        self.problems += [f"the trace has an extra {row}" for row in Counter(rows) - wanted]
        self.problems += await bursts.missing_from_trace(self)
        if self.answering:
            self.problems.append(f"{self.answering} upstream replies are still open")
        if "Traceback" in self.gateway.output():
            self.problems.append(f"the log has a traceback: {self.gateway.output().partition('Traceback')[2][:3000]}")
        print(f"Trace: {dict(Counter(status for _, status in rows))}; {self.upstream_calls.total()} upstream calls")

        quarter = len(self.memory) // 4
        third, last = statistics.mean(self.memory[-2 * quarter : -quarter]), statistics.mean(self.memory[-quarter:])
        print(f"Memory: {third:.0f} MB in the third quarter, {last:.0f} MB in the last, {max(self.memory):.0f} at most")
        if len(self.orders) >= FULL_RUN:  # in a short run the caches are still filling
            if last > third * ALLOWED_GROWTH:
                self.problems.append("memory is still growing")
            await anyio.sleep(POOL_IDLE_SECONDS)
            connections = psutil.Process(self.gateway.process.pid).net_connections()
            if upstream := sum(connection.laddr.port != self.gateway.port for connection in connections):
                self.problems.append(f"{upstream} upstream connections are left open")


async def main(count=FULL_RUN, seed=1):
    async with running_rig(Soak(count, seed), upstream={"stall_seconds": STALL_SECONDS}) as soak:
        orders, start = iter(soak.orders), time.monotonic()
        async with anyio.create_task_group() as clients:
            for _ in range(AT_ONCE):
                clients.start_soon(soak.client, orders)
        faults = sum(order.fault is not None for order in soak.orders)
        print(f"{count} requests, {faults} with a fault, {AT_ONCE} at a time, in {time.monotonic() - start:.0f} s")
        await soak.audit()
    problems = soak.problems + await bursts.run(bursts.ALL if count >= FULL_RUN else bursts.QUICK)
    print("\n".join(problems[:20]) or "No problems.")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(anyio.run(main, *map(int, sys.argv[1:])))
