"""Responses share what a client repeats, and nobody can tell: each backend is compared with a plain list."""

import json
import random
import sqlite3
from contextlib import closing

import anyio
import msgspec
import psycopg
import pytest
from msgspec import Raw

from godex_py.protocol.errors import GatewayError
from godex_py.protocol.item_list import ItemList
from godex_py.protocol.json_text import decode_elements
from godex_py.session import rows
from godex_py.session.ids import item_ids
from godex_py.session.memory import MemoryStore
from godex_py.session.postgres import PostgresStore
from godex_py.session.snapshots import resolve_references, restore_chain
from godex_py.session.sqlite import SqliteStore
from godex_py.session.store import Snapshot
from tests.support.items import asst, user

pytestmark = pytest.mark.anyio


class Backend:
    """A store of the parametrised backend, with direct access to what it has stored."""

    def __init__(self, request, folder):
        self.name, self.path = request.param, folder / "sessions.db"
        self.url = request.getfixturevalue("postgres").new_database() if self.name == "postgres" else None
        self.store = MemoryStore(10**8) if self.name == "memory" else self.another_worker()

    def another_worker(self):
        return PostgresStore(self.url) if self.url else SqliteStore(self.path)

    def pieces_kept(self):
        if self.name == "memory":
            return len(self.store._pieces.by_digest)
        if self.url:
            with psycopg.connect(self.url) as db:
                return db.execute("SELECT count(*) FROM godex_pieces").fetchone()[0]
        with closing(sqlite3.connect(self.path)) as db:
            return db.execute("SELECT count(*) FROM pieces").fetchone()[0]


@pytest.fixture(params=["memory", "sqlite", "postgres"])
async def backend(request, tmp_path):
    opened = Backend(request, tmp_path)
    yield opened
    await opened.store.close()


def snapshot(number, input_items, *, owner="", parent=None, instructions="Be brief. " * 50):
    output = [asst(f"Answer {number}. " * 30) | {"id": f"msg_out{number}"}]
    response = {"id": f"resp_{number}", "output": output, "instructions": instructions}
    ids = item_ids([Raw(msgspec.json.encode(item)) for item in input_items + output], str(number))
    input_json, output_json, response_json = map(msgspec.json.encode, (input_items, output, response))
    return Snapshot(f"resp_{number}", parent, number, "completed", input_json, output_json, ids, response_json, owner)


def items_of(saved):
    return [bytes(item) for item in decode_elements(saved.input) + decode_elements(saved.output)]


def next_history(rng, history, number):
    """What a client might send after this history."""
    change = rng.choice(["extend", "extend", "extend", "trim", "edit", "repeat", "restart"])
    if change == "trim":
        history = history[rng.randrange(4) :]
    elif change == "edit":
        history = [user(f"It is {number} o'clock."), *history[1:]]
    elif change == "repeat":
        history = history + history[-2:] * 20
    elif change == "restart":
        history = []
    return [*history[-300:], user(f"问 {number}"), user("Go on.") | {"id": f"msg_in{number}"}]


@pytest.mark.parametrize("seed", range(2))
async def test_any_mix_of_saves_and_deletions_reads_back_as_from_a_plain_list(backend, seed):
    rng, store, kept, ever_seen = random.Random(seed), backend.store, [], set()
    for number in range(80):
        earlier = rng.choice(kept[-3:]) if kept else snapshot(0, [])
        history = next_history(rng, json.loads(earlier.input) + json.loads(earlier.output), number)
        kept.append(snapshot(number, history, owner=rng.choice(["ann", "bob"])))
        ever_seen.update(kept[-1].item_ids[-6:])
        assert await store.save(kept[-1])
        if rng.random() < 0.4:
            deleted = kept.pop(rng.randrange(len(kept)))
            assert await store.delete(deleted.owner, deleted.id)

    assert [await store.get(saved.owner, saved.id) for saved in kept] == kept
    for saved in kept:
        chain = await restore_chain(store, saved.owner, saved.id)
        assert [bytes(item) for item in chain.items] == items_of(saved)
    for owner in ("ann", "bob"):
        first_stored = {}
        for saved in reversed([saved for saved in kept if saved.owner == owner]):
            first_stored.update(zip(saved.item_ids, items_of(saved), strict=True))
        expected = {item_id: item for item_id, item in first_stored.items() if item_id in ever_seen}
        assert await store.find_items(owner, ever_seen) == expected

    await store.expire(10**6)
    assert backend.pieces_kept() == 0


async def test_two_keys_share_nothing(backend):
    history = [user(str(number)) for number in range(40)]
    await backend.store.save(snapshot(1, history, owner="ann"))
    pieces_of_one_key = backend.pieces_kept()
    await backend.store.save(snapshot(2, history, owner="ann"))
    assert backend.pieces_kept() == pieces_of_one_key
    await backend.store.save(snapshot(3, history, owner="bob"))
    assert backend.pieces_kept() > pieces_of_one_key + len(history)


@pytest.mark.parametrize("lengths", [(0, 20, 0), (20, 0, 20), (20, 20, 20)])
async def test_a_reference_names_the_first_version_that_is_still_stored(backend, lengths):
    for number, length in enumerate(lengths):
        input_items = [user(f"Wording {number}") | {"id": "msg_edited"}, *[user("Filler.")] * length]
        await backend.store.save(snapshot(number, input_items))
    for number in range(3):
        assert b"Wording %d" % number in (await backend.store.find_items("", {"msg_edited"}))["msg_edited"]
        await backend.store.delete("", f"resp_{number}")


async def test_a_row_is_decoded_once_however_many_of_its_items_are_named(backend, monkeypatch):
    input_items = [user(str(number)) | {"id": f"msg_{number}"} for number in range(8)]
    await backend.store.save(snapshot(1, input_items))
    decoded = []
    monkeypatch.setattr(rows, "decode_elements", lambda array: decoded.append(array) or decode_elements(array))
    references = ItemList(Raw(b'{"id":"msg_%d"}' % number) for number in range(8))
    assert [json.loads(bytes(item)) for item in await resolve_references(backend.store, "", references)] == input_items
    assert len(decoded) == 2  # its input and its output


async def test_references_cannot_multiply_an_item_without_bound(backend):
    await backend.store.save(snapshot(1, [user("x" * 2**20) | {"id": "msg_large"}]))
    with pytest.raises(GatewayError, match="more than 256 MB"):
        await resolve_references(backend.store, "", ItemList([Raw(b'{"id":"msg_large"}')] * 300))


@pytest.mark.parametrize("backend", ["sqlite", "postgres"], indirect=True)
async def test_a_deletion_never_takes_what_another_worker_is_saving(backend):
    history = [user(str(number)) for number in range(60)]

    async def save_read_and_delete(first):
        store = backend.another_worker()
        try:
            for number in range(first, first + 40):
                saved = snapshot(number, history)
                await store.save(saved)
                assert await store.get("", saved.id) == saved
                await store.delete("", saved.id)
        finally:
            await store.close()

    async with anyio.create_task_group() as workers:
        for first in (100, 200, 300):
            workers.start_soon(save_read_and_delete, first)
    assert backend.pieces_kept() == 0


@pytest.mark.parametrize("backend", ["sqlite", "postgres"], indirect=True)
async def test_an_older_process_cannot_misread_a_row_and_its_deletions_leave_nothing(backend):
    await backend.store.save(snapshot(1, [user(str(number)) for number in range(40)]))
    table = "godex_responses" if backend.url else "responses"
    db = psycopg.connect(backend.url, autocommit=True) if backend.url else sqlite3.connect(backend.path)
    with closing(db):
        with pytest.raises((psycopg.Error, sqlite3.Error), match="output"):
            db.execute(f"SELECT input, output FROM {table}")
        db.execute(f"DELETE FROM {table}")
        db.commit()
    await backend.store.expire(0)
    assert backend.pieces_kept() == 0
