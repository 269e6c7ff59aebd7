"""`Front`, the base class of every API that clients can speak to the gateway.

`ResponsesFront` is the shortest example, and `ChatFront` shows one that converts from another API. The steps for adding
a front are in docs/architecture.md.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from godex_py.protocol.client import ClientProfile, HttpError, http_error
from godex_py.protocol.errors import GatewayError, refusal
from godex_py.protocol.events import ResponseEvent
from godex_py.protocol.request import Request
from godex_py.responses.context import TurnContext
from godex_py.responses.turn import TurnRequest, TurnResponse
from godex_py.server.access import bearer_token, find_key_name
from godex_py.trace.record import FrontName


class Front(ABC):
    """All that is particular to one client API: authentication, decoding, encoding and the error body.

    The pipeline knows only Responses requests and events, and a front converts to and from those. An instance serves
    one request, so it may note in `decode` what it needs for the reply. The methods are in the order of their use.
    """

    name: FrontName  # for the trace

    def __init__(self, headers: Mapping[str, str], client: ClientProfile | None = None) -> None:
        """`client` is given where there are no headers to recognise it by, as in a replay."""
        self.headers = headers
        self.client = client or self.recognise_client()
        self.thread_id = headers.get("thread-id") or headers.get("session-id") or headers.get("session_id")

    @abstractmethod
    def recognise_client(self) -> ClientProfile:
        """The profile of the client that sent `self.headers`."""

    def authenticate(self, api_keys: Mapping[str, str]) -> str:
        """The name of the API key that the request carries. It is called only if the gateway has keys."""
        key_name = find_key_name(bearer_token(self.headers), api_keys)
        if key_name is None:
            message = "This gateway needs one of its server.api_keys as a bearer token."
            raise refusal("request", "invalid_api_key", message, status=401)
        return key_name

    @abstractmethod
    def decode(self, body: bytes, context: TurnContext) -> Request:
        """The Responses request that the body stands for. Use decoding.py, which applies the limits and traces it."""

    def prepare(self, request: Request) -> TurnRequest:
        """What the pipeline is to do with the decoded request. A route with rules of its own checks them here."""
        return TurnRequest(request, is_stream=bool(request.parameters.stream))

    @abstractmethod
    def encode_events(self, events: list[ResponseEvent]) -> list[bytes]:
        """For a streamed reply: the bytes to send for these events. This runs for every token.

        protocol/events.py shows which events come, and in what order. With `response.failed`, the error itself is in
        the `error` of the context that `decode` was given.
        """

    @abstractmethod
    def encode_response(self, response: TurnResponse) -> Any:
        """For a reply that is not streamed: its body, as a value that can be encoded as JSON."""

    def encode_error(self, error: GatewayError, request_id: str) -> HttpError:
        """An error as this API reports one. It is the HTTP reply if no event has been sent. The default is OpenAI's."""
        return http_error(error, self.client, request_id)
