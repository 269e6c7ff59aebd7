"""Validates request bodies against the types of the vendors' own packages."""

import json
import warnings
from collections.abc import Iterator
from functools import cache

from pydantic import TypeAdapter


@cache
def _messages_request():
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

    return TypeAdapter(MessageCreateParamsStreaming)


def _drain(value):
    """Read every nested list. The package types them as iterables, which pydantic checks only as they are read."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, Iterator | list):
        for inner in value:
            _drain(inner)


def validate_anthropic(body):
    # The package has dropped the sampling fields, which older models still accept.
    typed = {name: value for name, value in body.items() if name not in ("temperature", "top_p")}
    _drain(_messages_request().validate_python(typed, extra="forbid"))


def validate_gemini(body):
    from google.genai import types

    shapes = {
        "contents": types.Content,
        "systemInstruction": types.Content,
        "tools": types.Tool,
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
        "safetySettings": types.SafetySetting,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # an unknown enum value only warns
        for name, value in body.items():
            elements = value if isinstance(value, list) else [value]
            for element in elements:
                shapes[name].model_validate_json(json.dumps(element))
