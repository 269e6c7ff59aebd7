"""A set-up that format 1 recorded can be undone. These fixtures are never written again."""

import shutil
from pathlib import Path

import pytest

from tests.cli.conftest import godex as godex

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1" / "setup"
ORIGINAL = (FIXTURES / "config.toml.before-godex").read_bytes()


@pytest.fixture
def codex_home(tmp_path, monkeypatch):
    """Without the backup, so that the earlier values can come only from the record."""
    home = shutil.copytree(FIXTURES, tmp_path / "codex", ignore=shutil.ignore_patterns("*.before-godex"))
    monkeypatch.setenv("CODEX_HOME", str(home))
    return home


def test_undo_restores_every_byte(godex, codex_home):
    assert "Undone." in godex("setup", "--undo", "--yes").out
    assert {path.name: path.read_bytes() for path in codex_home.iterdir()} == {"config.toml": ORIGINAL}
