"""What one worker needs for many streams at once: `python -m bench.capacity [STREAMS [TOKENS_A_SECOND]]`."""

import json
import sys
import time

import anyio
import psutil
from aiohttp import web

from bench import cases
from bench.rig import Rig, running_rig
from godex_py.server.process.listener import raise_open_file_limit
from tests.support.items import chunk

SECONDS = 10


class PacedRig(Rig):
    """A rig whose provider streams `rate` tokens a second."""

    def __init__(self, rate):
        self.rate = rate

    async def answer(self, request):
        await request.read()
        reply, token = web.StreamResponse(headers={"content-type": "text/event-stream"}), chunk(content="word ")
        await reply.prepare(request)
        for _ in range(SECONDS * self.rate):
            await reply.write(token)
            await anyio.sleep(1 / self.rate)
        await reply.write(chunk("stop"))
        return reply


async def main(streams=100, rate=30):
    raise_open_file_limit()
    print("| Request | Streams | CPU µs a token | Memory kB a stream | Trace kB a request | Seconds |")
    print("|---|---|---|---|---|---|")
    for label, rounds in (("short", 0), ("a new 350 kB thread", 100)):
        async with running_rig(PacedRig(rate)) as rig:
            process = psutil.Process(rig.gateway.process.pid)
            request = {"stream": True, "store": False}
            bodies = [
                json.dumps(request | {"input": cases.rounds(rounds)}, ensure_ascii=False).encode()
                for _ in range(streams)
            ]
            idle, cpu, start = process.memory_info().rss, rig.cpu_seconds(), time.monotonic()
            async with anyio.create_task_group() as clients:
                for body in bodies:
                    clients.start_soon(rig.post, body)
                await anyio.sleep(SECONDS * 0.9)
                memory = process.memory_info().rss - idle
            seconds = time.monotonic() - start
            await anyio.sleep(1)
            per_token = (rig.cpu_seconds() - cpu) / (streams * SECONDS * rate) * 1e6
            ((size,),) = rig.gateway.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        cells = [
            f"{figure:,.0f}" for figure in (streams, per_token, memory / streams / 1e3, size / streams / 1e3, seconds)
        ]
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    anyio.run(main, *map(int, sys.argv[1:]))
