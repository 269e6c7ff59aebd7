"""The follow-up: one neutral question to a model whose reply has no call, although its work seems unfinished."""

from godex_py.bridge.planning.plan import Plan
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.items import item_header
from godex_py.protocol.request import Request

# Each leaves the model free to stop, and neither grants a permission that the user has not given.
AFTER_ANNOUNCEMENT = (
    "This is an automatic check, not a message from the user. Your last message made no tool call. Did you mean to "
    "make one? If so, make it now, without repeating the message. If you have finished, or are waiting for the user, "
    "reply with the one word: done."
)
AFTER_SILENCE = (
    "This is an automatic check, not a message from the user. Your reply to the last tool result was empty. Is there "
    "more to do? If so, go on. If you have finished, or are waiting for the user, tell the user so."
)


def allows_follow_up(request: Request, plan: Plan, client: ClientProfile) -> bool:
    """Whether the request is a coding agent's ordinary work, in which the model is expected to act."""
    agent = client.agent
    if agent is None:
        return False
    may_call = bool(plan.tools or plan.passthrough_tools) and plan.constraints.permitted != frozenset()
    if not may_call or plan.constraints.holds_text:
        return False
    return not agent.is_side_request(request) and not agent.is_planning(request)


def ends_in_tool_result(request: Request) -> bool:
    """Whether the model is to answer a tool result. Notes that the client has put after the result do not count."""
    for raw in reversed(request.items):
        header = item_header(raw)
        if header.role not in ("developer", "system"):
            return (header.type or "").endswith("_output")
    return False
