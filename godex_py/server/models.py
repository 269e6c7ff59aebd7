"""`GET /v1/models`: one document that is both OpenAI's list and Codex's catalog."""

from typing import Any

from starlette.requests import Request

from godex_py.codex.catalog import catalog
from godex_py.codex.gateway_settings import routing_settings
from godex_py.responses.gateway import Gateway
from godex_py.server.inventory import Inventory


def model_list(gateway: Gateway, inventory: Inventory, request: Request) -> dict[str, Any]:
    # Codex names its version, and reads only the catalog, which no provider's list changes.
    if "client_version" not in request.query_params:
        inventory.refresh()
    listed = [
        {"id": name, "object": "model", "created": 0, "owned_by": target.provider.name}
        for name, target in inventory.listing().items()
    ]
    document = {"object": "list", "data": listed, "providers": inventory.statuses(), "models": catalog(gateway.router)}
    # By these `godex codex` knows whether it can use this gateway.
    return document | {"settings": routing_settings(gateway.config, gateway.router)}
