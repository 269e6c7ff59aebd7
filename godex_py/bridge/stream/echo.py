"""The request's settings, as every response object repeats them."""

from typing import Any, get_args

import msgspec

from godex_py.bridge.capabilities import Effort
from godex_py.protocol.request import Format, ReasoningOptions, Request


def echo_prompt(instructions: str | None, declarations: list[Any]) -> bytes:
    """The `instructions` and `tools` of a response object, as JSON members without the surrounding braces.

    They are large and the same on every turn, and are kept apart so that the trace stores them once.
    """
    tools = [_echo_tool(declaration) for declaration in declarations]
    return msgspec.json.encode({"instructions": instructions, "tools": tools})[1:-1]


def echo_settings(request: Request) -> dict[str, Any]:
    """The other settings of a response object, with the API's default for each that the request leaves out."""
    parameters = request.parameters
    return {
        "model": parameters.model or "",
        "previous_response_id": parameters.previous_response_id,
        "tool_choice": parameters.tool_choice or "auto",
        "parallel_tool_calls": parameters.parallel_tool_calls is not False,
        "text": {"format": _echo_format(parameters.text_format)},
        "reasoning": _echo_reasoning(parameters.reasoning),
        "temperature": 1.0 if parameters.temperature is None else parameters.temperature,
        "top_p": 1.0 if parameters.top_p is None else parameters.top_p,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        "top_logprobs": 0,
        "max_output_tokens": parameters.max_output_tokens,
        "max_tool_calls": parameters.max_tool_calls,
        "truncation": "disabled",
        "store": parameters.store is not False,
        "background": False,
        "service_tier": "default",
        "metadata": parameters.metadata or {},
        "safety_identifier": parameters.safety_identifier,
        "prompt_cache_key": parameters.prompt_cache_key,
    }


def _echo_tool(declaration: Any) -> Any:
    """The declaration, with null for each field of a function that a request may omit but a response may not."""
    if isinstance(declaration, dict) and declaration.get("type") == "function":
        return {"description": None, "parameters": None, "strict": None} | declaration
    return declaration


def _echo_format(text_format: Format | None) -> dict[str, Any]:
    if text_format is None:
        return {"type": "text"}
    if text_format.type != "json_schema":
        return {"type": text_format.type}
    fields = msgspec.structs.asdict(text_format)
    return fields | {"name": text_format.name or "response", "strict": bool(text_format.strict)}


def _echo_reasoning(reasoning: ReasoningOptions | None) -> dict[str, str | None] | None:
    if reasoning is None:
        return None
    # Clients send values outside the API's own lists, and typed SDKs refuse to read those back.
    return {
        "effort": reasoning.effort if reasoning.effort in get_args(Effort) else None,
        "summary": reasoning.summary if reasoning.summary in ("auto", "concise", "detailed") else None,
    }
