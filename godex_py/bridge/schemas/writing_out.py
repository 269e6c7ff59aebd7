"""Writes a JSON Schema out as a plain tree, for a provider that accepts no references, combinators or type lists.

In the result each value has exactly one type. A value that such a tree cannot describe, such as a recursive or a
free-form one, becomes a string that holds JSON. `tools/arguments.py` decodes those strings in the model's calls.
"""

from typing import Any

from godex_py.bridge.schemas.dialect import resolve_reference
from godex_py.protocol.json_text import to_json

Schema = dict[str, Any]
Path = tuple[str | None, ...]  # property names, with None for the items of an array

_MAX_DEPTH = 5  # the levels of a schema, counting its root
_MAX_SUBSCHEMAS = 2000  # references can multiply the size of a schema, so what comes after so many is not written out
_MAX_NESTED_COMBINATORS = 16
_MAX_QUOTED_LENGTH = 600  # of a schema that is quoted in a description
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_COMBINING_KEYWORDS = ("$ref", "allOf", "anyOf", "oneOf")
# These hold subschemas for which a plain tree has no place.
_REMOVED_KEYWORDS: tuple[str, ...] = (
    *("$defs", "definitions", "prefixItems", "patternProperties", "propertyNames", "dependentSchemas", "contains"),
    *("not", "if", "then", "else", "unevaluatedProperties", "unevaluatedItems", "additionalItems", "discriminator"),
)


def write_out(schema: Schema) -> tuple[Schema, list[Path]]:
    """Return the schema as a plain tree, and the paths of the values that it asks for as JSON text."""
    writer = _Writer(schema)
    return writer.write(schema, (), frozenset("#")), writer.json_text_paths


class _Writer:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._subschemas_left = _MAX_SUBSCHEMAS
        self.json_text_paths: list[Path] = []

    def write(self, original: Any, path: Path, enclosing: frozenset[str]) -> Schema:
        """Write out one subschema. `enclosing` has the references that lead to it, by which recursion shows."""
        references: set[str] = set()
        schema = self._combine(original, references, _MAX_NESTED_COMBINATORS)
        kind = schema["type"] = _single_type(schema) if path else "object"
        if kind in ("object", "array") and path and references & enclosing:
            return self._as_json_text(schema, path, "It has the same form as the value that encloses it.")
        is_free_form = kind is None or (kind == "object" and not _as_dict(schema.get("properties")))
        is_too_deep = kind in ("object", "array") and len(path) + 1 >= _MAX_DEPTH
        if path and (is_free_form or is_too_deep):
            return self._as_json_text(schema, path, _outline(schema))

        if kind == "object":
            self._write_properties(schema, path, enclosing | references)
        elif kind == "array":
            items = schema.get("items") or schema.get("prefixItems")
            if isinstance(items, list):
                items = {"anyOf": items}
            schema["items"] = self.write(items, (*path, None), enclosing | references)
        _keep_enum_of_strings(schema)
        removed = _REMOVED_KEYWORDS
        if kind != "array":
            removed += ("items",)
        if kind != "object":
            removed += ("properties", "required", "additionalProperties")
        return {keyword: value for keyword, value in schema.items() if keyword not in removed}

    def _write_properties(self, schema: Schema, path: Path, enclosing: frozenset[str]) -> None:
        properties = _as_dict(schema.get("properties"))
        schema["properties"] = {name: self.write(inner, (*path, name), enclosing) for name, inner in properties.items()}
        required = [name for name in _required(schema) if name in properties]
        schema.pop("required", None)
        if required:
            schema["required"] = required
        if not isinstance(schema.get("additionalProperties", False), bool):
            del schema["additionalProperties"]

    def _combine(self, original: Any, references: set[str], depth_left: int) -> Schema:
        """One level of a schema with its reference and combinators merged into it. It adds to `references`."""
        self._subschemas_left -= 1
        if not isinstance(original, dict) or self._subschemas_left < 0 or not depth_left:
            return {}
        schema = {keyword: value for keyword, value in original.items() if keyword not in _COMBINING_KEYWORDS}
        parts = _as_list(original.get("allOf"))
        if isinstance(reference := original.get("$ref"), str):
            references.add(reference)
            parts = [resolve_reference(self._root, reference), *parts]
        for part in parts:
            schema = _intersection(schema, self._combine(part, references, depth_left - 1))
        if branches := _as_list(original.get("anyOf")) + _as_list(original.get("oneOf")):
            schema = _intersection(schema, _union([self._combine(b, references, depth_left - 1) for b in branches]))
        return schema

    def _as_json_text(self, schema: Schema, path: Path, outline: str) -> Schema:
        self.json_text_paths.append(path)
        noun = schema["type"] or "value"
        return _with_remark(
            {"type": "string", "description": schema.get("description")}, f"A JSON {noun}, written as text. {outline}"
        )


def _intersection(schema: Schema, other: Schema) -> Schema:
    """A schema with the keywords of both. Where they differ, the first one's stand."""
    merged = other | schema
    if "properties" in schema and "properties" in other:
        merged["properties"] = _as_dict(other["properties"]) | _as_dict(schema["properties"])
    if "required" in merged:
        merged["required"] = list(dict.fromkeys(_required(schema) + _required(other)))
    return merged


def _union(branches: list[Schema]) -> Schema:
    """One schema that allows what the branches do, as far as one type can. Of several types, the first is kept."""
    branches = [branch for branch in branches if branch.get("type") != "null"] or [{}]
    kind = _single_type(branches[0])
    branches = [branch for branch in branches if _single_type(branch) == kind]
    if len(branches) == 1:
        return branches[0]
    first = branches[0]
    union = {keyword: value for keyword, value in first.items() if all(b.get(keyword) == value for b in branches)}
    if all(map(_allowed_values, branches)):
        union["enum"] = [value for branch in branches for value in _allowed_values(branch)]
    if kind == "object":
        variants: dict[str, list[Any]] = {}
        for branch in branches:
            for name, inner in _as_dict(branch.get("properties")).items():
                variants.setdefault(name, []).append(inner)
        union["properties"] = {name: {"anyOf": schemas} for name, schemas in variants.items()}
        union["required"] = [name for name in _required(first) if all(name in _required(b) for b in branches)]
    elif kind == "array":
        union["items"] = {"anyOf": [branch.get("items") for branch in branches]}
    return union | {"type": kind} if kind else union


def _single_type(schema: Schema) -> str | None:
    """The schema's first type other than null, or the type that its other keywords imply. None for any value."""
    declared = schema.get("type")
    for kind in declared if isinstance(declared, list) else [declared]:
        if kind in _JSON_TYPES.values():
            return str(kind)
    if "properties" in schema:
        return "object"
    if "items" in schema or "prefixItems" in schema:
        return "array"
    return next((_JSON_TYPES[type(value)] for value in _allowed_values(schema) if value is not None), None)


def _keep_enum_of_strings(schema: Schema) -> None:
    """Turn `const` into `enum`, and describe in words an `enum` that has more than non-empty strings."""
    values = _allowed_values(schema)
    schema.pop("const", None)
    schema.pop("enum", None)
    strings = list(dict.fromkeys(value for value in values if isinstance(value, str) and value))
    if strings and schema["type"] == "string":
        schema["enum"] = strings
    elif values:
        _with_remark(schema, f"One of {to_json(values)}.")


def _outline(schema: Schema) -> str:
    """What a value that is asked for as JSON text consists of, in words."""
    sketch = _sketch(schema)
    return f"Its form: {sketch[:_MAX_QUOTED_LENGTH]}" if sketch.startswith(("{", "[")) else ""


def _sketch(schema: Any) -> str:
    """A schema in the manner of a TypeScript type, such as `{name: string, tags: [string]}`."""
    schema = _as_dict(schema)
    if properties := _as_dict(schema.get("properties")):
        return "{" + ", ".join(f"{name}: {_sketch(inner)}" for name, inner in properties.items()) + "}"
    if "items" in schema:
        return f"[{_sketch(schema['items'])}]"
    return _single_type(schema) or "any"


def _with_remark(schema: Schema, remark: str) -> Schema:
    schema["description"] = f"{schema.get('description') or ''} {remark}".strip()
    return schema


# A client's schema may be malformed, so these treat a value of the wrong type as empty.


def _allowed_values(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else _as_list(schema.get("enum"))


def _required(schema: Schema) -> list[str]:
    return [name for name in _as_list(schema.get("required")) if isinstance(name, str)]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _as_dict(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}
