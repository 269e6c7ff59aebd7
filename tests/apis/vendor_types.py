"""Holds request bodies to the types of the vendors' own packages."""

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
    """The package types its lists as iterables, which pydantic checks only as they are read."""
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, Iterator | list) else ():
        _drain(inner)


def validate_anthropic(body):
    # The package has dropped the sampling fields, which older models still take.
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
            for each in value if isinstance(value, list) else [value]:
                shapes[name].model_validate_json(json.dumps(each))
