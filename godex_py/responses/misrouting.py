"""Refuses a model name that would send a prompt to a vendor whom the user plainly did not mean.

A name that nothing lists goes to the default provider, since vendors release models faster than descriptors follow.
These checks come just before that, and each error says what to write or configure.
"""

import difflib
import re
from collections.abc import Iterable, Mapping

from godex_py.protocol.errors import GatewayError, refusal
from godex_py.providers.registry.descriptor import PROGRAMS, SPECS, VENDORS, load_descriptor
from godex_py.providers.registry.loader import key_variables
from godex_py.providers.registry.target import Provider, Target

_LONGEST_NAME = 200  # characters that are compared and quoted
_TYPO_SIMILARITY = 0.75  # one wrong or swapped letter in four


def no_route(code: str, message: str) -> GatewayError:
    return refusal("routing", code, message, param="model")


def check_provider(name: str, providers: Mapping[str, Provider], default: Provider | None) -> None:
    """Refuse a name that selects a built-in provider which is not configured."""
    spec, slash, _ = name.partition("/")
    # Without the slash, a name such as qwen can be a model's.
    if spec in (SPECS if slash else VENDORS) and spec not in providers:
        message = _not_configured(spec)
        if slash and default:
            message += _how_to_insist(default)
        raise no_route("provider_not_configured", message)


def check_model(
    name: str, providers: Mapping[str, Provider], default: Provider, aliases: Mapping[str, list[Target]]
) -> None:
    """Refuse an unlisted name that is another vendor's, or a slip for a name that leads elsewhere."""
    own = load_descriptor(default.spec)
    if own.own_models is None:  # a host such as Ollama or OpenRouter serves anyone's models
        return
    name = name[:_LONGEST_NAME].strip()
    others = [provider for provider in providers.values() if provider is not default]
    hosts = [provider.name for provider in others if load_descriptor(provider.spec).own_models is None]
    has_tag = bool(hosts) and ":" in name and not name.startswith("ft:")  # as in Ollama's deepseek-r1:8b
    if own.owns(name) and not has_tag:
        return

    known = [*aliases, *(listed for provider in providers.values() for listed in provider.models)]
    error = _misspelled_provider(name, others, default) or _foreign_model(name, known, others, default)
    if error is None and has_tag:
        error = no_route("model_not_found", f"No provider lists {name}.")
    if error:
        at_hosts = "".join(f" If it is at {host}, write {host}/ before it." for host in hosts)
        raise no_route(error.code, error.message + at_hosts + _how_to_insist(default))


def _misspelled_provider(name: str, others: list[Provider], default: Provider) -> GatewayError | None:
    """For a provider's name alone, or one that stands before the model in another spelling."""
    prefix = re.split("[/:]", name)[0]
    configured = [provider.name for provider in others]
    meant = _nearest(prefix, [*configured, *SPECS])
    if meant is None or meant in (default.name, default.spec):
        return None
    if prefix.lower() != meant.lower() and "/" not in name:  # a model's name that only resembles a provider's
        return None
    if meant in configured:
        fix = f"For a model of {meant}, write {meant}/ and then its id."
        return no_route("model_not_found", f"No provider lists {name}. {fix}")
    return no_route("provider_not_configured", _not_configured(meant))


def _foreign_model(name: str, known: list[str], others: list[Provider], default: Provider) -> GatewayError | None:
    """For a model that is named like another vendor's, or nearly like a known name that leads elsewhere."""
    model_id = name.rpartition("/")[2]
    nearest = _nearest(model_id, known)
    unlisted = f"No provider lists {name}." + (f" Did you mean {nearest}?" if nearest else "")
    for provider in others:
        if load_descriptor(provider.spec).owns(model_id):
            fix = f"To send it to {provider.name}, write {provider.name}/{model_id}."
            return no_route("model_not_found", f"{unlisted} {fix}")
    if load_descriptor(default.spec).owns(model_id):
        return None
    for spec in sorted(SPECS, key=lambda spec: spec in PROGRAMS):  # a vendor's API comes before its program
        if load_descriptor(spec).owns(model_id):
            return no_route("provider_not_configured", f"{name} is a model of {spec}. {_not_configured(spec)}")
    if nearest and nearest not in default.models:
        return no_route("model_not_found", unlisted)
    return None


def _nearest(word: str, choices: Iterable[str]) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=_TYPO_SIMILARITY)
    return by_lower_case[close[0]] if close else None


def _not_configured(spec: str) -> str:
    fix = "List it under providers"
    if spec in VENDORS:
        fix = f"Set {key_variables(spec)[0]}, or list it under providers if the config has any"
    return f"The provider {spec} is not configured. {fix}, and restart."


def _how_to_insist(default: Provider) -> str:
    return f" If {default.name} has a model of this name, write {default.name}/ before it."
