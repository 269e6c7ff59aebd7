"""Two gateways on one PostgreSQL, behind nginx as the manual sets it up."""

import os
import re
import shutil
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from tests.support.codex import Codex
from tests.support.items import chunk
from tests.support.postgres import PASSWORD
from tests.support.process import NO_RECOVERY, Gateway, free_port
from tests.support.served import Served, eventually, serving
from tests.support.simulator import Call, Reply, Simulator, Wire

NGINX = shutil.which("nginx", path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")
MANUAL = (Path(__file__).parents[2] / "docs" / "deploy.md").read_text(encoding="utf-8")
KEYS = {"ann": "token-of-ann", "bob": "token-of-bob"}
ANN, BOB = ({"authorization": f"Bearer {token}"} for token in KEYS.values())


def start_nginx(folder, port, nodes):
    """Start nginx with the site from docs/deploy.md, in front of these gateways."""
    site = re.search(r"```nginx\n(.*?)```", MANUAL, re.DOTALL)[1].replace("listen 8080", f"listen 127.0.0.1:{port}")
    for number, node in enumerate(nodes, 1):
        site = site.replace(f"10.0.0.{number}:5678", f"127.0.0.1:{node.port}")
    paths = "".join(
        f"{kind}_temp_path {folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    main = f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {paths} {site} }}"
    (folder / "nginx.conf").write_text(main, encoding="utf-8")
    return subprocess.Popen([NGINX, "-c", folder / "nginx.conf", "-e", folder / "error.log"])


def reply_if_up(send):
    """The reply to `send()`, or None if the request met a node that is down."""
    with suppress(httpx.TransportError):
        reply = send()
        return reply if reply.status_code not in (502, 503) else None


@pytest.fixture
def cluster(postgres, tmp_path):
    """A client of nginx, and the two gateways behind it."""
    if NGINX is None:
        pytest.skip("needs nginx")
    with ExitStack() as stack:
        provider = stack.enter_context(Simulator("deepseek"))
        config = {
            "server": {"api_keys": KEYS},
            "session": {"backend": "postgres", "url": postgres.new_database()},
            "providers": {
                "deepseek": {"credentials": {"api_key": provider.key}, "endpoint": {"base_url": provider.url}}
            },
        }
        nodes = [stack.enter_context(Gateway(config | NO_RECOVERY, tmp_path / name)) for name in "ab"]
        port = free_port()
        stack.callback(stack.enter_context(start_nginx(tmp_path, port, nodes)).terminate)
        proxy = Served(SimpleNamespace(url=f"http://127.0.0.1:{port}/v1"), {"deepseek": provider})
        stack.enter_context(proxy.http)
        assert eventually(lambda: reply_if_up(lambda: proxy.http.get("/responses/none", headers=ANN)))
        yield proxy, nodes


def test_no_acknowledged_turn_is_lost_while_a_node_is_killed_and_restarted(cluster):
    proxy, nodes = cluster
    restart = threading.Timer(0.01, nodes[0].crash_and_restart)
    response_ids = [None]
    proxy.deepseek.script(*[Wire([chunk("stop", content="ok")])] * 1100)
    for number in range(1000):
        if number == 300:
            restart.start()
        if number == 700:
            restart.join()
            traced_at_restart = len(nodes[0].query("SELECT id FROM requests"))
        turn = {"input": str(number), "previous_response_id": response_ids[-1]}
        response_ids.append(eventually(lambda turn=turn: reply_if_up(lambda: proxy.post(ANN, **turn))).json()["id"])
        del proxy.deepseek.requests[:-1], proxy.deepseek.raw_requests[:-1]
    user_texts = [
        message["content"] for message in proxy.deepseek.requests[-1]["messages"] if message["role"] == "user"
    ]
    assert user_texts == [str(number) for number in range(1000)]
    assert {proxy.http.get(f"/responses/{stored}", headers=ANN).status_code for stored in response_ids[1:]} == {200}
    assert proxy.http.get(f"/responses/{response_ids[-1]}", headers=BOB).status_code == 404
    assert len(nodes[0].query("SELECT id FROM requests")) > traced_at_restart + 50
    assert len(nodes[1].query("SELECT id FROM requests")) > 450


@pytest.mark.parametrize(("setup", "front"), [("custom", "http"), ("redirect", "websocket")])
def test_real_codex_works_through_nginx_with_a_key(cluster, tmp_path, setup, front):
    proxy, nodes = cluster
    proxy.deepseek.script(Reply(calls=[Call("exec_command", {"cmd": "echo made > file"})]), Reply("Done."))
    codex = Codex(proxy.gateway.url, setup, tmp_path, key=KEYS["bob"])
    assert codex.run("Work.", "deepseek-v4-pro").answer == "Done."
    assert (codex.workspace / "file").read_text(encoding="utf-8") == "made\n"
    sql = "SELECT key_name, front FROM requests WHERE provider NOT NULL"
    assert eventually(lambda: {row for node in nodes for row in node.query(sql)}) == {("bob", front)}


def test_an_outage_is_a_retryable_error_that_heals_and_spares_unstored_traffic(postgres, tmp_path):
    with serving(tmp_path, session={"backend": "postgres", "url": postgres.new_database()}) as served:
        parent = served.post().json()["id"]
        postgres.stop()
        try:
            failed = served.post(previous_response_id=parent)
            assert served.post(store=False).status_code == 200
            assert served.post().status_code == 503
            assert len(served.deepseek.requests) == 2
        finally:
            postgres.start()
        assert (failed.status_code, failed.json()["error"]["code"]) == (503, "session_store_error")
        assert "Connection refused" in failed.text
        assert "x-should-retry" not in failed.headers
        assert served.post(previous_response_id=parent).status_code == 200
        postgres.stop()
        postgres.start()
        assert served.post(previous_response_id=parent).status_code == 200
    assert PASSWORD not in served.gateway.output()
    assert PASSWORD.encode() not in (tmp_path / "trace.db").read_bytes()
