"""What the gateway must know of Codex to tell a stalled model from one that is right to stop, or to repeat itself."""

import re
from typing import Any

import msgspec

from godex_py.codex.waiting import is_waiting
from godex_py.protocol.client import AgentProfile
from godex_py.protocol.items import as_object, item_header, part_texts
from godex_py.protocol.json_text import JSON_ERRORS
from godex_py.protocol.request import Request

# Codex runs reviews, approvals and its memory as sub-agents too. Only these kinds do work that the model handed out.
_WORKING_SUB_AGENTS = ("thread_spawn", "collab_spawn")
_SIDE_THREAD = re.compile("guardian|review|memory|title|system")

_MODE_TAG = "<collaboration_mode>"
_MODE_MENTION = re.compile(b"collaboration_mode")
_PLAN_HEADING = re.compile(r"\W*(?:Collaboration Mode: )?Plan\b")


def _is_side_request(request: Request) -> bool:
    """Whether Codex asks for something of its own: a title, a summary, a review, an approval or a memory."""
    client_metadata = _json_object(request.fields.get("client_metadata"))
    turn = _json_object(client_metadata.get("x-codex-turn-metadata"))
    if turn.get("request_kind", "turn") != "turn":
        return True
    sub_agent = turn.get("subagent_kind") or client_metadata.get("x-openai-subagent")
    if sub_agent and sub_agent not in _WORKING_SUB_AGENTS:
        return True
    return bool(_SIDE_THREAD.search(str(turn.get("thread_source"))))


def _json_object(text: Any) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (*JSON_ERRORS, TypeError):
        return {}


def _is_planning(request: Request) -> bool:
    """Whether the thread is in plan mode. Codex adds a developer message at each change of mode, so the last counts."""
    for raw in reversed(request.items):
        if not _MODE_MENTION.search(memoryview(raw)) or item_header(raw).role != "developer":
            continue
        for text in reversed(part_texts(as_object(raw).get("content"))):
            if text.startswith(_MODE_TAG):
                return bool(_PLAN_HEADING.match(text, len(_MODE_TAG)))
    return False


CODEX_AGENT = AgentProfile(is_side_request=_is_side_request, is_planning=_is_planning, is_waiting=is_waiting)
