"""The events in which a Responses server streams a finished response."""

from .dialects import pieces

TERMINAL = {"completed": "response.completed", "incomplete": "response.incomplete"}


def events_of(response):
    opening = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events = [{"type": f"response.{stage}", "response": opening} for stage in ("created", "in_progress")]
    for index, item in enumerate(response["output"]):
        blank, within = unfold(item)
        started = item | blank | ({"status": "in_progress"} if "status" in item else {})
        events.append({"type": "response.output_item.added", "output_index": index, "item": started})
        events += [
            {"type": f"response.{name}", "output_index": index, "item_id": item["id"], **fields}
            for name, fields in within
        ]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": TERMINAL[response["status"]], "response": response})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def unfold(item):
    """The fields that are blank when an item is added, and the events that fill them."""
    match item["type"]:
        case "message":
            return {"content": []}, parts(item["content"], "content_part", "output_text", "content_index", logprobs=[])
        case "reasoning" if "content" in item:
            return {"content": []}, parts(item["content"], "content_part", "reasoning_text", "content_index")
        case "reasoning":
            within = parts(item["summary"], "reasoning_summary_part", "reasoning_summary_text", "summary_index")
            return {"summary": [], "encrypted_content": None}, within
        case "function_call":
            return {"arguments": ""}, deltas("function_call_arguments", "arguments", item["arguments"])
        case "custom_tool_call":
            return {"input": ""}, deltas("custom_tool_call_input", "input", item["input"])
        case "web_search_call":
            return {}, [(f"web_search_call.{stage}", {}) for stage in ("in_progress", "searching", "completed")]
    return {}, []


def deltas(name, field, text, **place):
    return [
        *((f"{name}.delta", {"delta": piece} | place) for piece in pieces(text)),
        (f"{name}.done", {field: text} | place),
    ]


def parts(content, part_name, text_name, index_name, **extra):
    for index, part in enumerate(content):
        place = {index_name: index}
        if part["type"] == "refusal":
            field, within = "refusal", deltas("refusal", "refusal", part["refusal"], **place)
        else:
            field, within = "text", deltas(text_name, "text", part["text"], **place, **extra)
        yield f"{part_name}.added", place | {"part": part | {field: ""}}
        yield from within
        yield f"{part_name}.done", place | {"part": part}
