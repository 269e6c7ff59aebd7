"""Reads what the user has chosen for one run of Codex, from its command line and its settings files.

Codex's settings come in layers, of which a later one wins: config.toml, the selected profile, and then the files of a
trusted project. Mistakes in the options or the files are ignored here, because Codex reports them itself.
"""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from godex_py.codex.installation import PROVIDER, CodexError
from godex_py.codex.settings_file import SettingsFile, value_at

_Layer = dict[str, Any]  # the values of one settings file


class Choices(Struct):
    """The user's choices for one run of Codex, as far as the launcher depends on them."""

    command_line_model: str | None
    configured_model: str | None  # the model in the settings files
    has_token_command: bool  # the user's own entry for our provider has a command that gives the bearer token
    folder: Path  # Codex's working directory
    overrides: list[str]  # the values of the -c options, each as `key=value`


def read_choices(arguments: Sequence[str], home: Path) -> Choices:
    """Read the choices from Codex's arguments, and from the settings in Codex's home and in the project."""
    options = _parse_options(arguments)
    user_layers = [_read_layer(home / "config.toml")]
    if options.profile:
        user_layers.append(_read_layer(home / f"{options.profile}.config.toml"))
    folder = Path(options.cd or ".").resolve()
    model = _effective_value([*user_layers, *_read_project_layers(folder, user_layers)], "model")
    return Choices(
        command_line_model=options.model or _overridden_model(options.config),
        configured_model=model if isinstance(model, str) else None,
        has_token_command=_effective_value(user_layers, "model_providers", PROVIDER, "auth") is not None,
        folder=folder,
        overrides=options.config,
    )


def _parse_options(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-m", "--model", nargs="?")
    parser.add_argument("-p", "--profile", nargs="?")
    parser.add_argument("-C", "--cd", nargs="?")
    parser.add_argument("-c", "--config", nargs="?", action="append", const="", default=[])
    options, _ = parser.parse_known_args(arguments)
    return options


def _overridden_model(overrides: Sequence[str]) -> str | None:
    """The model that the last `-c model=...` names."""
    for override in reversed(overrides):
        key, _, value = override.partition("=")
        if key.strip() == "model":
            return value.strip(" \"'") or None
    return None


def _read_project_layers(working_directory: Path, user_layers: Sequence[_Layer]) -> list[_Layer]:
    """The settings of each trusted folder, from the project's root down to the working directory."""
    ancestors = [working_directory, *working_directory.parents]
    root = next((folder for folder in ancestors if (folder / ".git").exists()), working_directory)
    layers = []
    for folder in reversed(ancestors[: ancestors.index(root) + 1]):
        if _is_trusted(folder, root, user_layers):
            layers.append(_read_layer(folder / ".codex" / "config.toml"))
    return layers


def _is_trusted(folder: Path, root: Path, user_layers: Sequence[_Layer]) -> bool:
    """A folder without a trust level has that of its project's root, and a Git worktree that of its main checkout."""
    for candidate in (folder, root, _main_checkout(root)):
        if level := _effective_value(user_layers, "projects", str(candidate), "trust_level"):
            return bool(level == "trusted")
    return False


def _main_checkout(root: Path) -> Path:
    """The checkout that a Git worktree belongs to, or `root` itself if it is no worktree."""
    with suppress(OSError, ValueError, IndexError):
        link = (root / ".git").read_text(encoding="utf-8").removeprefix("gitdir:").strip()
        git_folder = (root / link).resolve()  # MAIN/.git/worktrees/NAME
        if git_folder.parent.name == "worktrees":
            return git_folder.parents[2]
    return root


def _effective_value(layers: Sequence[_Layer], *path: str) -> Any:
    """The value from the last layer that has one at this path of keys."""
    for layer in reversed(layers):
        value = value_at(layer, path)
        if value is not None:
            return value
    return None


def _read_layer(path: Path) -> _Layer:
    try:
        return SettingsFile.read(path).values()
    except CodexError:
        return {}
