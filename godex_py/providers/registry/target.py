"""A configured provider, and one of its models as the target of a request."""

import re
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from godex_py.providers.registry.descriptor import Model
from godex_py.util.secrets import secret_values

_SNAPSHOT = re.compile(r"-(\d{8}|\d{4}-\d\d-\d\d|latest)$")  # the same model under a longer name


class Provider(Struct, kw_only=True):
    """A configured provider: its descriptor with the user's address, key and overrides applied."""

    name: str
    spec: str
    base_url: str
    api_key: str | None
    key_source: str | None  # the variable or config key, for messages
    default_model: str | None
    models: dict[str, Model]
    unlisted: Model  # what is assumed of any other model id
    families: dict[str, str] = {}
    aliases: dict[str, str] = {}  # from a short name to a model id
    shareable_entry: dict[str, Any] = {}  # its config, less whatever may hold a secret

    @property
    def base_urls(self) -> list[str]:
        """Its own, and then those of the models that have another."""
        of_models = [model.base_url for model in (self.unlisted, *self.models.values()) if model.base_url]
        return list(dict.fromkeys([self.base_url, *of_models]))

    @property
    def keys(self) -> list[str]:
        models = [self.unlisted, *self.models.values()]
        queries = {urlsplit(model.base_url or self.base_url).query for model in models}
        named = [(name, value) for query in queries for name, _, value in (p.partition("=") for p in query.split("&"))]
        named += getattr(self.unlisted.options, "env", {}).items()  # a program's
        return [self.api_key or "", *secret_values([*named, *(h for model in models for h in model.headers.items())])]

    def __repr__(self) -> str:
        return f"Provider({self.name})"


class Target(Struct, frozen=True):
    """One model at one provider, to which a request can be sent."""

    provider: Provider
    model_id: str

    @property
    def model(self) -> Model:
        models = self.provider.models
        if model := models.get(self.model_id) or models.get(_SNAPSHOT.sub("", self.model_id)):
            return model
        kin = (
            models[listed] for pattern, listed in self.provider.families.items() if re.search(pattern, self.model_id)
        )
        return next(kin, self.provider.unlisted)

    @property
    def base_url(self) -> str:
        return self.model.base_url or self.provider.base_url

    @property
    def origin(self) -> str:
        """Names the issuer of a signature. Envelopes hold it, so its form must never change."""
        return f"{self.model.api}/{self.name}"

    @property
    def name(self) -> str:
        return f"{self.provider.name}/{self.model_id}"
