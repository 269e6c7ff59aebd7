"""Who may use the gateway: hosts, origins and API keys."""

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.served import serving


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://site.example"}, 403),
        ({"origin": "http://127.0.0.1.site.example"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "rebound.example:5678"}, 403),
        ({"host": "localhost:5678", "origin": "http://localhost:5678"}, 200),
        ({"host": "[::1]:5678"}, 200),
    ],
)
def test_foreign_origins_and_hosts_are_refused(served, headers, status):
    assert served.post(headers).status_code == status
    assert len(served.deepseek.requests) == (status == 200)


def test_a_foreign_origin_cannot_open_a_websocket(served):
    with pytest.raises(InvalidStatus) as refused:
        connect(served.gateway.url.replace("http", "ws") + "/responses", origin="https://site.example", proxy=None)
    assert refused.value.response.status_code == 403


def test_with_keys_a_token_is_needed_and_any_host_will_do(tmp_path):
    with serving(tmp_path, server={"api_keys": {"ann": "token-of-ann"}}) as served:
        assert served.post().status_code == 401
        assert served.post({"authorization": "Bearer token-of-bob"}).status_code == 401
        assert served.http.get("/models").status_code == 401
        assert served.post({"authorization": "Bearer token-of-ann", "host": "gateway.example"}).status_code == 200
        assert "token-of-ann" not in str(served.deepseek.headers)
