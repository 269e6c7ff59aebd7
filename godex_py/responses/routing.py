"""From the model name in a request to the targets that may serve it."""

from collections.abc import Mapping

from godex_py.config import Config
from godex_py.protocol.decisions import Decisions
from godex_py.providers.registry.descriptor import load_descriptor
from godex_py.providers.registry.loader import main_key_variables
from godex_py.providers.registry.target import Provider, Target
from godex_py.responses.misrouting import check_model, check_provider, no_route
from godex_py.util.validation import ConfigError, suggest_nearest

CLIENT_DEFAULTS = ("gpt-", "codex-")  # what Codex asks for until its user chooses a model
_OPEN_WEIGHTS = "gpt-oss"  # begins like those, but users choose it, and mostly run it on their own machines


class Router:
    """Applies the routing rules of docs/configuration.md, in their order."""

    def __init__(self, config: Config, providers: Mapping[str, Provider]) -> None:
        self.providers = providers
        name = config.default_provider or next(iter(providers), None)
        if name is not None and name not in providers:
            raise ConfigError("default_provider", f"{name} is not configured; {suggest_nearest(name, providers)}")
        self.default = providers[name] if name else None
        self._by_rank = [self.default, *providers.values()] if self.default else []
        self._openai = next(filter(self._is_openai, self._by_rank), None)
        self.aliases = {alias: self._chain(alias, names) for alias, names in config.models.aliases.items()}
        for provider in self._by_rank:
            for alias, model_id in provider.aliases.items():
                self.aliases.setdefault(alias, [Target(provider, model_id)])

    def route(self, name: str | None, decisions: Decisions) -> list[Target]:
        """The first target is the choice, and the others are its fallbacks."""
        if name in self.aliases:
            return self.aliases[name]
        if name and (target := self._named(name)):
            return [target]
        if chain := self.aliases.get("*"):
            decisions.degraded("model", f"{name or 'no model'} is served by {chain[0].name}, through the * alias")
            return chain
        check_provider(name or "", self.providers, self.default)
        if self.default is None:
            fix = f"Set one of {main_key_variables()} and restart."
            raise no_route("provider_not_configured", f"No provider is configured. {fix}")
        if name and not is_codex_name(name):
            check_model(name, self.providers, self.default, self.aliases)
            return [Target(self.default, name)]
        if name and self._openai:
            return [Target(self._openai, name)]
        if self.default.default_model is None:
            fix = f"Name a model, or set providers.{self.default.name}.default_model."
            raise no_route("model_not_found", f"The provider {self.default.name} has no default model. {fix}")
        target = Target(self.default, self.default.default_model)
        decisions.degraded("model", f"{name or 'no model'} is served by the default model, {target.name}")
        return [target]

    def stands_for(self, name: str, target: Target) -> bool:
        """Whether the target is what this name means, and no substitute or fallback for it."""
        if name in self.aliases:
            return target is self.aliases[name][0]
        if named := self._named(name):
            return named.name == target.name
        return name == target.model_id

    def listing(self) -> dict[str, Target]:
        """Every name worth offering, with what it selects."""
        targets = [Target(provider, model_id) for provider in self.providers.values() for model_id in provider.models]
        aliases = {alias: chain[0] for alias, chain in self.aliases.items() if alias != "*"}
        return aliases | {target.name: target for target in targets if target.name not in aliases}

    def _is_openai(self, provider: Provider) -> bool:
        """Other hosts of its API use its descriptor too, and count only if they are the default anyway."""
        if provider.name == "openai":
            return True
        own_addresses = [endpoint.base_url for endpoint in load_descriptor(provider.spec).endpoints.values()]
        return provider.spec == "openai" and (provider is self.default or provider.base_url in own_addresses)

    def _named(self, name: str) -> Target | None:
        prefix, _, model_id = name.partition("/")
        if model_id and prefix in self.providers:
            return _target(self.providers[prefix], model_id)
        targets = (_target(each, name) for each in self._by_rank if _lists(each, name))
        # Codex asks for its built-in names unbidden, and a program that only chats would cost it every tool.
        is_unbidden = is_codex_name(name)
        return next((t for t in targets if t.model.takes_tools or t.provider is self.default or not is_unbidden), None)

    def _chain(self, alias: str, names: str | list[str]) -> list[Target]:
        where, chain = f"models.aliases.{alias}", []
        for name in [names] if isinstance(names, str) else names:
            if (target := self._named(name)) is None:
                known = [f"{p.name}/{model_id}" for p in self.providers.values() for model_id in p.models or [name]]
                raise ConfigError(
                    where, f"{name} is no provider/model that is configured; {suggest_nearest(name, known)}"
                )
            chain.append(target)
        if not chain:
            raise ConfigError(where, "the list is empty")
        return chain


def _target(provider: Provider, name: str) -> Target:
    return Target(provider, name if name in provider.models else provider.aliases.get(name, name))


def _lists(provider: Provider, name: str) -> bool:
    return name in provider.models or name in provider.aliases or name == provider.default_model


def is_codex_name(name: str) -> bool:
    """Whether Codex may ask for this model by itself, without its user having chosen it."""
    return name.startswith(CLIENT_DEFAULTS) and not name.startswith(_OPEN_WEIGHTS)
