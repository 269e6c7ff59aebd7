"""Starts the user's Codex against a gateway, by options and variables alone."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from godex_py.codex.catalog import Entry, catalog_file, including, model_in_place_of, replacement_note
from godex_py.codex.choices import read_choices
from godex_py.codex.installation import PROVIDER, CodexError, codex_environment, codex_home, codex_version, command_line
from godex_py.codex.resuming import find_thread, parse_resumption
from godex_py.codex.thread_model import check_thread_model
from godex_py.util.files import write_atomically

_TOKEN_VARIABLE = "GODEX_CLIENT_KEY"
_CATALOG_SECONDS = 30 * 86_400


def launch(
    codex: Path,
    arguments: Sequence[str],
    url: str,
    token: str | None,
    entries: Sequence[Entry],
    home: Path,
    tell: Callable[[str], None],
) -> NoReturn:
    """A provider entry of our own needs no login, and is not sent the user's."""
    chosen = read_choices(arguments, codex_home())
    # Codex merges this with any entry of the same id in its settings, where a key can be replaced but not removed.
    provider = {"name": PROVIDER, "base_url": url, "wire_api": "responses", "requires_openai_auth": False}
    environ = codex_environment(codex) | _proxy_exceptions(url)
    if not chosen.has_token_command:  # Codex refuses to have both
        provider["env_key"] = _TOKEN_VARIABLE
        environ[_TOKEN_VARIABLE] = token or "none"
    overrides = {f"model_providers.{PROVIDER}.{key}": value for key, value in provider.items()}
    overrides["model_provider"] = PROVIDER
    overrides["openai_base_url"] = url  # a resumed thread keeps the provider that it began with
    version = codex_version(codex)

    def options(models: Sequence[Entry]) -> list[str]:
        catalog = {"model_catalog_json": str(_saved(catalog_file(models, version), home))}
        return [word for key, value in (overrides | catalog).items() for word in ("-c", f"{key}={_quoted(value)}")]

    model = chosen.asked_model
    if not model and (resumption := parse_resumption(arguments)):
        thread = find_thread(resumption, chosen, codex, options(entries), environ)
        arguments = resumption.arguments_for(thread)
        if thread and (model := thread.last_model()):
            check_thread_model(thread.id, model, entries, home / "trace.db")
            overrides["model"] = model
            if thread.reasoning_effort:
                overrides["model_reasoning_effort"] = thread.reasoning_effort
    if not model and (model := model_in_place_of(chosen.configured_model, entries)):
        overrides["model"] = model
        tell(replacement_note(chosen.configured_model, model))
    # Ours come first, because the last value of a key wins.
    become(codex, [*options(including(entries, model or chosen.configured_model)), *arguments], environ)


def become(codex: Path, arguments: Sequence[str], environ: Mapping[str, str]) -> NoReturn:
    """Codex takes this process's place, so signals, job control and the exit code are its own."""
    command = command_line(codex, arguments)
    try:
        if sys.platform == "win32":  # which has no such thing; the console sends its keys to both processes
            for key in (signal.SIGINT, signal.SIGBREAK):
                signal.signal(key, lambda *_: None)
            sys.exit(subprocess.call(command, env=environ))
        else:
            for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored_by_python, signal.SIG_DFL)
            os.execve(command[0], command, environ)
    except OSError as error:
        raise CodexError(f"{codex} cannot be started: {error.strerror}") from None


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # TOML has no escapes for surrogate pairs


def _proxy_exceptions(url: str) -> dict[str, str]:
    """Codex sends even loopback requests to a proxy."""
    given = ",".join(os.environ.get(name, "") for name in ("NO_PROXY", "no_proxy")).split(",")
    hosts = dict.fromkeys(filter(None, [*map(str.strip, given), "localhost", "127.0.0.1", urlsplit(url).hostname]))
    return dict.fromkeys(("NO_PROXY", "no_proxy"), "*" if "*" in hosts else ",".join(hosts))


def _saved(catalog: bytes, home: Path) -> Path:
    """Named by its content, so that runs with different models do not disturb each other."""
    path = home.absolute() / "catalogs" / f"{hashlib.sha256(catalog).hexdigest()[:16]}.json"
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, catalog)
    for other in path.parent.glob("*.json"):
        with suppress(OSError):
            if other.stat().st_mtime < time.time() - _CATALOG_SECONDS:
                other.unlink()
    return path
