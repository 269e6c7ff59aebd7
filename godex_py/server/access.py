"""Who may use the gateway. A web page can reach loopback too, so its origin and the host it names are checked."""

import hmac
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection

from godex_py.config import Server, is_loopback
from godex_py.protocol.errors import refusal


def key_name(connection: HTTPConnection) -> str | None:
    """As the guard has noted it."""
    return connection.scope.get("key_name")


def check_access(headers: Headers, server: Server, *, needs_key: bool) -> str | None:
    """Return the name of the client's key."""
    host = headers.get("host", "")
    if not server.api_keys and not _is_local(f"//{host}"):
        message = f"The host {host!r} is not this machine's loopback. Use 127.0.0.1, or set server.api_keys."
        raise refusal("request", "foreign_host", message, status=403)
    origin = headers.get("origin")
    if origin is not None and origin.partition("://")[2] != host and not _is_local(origin):
        raise refusal("request", "foreign_origin", f"Web pages from {origin!r} may not use this gateway.", status=403)
    if server.api_keys and needs_key:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = token.strip().encode() if scheme.lower() == "bearer" else b""
        names = [name for name, key in server.api_keys.items() if hmac.compare_digest(given, key.encode())]
        if not names:
            message = "This gateway needs one of its server.api_keys as a bearer token."
            raise refusal("request", "invalid_api_key", message, status=401)
        return names[0]
    return None


@lru_cache(maxsize=16)
def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False
