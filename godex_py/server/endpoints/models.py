"""`GET /v1/models`: one document that is both OpenAI's list and Codex's catalog."""

from typing import Any

from starlette.requests import Request

from godex_py.codex.catalog import catalog
from godex_py.codex.gateway_settings import routing_settings
from godex_py.responses.gateway import Gateway
from godex_py.server.model_list_cache import ModelListCache


def model_list(gateway: Gateway, model_lists: ModelListCache, request: Request) -> dict[str, Any]:
    # Codex names its version, and reads only the catalog, which no provider's list changes.
    if "client_version" not in request.query_params:
        model_lists.refresh()
    listed = [
        {"id": name, "object": "model", "created": 0, "owned_by": target.provider.name}
        for name, target in model_lists.listing().items()
    ]
    document = {
        "object": "list",
        "data": listed,
        "providers": model_lists.statuses(),
        "models": catalog(gateway.router),
    }
    # By these `godex codex` knows whether it can use this gateway.
    return document | {"settings": routing_settings(gateway.config, gateway.router)}
