"""Refuses a model name that would send a prompt to a vendor whom the user plainly did not mean.

A name that nothing lists goes to the default provider, since vendors release models faster than descriptors follow.
These checks come just before that, and each error says what to write or configure.
"""

import difflib
from collections.abc import Iterable, Mapping

from godex_py.protocol.faults import Fault, refusal
from godex_py.providers.descriptor import PROGRAMS, SPECS, VENDORS, load_descriptor
from godex_py.providers.registry import key_variables
from godex_py.providers.target import Provider, Target

_LONGEST_NAME = 200  # characters that are compared and quoted
_TYPO_SIMILARITY = 0.75  # one wrong or swapped letter in four


def no_route(code: str, message: str) -> Fault:
    return refusal("routing", code, message, param="model")


def check_provider(name: str, providers: Mapping[str, Provider], default: Provider | None) -> None:
    """Refuse a name that selects a built-in provider which is not configured."""
    spec, slash, _ = name.partition("/")
    # Without the slash, a name such as qwen can be a model's.
    if spec in (SPECS if slash else VENDORS) and spec not in providers:
        message = f"The provider {spec} is not configured. {_how_to_configure(spec)}"
        if slash and default:
            message += _how_to_insist(default)
        raise no_route("provider_not_configured", message)


def check_model(
    name: str, providers: Mapping[str, Provider], default: Provider, aliases: Mapping[str, list[Target]]
) -> None:
    """Refuse an unlisted name that is another vendor's, or a slip for a name that leads elsewhere."""
    own = load_descriptor(default.spec)
    name = name[:_LONGEST_NAME].strip()
    if own.own_models is None or own.owns(name):  # a host such as Ollama or OpenRouter serves anyone's models
        return
    prefix, slash, _ = name.partition("/")
    model_id = name.rpartition("/")[2]
    others = [provider for provider in providers.values() if provider is not default]

    meant = _nearest(prefix, [provider.name for provider in others])
    if meant and (slash or meant == name.lower()):
        problem = f"No provider lists {name}. For a model of {meant}, write {meant}/ and then its id."
        raise no_route("model_not_found", problem + _how_to_insist(default))

    known = [*aliases, *(listed for provider in providers.values() for listed in provider.models)]
    nearest = _nearest(model_id, known)
    if owner := next((provider for provider in others if load_descriptor(provider.spec).owns(model_id)), None):
        question = f" Did you mean {nearest}?" if nearest else ""
        problem = f"No provider lists {name}.{question} To send it to {owner.name}, write {owner.name}/{model_id}."
        raise no_route("model_not_found", problem + _how_to_insist(default))

    if not own.owns(model_id) and (spec := _vendor_of(model_id)):
        problem = f"{name} is a model of {spec}, which is not configured. {_how_to_configure(spec)}"
        raise no_route("provider_not_configured", problem + _how_to_insist(default))

    if nearest and nearest not in default.models:
        raise no_route("model_not_found", f"No provider lists {name}. Did you mean {nearest}?{_how_to_insist(default)}")


def _vendor_of(model_id: str) -> str | None:
    """The built-in provider whose model or name this is. A vendor's API comes before its program."""
    descriptors = {spec: load_descriptor(spec) for spec in sorted(SPECS, key=lambda spec: spec in PROGRAMS)}
    for spec, descriptor in descriptors.items():
        if descriptor.owns(model_id) or model_id.lower() == spec:
            return spec
    return None


def _nearest(word: str, choices: Iterable[str]) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=_TYPO_SIMILARITY)
    return by_lower_case[close[0]] if close else None


def _how_to_configure(spec: str) -> str:
    if spec in VENDORS:
        return f"Set {key_variables(spec)[0]}, or list it under providers if the config has any, and restart."
    return "List it under providers, and restart."


def _how_to_insist(default: Provider) -> str:
    return f" If {default.name} has a model of this name, write {default.name}/ before it."
