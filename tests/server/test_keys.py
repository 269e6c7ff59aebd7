"""Named keys: what each can see, and how much each can ask at once."""

import json

import pytest

from tests.support.collisions import ONE, OTHER
from tests.support.items import chunk
from tests.support.served import CODEX, Socket, eventually, serving
from tests.support.simulator import Wire

KEYS = {"ann": "token-of-ann", "bob": "token-of-bob"}
ANN, BOB = ({"authorization": f"Bearer {token}"} for token in KEYS.values())


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("team"), server={"api_keys": KEYS, "max_concurrent": {"ann": 1}}) as served:
        yield served


def test_another_keys_response_looks_exactly_like_an_unknown_one(team):
    made = team.post(ANN).json()

    def tries(headers, response_id, item_id):
        replies = [
            team.http.get(f"/responses/{response_id}", headers=headers),
            team.http.get(f"/responses/{response_id}/input_items", headers=headers),
            team.post(headers, previous_response_id=response_id),
            team.post(headers, input=[{"type": "item_reference", "id": item_id}]),
            team.http.post(
                "/responses/compact", json={"model": "gpt-5", "previous_response_id": response_id}, headers=headers
            ),
            team.http.delete(f"/responses/{response_id}", headers=headers),
        ]
        words = [reply.text.replace(reply.headers["x-request-id"], "") for reply in replies]
        return [reply.status_code for reply in replies], [
            w.replace(response_id, "").replace(item_id, "") for w in words
        ]

    assert tries(BOB, made["id"], made["output"][0]["id"]) == tries(BOB, "resp_unknown", "msg_unknown")
    assert tries(BOB, made["id"], made["output"][0]["id"])[0] == [404] * 6
    socket = Socket(team, **BOB)
    with socket.link:
        assert socket.ask(previous_response_id=made["id"])["error"]["code"] == "previous_response_not_found"
    assert tries(ANN, made["id"], made["output"][0]["id"])[0] == [200] * 6


def test_a_key_at_its_limit_is_told_to_wait_and_others_are_not(team):
    team.deepseek.script(Wire([chunk(content="Hal"), 20.0]))
    with team.http.stream("POST", "/responses", json={"input": "hi", "stream": True}, headers=ANN):
        refused = team.post(ANN)
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert team.events(ANN | CODEX)[-1]["response"]["error"]["code"] == "rate_limit_exceeded"
        assert team.post(BOB).status_code == 200
    assert eventually(lambda: team.post(ANN).status_code == 200)
    assert [team.post(ANN).status_code for _ in range(20)] == [200] * 20


def test_the_trace_has_the_name_and_never_the_token(team):
    reply = team.post(BOB, input="My token is token-of-bob.")
    assert team.traced(reply, "SELECT key_name FROM requests WHERE id = ?") == [("bob",)]
    assert b"token-of-bob" not in b"".join(path.read_bytes() for path in team.gateway.home.glob("*.db*"))
    assert team.http.get(team.gateway.url.replace("/v1", "/metrics")).status_code == 401


def test_masking_confirms_no_guess_at_another_token(team):
    made = team.post(BOB, input="token-of-ann token-of-amy").json()
    assert "token-of-ann token-of-amy" in team.http.get(f"/responses/{made['id']}/input_items", headers=BOB).text
    assert "token-of-ann" in team.http.get("/models", headers={"origin": "http://token-of-ann"}).text


def test_an_item_with_the_digest_of_another_keys_item_goes_upstream_as_it_is(team):
    for headers, item in [(ANN, ONE), (BOB, OTHER)]:
        team.http.post("/responses", content=b'{"input":[%b]}' % item, headers=headers)
        assert team.deepseek.requests[-1]["messages"] == [json.loads(item)]
