"""Joins the user's settings with the descriptors into providers that can be called."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, urlsplit

from msgspec import Struct, field

from godex_py.config import Config, clean_key
from godex_py.providers.codecs.base import codec_of
from godex_py.providers.registry.descriptor import (
    MODEL_TRAITS,
    PROGRAMS,
    SPECS,
    VENDORS,
    Api,
    Descriptor,
    Endpoint,
    Model,
    api_defaults,
    load_descriptor,
)
from godex_py.providers.registry.target import Provider
from godex_py.util.validation import ConfigError, reject_unknown_keys, suggest_nearest, validate


class _Credentials(Struct):
    api_key: str | None = None


class _Address(Struct):
    name: str | None = None
    base_url: str | None = None


class _Entry(Struct):
    spec: str | None = None
    credentials: _Credentials = field(default_factory=_Credentials)
    endpoint: _Address = field(default_factory=_Address)
    default_model: str | None = None
    models: dict[str, dict[str, Any]] = {}


def key_variables(spec: str) -> list[str]:
    return [name for endpoint in load_descriptor(spec).endpoints.values() for name in endpoint.key_variables]


def main_key_variables() -> str:
    """For a message: one variable of each vendor that needs no config."""
    return ", ".join(key_variables(vendor)[0] for vendor in VENDORS)


def first_set(variables: Iterable[str], environ: Mapping[str, str]) -> str | None:
    return next((name for name in variables if environ.get(name, "").strip()), None)


def vendors_with_keys(environ: Mapping[str, str]) -> list[str]:
    return [vendor for vendor in VENDORS if first_set(key_variables(vendor), environ)]


def load_providers(config: Config, environ: Mapping[str, str]) -> dict[str, Provider]:
    """Those in the config; if it names none, the vendors whose key variable is set."""
    entries = config.providers or {vendor: {} for vendor in vendors_with_keys(environ)}
    return {name: _provider(name, given, environ) for name, given in entries.items()}


def _provider(name: str, given: dict[str, Any], environ: Mapping[str, str]) -> Provider:
    where = f"providers.{name}"
    if "/" in name:
        raise ConfigError(where, "a provider's name cannot hold a slash")
    reject_unknown_keys(given, (*_Entry.__struct_fields__, *Model.__struct_fields__), where)
    entry = validate({key: value for key, value in given.items() if key in _Entry.__struct_fields__}, _Entry, where)
    overrides = {key: value for key, value in given.items() if key not in _Entry.__struct_fields__}
    spec = entry.spec or name
    if spec not in SPECS:
        raise ConfigError(f"{where}.spec", f"there is no descriptor {spec}; {suggest_nearest(spec, SPECS)}")
    descriptor = load_descriptor(spec)

    if descriptor.is_program:
        endpoint, variable = _program_endpoint(name, given, entry), None
        shareable = _less(given, "options")
    else:
        endpoint, variable = _endpoint(entry, descriptor, environ, where)
        shareable = _shareable(given, entry, descriptor, endpoint)
    api_key, key_source = _key(entry, variable, environ, where)
    if api_key is None and key_variables(spec) and not entry.endpoint.base_url:
        raise ConfigError(f"{where}.credentials.api_key", f"no key: give it here, or set {key_variables(spec)[0]}")

    def model(built_in: dict[str, Any], own: dict[str, Any], key: str) -> Model:
        return _model(descriptor, endpoint, descriptor.shared | built_in | endpoint.fields, _over(overrides, own), key)

    return Provider(
        name=name,
        spec=spec,
        base_url=endpoint.base_url,
        api_key=api_key,
        key_source=key_source,
        default_model=entry.default_model or descriptor.default_model or next(iter(entry.models), None),
        families=descriptor.families,
        unlisted=model({}, {}, where),
        aliases=descriptor.aliases,
        shareable_entry=shareable,
        models={
            model_id: model(
                descriptor.models.get(model_id, {}), entry.models.get(model_id, {}), f"{where}.models.{model_id}"
            )
            for model_id in descriptor.models | entry.models
        },
    )


def _key(entry: _Entry, variable: str | None, environ: Mapping[str, str], where: str) -> tuple[str | None, str | None]:
    """The key, and where it is from."""
    if entry.credentials.api_key is not None:
        setting = f"{where}.credentials.api_key"
        return clean_key(entry.credentials.api_key, setting), setting
    if variable:
        return clean_key(environ[variable], variable), variable
    return None, None


def _model(
    descriptor: Descriptor, endpoint: Endpoint, described: dict[str, Any], own: dict[str, Any], key: str
) -> Model:
    usual_api = described.get("api", "chat")
    api: Api = validate(own.get("api") or usual_api, Api, f"{key}.api")  # type: ignore[arg-type]
    defaults = api_defaults().get(api, {})
    if api != usual_api:
        if program := next((each for each in (api, usual_api) if each in PROGRAMS), None):
            raise ConfigError(f"{key}.api", f"{program} is a program, and needs a provider of its own: spec: {program}")
        # The model is the same, but how the host spells things on its usual API says nothing of this one.
        spellings, levels = defaults.get("efforts", {}), described.get("efforts")
        described = {name: value for name, value in described.items() if name in MODEL_TRAITS}
        described["efforts"] = {level: spellings[level] for level in levels or spellings if level in spellings}
        described |= descriptor.apis.get(api, {}) | {"api": api, "base_url": endpoint.api_urls.get(api)}
    unpriced = {} if endpoint.metered else {"price": None}
    model = validate(_over(_over(defaults, described | unpriced), own), Model, key)
    model.options = validate(model.options, codec_of(api).options, f"{key}.options")
    model.base_url = model.base_url and checked_url(model.base_url, f"{key}.base_url")
    model.headers = {name.lower(): value.strip() for name, value in model.headers.items()}
    for name, value in model.headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
            raise ConfigError(
                f"{key}.headers", "a header has a line break or another character that HTTP does not allow"
            )
    return model


def _over(base: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """A later source replaces a field whole, except that headers and options add up."""
    both = [name for name in ("headers", "options") if all(isinstance(each.get(name), dict) for each in (base, later))]
    return base | later | {name: base[name] | later[name] for name in both}


def _shareable(given: dict[str, Any], entry: _Entry, descriptor: Descriptor, endpoint: Endpoint) -> dict[str, Any]:
    endpoint_name = next((name for name, each in descriptor.endpoints.items() if each is endpoint), None)
    return _less(given, "headers") | {
        "credentials": {"api_key": "none"},
        "endpoint": {"name": endpoint_name} if endpoint_name else {"base_url": endpoint.base_url.partition("?")[0]},
        "models": {model_id: _less(own, "headers") for model_id, own in entry.models.items()},
    }


def _less(fields: dict[str, Any], unwanted: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != unwanted}


def _program_endpoint(name: str, given: dict[str, Any], entry: _Entry) -> Endpoint:
    """Transports go by address, so each provider that is a program gets one of its own."""
    where = f"providers.{name}"
    places = {where: given} | {f"{where}.models.{model_id}": own for model_id, own in entry.models.items()}
    for place, fields in places.items():
        for key in ("credentials", "endpoint", "base_url", "headers", "search"):
            if key in fields:
                problem = f"a program uses its own login and address; give it variables in {where}.options.env"
                raise ConfigError(f"{place}.{key}", problem)
        if place != where and "options" in fields:
            raise ConfigError(f"{place}.options", f"all models share one program; move this to {where}.options")
    return Endpoint(f"program://localhost/{quote(name)}")


def _endpoint(
    entry: _Entry, descriptor: Descriptor, environ: Mapping[str, str], where: str
) -> tuple[Endpoint, str | None]:
    """The endpoint, and the key variable that is set for it. A regional variable selects its own endpoint."""
    known, given, given_key = descriptor.endpoints, entry.endpoint, entry.credentials.api_key
    if given.name is not None and given.name not in known:
        raise ConfigError(
            f"{where}.endpoint.name", f"there is no endpoint {given.name}; {suggest_nearest(given.name, known)}"
        )
    chosen = known[given.name] if given.name else None
    if given.base_url is not None:
        base_url = checked_url(given.base_url, f"{where}.endpoint.base_url")
        chosen = next((each for each in known.values() if each.base_url == base_url), Endpoint(base_url))
    elif not known:
        raise ConfigError(f"{where}.endpoint.base_url", "is required, for example http://127.0.0.1:8000/v1")
    candidates = [*([chosen] if chosen else []), *known.values()]
    for endpoint in candidates:
        for variable in endpoint.key_variables:
            value = environ.get(variable, "").strip()
            if value and (not given_key or given_key.strip() == value):
                return chosen or endpoint, variable
    return candidates[0], None


def checked_url(given: str, where: str) -> str:
    try:
        url = urlsplit(given.strip())
        valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(where, "expected an address that starts with http:// or https://")
    if url.username is not None:
        raise ConfigError(where, "the address is logged, so it cannot hold a password; use credentials.api_key")
    return url._replace(path=url.path.rstrip("/"), fragment="").geturl()
