"""A first config file: what to ask, which answers will do, and the commented text that they become."""

import json
import re
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

import yaml
from msgspec import Struct

from godex_py.config import Config, is_loopback
from godex_py.providers.registry.descriptor import SPECS, load_descriptor
from godex_py.providers.registry.loader import first_set, key_variables, load_providers
from godex_py.util.validation import ConfigError, suggest_nearest

ANY_HOST = "openai-compatible"
_KEY_LIKE = re.compile(r"^(sk|t?tp)-|[A-Za-z0-9]{24}")

_HEAD = """\
# Settings of godex-py. `godex doctor` checks them, and `godex config print` shows those in effect.
# Keys stay in the environment: ${NAME} is replaced by that variable.

# Only the providers listed here are on. The first is the default.
providers:
"""
_TAIL = """
# Your own names for models. A list is a fallback chain.
# models:
#   aliases:
#     coder: [{model}]

# Any host but loopback needs api_keys.
# server:
#   host: 127.0.0.1
#   port: 5678

# The trace holds whole prompts and replies, unless this is false.
# trace:
#   capture_payload: true
"""


class Choice(Struct):
    """One provider, as the user wants it."""

    name: str
    endpoint: str | None = None
    base_url: str | None = None
    key_variable: str | None = None
    model: str | None = None

    @property
    def spec(self) -> str:
        return self.name if self.name in SPECS else ANY_HOST

    @property
    def is_program(self) -> bool:
        return load_descriptor(self.spec).is_program


def local_address(spec: str) -> str | None:
    """Where a server that users run themselves listens by default."""
    addresses = [endpoint.base_url for endpoint in load_descriptor(spec).endpoints.values()]
    return next((address for address in addresses if is_loopback(urlsplit(address).hostname or "")), None)


def usual_endpoint(choice: Choice, environ: Mapping[str, str]) -> str | None:
    """The endpoint that the key variable belongs to, else the vendor's first."""
    endpoints = load_descriptor(choice.spec).endpoints
    variable = choice.key_variable or first_set(key_variables(choice.spec), environ)
    its_own = [name for name, each in endpoints.items() if variable in each.key_variables]
    return next(iter(its_own or endpoints), None)


def usual_variable(choice: Choice, environ: Mapping[str, str]) -> str | None:
    endpoints = load_descriptor(choice.spec).endpoints
    candidates = key_variables(choice.spec)
    if chosen := endpoints.get(choice.endpoint or ""):
        # A key is good for one region, so a variable of another host is the last resort.
        host = urlsplit(chosen.base_url).hostname
        near = [each for each in endpoints.values() if urlsplit(each.base_url).hostname == host]
        candidates = chosen.key_variables or [name for each in near for name in each.key_variables] or candidates
    return first_set(candidates, environ) or next(iter(candidates), None)


# These checks never quote what they refuse: it may be a key, pasted in the wrong place.


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name) or _KEY_LIKE.search(name):
        raise ConfigError("provider", "expected a short name of letters, digits, dots and dashes")


def check_variable(name: str, environ: Mapping[str, str]) -> None:
    is_set = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name in environ
    if not is_set and (not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name) or _KEY_LIKE.search(name)):
        raise ConfigError("key variable", "give the name of a variable, such as MY_API_KEY, and not the key itself")


def check_model(model: str) -> None:
    _check_text(model, "model")
    if _KEY_LIKE.match(model):
        raise ConfigError("model", "this looks like a key; expected a model's id")


def check_base_url(base_url: str) -> None:
    _check_text(base_url, "base URL")
    if re.search(r"[?&][\w-]*(key|token)=", base_url, re.IGNORECASE):
        raise ConfigError("base URL", "the address is logged, so it cannot hold a key; use a key variable")
    load_providers(Config(providers={ANY_HOST: {"endpoint": {"base_url": base_url}}}), {})


def _check_text(text: str, what: str) -> None:
    if not text.strip() or len(text) > 500 or not text.isprintable() or "${" in text:
        raise ConfigError(what, "expected one short line, without ${...}")


def completed(choice: Choice, environ: Mapping[str, str]) -> Choice:
    """The choice, checked, with the vendor's defaults in its gaps."""
    check_name(choice.name)
    descriptor = load_descriptor(choice.spec)
    if choice.is_program and (choice.endpoint, choice.base_url, choice.key_variable) != (None, None, None):
        raise ConfigError("provider", f"{choice.name} is a program with its own login, and takes only --model")
    if choice.key_variable is not None:
        check_variable(choice.key_variable, environ)
    if choice.base_url is not None:
        check_base_url(choice.base_url)
        if choice.endpoint:
            raise ConfigError("endpoint", "give either --endpoint or --base-url")
    elif not (descriptor.endpoints or choice.is_program):
        vendor = (
            "" if choice.name == ANY_HOST else f", as it is no built-in vendor; {suggest_nearest(choice.name, SPECS)}"
        )
        raise ConfigError("provider", f"{choice.name} needs --base-url{vendor}")
    elif choice.endpoint is not None and choice.endpoint not in descriptor.endpoints:
        raise ConfigError("endpoint", f"{choice.name} has no such one; choose from {', '.join(descriptor.endpoints)}")
    if (model := choice.model or descriptor.default_model) is None:
        raise ConfigError("model", f"{choice.name} has no default; name one with --model")
    check_model(model)
    endpoint = None if choice.base_url else choice.endpoint or usual_endpoint(choice, environ)
    done = Choice(choice.name, endpoint, choice.base_url, choice.key_variable, model)
    done.key_variable = done.key_variable or usual_variable(done, environ)
    return done


def render(choices: Sequence[Choice]) -> str:
    entries = "".join(f"  {line}\n" for choice in choices for line in _entry(choice))
    return _HEAD + entries + _TAIL.format(model=_scalar(f"{choices[0].name}/{choices[0].model}"))


def _entry(choice: Choice) -> list[str]:
    descriptor = load_descriptor(choice.spec)
    lines = [] if choice.spec == choice.name else [f"spec: {choice.spec}"]
    if choice.base_url:
        added = "  # /chat/completions is added" if descriptor.api == "chat" else ""
        lines += ["endpoint:", f"  base_url: {_scalar(choice.base_url)}{added}"]
    elif len(descriptor.endpoints) > 1:
        lines += ["endpoint:", f"  name: {choice.endpoint}  # one of {', '.join(descriptor.endpoints)}"]
    if choice.key_variable:
        lines += ["credentials:", f'  api_key: "${{{choice.key_variable}}}"']
    model = _scalar(choice.model or "")
    lines.append(f"default_model: {model}")
    if choice.model not in descriptor.models:
        lines += ["models:", f"  {model}:", "    # context_window: 131072  # set it, so that Codex compacts in time"]
    return [f"{_scalar(choice.name)}:", *(f"  {line}" for line in lines)]


def _scalar(text: str) -> str:
    """Bare where YAML reads it back as the same text, else quoted."""
    is_bare = re.fullmatch(r"[A-Za-z][\w./-]*", text) and yaml.safe_load(text) == text
    return text if is_bare else json.dumps(text, ensure_ascii=False)
