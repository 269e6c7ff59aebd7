"""Things in Codex's settings that work against the gateway, and that only the user should change."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from godex_py.codex.catalog import Entry
from godex_py.codex.settings_file import value_at

KEYS = ("model_provider", "model", "model_catalog_json", "openai_base_url")  # those that lead Codex to the gateway
_WINDOW = "model_context_window"
_REFUSES_PROFILE_KEY = (0, 173)  # the oldest Codex seen to


class ConfigConflict(Struct):
    message: str
    fix: str
    is_fatal: bool = True


def obstacles(values: dict[str, Any], codex_version: tuple[int, ...] | None) -> Iterator[ConfigConflict]:
    if _WINDOW in values:
        yield ConfigConflict(f"{_WINDOW} overrides the window of every model", "Remove it to use the true ones.", False)
    if isinstance(name := values.get("profile"), str):
        fix = "Remove the line that selects it."
        if codex_version and codex_version >= _REFUSES_PROFILE_KEY:
            yield ConfigConflict(f"The active profile {name} keeps this version of Codex from starting", fix)
        elif keys := [key for key in (*KEYS, _WINDOW) if value_at(values, ("profiles", name, key)) is not None]:
            yield ConfigConflict(f"The active profile {name} overrides {', '.join(keys)}", fix)


def lost_catalog(home: Path, values: dict[str, Any]) -> ConfigConflict | None:
    if isinstance(name := values.get("model_catalog_json"), str):
        path = home / Path(name).expanduser()
        if not read_catalog(path):
            fix = "Run `godex setup`, or take model_catalog_json out of config.toml."
            return ConfigConflict(f"Codex cannot start, because its model catalog {path} is missing or damaged", fix)
    return None


def read_catalog(path: Path) -> list[Entry]:
    try:
        return list(json.loads(path.read_bytes())["models"])
    except (OSError, ValueError, KeyError, TypeError):
        return []
