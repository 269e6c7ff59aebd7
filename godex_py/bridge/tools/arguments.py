"""Converts a call's arguments between the client's form and the form that a fitted schema gives them upstream."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from godex_py.bridge.schemas.writing_out import Path
from godex_py.protocol.json_text import JSON_ERRORS

_decode = msgspec.json.Decoder(float_hook=lambda text: Raw(text.encode())).decode  # numbers keep their digits


class ArgumentMap(Struct, frozen=True):
    """How one tool's arguments differ upstream. Arguments that are not valid JSON are left as they are."""

    aliases: dict[str, str]  # by the name of a property, at any depth
    json_text_paths: list[Path]  # the values that the model writes as JSON inside a string

    def for_provider(self, arguments: str) -> str:
        """The arguments of a past call, as the fitted schema describes them."""
        try:
            original = converted = _decode(arguments)
            for path in self.json_text_paths:
                converted = _convert_at(converted, path, _to_text)
            return _encode_if_changed(_rename(converted, self.aliases), original, arguments)
        except JSON_ERRORS:
            return arguments

    def for_client(self, arguments: str) -> str:
        """The arguments of the model's call, as the client's schema describes them."""
        names = {alias: name for name, alias in self.aliases.items()}
        try:
            original = _decode(arguments)
            converted = _rename(original, names)
            for path in self.json_text_paths:
                converted = _convert_at(converted, path, _from_text)
            return _encode_if_changed(converted, original, arguments)
        except JSON_ERRORS:
            return arguments


def _encode_if_changed(converted: Any, original: Any, original_text: str) -> str:
    return original_text if converted == original else msgspec.json.encode(converted).decode()


def _rename(value: Any, new_names: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {new_names.get(name, name): _rename(inner, new_names) for name, inner in value.items()}
    if isinstance(value, list):
        return [_rename(inner, new_names) for inner in value]
    return value


def _convert_at(value: Any, path: Path, convert: Callable[[Any], Any]) -> Any:
    """A copy of the value in which all that the path leads to is converted."""
    if not path:
        return convert(value)
    step, rest = path[0], path[1:]
    if step is None and isinstance(value, list):
        return [_convert_at(inner, rest, convert) for inner in value]
    if isinstance(value, dict) and step in value:
        return value | {step: _convert_at(value[step], rest, convert)}
    return value


def _to_text(value: Any) -> Any:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _from_text(value: Any) -> Any:
    try:
        return _decode(value) if isinstance(value, str) else value
    except JSON_ERRORS:
        return value  # where any value is allowed, this is a plain string
