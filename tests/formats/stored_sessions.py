"""Writes the session fixtures of a release, and observes a gateway that serves them.

Run it with the Python of that release, from a folder that holds `tests` but no other `godex_py`:

    python -m tests.formats.stored_sessions FOLDER
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.items import chunk, function, out, user
from tests.support.postgres import PROGRAMS, Postgres
from tests.support.served import serving
from tests.support.simulator import Call, Reply, Wire

TOKENS = {"ann": "token-of-ann", "bob": "token-of-bob"}
HEADERS = {name: {"authorization": f"Bearer {token}"} for name, token in TOKENS.items()}


def serving_sessions(home, **session):
    return serving(home, server={"api_keys": TOKENS}, session={"retention_days": 100_000} | session)


def converse(served):
    """Store one response of each kind, and return their ids by name."""
    response_ids = {}

    def turn(name, answer, owner="ann", after=None, **fields):
        served.deepseek.script(answer)
        events = served.events(HEADERS[owner], previous_response_id=response_ids.get(after), **fields)
        response_ids[name] = events[-1]["response"]["id"]
        return events[-1]["response"]["output"]

    tools = {"instructions": "Be brief. " * 40, "tools": [function("weather", description="Looks it up. " * 30)]}
    note = user("The first wording.") | {"id": "msg_note"}
    root = turn("root", Reply("你好 🌍", reasoning="A greeting."), input=[note, user("Grüße aus 北京")], **tools)
    calling = turn("call", Reply(calls=[Call("weather", {"city": "北京"})]), after="root", input="Weather?", **tools)
    turn("result", Reply("Sunny."), after="call", input=[out(calling[-1]["call_id"], "晴")], **tools)
    turn("fork", Reply("Another way."), after="root", input="Something else.")
    turn("reference", Reply("I said hello."), input=[user("Who spoke?"), {"id": root[-1]["id"]}, user("Well?")])
    turn("edited", Reply("Noted."), input=[user("A second wording.") | {"id": "msg_note"}, note])
    turn("resent", Reply("Many."), input=[user(f"Line {number}") for number in range(25)])
    turn("failed", Wire([chunk(content="Hal")]), after="fork", input="This breaks.")
    turn("incomplete", Reply("Once upon", finish="length"), after="failed", input="A story.")
    turn("compaction", Reply("We greeted."), after="result", input=[{"type": "compaction_trigger"}])
    turn("compacted", Reply("Still here."), after="compaction", input="Go on.")
    turn("masked", Reply("Keep it safe."), input=f"My token is {TOKENS['ann']}.")
    turn("bob", Reply("Hello, Bob."), owner="bob", input=[user("Bob's wording.") | {"id": "msg_note"}])
    return response_ids


def prompt(served, owner, **fields):
    """The messages that a request sends upstream, or the code of its error. It stores nothing."""
    reply = served.post(HEADERS[owner], store=False, **fields)
    if reply.status_code != 200:
        return reply.json()["error"]["code"]
    return served.deepseek.requests[-1]["messages"]


def observe(served, response_ids):
    """All that each key can learn of each response and item."""
    seen = {"responses": {}, "input_items": {}, "continuations": {}, "references": {}}
    item_ids = []
    for owner, headers in HEADERS.items():
        for name, response_id in response_ids.items():
            label = f"{name}, to {owner}"
            response = served.http.get(f"/responses/{response_id}", headers=headers)
            page = served.http.get(f"/responses/{response_id}/input_items?limit=100", headers=headers)
            seen["responses"][label] = response.text if response.is_success else response.status_code
            seen["input_items"][label] = page.json() if page.is_success else page.status_code
            seen["continuations"][label] = prompt(served, owner, previous_response_id=response_id)
            if response.is_success:
                item_ids += [item["id"] for item in page.json()["data"][:3] + response.json()["output"]]
    for owner in HEADERS:
        for item_id in dict.fromkeys(item_ids):
            items = [user("Before."), {"type": "item_reference", "id": item_id}, user("After.")]
            seen["references"][f"{item_id}, to {owner}"] = prompt(served, owner, input=items)
    return seen


def write_answers(path, home, **session):
    with serving_sessions(home, **session) as served:
        response_ids = converse(served)
        answers = {"ids": response_ids, **observe(served, response_ids)}
    path.write_text(json.dumps(answers, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")


def write_fixtures(folder):
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        home = Path(scratch)
        write_answers(folder / "sessions-sqlite.answers.json", home)
        shutil.copyfile(home / "sessions.db", folder / "sessions.db")
        url = postgres.new_database()
        write_answers(folder / "sessions-postgres.answers.json", home, backend="postgres", url=url)
        dump = [PROGRAMS / "pg_dump", "--no-owner", "--file", folder / "sessions-postgres.sql", url]
        subprocess.run(dump, check=True)


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
