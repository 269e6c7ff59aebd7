"""Fits a JSON Schema to the part of the standard that a provider takes. What is left out, the contract still checks."""

from typing import Any

import msgspec
from msgspec import Struct

_MAPS = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLES = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_COMBINATORS = ("anyOf", "oneOf", "allOf")
_MOST_GROWTH = 3  # in flattening, where references to the inside of one another would copy a text many times


class SchemaDialect(Struct, frozen=True):
    keywords: tuple[str, ...] | None = None  # all others are left out
    string_formats: tuple[str, ...] | None = None
    largest_min_items: int | None = None
    const: bool = True
    ref_siblings: bool = True
    root_combinators: bool = True
    open_objects: bool = True
    most_optional: int | None = None  # of the properties that are optional or have several types


class Unfit(Exception):
    """The dialect cannot say this, not even more loosely."""


def fitted(schema: dict[str, Any], dialect: SchemaDialect) -> dict[str, Any]:
    if dialect == SchemaDialect():
        return schema
    optional: list[str] = []
    result: dict[str, Any] = _fitted(schema if dialect.root_combinators else _flat_root(schema), dialect, optional)
    if dialect.most_optional is not None and len(optional) > dialect.most_optional:
        raise Unfit
    return result


def _fitted(given: Any, dialect: SchemaDialect, optional: list[str]) -> Any:
    if not isinstance(given, dict):
        return given
    schema = dict(given)
    if "const" in schema and not dialect.const:
        schema["enum"] = [schema.pop("const")]
    if "oneOf" in schema and "oneOf" not in (dialect.keywords or ["oneOf"]):
        schema.setdefault("anyOf", schema["oneOf"])
    if "$ref" in schema and not dialect.ref_siblings:
        schema = {keyword: value for keyword, value in schema.items() if keyword.startswith("$")}
    schema = {keyword: value for keyword, value in schema.items() if _is_taken(keyword, value, dialect)}
    for keyword, value in schema.items():
        if keyword in _MAPS and isinstance(value, dict):
            schema[keyword] = {name: _fitted(inner, dialect, optional) for name, inner in value.items()}
        elif keyword in _LISTS and isinstance(value, list):
            schema[keyword] = [_fitted(inner, dialect, optional) for inner in value]
        elif keyword in _SINGLES:
            schema[keyword] = _fitted(value, dialect, optional)
    if not dialect.open_objects and ("properties" in schema or "object" in str(schema.get("type"))):
        properties, required = _typed(schema, "properties", dict), _required(schema)
        # Closing a map, or an object without properties, would leave the model nothing to say.
        if given.get("additionalProperties", not properties) is not False or "patternProperties" in given:
            raise Unfit
        schema["additionalProperties"] = False
        optional += [name for name, inner in properties.items() if name not in required or _is_union(inner)]
    return schema


def _is_taken(keyword: str, value: Any, dialect: SchemaDialect) -> bool:
    if keyword == "format" and dialect.string_formats is not None:
        return value in dialect.string_formats
    if keyword == "minItems" and dialect.largest_min_items is not None:
        return isinstance(value, int) and value <= dialect.largest_min_items
    return dialect.keywords is None or keyword in dialect.keywords


def _is_union(schema: Any) -> bool:
    return isinstance(schema, dict) and ("anyOf" in schema or isinstance(schema.get("type"), list))


def _flat_root(schema: dict[str, Any]) -> dict[str, Any]:
    """One object with the properties of all the alternatives. It requires what each of them does."""
    if not any(keyword in schema for keyword in _COMBINATORS):
        return schema
    flat = {keyword: value for keyword, value in schema.items() if keyword not in _COMBINATORS}
    options: dict[str, dict[bytes, Any]] = {}  # for each property, its different schemas by their text
    required = _typed(flat, "required", list)

    room = _MOST_GROWTH * len(msgspec.json.encode(schema))

    def add_properties(branch: dict[str, Any]) -> None:
        nonlocal room
        for name, inner in _typed(branch, "properties", dict).items():
            text = msgspec.json.encode(inner, order="sorted")
            room -= len(text)
            if room < 0:
                raise Unfit
            options.setdefault(name, {}).setdefault(text, inner)

    add_properties(flat)
    for keyword in _COMBINATORS:
        resolved = (_resolved(branch, schema) for branch in _typed(schema, keyword, list))
        branches = {id(branch): branch for branch in resolved}.values()  # many may refer to one definition
        for branch in branches:
            add_properties(branch)
        if demands := [*map(_required, branches)]:
            demanded = set.union(*demands) if keyword == "allOf" else set.intersection(*demands)
            required = required + [name for name in options if name in demanded]
    flat["properties"] = {name: _any_of([*inners.values()]) for name, inners in options.items()}
    return flat | ({"required": [*dict.fromkeys(map(str, required))]} if required else {})


def _any_of(schemas: list[Any]) -> Any:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


def _required(schema: dict[str, Any]) -> set[str]:
    return {name for name in _typed(schema, "required", list) if isinstance(name, str)}


def _resolved(branch: Any, root: dict[str, Any]) -> dict[str, Any]:
    if isinstance(branch, dict) and isinstance(path := branch.get("$ref"), str):
        branch = pointed_at(root, path)
    return branch if isinstance(branch, dict) else {}


def pointed_at(root: Any, reference: str) -> Any:
    for step in reference.split("/")[1:]:
        root = root.get(step) if isinstance(root, dict) else None
    return root


def _typed(schema: dict[str, Any], keyword: str, kind: type) -> Any:
    return schema[keyword] if isinstance(schema.get(keyword), kind) else kind()
