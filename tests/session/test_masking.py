"""No key is stored, and yet a conversation comes back as it was."""

import json
import re

import psycopg
import pytest

from tests.support.items import user
from tests.support.served import serving
from tests.support.simulator import Reply

TOKEN = 'token/of"ann'  # JSON has to escape it
HEADERS = {"authorization": f"Bearer {TOKEN}"}
FILLER = [user(str(number)) for number in range(20)]


@pytest.fixture(params=["sqlite", "postgres", "memory"])
def session(request):
    if request.param == "postgres":
        return {"backend": "postgres", "url": request.getfixturevalue("postgres").new_database()}
    return {"backend": request.param}


def stored_text(session, home):
    """All that the backend has written, as text."""
    if session["backend"] == "postgres":
        with psycopg.connect(session["url"]) as db:
            db.execute("SET bytea_output = escape")
            tables = [name for (name,) in db.execute("SELECT relname::text FROM pg_stat_user_tables").fetchall()]
            names = [name.decode() if isinstance(name, bytes) else name for name in tables]
            return repr([db.execute(f"SELECT t::text FROM {name} AS t").fetchall() for name in names])
    return b"".join(path.read_bytes() for path in home.glob("sessions.db*")).decode(errors="replace")


def continued_prompt(served, response_id, headers=HEADERS):
    """Continue a stored response, and return the messages that went upstream as JSON text."""
    served.post(headers, previous_response_id=response_id, store=False)
    return json.dumps(served.deepseek.requests[-1]["messages"])


@pytest.mark.parametrize("filler", [[], FILLER], ids=["short", "long"])
def test_a_key_in_a_conversation_comes_back_but_is_not_stored(session, tmp_path, filler):
    with serving(tmp_path, server={"api_keys": {"ann": TOKEN}}, session=session) as served:
        key = served.deepseek.key
        message = user(f"Mine is {TOKEN}, and theirs is {key}.") | {"id": f"msg_{key}"}
        served.deepseek.script(Reply(f"Keep {key} safe. " * 20))
        reply = served.post(
            HEADERS, input=[*filler, message], instructions=f"Never say {key}. " * 20, metadata={"k": key}
        )
        path = f"/responses/{reply.json()['id']}"

        assert served.http.get(path, headers=HEADERS).text == reply.text
        listed = served.http.get(f"{path}/input_items", headers=HEADERS).json()["data"]
        assert listed[0] == message | {"status": "completed"}
        assert continued_prompt(served, reply.json()["id"]).count(key) == 21
        served.post(HEADERS, input=[{"id": message["id"]}])
        assert served.deepseek.requests[-1]["messages"][0]["content"] == message["content"][0]["text"]
        assert key not in stored_text(session, tmp_path)
        assert "token/of" not in stored_text(session, tmp_path)


@pytest.mark.parametrize("word", ["placeholder", "aubergine", "assistant"])
def test_a_key_that_is_an_ordinary_word_changes_nothing_even_after_a_restart(tmp_path, word):
    settings = {"server": {"api_keys": {"ann": word}}}
    headers = {"authorization": f"Bearer {word}"}
    with serving(tmp_path, **settings) as served:
        reply = served.post(headers, input=f"What is a {word}?", instructions=f"Explain the word {word}.")
    with serving(tmp_path, **settings) as served:
        assert served.http.get(f"/responses/{reply.json()['id']}", headers=headers).text == reply.text
        assert f"What is a {word}?" in continued_prompt(served, reply.json()["id"], headers)


def test_a_replaced_key_reads_as_masked_and_never_as_its_successor(tmp_path):
    with serving(tmp_path, server={"api_keys": {"ann": TOKEN}}) as served:
        stored = served.post(HEADERS, input=f"Mine is {TOKEN}.").json()["id"]
    with serving(tmp_path, server={"api_keys": {"ann": "token-of-next-year"}}) as served:
        assert "Mine is [masked]." in continued_prompt(served, stored, {"authorization": "Bearer token-of-next-year"})


def test_a_marker_that_a_client_sends_stays_mere_text(tmp_path):
    with serving(tmp_path) as served:
        served.post(input=served.deepseek.key)
        marker = re.search(r"\[masked:\w+\]", stored_text({"backend": "sqlite"}, tmp_path))[0]
        text = f"{marker} {marker.replace(':', '::')} [masked] [masked:"
        for filler in ([], FILLER):
            assert text in continued_prompt(served, served.post(input=[*filler, user(text)]).json()["id"], headers=None)
