import json
import os

import pytest
import yaml

from tests.cli.conftest import godex as godex
from tests.support.process import free_port


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    """No proxy, no Codex, and a Codex home of its own."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("NO_PROXY", "unused.invalid")  # with no variable at all, the system's settings would count
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def configure(tmp_path, port):
    def write(config):
        (tmp_path / "godex.yaml").touch(mode=0o600)
        (tmp_path / "godex.yaml").write_text(yaml.safe_dump({"server": {"port": port}} | config), encoding="utf-8")

    return write


@pytest.fixture
def doctor(godex, configure):
    """The JSON report on a config, which is given a free port."""

    def run(config, *arguments, **variables):
        configure(config)
        ran = godex("doctor", "--json", *arguments, **variables)
        report = json.loads(ran.out)
        assert ran.error == (None if report["ok"] else 1)
        assert all(each["fix"] for each in report["findings"] if each["level"] in ("warning", "problem"))
        return report

    return run
