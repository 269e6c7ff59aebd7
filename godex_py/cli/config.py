"""`godex config check` and `godex config print`."""

from argparse import Namespace
from typing import Any

import msgspec
import yaml

from godex_py.cli.settings import load_gateway, settings
from godex_py.cli.terminal import print_json, printable
from godex_py.config import find_config, home
from godex_py.providers.registry.descriptor import VENDORS, Model
from godex_py.providers.registry.loader import key_variables
from godex_py.responses.gateway import Gateway, build_gateway
from godex_py.util.secrets import MASK


def check(arguments: Namespace) -> None:
    with settings(arguments) as config:
        gateway = build_gateway(config, home())
        gateway.proxies()
    path = find_config(arguments.config)
    if arguments.json:
        print_json({"ok": bool(gateway.providers), "config": path, "providers": list(gateway.providers)})
    else:
        for line in [f"{path} is valid." if path else "There is no config file.", *provider_lines(gateway)]:
            print(printable(line))
    if not gateway.providers:
        raise SystemExit(1)


def show(arguments: Namespace) -> None:
    gateway = load_gateway(arguments)
    shown: dict[str, Any] = msgspec.to_builtins(gateway.config)
    shown["server"]["api_keys"] = dict.fromkeys(gateway.config.server.api_keys, MASK)
    if isinstance(url := gateway.config.session.url, str):
        shown["session"]["url"] = _database_address(url) if gateway.config.session.backend == "postgres" else MASK
    shown["default_provider"] = gateway.router.default and gateway.router.default.name
    for name, provider in gateway.providers.items():
        given = gateway.config.providers.get(name, {})
        models = (given.get("models") or {}).items()
        shown["providers"][name] = {
            "spec": provider.spec,
            "credentials": {"api_key": provider.api_key and MASK},
            "endpoint": {"base_url": provider.base_url},
            "default_model": provider.default_model,
            **_as_understood(given, provider.unlisted),
            "models": {model_id: _as_understood(own or {}, provider.models[model_id]) for model_id, own in models},
        }
    shown = msgspec.json.decode(gateway.secrets.mask_bytes(msgspec.json.encode(shown)))
    if arguments.json:
        print_json(shown)
    else:
        print(yaml.safe_dump(shown, sort_keys=False), end="")


def _database_address(url: str) -> str:
    from godex_py.session.postgres_address import without_passwords

    return without_passwords(url)


def _as_understood(overrides: dict[str, Any], model: Model) -> dict[str, Any]:
    return {name: getattr(model, name) for name in overrides if name in Model.__struct_fields__}


def provider_lines(gateway: Gateway) -> list[str]:
    if not gateway.providers:
        variables = [f"  {vendor}: {', '.join(key_variables(vendor))}" for vendor in VENDORS]
        return ["No provider is configured: none of these variables is set. Set one and start again.", *variables]
    lines = []
    for name, provider in gateway.providers.items():
        role = " (default)" if provider is gateway.router.default else ""
        key = f"key from {provider.key_source}" if provider.api_key else "no key"
        lines.append(f"Provider {name}{role}: {gateway.secrets.mask(provider.base_url)}, {key}")
    return lines
