"""Finds a gateway that is already running, and checks whether Codex can reach it."""

import os
import urllib.request
from collections.abc import Mapping
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

import httpx
import msgspec
from msgspec import Struct

from godex_py.codex.catalog_lookup import Entry
from godex_py.codex.gateway_settings import Comparison, RoutingSettings, compare, is_unconfigured
from godex_py.config import Config, Server, local_url

_HEALTH_TIMEOUT_SECONDS = 3
_MODELS_TIMEOUT_SECONDS = 60  # a gateway listens before it is ready to answer


class RunningGateway(Struct):
    """The gateway that answers on a config's port."""

    url: str
    entries: list[Entry]  # its model catalog
    comparison: Comparison  # of its settings with the config
    problem: str | None = None  # why it gives us no models

    def describe_mismatch(self) -> str:
        """A phrase for a message, which says why this gateway cannot be used for the config."""
        return f"the gateway at {self.url} {self.problem or 'has other settings'}"


class ModelList(Struct):
    """A gateway's reply to `GET /v1/models`."""

    models: list[Entry] = []
    settings: RoutingSettings | None = None
    error: Any = None


def gateway_url(server: Server) -> str:
    """The base URL at which this machine reaches a gateway with these settings."""
    return local_url(server.host, server.port)


def client_bearer_token(server: Server) -> str | None:
    """The bearer token that our own commands present to the gateway: the first of its API keys."""
    return next(iter(server.api_keys.values()), None)


def gateway_version(url: str) -> str | None:
    """The version of the gateway at this base URL. None if nothing answers there, or another program does."""
    match _get_json(f"{url.removesuffix('/v1')}/health", None, _HEALTH_TIMEOUT_SECONDS):
        case {"status": "ok", "version": str(version), "trace": {"lost_rows": _}}:
            return version
    return None


def find_running_gateway(config: Config, environ: Mapping[str, str] = os.environ) -> RunningGateway | None:
    """The gateway on the config's port, compared with the config, or None if there is none."""
    url, token = gateway_url(config.server), client_bearer_token(config.server)
    if gateway_version(url) is None:
        return None
    reply = fetch_model_list(url, token)
    if reply.error:
        problem = "refuses the first key in server.api_keys" if token else "needs a key, and server.api_keys has none"
        return RunningGateway(url, [], Comparison(), problem)
    if not reply.models:
        return RunningGateway(url, [], Comparison(), "offers no models")
    if is_unconfigured(config, environ):
        return RunningGateway(url, reply.models, Comparison(is_same=True))
    return RunningGateway(url, reply.models, compare(reply.settings, config, environ))


def fetch_model_list(url: str, token: str | None) -> ModelList:
    """Ask a gateway for its models, as Codex does. The list is empty if no valid reply comes."""
    document = _get_json(f"{url}/models?client_version=0", token, _MODELS_TIMEOUT_SECONDS)
    try:
        return msgspec.convert(document, ModelList)
    except msgspec.ValidationError:
        return ModelList()


def interfering_proxy_variable(url: str) -> str | None:
    """The name of the variable that makes Codex send calls for this URL to a proxy, as it does even for loopback."""
    host = urlsplit(url).hostname or ""
    proxies = urllib.request.getproxies()
    exceptions = [entry.strip() for entry in proxies.get("no", "").split(",")]
    if urllib.request.proxy_bypass(host) or "*" in exceptions:
        return None
    # Codex also understands an exception such as 127.0.0.0/8, which urllib does not.
    if any(_is_in_network(host, exception) for exception in exceptions):
        return None
    for scheme in ("http", "all"):
        if scheme in proxies:
            return f"{scheme.upper()}_PROXY"
    return None


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:
        return False


def _get_json(url: str, token: str | None, timeout_seconds: float) -> Any:
    """The JSON body of the reply, whatever its status, or None if there is none."""
    headers = {"authorization": f"Bearer {token}"} if token else {}
    try:
        return httpx.get(url, headers=headers, trust_env=False, timeout=timeout_seconds).json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError):
        return None
