"""Shorthand for Responses items and Chat chunks, so that tests read as transcripts."""

import json

PNG = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="  # noqa: E501
IMAGE = {"type": "input_image", "image_url": PNG}
PATCH_TOOL = {
    "type": "custom",
    "name": "apply_patch",
    "description": "Edit files.",
    "format": {"type": "grammar", "syntax": "lark", "definition": 'start: "*** Begin Patch" hunk+'},
}


def message(role, *content):
    kind = "output_text" if role == "assistant" else "input_text"
    parts = [{"type": kind, "text": part} if isinstance(part, str) else part for part in content]
    return {"type": "message", "role": role, "content": parts}


def user(*content):
    return message("user", *content)


def dev(*content):
    return message("developer", *content)


def asst(*content):
    return message("assistant", *content)


def thought(text):
    return {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]}


def call(call_id, name="shell", arguments="{}", **more):
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments, **more}


def out(call_id, output="ok", **more):
    return {"type": "function_call_output", "call_id": call_id, "output": output, **more}


def function(name, **more):
    return {"type": "function", "name": name, "parameters": {"type": "object", "properties": {}}, **more}


def namespace(name, *tools, **more):
    return {"type": "namespace", "name": name, "description": "", "tools": list(tools), **more}


def data(document):
    return b"data: %b\n\n" % json.dumps(document, ensure_ascii=False).encode()


def chunk(finish=None, **delta):
    return data({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})


def piece(index=0, id=None, name=None, arguments=None):
    return chunk(tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def usage(**counts):
    return data({"choices": [], "usage": counts})
