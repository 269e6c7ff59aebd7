"""Runs every check, and the probe if one is asked for. No secret leaves in the result."""

import re
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import anyio
import msgspec
from msgspec import Struct

from godex_py.config import home
from godex_py.doctor.checks.codex import check_codex
from godex_py.doctor.checks.keys import check_keys
from godex_py.doctor.checks.port import check_port
from godex_py.doctor.checks.proxies import check_proxies
from godex_py.doctor.checks.settings import Settings, read_settings, stand_in
from godex_py.doctor.checks.state import check_sessions, check_state
from godex_py.doctor.findings import Finding, Level, problem
from godex_py.doctor.probe.suite import Probe, probe
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import GatewayError
from godex_py.responses.gateway import Gateway
from godex_py.util.secrets import MASK, Secrets
from godex_py.util.validation import ConfigError

_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]+(?=@)")


class Report(Struct):
    findings: list[Finding]
    probe: Probe | None

    @property
    def problems(self) -> int:
        return self.count("problem")

    def count(self, level: Level) -> int:
        return sum(each.level == level for each in self.findings + (self.probe.findings if self.probe else []))


def examine(path: Path | None, environ: Mapping[str, str], model: str | None) -> Report:
    settings = read_settings(path, environ)
    gateway = settings.gateway
    findings = [
        *settings.findings,
        *(check_keys(gateway.providers, settings.unset, environ) if gateway else ()),
        check_port(settings.server),
        *check_proxies(gateway.providers.values() if gateway else (), settings.server),
        *check_state(home(environ)),
        *(anyio.run(check_sessions, gateway) if gateway else ()),
        *check_codex(gateway, environ),
    ]
    report = Report(findings, None if model is None else _probe(settings, model))
    return msgspec.convert(_masked(msgspec.to_builtins(report), _secrets(settings, environ)), Report)


def _probe(settings: Settings, model: str) -> Probe:
    fix = "Mend that and probe again."
    if settings.gateway is None:
        return Probe(model, [problem("probe", "not sent: the config does not load", fix)])
    if _needs_any(settings.unset, settings.gateway, model):
        return Probe(model, [problem("probe", "not sent: a variable that it needs is not set", fix)])
    try:
        return anyio.run(probe, settings.gateway, model)
    except ConfigError as error:
        return Probe(model, [problem("probe", f"not sent: {error}", fix)])


def _needs_any(variables: list[str], gateway: Gateway, model: str) -> bool:
    """A probe uses one provider, and neither the server nor web search."""
    try:
        provider = gateway.router.route(model, Decisions())[0].provider
    except GatewayError:
        return False  # the probe words this
    config = gateway.config
    used = repr([provider.api_key, config.providers.get(provider.name), config.upstream, config.session, config.trace])
    return any(stand_in(name) in used for name in variables)


def _secrets(settings: Settings, environ: Mapping[str, str]) -> Secrets:
    """Also those that a broken config hides from the gateway."""
    keys = [value.strip() for name, value in environ.items() if name.upper().endswith(("KEY", "TOKEN", "SECRET"))]
    if gateway := settings.gateway:
        keys += [key for provider in gateway.providers.values() for key in provider.keys]
        keys += gateway.config.server.api_keys.values()
    logins = [proxy.rpartition("@")[0].rpartition("://")[2] for proxy in urllib.request.getproxies().values()]
    passwords = [login.partition(":")[2] for login in logins]
    return Secrets([*keys, *passwords, *map(unquote, passwords)])


def _masked(value: Any, secrets: Secrets) -> Any:
    match value:
        case str():
            return _LOGIN_IN_URL.sub(MASK, secrets.mask(value))
        case list():
            return [_masked(inner, secrets) for inner in value]
        case dict():
            return {name: _masked(inner, secrets) for name, inner in value.items()}
    return value
