"""What a model that speaks Responses itself may be given untouched."""

import re
from collections.abc import Callable

import msgspec
from msgspec import Raw

from godex_py.bridge.capabilities import Capabilities
from godex_py.bridge.history.content import ContentReader
from godex_py.protocol import items
from godex_py.protocol.envelope import is_envelope
from godex_py.protocol.json_text import JSON_ERRORS, decode_members

# Whether a ciphertext or an id is this model's: true or false if that is known, and otherwise None.
IsOwn = Callable[[str], bool | None]

_OUR_ID = re.compile(r"[a-z]+_[0-9a-f]{24}(?:i[0-9a-f]+|[0-9a-f]{2,3})")
_ID_PREFIXES = {"message": "msg_", "function_call": "fc_", "custom_tool_call": "ctc_"}
_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")
_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_ODD_JPEG = "data:image/jpg"


class Passthrough:
    def __init__(self, model: Capabilities, content: ContentReader, is_own: IsOwn) -> None:
        self._model = model
        self._content = content
        self._is_own = is_own
        self._ids: set[str] = set()

    def item(self, item: items.Item, raw: Raw) -> Raw | None:
        """The item as it goes upstream, or None if it must be translated."""
        if not self._passes(item):
            return None
        label = items.item_header(raw)
        prefix = _ID_PREFIXES.get(label.type or "message", "")
        if label.id is None or (self._takes_id(label.id) and label.id.startswith(prefix)):
            self._ids.add(label.id or "")
            return raw.copy()  # or it would keep its whole request alive
        return None if isinstance(item, items.Reasoning) else edited(raw, id=None)

    def _passes(self, item: items.Item) -> bool:
        native = self._model.native
        match item:
            case items.Reasoning() | items.Compaction():
                if not ("ciphertext" in native and (blob := item.encrypted_content) and not is_envelope(blob)):
                    return False
                # Beside readable content, an unknown one is another bridge's, and OpenAI refuses the item.
                is_own = self._is_own(blob)
                return not getattr(item, "content", None) if is_own is None else is_own
            case items.Message():
                is_known = item.role in ("user", "assistant", "system", "developer") and bool(item.content)
                return (
                    "ids" in native and is_known and self._is_readable(item.content, is_output=item.role == "assistant")
                )
            case items.NamedCall() if not _LEGAL_NAME.fullmatch(item.name or ""):
                return False
            case items.FunctionCall(arguments=None) | items.FunctionCallOutput(output=None):
                return False
            case items.FunctionCall() if "ids" in native and not item.namespace:
                return True
            case items.Call() | items.AdditionalTools():
                return "tools" in native
            case items.Output():
                is_plain = "ids" in native and isinstance(item, items.FunctionCallOutput)
                return (is_plain or "tools" in native) and self._is_readable(item.output, is_output=False)
            case items.WebSearchCall():
                return self._hosts("web_search") and not _OUR_ID.fullmatch(item.id or "")
            case items.Unknown(kind):
                return kind != "non_object" and ("unknown_items" in native or self._hosts(kind))
        return False

    def _hosts(self, kind: str) -> bool:
        return "tools" in self._model.native or kind.startswith(self._model.hosted_tools)

    def _takes_id(self, item_id: str) -> bool:
        is_new = item_id not in self._ids and not _OUR_ID.fullmatch(item_id)
        return is_new and bool(_LEGAL_ID.fullmatch(item_id)) and self._is_own(item_id) is not False

    def _is_readable(self, content: object, *, is_output: bool) -> bool:
        parts = [part for part in content if isinstance(part, items.Part)] if isinstance(content, list) else []
        if is_output:
            return all(part.type in ("output_text", "refusal") for part in parts)
        return all(map(self._takes_part, parts))

    def _takes_part(self, part: items.Part) -> bool:
        if part.image_url:
            return self._content.image_obstacle(part.image_url) is None and not part.image_url.startswith(_ODD_JPEG)
        is_file = part.type in ("input_image", "input_file") and "image" in self._model.inputs
        return is_file or (part.type == "input_text" and part.text is not None)


def edited(item: Raw, **changes: str | None) -> Raw:
    """With these fields set, or left out for None."""
    try:
        fields: dict[str, object] = {**decode_members(item), **changes}
    except JSON_ERRORS:
        return item.copy()
    return Raw(msgspec.json.encode({name: value for name, value in fields.items() if value is not None}))
