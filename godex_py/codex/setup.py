"""Points Codex at the gateway for good, and takes that back.

Codex lists only the threads of the current provider id, and opens only those whose provider is defined. So set-up
redirects the built-in provider instead of adding one: the id is the same before, during and after. The provider of
`godex codex` is defined too, but not selected, so that its threads open everywhere.

Its files lie beside config.toml, because Codex does not start once a catalog that it was promised is gone.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from godex_py.codex.catalog import Entry, catalog_file, including, model_in_place_of, replacement_note, serves
from godex_py.codex.config_conflicts import KEYS, obstacles, read_catalog
from godex_py.codex.installation import PROVIDER, CodexError
from godex_py.codex.settings_file import SettingsFile, value_at
from godex_py.util.files import write_atomically

CONFIG = "config.toml"
BACKUP = "config.toml.before-godex"
CATALOG = "godex-models.json"
_RECORD = "godex-setup.json"
_BUILT_IN_PROVIDER = "openai"
_OUR_PROVIDER = f"model_providers.{PROVIDER}"
# After a dotted key this header is not valid TOML, which tomlkit does not always notice.
_BARE_HEADER = re.compile(r"""^\s*\[[\s"']*model_providers[\s"']*]""", re.MULTILINE)


class _Edit(Struct):
    written: str | dict[str, Any]
    replaced: str | None  # as it was spelled; None for a key that set-up added


class _Record(Struct):
    created_config: bool
    edits: dict[str, _Edit] = {}


class Change(Struct):
    """What set-up or undo would do. Nothing is touched until `apply`."""

    home: Path
    before: str
    after: str
    files: dict[str, bytes | None]  # in the order of writing; None removes one
    notes: list[str]

    def pending(self) -> dict[str, bytes | None]:
        return {name: content for name, content in self.files.items() if _content(self.home / name) != content}

    def apply(self) -> None:
        if SettingsFile.read(self.home / CONFIG).text != self.before:
            raise CodexError(f"{self.home / CONFIG} has changed in the meantime; run the command again")
        for name, content in self.pending().items():
            if content is None:
                (self.home / name).resolve().unlink()
            else:
                write_atomically(self.home / name, content)


def plan_setup(home: Path, url: str, entries: Sequence[Entry], codex_version: tuple[int, ...] | None) -> Change:
    settings = SettingsFile.read(home / CONFIG)
    before, values = settings.text, settings.values()
    if odd := [key for key in KEYS if not isinstance(values.get(key, ""), str)]:
        raise CodexError(f"{home / CONFIG}: {odd[0]} must be a string")
    wanted = {"model_catalog_json": str(home / CATALOG), "openai_base_url": url}
    notes = [f"{each.message}. {each.fix}" for each in obstacles(values, codex_version)]
    if (other := values.get("model_provider", _BUILT_IN_PROVIDER)) != _BUILT_IN_PROVIDER:
        wanted["model_provider"] = _BUILT_IN_PROVIDER
        notes.append(f"Threads made with the provider {other} are listed by `codex -c model_provider={other} resume`.")
    if model := model_in_place_of(values.get("model"), entries):
        wanted["model"] = model
        notes.append(replacement_note(values["model"], model))

    entries = including(entries, model or values.get("model"))
    files: dict[str, bytes | None] = {CATALOG: catalog_file(entries, codex_version)}
    if (record := _record(home)) is None:
        record = _Record(created_config=not (home / CONFIG).exists())
        if not record.created_config:
            files[BACKUP] = before.encode()
    for key, value in wanted.items():
        if values.get(key) != value:
            earlier = record.edits.get(key)
            replaced = earlier.replaced if earlier and earlier.written == values.get(key) else settings.spelling(key)
            record.edits[key] = _Edit(value, replaced)
            settings.put(key, json.dumps(value, ensure_ascii=False))
    if hindrance := _define_provider(settings, record, url):
        notes.append(f"{hindrance}, so threads of `godex codex` may open only there.")
    # The config comes last, so that it never names a missing catalog or holds an edit that undo does not know.
    files |= {_RECORD: msgspec.json.encode(record), CONFIG: settings.text.encode()}
    return Change(home, before, settings.text, files, notes)


def _define_provider(settings: SettingsFile, record: _Record, url: str) -> str | None:
    """Returns what prevents it. One top-level line, as a table would take in the keys that are added below it."""
    present, earlier = settings.value(_OUR_PROVIDER), record.edits.get(_OUR_PROVIDER)
    if value_at(present, ["base_url"]) == url:
        return None
    if present is not None and not (earlier and earlier.written == present):
        return f"Your own {_OUR_PROVIDER} has another address"
    # With the login, like the built-in provider, since that is how the gateway's key arrives.
    provider = {"name": PROVIDER, "base_url": url, "requires_openai_auth": True}
    pairs = ", ".join(f"{key} = {json.dumps(value)}" for key, value in provider.items())
    draft = SettingsFile(settings.text)
    draft.put(_OUR_PROVIDER, f"{{ {pairs} }}")
    with suppress(ValueError):
        if draft.value(_OUR_PROVIDER) == provider and not _BARE_HEADER.search(draft.text):
            settings.text, record.edits[_OUR_PROVIDER] = draft.text, _Edit(provider, None)
            return None
    return f"TOML allows no {_OUR_PROVIDER} line beside your model_providers table"


def plan_undo(home: Path) -> Change:
    settings = SettingsFile.read(home / CONFIG)
    before, notes = settings.text, []
    if (record := _record(home)) is None:
        return Change(home, before, before, {}, [])
    for key, edit in record.edits.items():
        if settings.value(key) != edit.written:
            was = f" Before set-up it was {edit.replaced}." if edit.replaced else ""
            notes.append(f"{key} has been changed since set-up, and stays as it is.{was}")
        elif edit.replaced is None:
            settings.remove(key)
        else:
            settings.put(key, edit.replaced)
    left = settings.values()
    if isinstance(left.get("model"), str) and serves(read_catalog(home / CATALOG), left["model"]):
        notes.append(f"model is {left['model']}, which the gateway served. Choose another with /model in Codex.")
    is_gone = not settings.text and (record.created_config or not (home / CONFIG).exists())
    files = {CONFIG: None if is_gone else settings.text.encode(), _RECORD: None}
    if CATALOG not in settings.text:
        files[CATALOG] = None
    return Change(home, before, settings.text, files, notes)


def setup_state(
    home: Path, url: str, entries: Sequence[Entry], codex_version: tuple[int, ...] | None
) -> Literal["absent", "stale", "current"]:
    """`stale` if running set-up again would change something."""
    if _record(home) is None:
        return "absent"
    return "stale" if plan_setup(home, url, entries, codex_version).pending() else "current"


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _record(home: Path) -> _Record | None:
    content = _content(home / _RECORD)
    try:
        return None if content is None else msgspec.json.decode(content, type=_Record)
    except msgspec.DecodeError:
        raise CodexError(f"{home / _RECORD} is damaged; remove it, and take earlier values from {BACKUP}") from None
