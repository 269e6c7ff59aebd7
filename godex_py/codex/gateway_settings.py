"""Compares a running gateway with a config: would the two send a prompt to the same place?

The gateway on the config's port may have been started with another file, or before this one was edited.
"""

import hashlib
import re
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from godex_py.config import Config
from godex_py.providers.registry.loader import first_set, key_variables, load_providers, vendors_with_keys
from godex_py.responses.routing import Router
from godex_py.util.validation import ConfigError

_URL_QUERY = re.compile(rb'\?[^"]*')  # which may hold a key


class RoutingSettings(Struct):
    """What a gateway tells its clients about its settings. No key takes part in any of it, not even in a digest."""

    default_provider: str | None
    providers: dict[str, str]  # a digest of each one's entry in the config
    aliases: dict[str, list[str]]
    other_recipients: str  # a digest of what else gets the text of a prompt: the trace, and the search provider
    key_variables: dict[str, str]  # by provider, the name of the environment variable that its key came from


class Comparison(Struct):
    """How far a running gateway's routing agrees with a config's."""

    is_same: bool = False
    is_same_vendor: bool = False  # both have one provider, and at most their aliases differ
    borrowed_keys: list[str] = []  # variables that the config needs, and that only the running gateway has


def routing_settings(config: Config, router: Router) -> RoutingSettings:
    providers = router.providers
    return RoutingSettings(
        default_provider=router.default.name if router.default else None,
        providers={name: _digest([each.default_model, each.shareable_entry]) for name, each in providers.items()},
        aliases={alias: [target.name for target in chain] for alias, chain in router.aliases.items()},
        other_recipients=_digest(_other_recipients(config)),
        key_variables={
            name: provider.key_source
            for name, provider in providers.items()
            if provider.key_source and provider.key_source in key_variables(provider.spec)
        },
    )


def _other_recipients(config: Config) -> list[object]:
    return [config.trace.enabled, config.trace.capture_payload, config.web_search.provider]


def _digest(settings: list[object]) -> str:
    entry = msgspec.json.encode(settings, order="sorted")
    return hashlib.sha256(_URL_QUERY.sub(b"", entry)).hexdigest()[:16]


def compare(running: RoutingSettings | None, config: Config, environ: Mapping[str, str]) -> Comparison:
    """The config is read as if the running gateway's key variables were set here too. An older one tells nothing."""
    if running is None:
        return Comparison()
    unset = {name: variable for name, variable in running.key_variables.items() if not first_set([variable], environ)}
    try:
        providers = load_providers(config, {**environ, **dict.fromkeys(unset.values(), "placeholder")})
        ours = routing_settings(config, Router(config, providers))
    except ConfigError:
        return Comparison()
    if not (config.providers or config.default_provider):
        # Without a word in the config, the default is the first vendor whose key is really set here.
        ours.default_provider = next(iter(vendors_with_keys(environ)), ours.default_provider)
    comparable = msgspec.structs.replace(ours, key_variables=running.key_variables, aliases=running.aliases)
    shared = [name for name in unset if ours.providers.get(name) == running.providers[name]]
    is_needed = bool(config.providers) or not vendors_with_keys(environ)
    return Comparison(
        is_same=comparable == running and ours.aliases == running.aliases,
        is_same_vendor=comparable == running and len(ours.providers) == 1,
        borrowed_keys=[unset[name] for name in shared if is_needed and ours.key_variables.get(name) == unset[name]],
    )


def chooses_nothing(config: Config, environ: Mapping[str, str]) -> bool:
    """Whether neither the config nor a key variable says where prompts should go."""
    if _other_recipients(config) != _other_recipients(Config()):
        return False
    return not (config.providers or config.default_provider or config.models.aliases or vendors_with_keys(environ))
