"""Checks the proxy settings. A proxy is named by its variable only, since its address may hold a password."""

import urllib.request
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from godex_py.codex.running import gateway_url, proxy_in_the_way
from godex_py.config import Server
from godex_py.doctor.findings import Finding, ok, problem, warning
from godex_py.providers.http.transport import program_of, proxy_to
from godex_py.providers.registry.target import Provider
from godex_py.util.validation import ConfigError


def check_proxies(providers: Iterable[Provider], server: Server) -> Iterator[Finding]:
    if not urllib.request.getproxies().keys() & {"http", "https", "all"}:
        yield ok("proxy", "none is set")
        return
    for provider in providers:
        if not program_of(provider):  # a program finds its own way
            yield from _ways_to(provider)
    yield _way_from_codex(gateway_url(server))


def _ways_to(provider: Provider) -> Iterator[Finding]:
    """One finding for each host at which the provider or one of its models is called."""
    own, *others = dict.fromkeys(f"{url.scheme}://{url.netloc}" for url in map(urlsplit, provider.base_urls))
    yield _way_to(provider.name, own)
    for address in others:
        yield _way_to(f"{provider.name} at {address}", address)


def _way_to(name: str, address: str) -> Finding:
    try:
        way = "through the proxy" if proxy_to(address) else "directly"
    except ConfigError as error:
        cause, _, fix = str(error).partition("; ")
        return problem("proxy", f"{name}: {cause}", f"{fix[:1].upper()}{fix[1:]}.")
    return ok("proxy", f"{name} is reached {way}")


def _way_from_codex(url: str) -> Finding:
    if variable := proxy_in_the_way(url):
        message = f"Codex would send its calls to the gateway through {variable}, and get an empty 502"
        fix = f"Add {urlsplit(url).hostname} to NO_PROXY, or start Codex with `godex codex`, which does."
        return warning("proxy", message, fix)
    return ok("proxy", "Codex reaches the gateway directly")
