"""Reads a body that has passed its vendor's own checks into a `View`."""

import json

from ..anthropic_rules import blocks_of
from ..gemini_rules import camel_case, declarations, thinking_config
from ..responses_rules import items_of
from .view import Image, Message, Tool, ToolCall, View


def view_of(body, api):
    return {"chat": chat, "anthropic": anthropic, "gemini": gemini, "responses": responses}[api](body)


def only(fields, *names):
    return {name: fields[name] for name in names if fields.get(name) is not None}


def image_at(url, detail):
    header, _, encoded = url.partition(",")
    return Image(header.removeprefix("data:").removesuffix(";base64"), encoded, detail)


def chat(body):
    messages = []
    for given in body["messages"]:
        message = Message(given["role"])
        for part in [] if given.get("content") is None else blocks_of(given["content"]):
            if part["type"] == "text":
                message.texts.append(part["text"])
            elif image := part.get("image_url"):
                message.images.append(image_at(image["url"], image.get("detail")))
        for call in given.get("tool_calls") or []:
            function = call["function"]
            message.calls.append(ToolCall(call["id"], function["name"], json.loads(function["arguments"])))
        if "reasoning_content" in given:
            message.reasoning.append(given["reasoning_content"])
        messages.append(message)
    functions = [tool["function"] for tool in body.get("tools") or []]
    return View(
        api="chat",
        body=body,
        history=body["messages"],
        messages=messages,
        tools=[Tool(tool["name"], tool.get("description", ""), tool.get("parameters", {})) for tool in functions],
        output_limit=body.get("max_tokens") or body.get("max_completion_tokens"),
        output_schema=body.get("response_format", {}).get("json_schema", {}).get("schema"),
        effort=only(body, "thinking", "reasoning_effort"),
        sampling=only(body, "temperature", "top_p"),
    )


def anthropic(body):
    messages = anthropic_messages("system", body.get("system") or [])
    for given in body["messages"]:
        messages += anthropic_messages(given["role"], given["content"])
    output = body.get("output_config", {})
    return View(
        api="anthropic",
        body=body,
        history=body["messages"],
        messages=messages,
        tools=[Tool(tool["name"], tool.get("description", ""), tool["input_schema"]) for tool in body.get("tools", [])],
        output_limit=body["max_tokens"],
        output_schema=output.get("format", {}).get("schema"),
        effort=only(body, "thinking") | only(output, "effort"),
        sampling=only(body, "temperature", "top_p"),
    )


def anthropic_messages(role, content):
    """The results among these blocks, and then a message of the other blocks, if there are any."""
    results, message = [], Message(role)
    for block in blocks_of(content):
        match block["type"]:
            case "text":
                message.texts.append(block["text"])
            case "image":
                message.images.append(Image(block["source"]["media_type"], block["source"]["data"]))
            case "tool_use":
                message.calls.append(ToolCall(block["id"], block["name"], block["input"]))
            case "tool_result":
                results += anthropic_messages("tool", block.get("content") or "")
            case "thinking" | "redacted_thinking":
                message.reasoning.append(block.get("signature") or block.get("thinking") or block.get("data"))
    return results if message == Message(role) else [*results, message]


def gemini(given):
    body = camel_case(given)
    messages = gemini_messages("system", body.get("systemInstruction", {}).get("parts", []))
    for content in body["contents"]:
        messages += gemini_messages("assistant" if content["role"] == "model" else "user", content["parts"])
    config = body.get("generationConfig", {})
    return View(
        api="gemini",
        body=body,
        history=body["contents"],
        messages=messages,
        tools=[
            Tool(
                tool["name"], tool.get("description", ""), tool.get("parametersJsonSchema", tool.get("parameters", {}))
            )
            for tool in declarations(body)
        ],
        output_limit=config.get("maxOutputTokens"),
        output_schema=config.get("responseJsonSchema"),
        effort=thinking_config(body),
        sampling=only({"temperature": config.get("temperature"), "top_p": config.get("topP")}, "temperature", "top_p"),
    )


def gemini_messages(role, parts):
    """The results among these parts, and then a message of the other parts, if there are any."""
    results, message = [], Message(role)
    for part in parts:
        if part.get("thought"):
            message.reasoning.append(part["text"])
        elif "text" in part:
            message.texts.append(part["text"])
        elif media := part.get("inlineData"):
            message.images.append(Image(media["mimeType"], media["data"]))
        elif call := part.get("functionCall"):
            message.calls.append(ToolCall(call.get("id"), call["name"], call.get("args", {})))
        elif result := part.get("functionResponse"):
            texts = [{"text": str(value)} for value in result["response"].values()]
            results += gemini_messages("tool", [*texts, *result.get("parts", [])])
    return results if message == Message(role) else [*results, message]


def responses(body):
    messages = [Message("system", [body["instructions"]])] if body.get("instructions") else []
    items = items_of(body)
    for item in items:
        add_item(messages, item)
    declared = [tool for holder in [body, *items] for tool in holder.get("tools") or []]
    return View(
        api="responses",
        body=body,
        history=items,
        messages=messages,
        tools=[tool for entry in declared for tool in responses_tools(entry)],
        output_limit=body.get("max_output_tokens"),
        output_schema=((body.get("text") or {}).get("format") or {}).get("schema"),
        effort=only(body.get("reasoning") or {}, "effort"),
        sampling=only(body, "temperature", "top_p"),
    )


def add_item(messages, item):
    """Add an item to the messages. Adjacent reasoning, text and calls from the model make up one message."""
    kind, role = item["type"], item.get("role", "assistant")
    if kind.endswith("_output"):
        role = "tool"
    elif kind not in ("message", "reasoning") and not kind.endswith("_call"):
        return
    continues = messages and role == messages[-1].role == "assistant" and not (kind == "message" and messages[-1].texts)
    if not continues:
        messages.append(Message(role))
    message = messages[-1]
    if kind == "reasoning":
        texts = [part["text"] for part in item.get("content") or item.get("summary") or []]
        message.reasoning.append(item.get("encrypted_content") or "".join(texts))
    elif kind == "function_call":
        message.calls.append(ToolCall(item["call_id"], item["name"], json.loads(item["arguments"])))
    elif kind.endswith("_call"):
        message.calls.append(ToolCall(item.get("call_id"), item.get("name", kind), only(item, "input")))
    else:
        for part in blocks_of(item.get("content", item.get("output", []))):
            if "text" in part:
                message.texts.append(part["text"])
            elif part["type"] == "input_image":
                message.images.append(image_at(part["image_url"], part.get("detail")))


def responses_tools(entry, namespace=None):
    if entry["type"] == "namespace":
        return [tool for inner in entry["tools"] for tool in responses_tools(inner, entry["name"])]
    name = entry.get("name", entry["type"])
    return [Tool(name, entry.get("description") or "", entry.get("parameters") or {}, namespace)]
