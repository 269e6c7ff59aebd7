"""What the user has chosen for one run of Codex, by its options and its layers of settings.

Mistakes in either are passed over, as they are Codex's to report.
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from godex_py.codex.installation import PROVIDER, CodexError
from godex_py.codex.settings_file import SettingsFile, value_at


class Choices(Struct):
    asked_model: str | None  # on the command line
    configured_model: str | None
    has_token_command: bool  # in the user's own entry for our provider
    folder: Path  # where Codex is to work
    overrides: list[str]  # the values of its -c options


def read_choices(arguments: Sequence[str], home: Path) -> Choices:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-m", "--model", nargs="?")
    parser.add_argument("-p", "--profile", nargs="?")
    parser.add_argument("-C", "--cd", nargs="?")
    parser.add_argument("-c", "--config", nargs="?", action="append", const="", default=[])
    given, _ = parser.parse_known_args(arguments)
    overrides = {key.strip(): value for key, _, value in (pair.partition("=") for pair in given.config)}
    own = [_values(home / "config.toml")]
    if given.profile:
        own.append(_values(home / f"{given.profile}.config.toml"))
    folder = Path(given.cd or ".").resolve()
    model = _last([*own, *_project_layers(folder, own)], "model")
    return Choices(
        asked_model=given.model or overrides.get("model", "").strip(" \"'") or None,
        configured_model=model if isinstance(model, str) else None,
        has_token_command=_last(own, "model_providers", PROVIDER, "auth") is not None,
        folder=folder,
        overrides=given.config,
    )


def _project_layers(start: Path, own: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """From the project's root down to the working directory, where the user has said that they trust it."""
    folders = [start, *start.parents]
    root = next((folder for folder in folders if (folder / ".git").exists()), start)
    for folder in reversed(folders[: folders.index(root) + 1]):
        levels = (_last(own, "projects", str(each), "trust_level") for each in (folder, root, _main_checkout(root)))
        if next(filter(None, levels), None) == "trusted":
            yield _values(folder / ".codex" / "config.toml")


def _main_checkout(root: Path) -> Path:
    """A Git worktree shares its trust."""
    with suppress(OSError, ValueError, IndexError):
        link = (root / ".git").read_text(encoding="utf-8").removeprefix("gitdir:").strip()
        if (git_folder := (root / link).resolve()).parent.name == "worktrees":
            return git_folder.parents[2]
    return root


def _last(layers: Sequence[dict[str, Any]], *path: str) -> Any:
    return next((value for layer in reversed(layers) if (value := value_at(layer, path)) is not None), None)


def _values(path: Path) -> dict[str, Any]:
    with suppress(CodexError):
        return SettingsFile.read(path).values()
    return {}
