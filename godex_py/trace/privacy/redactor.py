"""Replaces what people and models said by filler, and keeps the structure that a bug may depend on.

Filler has the length of its original, character for character, so a stream can be filled as a whole and cut again
at the same places.
"""

import copy
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from godex_py.protocol.envelope import decode_envelope, is_envelope, text_digest
from godex_py.protocol.items import reasoning_text
from godex_py.trace.privacy.content import ContentFinder, KeyPath, Place, declared_names
from godex_py.trace.query.reader import parse_json

_ERROR_WORDS = ("message", "msg", "status_msg", "error", "detail", "param")
_QUOTED_JSON = re.compile(r"[{\[]\s*\\?\".*|\\u[0-9a-fA-F]{4}", re.DOTALL)
_SYNTAX = (
    r"\\u[0-9a-fA-F]{4}|\\[nrtbf\"\\/]|\b(?:true|false|null)\b|\.0+\b|https?://|data:\w+/[\w.+-]+;base64,|```json"
    r"|\*\*\* (?:Begin Patch|End Patch|End of File|(?:Add|Update|Delete) File:|Move to:)"
    r"|\]<\]minimax\[>\[| (?:name|string)=|[<｜|]/? ?(?:DSML|invoke|parameter|\w*calls)\b"
    r"|</?(?:think(?:ing)?|function|arg_key|arg_value|(?:minimax:)?tool_call)\b"
)
_OWN_KEYS = ("input", "query")  # of the functions that stand for custom tools and searches
_KEPT_CHARACTERS = frozenset(' \t\r\n{}[]()":,.<>/\\=*`+-_|｜')


class _Characters(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        if character in _KEPT_CHARACTERS:
            self[code] = character
        elif code < 0x80:
            self[code] = "1" if character.isdigit() else "x"
        else:  # of the same size in UTF-8
            self[code] = "é" if code < 0x800 else "文" if code < 0x10000 else "🙂"
        return self[code]


_CHARACTERS = _Characters()


class Redactor:
    def __init__(self, request: Any, error_patterns: Iterable[str]) -> None:
        """The names of the request's tools and of their parameters stay, as do phrases that classify an error."""
        self._names = {*declared_names(request), *_OWN_KEYS}
        names = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._kept = re.compile(rf'({_SYNTAX}|(?<=["<>/=])(?:{names})(?=["<>\\\n]))')
        self._classifying = re.compile("|".join(f"(?:{pattern})" for pattern in error_patterns), re.IGNORECASE)
        self._said = json.dumps(request, ensure_ascii=False).lower()

    def text(self, text: str) -> str:
        parts = self._kept.split(text)
        parts[::2] = [part.translate(_CHARACTERS) for part in parts[::2]]
        parts[1::2] = [r"\u6587" if part.startswith("\\u") else part for part in parts[1::2]]
        return "".join(parts)

    def error(self, text: str) -> str:
        """A provider's words stay, less those that it may have quoted from the request."""
        spans = [found.span() for found in self._classifying.finditer(text)]

        def word(found: re.Match[str]) -> str:
            is_classifying = any(start <= found.start() < end for start, end in spans)
            is_safe = (is_classifying and not found[0].isdigit()) or found[0].lower() not in self._said
            return found[0] if is_safe else found[0].translate(_CHARACTERS)

        # What it puts in braces or escapes may be the model's, or the request's in another spelling.
        text = _QUOTED_JSON.sub(lambda found: self.text(found[0]), text)
        return re.sub(r"[^\W\u2e80-\uffff]+|\w", word, text)  # each Chinese character is a word

    def request(self, request: Any) -> Any:
        if not isinstance(request, dict):
            return self.text(json.dumps(request) if not isinstance(request, str) else request)
        filled, encode = json.loads(json.dumps(request)), []
        for place in ContentFinder(self._names, is_request=True).places(filled):
            if place.key == "encrypted_content" and isinstance(place.value, str) and is_envelope(place.value):
                encode.append(place.holder)
            else:
                place.put(self._free_form(place.value))
        for item in encode:
            item["encrypted_content"] = self._envelope(item)
        return filled

    def _envelope(self, item: dict[str, Any]) -> str:
        """For an item whose text is filled already, so that its seals match it again."""
        envelope = copy.copy(decode_envelope(item["encrypted_content"]))
        envelope.summary = envelope.summary and self.text(envelope.summary)
        if search := envelope.search:
            search.arguments, search.result = self.text(search.arguments), self.text(search.result)
        for seal in envelope.signatures:
            seal.value, seal.digest = (
                self.text(seal.value),
                seal.digest and text_digest(reasoning_text(item.get("summary"))),
            )
        return envelope.encode()

    def events(self, events: list[str], *, is_error: bool) -> list[str]:
        """Texts at the same place in successive events are filled as one, since a tag may span several."""
        documents = [parse_json(event) for event in events]
        finder = ContentFinder(self._names, is_request=False)
        lanes: dict[KeyPath, list[Place]] = defaultdict(list)
        for document in documents:
            for place in finder.places(document):
                if not isinstance(place.value, str):
                    place.put(self._free_form(place.value))
                elif _is_error_message(place.path, is_error=is_error):
                    place.put(self.error(place.value))
                else:
                    lanes[place.path].append(place)
        for places in lanes.values():
            self._fill_as_one(places)
        return [self._event(document, is_error=is_error) for document in documents]

    def _fill_as_one(self, places: list[Place]) -> None:
        whole, start = self.text("".join(place.value for place in places)), 0
        for place in places:
            end = start + len(place.value)
            place.put(whole[start:end])
            start = end

    def _event(self, document: Any, *, is_error: bool) -> str:
        if not isinstance(document, str):
            return json.dumps(document, ensure_ascii=False, separators=(",", ":"))
        if document == "[DONE]":
            return document
        return self.error(document) if is_error else self.text(document)

    def _free_form(self, value: Any) -> Any:
        match value:
            case str():
                return self.text(value)
            case list():
                return [*map(self._free_form, value)]
            case dict():
                keys = [key if key in self._names else f"{self.text(key)}{n}" for n, key in enumerate(value)]
                return dict(zip(keys, map(self._free_form, value.values()), strict=True))
            case int() | float() if not isinstance(value, bool):
                return parse_json(self.text(str(value)))
        return value


def _is_error_message(path: KeyPath, *, is_error: bool) -> bool:
    is_in_error = is_error or "error" in path or "base_resp" in path
    return is_in_error and bool(path) and path[-1] in _ERROR_WORDS
