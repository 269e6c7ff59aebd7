"""Times each kind of input and each way through the gateway, small and ten times the size.

Nothing should grow faster than its input, and no way should cost more than twice the main one.

python -m bench.scaling [NAME ... | REQUEST.json ...]
"""

import json
import sys
from pathlib import Path

import anyio

from bench import cases
from bench.rig import running_rig

KINDS = {
    cases.first_request: (100, "tool rounds"),
    cases.growing_thread: (100, "tool rounds"),
    cases.interleaved_threads: (20, "threads"),
    cases.chinese_text: (300, "kB"),
    cases.images: (3, "MB"),
    cases.tools: (100, "tools"),
    cases.call_in_pieces: (200, "kB"),
    cases.long_answer: (1000, "tokens"),
    cases.plain_answer: (1000, "tokens"),
    cases.schema_check: (500, "entries"),
}
# For each way through the gateway: the front, the model, and the model's upstream API.
WAYS = {
    "main": ("http", "deepseek-v4-pro", "chat"),
    "websocket": ("websocket", "deepseek-v4-pro", "chat"),
    "chat_front": ("chat", "deepseek-v4-pro", "chat"),
    "anthropic": ("http", "claude-opus-5-6", "anthropic"),
    "gemini": ("http", "gemini-3.8-flash", "gemini"),
    "responses": ("http", "gpt-5.5", "responses"),
}
COLUMNS = "Total ms | CPU ms | Ten times the size: total ms | CPU ms |"


async def print_row(rig, label, runs, front="http"):
    cells = []
    for requests, reply in runs:
        figures = await rig.measure([{"stream": True, "store": False} | request for request in requests], reply, front)
        cells += [f"{figures.total_ms:.1f}", f"{figures.cpu_ms:.0f}"]
    print(f"| {label.replace('_', ' ')} | {' | '.join(cells)} |", flush=True)


def way_at(scale, front, model, api):
    """The requests and the reply for one of `WAYS`, at this multiple of the small size."""
    requests = cases.agent_turns(100 * scale)
    encoded = map(cases.as_chat, requests) if front == "chat" else requests
    return [request | {"model": model} for request in encoded], cases.reply_in(api, 400 * scale)


def sample_runs(path):
    """Two runs of a saved request: one in which the caches have nothing to reuse, and one that repeats it."""
    request = json.loads(path.read_bytes()) | {"model": "deepseek-flash", "text": None}  # the reply meets no schema
    cold = [request | {"instructions": f"{n}{request.get('instructions')}"} for n in range(20)]
    return [(requests, cases.SHORT_REPLY) for requests in (cold, [request] * 20)]


async def main(names):
    async with running_rig() as rig:
        if paths := [Path(name) for name in names if name.endswith(".json")]:
            print("| Request | Total ms, unseen | CPU ms | Total ms, seen | CPU ms |\n|---|---|---|---|---|")
            for path in paths:
                await print_row(rig, f"{path.stem}, {path.stat().st_size // 1000} kB", sample_runs(path))
            return
        print(f"| Input | {COLUMNS}\n|---|---|---|---|---|")
        for case, (size, unit) in KINDS.items():
            if not names or case.__name__ in names:
                await print_row(rig, f"{case.__name__}, {size:,} {unit}", (case(size * scale) for scale in (1, 10)))
        print(f"\n| Way, for 100 tool rounds and 400 tokens | {COLUMNS}\n|---|---|---|---|---|")
        for name, way in WAYS.items():
            if not names or name in names:
                await print_row(rig, name, (way_at(scale, *way) for scale in (1, 10)), way[0])


if __name__ == "__main__":
    anyio.run(main, sys.argv[1:])
