"""Converts what a user wrote to typed settings, with errors that name the key and the nearest valid choice."""

import difflib
from collections.abc import Iterable
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Struct

T = TypeVar("T")
_LOOKALIKES = {
    "：": "full-width colon by a plain one and a space",
    "\u3000": "full-width space by plain ones",
    "\xa0": "no-break space by a plain one",
    "\t": "tab by spaces",
}


class ConfigError(Exception):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}" if key else problem)


def validate(value: Any, kind: type[T], key: str) -> T:
    """Convert to `kind`. Unlike msgspec alone, name the whole key and the nearest valid choice."""
    result: T = _checked(value, kind, key)
    return result


def _checked(value: Any, kind: Any, key: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments and value is not None:
        return _checked(value, arguments[0], key)
    if isinstance(kind, type) and issubclass(kind, Struct):
        return _checked_struct(_mapping(value, key), kind, key)
    if origin is dict:
        entries = _mapping(value, key).items()
        return {
            _checked(name, arguments[0], key): _checked(v, arguments[1], joined_key(key, name)) for name, v in entries
        }
    if origin in (list, tuple) and isinstance(value, list):
        return origin(_checked(inner, arguments[0], f"{key}[{index}]") for index, inner in enumerate(value))
    if (choices := _choices(kind)) and value not in choices:
        raise ConfigError(key, f"unknown value {value!r}; {suggest_nearest(str(value), choices)}")
    if kind is str and type(value) is int:  # YAML reads an unquoted error code or token as a number
        return str(value)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(key, str(error).replace("Expected", "expected")) from None


def _choices(kind: Any) -> list[str]:
    if isinstance(kind, type) and issubclass(kind, Enum):
        return [member.value for member in kind]
    return list(get_args(kind)) if get_origin(kind) is Literal else []


def _checked_struct(given: dict[str, Any], kind: type[Struct], key: str) -> Struct:
    fields = {each.name: each for each in msgspec.structs.fields(kind)}
    reject_unknown_keys(given, fields, key)
    values = {name: _checked(v, fields[name].type, joined_key(key, name)) for name, v in given.items() if v is not None}
    if missing := [name for name, each in fields.items() if each.required and name not in values]:
        raise ConfigError(joined_key(key, missing[0]), "is required")
    try:
        return kind(**values)
    except ValueError as error:
        raise ConfigError(key, str(error)) from None


def _mapping(value: Any, key: str) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise ConfigError(key, f"expected keys and values, got {'a list' if isinstance(value, list) else 'one value'}")
    return value or {}


def reject_unknown_keys(given: Iterable[str], valid: Iterable[str], key: str) -> None:
    if unknown := [name for name in given if name not in valid]:
        name, colon, _ = unknown[0].replace("：", ":").partition(":")  # what follows it may be a secret
        hint = typing_hint(unknown[0]) or (
            "; put a space after the colon" if colon else f"; {suggest_nearest(name, valid)}"
        )
        raise ConfigError(joined_key(key, name), f"unknown key{hint}")


def typing_hint(text: str) -> str:
    found = (name for character, name in _LOOKALIKES.items() if character in text)
    return next((f"; replace the {name}" for name in found), "")


def suggest_nearest(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    if close := difflib.get_close_matches(word.strip().lower(), choices, n=1, cutoff=0.6 if len(choices) <= 12 else 0):
        return f"did you mean {close[0]}?"
    return f"choose from {', '.join(choices)}" if choices else "there are none"


def joined_key(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)
