"""Codex is recognised by its own headers, under whatever name an editor gives it."""

import pytest

from godex_py.codex.profile import client_profile
from tests.support.codex import SETTINGS
from tests.support.process import Gateway
from tests.support.served import eventually
from tests.support.simulator import Failure

BAD_KEY = Failure(401, {"error": {"message": "Authentication Fails"}})


@pytest.mark.parametrize("front", ["http", "websocket"])
def test_under_an_editors_name_a_bad_key_still_costs_one_call(user, tmp_path, front):
    user.provider.script(*40 * [BAD_KEY])
    user.env["CODEX_INTERNAL_ORIGINATOR_OVERRIDE"] = "acme_editor"
    with Gateway(user.config, tmp_path / "running", {"DEEPSEEK_API_KEY": user.provider.key}) as gateway:
        websockets = str(front == "websocket").lower()
        provider = f'{{ name = "x", base_url = "{gateway.url}", supports_websockets = {websockets} }}'
        user.codex_config.write_text(f'model_provider = "x"\nmodel_providers.x = {provider}{SETTINGS}', "utf-8")

        ran = user.run("codex", "exec", "--skip-git-repo-check", "Hello?")

        assert len(user.provider.requests) == 1
        assert "Authentication Fails" in ran.stderr
        clients = eventually(lambda: gateway.query("SELECT DISTINCT client, front FROM requests"))
        assert clients == [("codex", front)]


@pytest.mark.parametrize(
    ("headers", "name"),
    [
        ({"x-codex-window-id": "01a2:0"}, "codex"),
        ({"x-codex-turn-metadata": "{}"}, "codex"),
        ({"x-codex-beta-features": "remote_compaction_v2"}, "codex"),
        ({"session-id": "1", "thread-id": "1", "x-client-request-id": "1", "version": "1"}, "sdk"),
        ({"openai-beta": "responses_websockets=2026-02-06"}, "sdk"),
        ({"x-codex-turn-state": "echoed"}, "sdk"),
    ],
)
def test_only_codexs_own_headers_count(headers, name):
    assert client_profile({"originator": "acme_editor", "user-agent": "acme_editor/1.0", **headers}).name == name
