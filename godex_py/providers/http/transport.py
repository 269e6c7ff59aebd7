"""Connections to providers. Requests go straight to an httpx transport: no redirects, cookies or default headers."""

import urllib.request
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cache
from urllib.parse import urlsplit

import anyio
import httpx
from msgspec import Struct

from godex_py import __version__
from godex_py.config import is_loopback
from godex_py.providers.codecs.base import codec_of
from godex_py.providers.registry.target import Provider, Target
from godex_py.util.validation import ConfigError

_COMMON_HEADERS = {
    "content-type": "application/json",
    "accept": "text/event-stream, application/json",
    "user-agent": f"godex-py/{__version__}",
}


class HeaderWait(Struct, frozen=True, kw_only=True):
    """How long a request waits for the headers of its reply, in seconds from the end of its upload.

    It travels in the request's `header_wait` extension. Each callback says why the request is being sent again.
    """

    resend_after: float
    give_up_after: float
    headers_may_be_late: bool = False  # if so, silence casts doubt only on a connection that was kept from earlier
    on_closed_connection: Callable[[], None] = lambda: None
    on_silent_connection: Callable[[], None] = lambda: None


def proxies_of(provider: Provider) -> dict[str, str | None]:
    """The proxy for each base URL at which the provider or one of its models is called."""
    return {base_url: proxy_to(base_url) for base_url in provider.base_urls}


def proxy_to(address: str) -> str | None:
    """The proxy from the environment or the system's settings. An explicit transport would ignore both."""
    url = urlsplit(address)
    if is_loopback(url.hostname or "") or urllib.request.proxy_bypass(url.netloc):
        return None
    proxies = urllib.request.getproxies()
    scheme = next((scheme for scheme in (url.scheme, "all") if proxies.get(scheme)), None)
    if scheme is None:
        return None
    proxy = proxies[scheme] if "://" in proxies[scheme] else f"http://{proxies[scheme]}"
    try:
        usable = (parsed := httpx.URL(proxy)).scheme in ("http", "https") and bool(parsed.host)
    except httpx.InvalidURL:
        usable = False
    if not usable:
        fix = f"set {url.scheme.upper()}_PROXY to an http:// proxy, or add {url.hostname} to NO_PROXY"
        raise ConfigError(f"{scheme.upper()}_PROXY", f"only HTTP proxies can be used; {fix}")
    return proxy


def open_transports(hosts: Mapping[str, Provider]) -> dict[str, httpx.AsyncBaseTransport]:
    """Each program has a transport of its own, and all other providers share one pool."""
    from godex_py.providers.http.pool import Pool

    pool = cache(Pool)  # made only if a provider needs it
    return {
        host: program(provider) if (program := program_of(provider)) else pool() for host, provider in hosts.items()
    }


def program_of(provider: Provider) -> Callable[[Provider], httpx.AsyncBaseTransport] | None:
    return codec_of(provider.unlisted.api).program


def headers_for(target: Target) -> dict[str, str]:
    """The model's own replace even the key's, unless the codec has already listed them among its values."""
    headers = _COMMON_HEADERS | codec_of(target.model.api).headers(target)
    for name, value in target.model.headers.items():
        if name not in headers or f",{value}," not in f",{headers[name]},":
            headers[name] = value
    return headers


def reads_of(response: httpx.Response) -> AsyncIterator[bytes]:
    """Straight from the transport, unless it must be decompressed: each layer between would cost on every token."""
    is_plain = not (response.is_stream_consumed or "content-encoding" in response.headers)
    if is_plain and isinstance(response.stream, httpx.AsyncByteStream):
        return aiter(response.stream)
    return response.aiter_bytes()


async def read_bounded(response: httpx.Response, limit: float) -> bytes:
    """As much of the body as arrives, up to about `limit`."""
    body = bytearray()
    try:
        async for read in response.aiter_bytes():
            body += read
            if len(body) > limit:
                break
    except httpx.RequestError:
        pass  # the status, or the part that came, says more than this would
    finally:
        with anyio.CancelScope(shield=True):
            await response.aclose()
    return bytes(body)
