"""Reads the keywords of a JSON Schema. A client's schema may be malformed, so a value of the wrong type is empty."""

from typing import Any


def properties_of(schema: dict[str, Any]) -> dict[str, Any]:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}


def required_names(schema: dict[str, Any]) -> list[str]:
    return [name for name in list_value(schema, "required") if isinstance(name, str)]


def list_value(schema: dict[str, Any], keyword: str) -> list[Any]:
    value = schema.get(keyword)
    return value if isinstance(value, list) else []
