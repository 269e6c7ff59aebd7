"""Times the trace commands and the viewer's pages on a small trace, and on one where all is ten times the size.

python -m bench.trace

One thread and one large turn go through a real gateway. The rest are copies of that thread's rows, with other ids,
times and text. The larger file takes 2 GB in a temporary folder, and twice that again while it is pruned.
"""

import json
import random
import re
import sqlite3
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from bench.cases import prose
from godex_py.trace.schema import format_timestamp
from tests.support.browser import trace_command, viewing
from tests.support.caching import PromptCache
from tests.support.items import call, function, out, thought, user
from tests.support.served import serving
from tests.support.simulator import Call, Failure, Reply

REQUESTS, LONG_THREAD, LARGE_ROUNDS, LARGE_TOKENS = 10_000, 480, 30, 1000  # of the small trace
TURNS, DAYS, REPEATS = 40, 13, 3
MARK = "MARKMARK"  # in all that differs between threads
TOOLS = [function(f"tool_{number}", description=prose(150)) for number in range(12)]
TABLES = ("requests", "attempts", "decisions", "errors", "pieces", "links", "body_frames", "event_batches")


def run_thread(served):
    """Run an agent's loop, with one failure and one cache break."""
    prompts = PromptCache()
    request = {"instructions": prose(2000), "tools": TOOLS, "temperature": 1, "input": [user(MARK + prose(20))]}
    for turn in range(TURNS):
        if turn == TURNS // 2:
            request["instructions"] = "It is noon. " + request["instructions"]
        reasoning, arguments = MARK + prose(40), json.dumps({"cmd": prose(6)})
        reply = Reply(reasoning=reasoning, calls=[Call("tool_0", arguments, f"call_{turn}")])
        served.deepseek.script(Failure(500, "Overloaded") if turn == TURNS // 4 else prompts.answering(reply))
        if served.post({"thread-id": "usual"}, **request, stream=True, store=False).is_success:
            result = out(f"call_{turn}", MARK + prose(200))
            request["input"] += [thought(reasoning), call(f"call_{turn}", "tool_0", arguments), result]


def run_large_turn(served, scale):
    rounds = ((call(f"c{n}", "tool_0"), out(f"c{n}", prose(1250))) for n in range(LARGE_ROUNDS * scale))
    items = [user("Sum it up."), *(item for pair in rounds for item in pair)]
    served.deepseek.script(Reply("twelve chars" * LARGE_TOKENS * scale))
    served.post({"thread-id": "large"}, tools=TOOLS, input=items, stream=True, store=False)


def marked_rows(db):
    """By table, all rows, with the mark also at the start of each id and digest that a copy must have to itself."""
    own = "SELECT substr(id, 5) FROM requests UNION SELECT digest FROM links"
    own += f" UNION SELECT digest FROM pieces WHERE instr(text, '{MARK}')"
    names = re.compile("|".join(name for (name,) in db.execute(own)))

    def marked(value):
        if isinstance(value, bytes):
            return marked(value.decode("latin-1")).encode("latin-1")
        return names.sub(lambda found: MARK + found[0][len(MARK) :], value) if isinstance(value, str) else value

    return {table: [[*map(marked, row)] for row in db.execute(f"SELECT * FROM {table}")] for table in TABLES}


def add_copy(db, pattern, mark, thread, times):
    """Insert a copy of the pattern's rows as this thread, with `mark` in place of `MARK`."""

    def own(value):
        if isinstance(value, bytes):
            return value.replace(MARK.encode(), mark.encode())
        return value.replace(MARK, mark) if isinstance(value, str) else value

    rows = {table: [[*map(own, row)] for row in table_rows] for table, table_rows in pattern.items()}
    for request in rows["requests"]:
        request[2:4] = thread, format_timestamp(next(times))
    for table, table_rows in rows.items():
        db.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(table_rows[0]))})", table_rows)


def build(home, scale):
    """Build a trace at this multiple of the small size. Returns the ids of a usual request and of the large one."""
    with serving(home) as served, closing(sqlite3.connect(home / "trace.db")) as db:
        run_thread(served)
        served.settled(TURNS)
        pattern = marked_rows(db)
        run_large_turn(served, scale)
        *_, usual, large = served.settled(TURNS + 1)

    rng, size, now = random.Random(0), REQUESTS * scale, datetime.now(UTC)
    threads = ["long"] * (LONG_THREAD * scale // TURNS)
    threads += [f"{rng.getrandbits(128):032x}" if n % 20 else None for n in range(size // TURNS - len(threads) - 1)]
    rng.shuffle(threads)
    times = (now - timedelta(days=DAYS) * left / size for left in range(size, 0, -1))
    with closing(sqlite3.connect(home / "trace.db")) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -200000")
        for thread in threads:
            add_copy(db, pattern, f"{rng.getrandbits(32):08x}", thread, times)
        db.executescript("PRAGMA journal_mode = WAL")
    return usual, large


def command(home, *arguments):
    ran = subprocess.run(**trace_command(home, *arguments), capture_output=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def tail(home):
    with subprocess.Popen(**trace_command(home, "tail", "--json"), stdout=subprocess.PIPE) as process:
        first_row = process.stdout.readline()
        process.kill()
    assert first_row


def commands(home, usual, large):
    """By label, a function that runs each trace command."""
    lines = {
        "`list`": "list",
        "`list --failed`": "list --failed",
        "`list --text`, a common word": "list --text noon",
        "`list --text`, a word that is nowhere": "list --text nowhere",
        "`stats`": "stats",
        "`cache`, a usual thread": "cache usual",
        "`cache`, the long thread": "cache long",
    }
    for name, options in (("show", ""), ("replay", ""), ("export", "-o -")):
        lines[f"`{name}`, a usual turn"] = f"{name} {usual} {options}"
        lines[f"`{name}`, the large turn"] = f"{name} {large} {options}"
    timed = {name: partial(command, home, *line.split()) for name, line in lines.items()}
    return {"`tail`, to its first row": partial(tail, home), **timed}


def pages(ask, usual, large):
    """By label, a function for each page of the viewer, which makes all of that page's queries in turn."""

    def threads():
        ask("titles", ids=[row["last"]["id"] for row in ask("threads")["rows"] if row["thread"]])

    def requests(**wanted):
        ask("gists", ids=[row["id"] for row in ask("requests", **wanted)["rows"]])

    def thread(name):
        ids = [row["id"] for row in ask("thread", id=name)["rows"]]
        return ask("titles", ids=ids[:1]), ask("gists", ids=ids), ask("breaks", id=name, ids=ids)

    def turn(request_id, tab):
        found = ask("turn", id=request_id)
        ask("repeats", id=request_id)
        if found["thread"]:
            ask("breaks", id=found["thread"], ids=request_id)
        if tab == "bodies":
            return [ask("body", id=request_id, **{k: v for k, v in body.items() if v}) for body in found["bodies"]]
        return [ask(name, id=request_id) for name in (["events"] if tab == "events" else ["history", "reply"])]

    since = f"{datetime.now(UTC) - timedelta(days=29):%Y-%m-%d}"
    return {
        "Threads": threads,
        "Requests": requests,
        "Failed requests": partial(requests, failed=True),
        "Requests without a thread": partial(requests, threadless=True),
        "Usage": lambda: [ask("usage", since=since, **group) for group in ({"by": "day"}, {"by": "model"}, {})],
        "A usual thread": partial(thread, "usual"),
        "The long thread": partial(thread, "long"),
        **{
            f"{name}, {tab}": partial(turn, request_id, tab)
            for name, request_id in (("A usual turn", usual), ("The large turn", large))
            for tab in ("conversation", "bodies", "events")
        },
    }


def median_ms(run, repeats=REPEATS):
    def once():
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    return f"{statistics.median(once() for _ in range(repeats)) * 1e3:,.0f} ms"


def sizes(home, large):
    with closing(sqlite3.connect(home / "trace.db")) as db:
        [(requests, turns)] = db.execute("SELECT count(*), sum(thread = 'long') FROM requests")
        [(body,)] = db.execute("SELECT length(payload) FROM bodies WHERE request_id = ? AND side = 'client'", [large])
        [(events,)] = db.execute("SELECT count(*) FROM events WHERE request_id = ?", [large])
    return {
        "The trace": f"{requests:,} requests, {(home / 'trace.db').stat().st_size / 1e6:,.0f} MB",
        "The long thread": f"{turns:,} turns",
        "The large turn": f"{body / 1e6:.1f} MB, {events:,} events",
    }


def measure(scale):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        usual, large = build(home, scale)
        figures = sizes(home, large)
        figures |= {name: median_ms(run) for name, run in commands(home, usual, large).items()}
        with viewing(home) as viewer:
            figures |= {f"Viewer: {name}": median_ms(page) for name, page in pages(viewer.ask, usual, large).items()}
        prune = partial(command, home, "prune", "--older-than", f"{DAYS - 1}d")
        return figures | {"`prune`, the oldest day": median_ms(prune, repeats=1)}


if __name__ == "__main__":
    small, tenfold = measure(1), measure(10)
    print("| Command | Small | Ten times |\n|---|--:|--:|")
    for name in small:
        print(f"| {name} | {small[name]} | {tenfold[name]} |")
