"""The routes that read and delete stored responses."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct
from starlette.requests import Request

from godex_py.protocol.errors import GatewayError, refusal
from godex_py.protocol.json_text import json_error
from godex_py.server.access import key_name
from godex_py.session.snapshots import input_page
from godex_py.session.store import Snapshot, Store


class _Paging(Struct):
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    order: Literal["asc", "desc"] = "desc"
    after: str | None = None


async def retrieve(store: Store, request: Request) -> Raw:
    if request.query_params.get("stream") == "true":
        raise refusal("request", "unsupported_parameter", "A stored response cannot be streamed again.", param="stream")
    return Raw((await _snapshot(store, request)).response)


async def delete(store: Store, request: Request) -> dict[str, Any]:
    if not await store.delete(key_name(request) or "", request.path_params["id"]):
        raise _not_found(request)
    return {"id": request.path_params["id"], "object": "response.deleted", "deleted": True}


async def input_items(store: Store, request: Request) -> dict[str, Any]:
    try:
        paging = msgspec.convert(dict(request.query_params), _Paging, strict=False)
    except msgspec.ValidationError as error:
        raise json_error(error) from None
    snapshot = await _snapshot(store, request)
    return input_page(snapshot, after=paging.after, limit=paging.limit, newest_first=paging.order == "desc")


async def _snapshot(store: Store, request: Request) -> Snapshot:
    if (snapshot := await store.get(key_name(request) or "", request.path_params["id"])) is None:
        raise _not_found(request)
    return snapshot


def _not_found(request: Request) -> GatewayError:
    message = (
        f"Response {request.path_params['id'][:100]} was not found: it was never stored, was deleted or has expired."
    )
    return refusal("session", "response_not_found", message, status=404)
