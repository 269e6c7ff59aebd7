"""Checks the proxy settings. A finding names a proxy only by its variable, since its address may hold a password."""

import urllib.request
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from godex_py.codex.running_gateway import gateway_url, interfering_proxy_variable
from godex_py.config import Server
from godex_py.doctor.findings import Finding, ok, problem, warning
from godex_py.providers.http.transport import program_transport_factory, proxy_to
from godex_py.providers.registry.target import Provider
from godex_py.util.validation import ConfigError


def check_proxies(providers: Iterable[Provider], server: Server) -> Iterator[Finding]:
    """Report whether a proxy is used from the gateway to each provider, and from Codex to the gateway."""
    proxies = urllib.request.getproxies()
    if not any(scheme in proxies for scheme in ("http", "https", "all")):
        yield ok("proxy", "no proxy is set")
        return
    for provider in providers:
        if not program_transport_factory(provider):  # a local program makes its own connections
            yield from _check_provider(provider)
    yield _check_codex_connection(gateway_url(server))


def _check_provider(provider: Provider) -> Iterator[Finding]:
    """Yield one finding for each host at which the provider or one of its models is called."""
    urls = [urlsplit(base_url) for base_url in provider.base_urls]
    main_origin, *other_origins = dict.fromkeys(f"{url.scheme}://{url.netloc}" for url in urls)
    yield _check_connection(provider.name, main_origin)
    for origin in other_origins:
        yield _check_connection(f"{provider.name} at {origin}", origin)


def _check_connection(label: str, origin: str) -> Finding:
    try:
        route = "through the proxy" if proxy_to(origin) else "directly"
    except ConfigError as error:
        cause, _, fix = str(error).partition("; ")  # the error reads "cause; fix"
        return problem("proxy", f"{label}: {cause}", f"{fix[:1].upper()}{fix[1:]}.")
    return ok("proxy", f"{label} is reached {route}")


def _check_codex_connection(url: str) -> Finding:
    if variable := interfering_proxy_variable(url):
        message = f"Codex would send its calls to the gateway through {variable}, and get an empty 502"
        fix = f"Add {urlsplit(url).hostname} to NO_PROXY, or start Codex with `godex codex`, which does that for you."
        return warning("proxy", message, fix)
    return ok("proxy", "Codex reaches the gateway directly")
