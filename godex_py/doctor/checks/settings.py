"""Reads the config as far as it can be read, so that one mistake does not hide the others."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from godex_py.config import VARIABLE, Server, home, load_config
from godex_py.doctor.findings import Finding, ok, problem
from godex_py.providers.registry.descriptor import SPECS
from godex_py.providers.registry.loader import key_variables
from godex_py.responses.gateway import Gateway, build_gateway
from godex_py.util.validation import ConfigError, validate

_NOWHERE = "https://unset.invalid/"  # so that a stand-in passes for an address


class Settings(Struct):
    findings: list[Finding]
    server: Server
    gateway: Gateway | None  # with stand-ins for the unset variables
    unset: list[str]


def stand_in(variable: str) -> str:
    return f"${{{variable}}}"


def read_settings(path: Path | None, environ: Mapping[str, str]) -> Settings:
    document = _document(path)
    needed = dict.fromkeys([*_variables(document), *_implied_variables(document, environ)])
    unset = [name for name in needed if not environ.get(name)]
    findings = [_unset(name) for name in unset]
    addresses = re.findall(f'"base_url": "{VARIABLE.pattern}', _as_text(document))
    filled = {**environ, **{name: (_NOWHERE if name in addresses else "") + stand_in(name) for name in unset}}
    try:
        gateway = build_gateway(load_config(path, filled), home(environ), filled)
    except ConfigError as error:
        if path is None:
            broken = problem("config", str(error), "Correct that variable.")
        else:
            broken = problem("config", f"{path}: {error}", "Correct it, or write a new file with `godex init --force`.")
        return Settings([broken, *findings], _server(document), None, unset)
    fine = ok("config", f"{path} is well formed" if path else "there is no file, so key variables choose the providers")
    return Settings([fine, *findings], gateway.config.server, gateway, unset)


def _unset(name: str) -> Finding:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        return problem("keys", "a ${...} in the config holds no variable's name", "Put a name there, not the key.")
    fix = f"Set {name} in the shell that starts the gateway, or take it out of the config."
    return problem("keys", f"the config needs {name}, which is not set", fix)


def _document(path: Path | None) -> Any:
    with suppress(OSError, yaml.YAMLError, ValueError):  # `load_config` words these
        return path and yaml.safe_load(path.read_bytes())
    return None


def _variables(document: Any) -> list[str]:
    return VARIABLE.findall(_as_text(document))


def _as_text(document: Any) -> str:
    return json.dumps(document, default=str, skipkeys=True)


def _implied_variables(document: Any, environ: Mapping[str, str]) -> Iterator[str]:
    """The key variable of each vendor that is listed with no key and no address of its own."""
    providers = document.get("providers") if isinstance(document, dict) else None
    for name, entry in providers.items() if isinstance(providers, dict) else ():
        match entry:
            case {"credentials": {"api_key": str()}} | {"endpoint": {"base_url": str()}}:
                continue
            case {"spec": str(spec)}:
                name = spec
        if name in SPECS and not any(map(environ.get, variables := key_variables(name))):
            yield from variables[:1]


def _server(document: Any) -> Server:
    """The address that a broken config means, where that much can be told."""
    with suppress(ConfigError, TypeError, KeyError):
        given = document["server"]
        return validate({key: given[key] for key in ("host", "port") if key in given}, Server, "")
    return Server()
