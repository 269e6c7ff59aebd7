import json
import os
from dataclasses import dataclass

import pytest

from godex_py.cli.main import main
from tests.support.served import serving


@dataclass
class Ran:
    out: str
    error: str | int | None

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def godex(tmp_path, monkeypatch, capsys):
    """Runs a command in a clean home, with only the variables and the config that the test gives."""
    for name in [name for name in os.environ if name.endswith("_API_KEY") or name == "GODEX_CONFIG"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GODEX_HOME", str(tmp_path))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))

    def run(*arguments, config=None, **variables):
        if config is not None:
            (tmp_path / "godex.yaml").write_bytes(config if isinstance(config, bytes) else config.encode())
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as ended:
            return Ran(capsys.readouterr().out, ended.code)
        return Ran(capsys.readouterr().out, None)

    return run


@pytest.fixture
def traced(tmp_path):
    """A gateway whose home is that of the `godex` fixture."""
    with serving(tmp_path, models={"aliases": {"chain": ["zhipu/glm-5.3", "deepseek/deepseek-v4-pro"]}}) as served:
        yield served
