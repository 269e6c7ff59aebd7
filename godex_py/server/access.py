"""Decides who may use the gateway."""

import hmac
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from godex_py.config import Server, is_loopback
from godex_py.protocol.errors import refusal


def check_host_and_origin(headers: Mapping[str, str], server: Server) -> None:
    """Refuse a request from a foreign web page. A page in the user's browser can reach loopback too."""
    host = headers.get("host", "")
    if not server.api_keys and not _is_local(f"//{host}"):
        message = f"The host {host!r} is not this machine's loopback. Use 127.0.0.1, or set server.api_keys."
        raise refusal("request", "foreign_host", message, status=403)
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2] != host and not _is_local(origin):
        raise refusal("request", "foreign_origin", f"Web pages from {origin!r} may not use this gateway.", status=403)


def bearer_token(headers: Mapping[str, str]) -> str:
    """The token in the Authorization header, or "" if there is none."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def find_key_name(presented_key: str, api_keys: Mapping[str, str]) -> str | None:
    """The name under which this key is configured. All keys are compared, each in constant time."""
    names = [name for name, key in api_keys.items() if hmac.compare_digest(presented_key.encode(), key.encode())]
    return names[0] if names else None


@lru_cache(maxsize=16)
def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False
