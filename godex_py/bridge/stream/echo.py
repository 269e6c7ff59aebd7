"""The request's settings, as every response object repeats them."""

from typing import Any, get_args

import msgspec

from godex_py.bridge.capabilities import Effort
from godex_py.protocol.request import ReasoningOptions, Request


def echo_prompt(instructions: str | None, declarations: list[Any]) -> bytes:
    """The members that are large and the same on every turn, kept apart so that the trace stores them once."""

    def complete(tool: Any) -> Any:
        match tool:
            case {"type": "function"}:
                return {"description": None, "parameters": None, "strict": None} | tool
        return tool

    return msgspec.json.encode({"instructions": instructions, "tools": [*map(complete, declarations)]})[1:-1]


def echo_settings(request: Request) -> dict[str, Any]:
    given = request.parameters
    return {
        "model": given.model or "",
        "previous_response_id": given.previous_response_id,
        "tool_choice": given.tool_choice or "auto",
        "parallel_tool_calls": given.parallel_tool_calls is not False,
        "text": _text(request),
        "reasoning": given.reasoning and _reasoning(given.reasoning),
        "temperature": 1.0 if given.temperature is None else given.temperature,
        "top_p": 1.0 if given.top_p is None else given.top_p,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        "top_logprobs": 0,
        "max_output_tokens": given.max_output_tokens,
        "max_tool_calls": given.max_tool_calls,
        "truncation": "disabled",
        "store": given.store is not False,
        "background": False,
        "service_tier": "default",
        "metadata": given.metadata or {},
        "safety_identifier": given.safety_identifier,
        "prompt_cache_key": given.prompt_cache_key,
    }


def _text(request: Request) -> dict[str, Any]:
    given = request.parameters.text_format
    if given is None or given.type != "json_schema":
        return {"format": {"type": given.type if given else "text"}}
    return {"format": msgspec.structs.asdict(given) | {"name": given.name or "response", "strict": bool(given.strict)}}


def _reasoning(given: ReasoningOptions) -> dict[str, str | None]:
    # Clients send words outside the API's own lists, and typed SDKs refuse to read those back.
    return {
        "effort": given.effort if given.effort in get_args(Effort) else None,
        "summary": given.summary if given.summary in ("auto", "concise", "detailed") else None,
    }
