"""Judges each provider's key by its looks. Only a probe can tell whether it is accepted."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from godex_py.config import is_loopback
from godex_py.doctor.checks.settings import stand_in
from godex_py.doctor.findings import Finding, ok, problem, warning
from godex_py.providers.http.transport import program_of
from godex_py.providers.programs.process import ProgramError, find_program
from godex_py.providers.registry.descriptor import SPECS, load_descriptor
from godex_py.providers.registry.loader import main_key_variables
from godex_py.providers.registry.target import Provider

_MISTAKES = {
    r"^[\"'].*[\"']$": "has quotation marks around it",
    r"^(\$\w+|%\w+%)$": "is the name of a variable; a config spells that ${NAME}",
    r"^<.*>$|your.?(api.?)?key|\.\.\.|\*\*\*|xxxxxx": "looks like a placeholder or a masked copy",
}


def check_keys(providers: Mapping[str, Provider], unset: list[str], environ: Mapping[str, str]) -> Iterator[Finding]:
    if not providers:
        yield problem("keys", "no provider is configured", f"Run `godex init`, or set one of {main_key_variables()}.")
    for provider in providers.values():
        if any(stand_in(name) in f"{provider.api_key} {provider.base_url}" for name in unset):
            continue  # reported with the config
        if program_of(provider):
            yield _program(provider)
        elif provider.api_key is None:
            yield _keyless(provider)
        else:
            fine = ok("keys", f"{provider.name}: {provider.base_url}, key from {provider.key_source}")
            yield from [*_doubts(provider, provider.api_key, environ)] or [fine]


def _program(provider: Provider) -> Finding:
    wanted = provider.unlisted.options.program or provider.unlisted.api
    with suppress(ProgramError):
        return ok("keys", f"{provider.name}: {find_program(wanted)}, under its own login")
    fix = f"Install it, or give its path as providers.{provider.name}.options.program."
    return problem("keys", f"{provider.name}: the program {wanted} is not found", fix)


def _keyless(provider: Provider) -> Finding:
    message = f"{provider.name}: {provider.base_url}, no key"
    if is_loopback(urlsplit(provider.base_url).hostname or ""):
        return ok("keys", message)
    return warning("keys", message, f"If the host wants one, set providers.{provider.name}.credentials.api_key.")


def _doubts(provider: Provider, key: str, environ: Mapping[str, str]) -> Iterator[Finding]:
    whose, url = f"{provider.name}: the key from {provider.key_source}", urlsplit(provider.base_url)
    for pattern, mistake in _MISTAKES.items():
        if re.search(pattern, key, re.IGNORECASE):
            yield warning("keys", f"{whose} {mistake}", "Set it to the key alone, as the vendor's console gave it.")
    if url.scheme == "http" and not is_loopback(url.hostname or ""):
        yield warning("keys", f"{whose} travels unencrypted to {url.hostname}", "Use an https:// base_url.")

    descriptor = load_descriptor(provider.spec)
    endpoints = descriptor.endpoints
    used = next((each for each in endpoints.values() if each.base_url == provider.base_url), None)
    if used is None:
        return  # a reseller's keys may look like anything
    if descriptor.plan_keys and key.startswith(descriptor.plan_keys) == used.metered:
        fitting = " or ".join(name for name, each in endpoints.items() if each.metered != used.metered)
        kind, place = ("plan", "metered") if used.metered else ("metered", "for plans")
        message = f"{whose} looks like a {kind} key, and {url.hostname} is {place}"
        yield warning("keys", message, f"Set providers.{provider.name}.endpoint.name to {fitting}.")
    else:
        yield from _from_elsewhere(provider, key, environ)


def _from_elsewhere(provider: Provider, key: str, environ: Mapping[str, str]) -> Iterator[Finding]:
    """A key that is held only in the variables of other hosts."""
    destination, endpoints = urlsplit(provider.base_url).hostname, load_descriptor(provider.spec).endpoints.values()
    homes = [
        (vendor, name, urlsplit(endpoint.base_url).hostname, variable)
        for vendor in SPECS
        for name, endpoint in load_descriptor(vendor).endpoints.items()
        for variable in endpoint.key_variables
        if environ.get(variable, "").strip() == key
    ]
    # Where the vendor has no variable for this host, its one variable serves every region.
    has_own = any(each.key_variables for each in endpoints if urlsplit(each.base_url).hostname == destination)
    is_at_home = any(host == destination or (vendor == provider.spec and not has_own) for vendor, _, host, _ in homes)
    if homes and not is_at_home:
        vendor, name, host, variable = homes[0]
        setting = f"providers.{provider.name}.endpoint.name"
        fix = f"If the key is from there, set {setting} to {name}." if vendor == provider.spec else "Use its own key."
        yield warning("keys", f"{provider.name}: {variable} is usually for {host}, and goes to {destination}", fix)
