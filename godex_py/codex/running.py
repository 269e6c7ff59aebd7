"""Finds a gateway that is already running, and whether Codex can reach it."""

import os
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

import httpx
import msgspec
from msgspec import Struct

from godex_py.codex.catalog import Entry
from godex_py.codex.gateway_settings import Comparison, RoutingSettings, chooses_nothing, compare
from godex_py.config import Config, Server, local_url

_PROBE_SECONDS = 3
_START_SECONDS = 60  # a gateway listens before it is ready to answer


class RunningGateway(Struct):
    """The gateway that answers on a config's port."""

    url: str
    entries: list[Entry]
    comparison: Comparison
    problem: str | None = None  # why it gives us no models

    def mismatch(self) -> str:
        """For a message: why it cannot stand in for the config."""
        return f"the gateway at {self.url} {self.problem or 'has other settings'}"


class ModelList(Struct):
    """What a gateway answers to `GET /v1/models`."""

    models: list[Entry] = []
    settings: RoutingSettings | None = None
    error: Any = None


def gateway_url(server: Server) -> str:
    return local_url(server.host, server.port)


def client_token(server: Server) -> str | None:
    return next(iter(server.api_keys.values()), None)


def gateway_version(url: str) -> str | None:
    """None if nothing answers at this base URL, or something that is no godex gateway."""
    match _get(f"{url.removesuffix('/v1')}/health", None, _PROBE_SECONDS):
        case {"status": "ok", "version": str(version), "trace": {"lost_rows": _}}:
            return version
    return None


def find_running_gateway(config: Config, environ: Mapping[str, str] = os.environ) -> RunningGateway | None:
    url, token = gateway_url(config.server), client_token(config.server)
    if gateway_version(url) is None:
        return None
    served = model_list(url, token)
    if served.error:
        problem = "refuses the first of server.api_keys" if token else "needs a key, and server.api_keys has none"
        return RunningGateway(url, [], Comparison(), problem)
    if not served.models:
        return RunningGateway(url, [], Comparison(), "offers no models")
    if chooses_nothing(config, environ):
        return RunningGateway(url, served.models, Comparison(is_same=True))
    return RunningGateway(url, served.models, compare(served.settings, config, environ))


def model_list(url: str, token: str | None) -> ModelList:
    try:
        return msgspec.convert(_get(f"{url}/models?client_version=0", token, _START_SECONDS), ModelList)
    except msgspec.ValidationError:
        return ModelList()


def proxy_in_the_way(url: str) -> str | None:
    """The variable of the proxy to which Codex would send its calls to this address, as it does even for loopback."""
    host, proxies = urlsplit(url).hostname or "", urllib.request.getproxies()
    exceptions = [entry.strip() for entry in proxies.get("no", "").split(",")]
    if urllib.request.proxy_bypass(host) or "*" in exceptions or any(_is_within(host, each) for each in exceptions):
        return None
    return next((f"{scheme.upper()}_PROXY" for scheme in ("http", "all") if scheme in proxies), None)


def _is_within(host: str, network: str) -> bool:
    """Codex understands 127.0.0.0/8, which urllib does not."""
    with suppress(ValueError):
        return ip_address(host) in ip_network(network, strict=False)
    return False


def _get(url: str, token: str | None, seconds: float) -> Any:
    headers = {"authorization": f"Bearer {token}"} if token else {}
    try:
        return httpx.get(url, headers=headers, trust_env=False, timeout=seconds).json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError):
        return None
