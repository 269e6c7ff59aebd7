"""Fixtures that run `godex doctor` on a machine with nothing set up."""

import json
import os

import pytest
import yaml

from tests.cli.conftest import godex as godex
from tests.support.process import free_port


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    """Make the machine look as if it had no proxy and no Codex, and give the test its own Codex home."""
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
    """A function that writes a private config file, with a free port unless the config has a `server` section."""

    def write(config):
        (tmp_path / "godex.yaml").touch(mode=0o600)
        (tmp_path / "godex.yaml").write_text(yaml.safe_dump({"server": {"port": port}} | config), encoding="utf-8")

    return write


@pytest.fixture
def doctor(godex, configure):
    """A function that writes a config, runs `godex doctor` on it, and returns the JSON report."""

    def run(config, *arguments, **variables):
        configure(config)
        result = godex("doctor", "--json", *arguments, **variables)
        report = json.loads(result.out)
        assert result.error == (None if report["ok"] else 1)
        for finding in report["findings"]:
            if finding["level"] in ("warning", "problem"):
                assert finding["fix"]
        return report

    return run
