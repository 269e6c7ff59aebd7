"""What the trace stores only once, it stores once for each API key."""

import json

from xxhash import xxh3_128_digest

from tests.support.collisions import ONE, OTHER
from tests.support.served import serving

KEYS = {"alice": "token-of-alice", "bob": "token-of-bob"}


def auth_headers(name):
    return {"authorization": f"Bearer {KEYS[name]}"}


def test_items_with_one_digest_stay_apart_between_keys_and_across_a_restart(tmp_path):
    assert xxh3_128_digest(ONE) == xxh3_128_digest(OTHER)
    for _ in range(2):
        with serving(tmp_path, server={"api_keys": KEYS}) as served:
            for name, item in [("alice", ONE), ("bob", OTHER)]:
                reply = served.http.post("/responses", content=b'{"input":[%b]}' % item, headers=auth_headers(name))
                ((body,),) = served.traced(reply, "SELECT payload FROM bodies WHERE request_id = ? AND side = 'client'")
                assert json.loads(body)["input"] == [json.loads(item)]


def test_the_events_of_two_keys_share_no_instructions(tmp_path):
    with serving(tmp_path, server={"api_keys": KEYS}) as served:
        for name in [*KEYS, *KEYS]:
            served.post(auth_headers(name), instructions="Be brief. " * 40, stream=True)
    echoes = "SELECT DISTINCT key_name, echo FROM event_batches JOIN requests ON id = request_id WHERE echo NOT NULL"
    (_, one_echo), (_, other_echo) = served.gateway.query(echoes)
    assert one_echo != other_echo
