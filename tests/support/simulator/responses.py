"""The Responses API: OpenAI's, with its encrypted reasoning, and DeepSeek's, which takes far less."""

import secrets
import uuid

from . import responses_rules as rules
from .api import Api, arguments_text, digest, json_body, named_events, page_after, require
from .responses_events import events_of
from .responses_rules import CALL_OF, effort_of, items_of, tools_of
from .steps import Call, Thought

USAGE = {
    "input_tokens": 900,
    "input_tokens_details": {"cached_tokens": 768, "cache_write_tokens": 32},
    "output_tokens": 40,
    "output_tokens_details": {"reasoning_tokens": 5},
    "total_tokens": 940,
}


def prefix_of(body, items):
    return digest([body.get("instructions"), body.get("tools") or [], [comparable(item) for item in items]])


def comparable(item):
    """An item as a binding sees it. Every field of a call counts, even its status."""
    if item["type"] == "reasoning":
        return item.get("encrypted_content")
    if item["type"] == "message":
        content = [{"text": item["content"]}] if isinstance(item["content"], str) else item["content"]
        return [item["role"], item.get("phase"), [part.get("text") or part.get("image_url") for part in content]]
    return {name: value for name, value in item.items() if value is not None and not name.startswith("internal_")}


def is_from_model(item):
    return item.get("role", "assistant") == "assistant" and item["type"] not in CALL_OF


class Responses(Api):
    name = "responses"
    models_path = "/models"
    models = rules.MODELS

    def __init__(self, vendor, notary):
        super().__init__(vendor, notary)
        self._reasoning_before = {}  # an item's id, to the id of the reasoning that led to it

    def serves(self, request):
        return request.path == "/responses"

    def error(self, refused):
        error = {"message": refused.message, "type": "invalid_request_error", "param": None, "code": refused.code}
        return refused.status, {"error": error}

    def check_headers(self, request):
        is_valid = request.headers.get("authorization") == f"Bearer {request.key}"
        require(is_valid, "Incorrect API key provided.", 401, "invalid_api_key")

    def check(self, request):
        name = request.body["model"]
        require(name in self.models, f"The model `{name}` does not exist.", 404, "model_not_found")
        self.check_body(request.body)

    def check_body(self, body):
        rules.check(body, self.models[body["model"]])
        items, seen = items_of(body), set()
        for item, following in zip(items, [*items[1:], None], strict=True):
            if item["type"] in ("reasoning", "compaction"):
                signature = self._verify(item, body["model"])
                seen.add(signature.subject)
            if item["type"] == "reasoning":
                is_followed = following and is_from_model(following)
                require(is_followed, "Item of type 'reasoning' was provided without its required following item.")
            elif needed := self._reasoning_before.get(item.get("id")):
                require(needed in seen, f"Item '{item['id']}' was provided without its required 'reasoning' item.")

    def _verify(self, item, model):
        require(item.get("encrypted_content"), "Item not found. Items are not persisted when `store` is false.", 404)
        signature = self.notary.find(item["encrypted_content"], model)
        require(signature, "The encrypted content could not be verified.", code="invalid_encrypted_content")
        require(item.get("id") in (None, signature.subject), "Encrypted content item_id did not match the item's id.")
        return signature

    def _stale_reasoning(self, body):
        items = items_of(body)
        signatures = [self.notary.find(item.get("encrypted_content"), body["model"]) for item in items]
        return [
            signature
            for place, signature in enumerate(signatures)
            if signature and signature.prefix and signature.prefix != prefix_of(body, items[:place])
        ]

    def wire(self, request, reply):
        body, stale = request.body, self._stale_reasoning(request.body)
        self.notary.dropped += [signature.token for signature in stale]
        removed = {"type": "reasoning", "action": "removed", "reason": "prefix_mismatch"}
        response = {
            "id": self.new_id("resp"),
            "object": "response",
            "created_at": 1_798_761_600,
            "model": body["model"],
            "status": "incomplete" if reply.finish else "completed",
            "incomplete_details": {"reason": reply.finish} if reply.finish else None,
            "error": None,
            "output": self._output(body, reply),
            "input_transformations": [removed | {"id": signature.subject} for signature in stale],
            "parallel_tool_calls": body.get("parallel_tool_calls", True),
            "tool_choice": body.get("tool_choice", "auto"),
            "tools": body.get("tools") or [],
            "usage": USAGE if reply.usage else None,
        }
        return named_events(events_of(response)) if body.get("stream") else json_body(response)

    def _output(self, body, reply):
        if items_of(body)[-1]["type"] == "compaction_trigger":
            item_id = self.new_id("cmp")
            return [
                {"type": "compaction", "id": item_id, "encrypted_content": self.notary.sign(body["model"], item_id)}
            ]
        output, steps = [], reply.in_order()
        phase = "commentary" if any(isinstance(step, Call) for step in steps) else "final_answer"
        for step in steps:
            if isinstance(step, Thought):
                output += [] if effort_of(body) == "none" else [self.reasoning(body, step, output)]
                continue
            if isinstance(step, str):
                part = {"type": "output_text", "text": step, "annotations": [], "logprobs": []}
                item = {"type": "message", "id": self.new_id("msg"), "status": "completed", "role": "assistant"}
                item |= {"content": [part], "phase": phase}
            else:
                item = self._call(body, step) if isinstance(step, Call) else step
            if output and output[-1]["type"] == "reasoning":
                self._reasoning_before[item.get("id", "")] = output[-1]["id"]
            output.append(item)
        return output

    def reasoning(self, body, thought, earlier):
        """Each paragraph is a part of the summary, which is sent only on request, as is the ciphertext."""
        is_shown = (body.get("reasoning") or {}).get("summary") and not thought.redacted
        summary = [{"type": "summary_text", "text": text} for text in thought.text.split("\n\n") if text and is_shown]
        item = {"type": "reasoning", "id": self.new_id("rs"), "summary": summary}
        if "reasoning.encrypted_content" in (body.get("include") or []):
            is_bound = self.models[body["model"]].binds_prefix
            prefix = prefix_of(body, [*items_of(body), *earlier]) if is_bound else None
            item["encrypted_content"] = self.notary.sign(body["model"], item["id"], prefix)
        return item

    def _call(self, body, call):
        """A call in the form that its tool was declared in. A custom tool's input is the argument named `input`."""
        kinds = {tool.get("name", tool["type"]): tool["type"] for tool in tools_of(body)}
        item = {"call_id": call.id or f"call_{secrets.token_hex(12)}", "status": "completed"}
        if kinds.get(call.name) == "tool_search":
            search = {"type": "tool_search_call", "execution": "client", "arguments": call.arguments}
            return item | search | {"id": self.new_id("tsc")}
        item |= {"name": call.name} | ({"namespace": call.namespace} if call.namespace else {})
        if kinds.get(call.name) == "custom":
            return item | {"type": "custom_tool_call", "id": self.new_id("ctc"), "input": call.arguments["input"]}
        return item | {"type": "function_call", "id": self.new_id("fc"), "arguments": arguments_text(call)}

    def new_id(self, prefix):
        return f"{prefix}_{secrets.token_hex(25)}"

    def page(self, query):
        """OpenAI's list has one page unless a `limit` is asked for."""
        names, has_more = page_after(self.models, query.get("after")) if "limit" in query else (self.models, False)
        models = [{"id": name, "object": "model", "created": 1_790_000_000, "owned_by": "openai"} for name in names]
        return {"object": "list", "data": models, "has_more": has_more}


class DeepSeekResponses(Responses):
    """Reasoning is plain text, and ids are bare UUIDs. Unknown fields, tools and items are ignored."""

    models = ("deepseek-v4-pro", "deepseek-flash", "deepseek-v4-flash")

    def check_body(self, body):
        items = items_of(body)
        rules.check_pairs([item for item in items if not item["type"].startswith("tool_search")])
        for tool in body.get("tools") or []:
            if tool["type"] == "custom" and tool["name"] != "apply_patch":
                require(False, f"Unsupported custom tool: '{tool['name']}'. Only 'apply_patch' is supported.")
        waiting = set()
        for item in items:
            if item["type"] in CALL_OF:
                waiting.discard(item["call_id"])
            elif item["type"] in CALL_OF.values():
                waiting.add(item["call_id"])
            else:
                require(not waiting, "A tool call must be followed by its output.")
            if item["type"] == "web_search_call":
                require("queries" in item.get("action", {}), "missing field `queries`")

    def reasoning(self, body, thought, earlier):
        content = [{"type": "reasoning_text", "text": thought.text}]
        return {"type": "reasoning", "id": self.new_id("rs"), "summary": [], "content": content}

    def new_id(self, prefix):
        return str(uuid.uuid4())
