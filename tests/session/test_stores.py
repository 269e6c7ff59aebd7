"""The behaviour that every session backend must have, and a few facts about single backends."""

import json
import sqlite3
from contextlib import closing

import anyio
import psycopg
import pytest
from msgspec import Raw
from msgspec.structs import replace

from godex_py.protocol.errors import GatewayError
from godex_py.protocol.item_list import ItemList
from godex_py.session import snapshots
from godex_py.session.memory import MemoryStore
from godex_py.session.postgres import PostgresStore
from godex_py.session.snapshots import resolve_references, restore_chain
from godex_py.session.sqlite import SqliteStore
from godex_py.session.store import Snapshot

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["memory", "sqlite", "postgres"])
async def store(request, tmp_path):
    if request.param == "postgres":
        opened = PostgresStore(request.getfixturevalue("postgres").new_database())
    else:
        opened = MemoryStore(10**7) if request.param == "memory" else SqliteStore(tmp_path / "sessions.db")
    yield opened
    await opened.close()


def snapshot(name, parent=None, *, at=100, status="completed", padding=0):
    input_json = json.dumps([f"{name} 问"], ensure_ascii=False).encode()
    output_json = json.dumps([f"{name} out"]).encode()
    item_ids = [f"{name}-in", f"{name}-out"]
    return Snapshot(name, parent, at, status, input_json, output_json, item_ids, b"{}" + b" " * padding)


async def save_all(store, *all_snapshots):
    for unsaved in all_snapshots:
        assert await store.save(unsaved) is True


async def history(store, name):
    return [json.loads(bytes(item)) for item in (await restore_chain(store, "", name)).items]


async def kept(store, names):
    """Which of these one-letter response ids are still stored, as a string."""
    return "".join([name for name in names if await store.get("", name)])


async def test_a_snapshot_comes_back_whole_until_it_is_deleted(store):
    await save_all(store, snapshot("a"))
    assert await store.get("", "a") == snapshot("a")
    assert await store.find_items("", {"a-out"}) == {"a-out": b'"a out"'}
    assert await store.delete("", "a") is True
    assert await store.delete("", "a") is False
    assert await store.get("", "a") is None
    assert await store.find_items("", {"a-out"}) == {}


async def test_forks_share_their_past_only(store):
    await save_all(store, snapshot("a"), snapshot("b", "a"), snapshot("c", "a"))
    assert await history(store, "b") == ["a 问", "a out", "b 问", "b out"]
    assert await history(store, "c") == ["a 问", "a out", "c 问", "c out"]


async def test_the_output_of_a_failed_response_is_left_out_but_not_of_an_incomplete_one(store):
    await save_all(store, snapshot("a", status="failed"), snapshot("b", "a", status="incomplete"))
    assert await history(store, "b") == ["a 问", "b 问", "b out"]


async def test_a_missing_response_or_ancestor_is_named(store):
    with pytest.raises(GatewayError, match="Previous response a was not found"):
        await history(store, "a")
    await save_all(store, snapshot("a"), snapshot("b", "a"))
    await store.delete("", "a")
    with pytest.raises(GatewayError, match="a, an ancestor of b, was not found"):
        await history(store, "b")
    assert not await store.save(snapshot("c", "a"))


async def test_a_cycle_is_an_error(store):
    await save_all(store, snapshot("a"), snapshot("b", "a"))
    await store.delete("", "a")
    await save_all(store, snapshot("a", "b"))
    with pytest.raises(GatewayError, match="has a cycle"):
        await history(store, "b")


async def test_the_depth_limit_is_exact(store, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_DEPTH", 3)
    await save_all(store, snapshot("a"), snapshot("b", "a"), snapshot("c", "b"), snapshot("d", "c"))
    assert len(await history(store, "c")) == 6
    with pytest.raises(GatewayError, match="has over 3 responses"):
        await history(store, "d")


async def test_references_resolve_in_every_form(store):
    await save_all(store, snapshot("a"), replace(snapshot("edited"), item_ids=["a-in", "a-out"]))
    items = [Raw(b'{"type":"item_reference","id":"a-out"}'), Raw(b'{"id":"m","content":"x"}'), Raw(b'{"id":"a-in"}')]
    resolved = [json.loads(bytes(item)) for item in await resolve_references(store, "", ItemList(items))]
    assert resolved == ["a out", {"id": "m", "content": "x"}, "a 问"]
    assert await resolve_references(store, "", ItemList([Raw(b'{"type": null, "id":"a-out"}')])) == [Raw(b'"a out"')]
    with pytest.raises(GatewayError, match="Item nope was not found"):
        await resolve_references(store, "", ItemList([Raw(b'{"id":"nope"}')]))


async def test_retention_spares_the_ancestors_of_live_responses(store):
    old = [snapshot("a"), snapshot("b", "a"), snapshot("c", "a"), snapshot("d", "c"), snapshot("e")]
    await save_all(store, *old, snapshot("f", "b", at=300))
    await store.expire(200)
    assert await kept(store, "abcdef") == "abf"


async def test_to_another_key_a_response_does_not_exist(store):
    await save_all(
        store, replace(snapshot("a"), owner="ann"), replace(snapshot("b"), owner="bob", item_ids=["a-in", "x"])
    )
    assert await store.get("bob", "a") is None
    assert await store.find_items("bob", {"a-out"}) == {}
    assert not await store.delete("bob", "a")
    assert await store.ancestry("bob", "a", 9) == {}
    assert not await store.save(replace(snapshot("c", "a"), owner="bob"))
    assert await store.find_items("ann", {"a-in"}) == {"a-in": '"a 问"'.encode()}
    assert await store.find_items("bob", {"a-in"}) == {"a-in": '"b 问"'.encode()}


async def test_any_text_can_be_an_id(store):
    odd = ["\1", "长" * 9000]
    await save_all(store, replace(snapshot("a"), item_ids=odd))
    assert (await store.find_items("", odd)).keys() == set(odd)
    assert await store.get("", "a\0") is None
    assert await store.ancestry("", "a\0", 9) == {}


async def test_truncating_the_responses_erases_their_text_and_frees_their_room(postgres):
    url = postgres.new_database()
    store = PostgresStore(url, max_bytes=20_000)
    await store.save(replace(snapshot("a"), input=b'["%b"]' % (b"x" * 30_000)))
    with psycopg.connect(url, autocommit=True) as db:
        assert db.execute("SELECT FROM godex_pieces").fetchall()
        db.execute("TRUNCATE godex_responses")
        assert db.execute("SELECT FROM godex_pieces").fetchall() == []
    assert await store.save(snapshot("b"))
    await store.close()


async def test_nodes_that_start_at_once_migrate_once(postgres):
    url = postgres.new_database()
    nodes = [PostgresStore(url) for _ in range(8)]
    async with anyio.create_task_group() as tasks:
        for number, node in enumerate(nodes):
            tasks.start_soon(save_all, node, snapshot(str(number)))
    assert await kept(nodes[0], "01234567") == "01234567"
    for node in nodes:
        await node.close()


async def test_memory_drops_the_oldest_conversation_from_its_end():
    store = MemoryStore(45_000)
    for name, parent in [("a", None), ("b", None), ("c", "b"), ("d", "a"), ("e", "d")]:
        await save_all(store, snapshot(name, parent, padding=10_000))
    assert await kept(store, "abcde") == "abde"


async def test_memory_refuses_a_conversation_that_cannot_fit_and_keeps_the_others():
    store = MemoryStore(25_000)
    await save_all(store, snapshot("a"), snapshot("b", padding=20_000))
    with pytest.raises(GatewayError, match=r"session\.max_memory_mb"):
        await store.save(snapshot("c", "b", padding=20_000))
    assert await kept(store, "abc") == "ab"


async def test_the_file_is_readable_with_plain_sql(tmp_path):
    store = SqliteStore(tmp_path / "sessions.db")
    await save_all(store, snapshot("a"))
    await store.close()
    with closing(sqlite3.connect(tmp_path / "sessions.db")) as db:
        assert db.execute("SELECT json_extract(input, '$[0]') FROM responses").fetchall() == [("a 问",)]
