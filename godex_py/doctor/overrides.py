"""Writes corrections of a model's descriptor as config that the user can paste. Both probes and lessons give some."""

from typing import Any

from godex_py.providers.registry.target import Target
from godex_py.responses.gateway import Gateway


def override_config(gateway: Gateway, overrides: list[tuple[Target, dict[str, Any]]]) -> dict[str, Any] | None:
    """Nest each target's model fields as they would stand in the config file. Return None if there are none."""
    overrides = [(target, fields) for target, fields in overrides if fields]
    if not overrides:
        return None
    providers: dict[str, Any] = {}
    if not gateway.config.providers:
        # List them all: a config that listed just one would switch off the others, which only their keys switch on.
        providers = {name: {} for name in gateway.providers}
    for target, fields in overrides:
        models = providers.setdefault(target.provider.name, {}).setdefault("models", {})
        # An entry under an id that the descriptor does not list would lose what is known of the model's family.
        models.setdefault(target.listed_id or target.model_id, {}).update(fields)
    return {"providers": providers}
