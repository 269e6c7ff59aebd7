"""Stored responses: restoring a chain, the file's growth when a history is resent, and commits under load.

python -m bench.sessions
"""

import json
import sqlite3
import statistics
import time
from contextlib import closing

import anyio
from msgspec.structs import replace

from bench.cases import prose
from bench.rig import running_rig
from godex_py.session.snapshots import restore_chain
from godex_py.session.sqlite import SqliteStore


async def restore_ms(store, response_id):
    start = time.perf_counter()
    await restore_chain(store, "", response_id)
    return (time.perf_counter() - start) * 1e3


async def chains():
    print("| Turns | Restore ms | Whole request ms, first | Then | File MB |\n|---|---|---|---|---|")
    for turns in (100, 1000, 10_000):
        async with running_rig() as rig:
            # One real turn is the pattern for the chain, since making it over HTTP would send 50 million messages.
            first = json.loads(await rig.post(json.dumps({"input": prose(60)}).encode()))["id"]
            store = SqliteStore(rig.gateway.home / "sessions.db")
            pattern, last = await store.get("", first), first
            for turn in range(1, turns):
                name = f"{first}{turn}"
                await store.save(
                    replace(pattern, id=name, parent=last, item_ids=[f"{i}{turn}" for i in pattern.item_ids])
                )
                last = name
            restore = statistics.median([await restore_ms(store, last) for _ in range(5)])
            await store.close()
            request = {"input": "Go on.", "previous_response_id": last, "store": False}
            cold, warm = await rig.measure([request]), await rig.measure([request] * 5)
            size = file_size(rig.gateway.home)
        print(
            f"| {turns:,} | {restore:.1f} | {cold.total_ms:.1f} | {warm.total_ms:.1f} | {size / 1e6:.1f} |", flush=True
        )


async def resent_histories():
    print("\n| Resent turns | Thread MB | File MB | Last request ms | With `store: false` |\n|---|---|---|---|---|")
    async with running_rig() as rig:
        request = {"instructions": prose(1500), "input": []}
        for turn in range(1, 1201):
            request["input"].append({"role": "user", "content": f"{turn} {prose(600)}"})
            request["input"] += json.loads(await rig.post(json.dumps(request).encode()))["output"]
            if turn in (150, 300, 600, 1200):
                thread, size = len(json.dumps(request["input"])) / 1e6, file_size(rig.gateway.home) / 1e6
                stored = await rig.measure([request] * 5)
                unstored = await rig.measure([request | {"store": False}] * 5)
                times = f"{stored.total_ms:.1f} | {unstored.total_ms:.1f}"
                print(f"| {turn:,} | {thread:.2f} | {size:.1f} | {times} |", flush=True)


async def requests_a_second(rig, clients, *, store):
    body, per_client = json.dumps({"input": "Hello.", "store": store}).encode(), 1280 // clients

    async def client():
        for _ in range(per_client):
            await rig.post(body)

    start = time.perf_counter()
    async with anyio.create_task_group() as tasks:
        for _ in range(clients):
            tasks.start_soon(client)
    return clients * per_client / (time.perf_counter() - start)


async def commits():
    print("\n| Clients | Stored requests a second | With `store: false` |\n|---|---|---|")
    async with running_rig() as rig:
        for clients in (1, 8, 64):
            stored, unstored = [await requests_a_second(rig, clients, store=store) for store in (True, False)]
            print(f"| {clients} | {stored:.0f} | {unstored:.0f} |", flush=True)


async def main():
    await chains()
    await resent_histories()
    await commits()


def file_size(home):
    with closing(sqlite3.connect(home / "sessions.db")) as db:
        return db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]


if __name__ == "__main__":
    anyio.run(main)
