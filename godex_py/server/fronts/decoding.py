"""The steps with which every front reads a request body: apply the limits, parse it, and trace it."""

from collections.abc import Callable
from typing import Any, TypeVar

from godex_py.protocol.body_parser import BodyParser, BodyPrefixCache, ParsedBody
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.limits import check_breadth, check_request, too_large_error
from godex_py.responses.context import TurnContext

T = TypeVar("T")


def parse_body(
    turn: TurnContext, body: bytes, parser: BodyParser, prefixes: BodyPrefixCache, convert: Callable[[ParsedBody], T]
) -> T:
    """Parse the body and pass it to `convert`. A body that either of them refuses is traced as the bytes that came."""
    limits = turn.config.server
    if len(body) > limits.max_request_mb * 2**20:
        raise too_large_error(limits.max_request_mb)
    check_breadth(body, limits.max_items)
    try:
        return convert(parser.parse(body, turn.decisions, prefixes, turn.owner))
    except GatewayError:
        turn.record.add_body("client", body, len(body))
        raise


def check_and_trace(turn: TurnContext, parsed: ParsedBody, side: str, document: dict[str, Any]) -> None:
    """Refuse a parsed body with too many items or too deep a nesting. Otherwise trace it, as `document`.

    `side` is "client" for the body that came. It is "restored" for the Responses request that a front has converted it
    to, from which `godex trace replay` starts.
    """
    limits = turn.config.server
    check_request(parsed, limits.max_items, limits.max_depth)
    turn.record.add_body(side, document, parsed.size)
