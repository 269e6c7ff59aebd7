"""Arbitrary rules about the keywords and shapes of tools' schemas."""

import json
import re

from .rule import rule

schema_rule = rule("constraints")

OPENAPI_KEYWORDS = {
    *("type", "format", "title", "description", "nullable", "enum", "default", "items", "properties", "required"),
    *("minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern", "anyOf"),
}


def lacks(view, *keywords):
    return not any(keyword in schema for schema in view.schemas for keyword in keywords)


def values_of(view, keyword):
    return [schema[keyword] for schema in view.schemas if keyword in schema]


def of_type(view, name):
    return [schema for schema in view.schemas if schema.get("type") == name]


def depth(schema):
    inner = [*schema.get("properties", {}).values(), *([schema["items"]] if "items" in schema else [])]
    return 1 + max(map(depth, inner), default=0)


# Keywords


@schema_rule
def no_dialect_keyword(view):
    """Known of Gemini's older `parameters`."""
    return lacks(view, "$schema")


@schema_rule
def no_additional_properties(view):
    """Known of Gemini's older `parameters`."""
    return lacks(view, "additionalProperties")


@schema_rule
def no_defaults(view):
    """Known of OpenAI's first strict mode."""
    return lacks(view, "default")


@schema_rule
def no_titles_or_examples(view):
    """Known of Amazon Nova, at the root of a schema."""
    return lacks(view, "title", "examples")


@schema_rule
def no_extension_keywords(view):
    """Reported of Claude Sonnet 5.6."""
    return lacks(view, "nullable", "x-order")


@schema_rule
def no_numeric_bounds(view):
    """Recorded from Anthropic, for a strict schema."""
    return lacks(view, "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


@schema_rule
def no_length_bounds(view):
    """Known of xAI and of Cerebras."""
    return lacks(view, "minLength", "maxLength", "minItems", "maxItems", "uniqueItems")


@schema_rule
def no_const(view):
    """Known of Gemini."""
    return lacks(view, "const")


@schema_rule
def only_date_time_format(view):
    """Known of Gemini 2.0."""
    return set(values_of(view, "format")) <= {"date-time", "enum"}


@schema_rule
def patterns_do_not_look_around(view):
    """Known of hosts that compile a schema to a grammar, such as llama.cpp."""
    return not any(re.search(r"\(\?<?[=!]", pattern) for pattern in values_of(view, "pattern"))


@schema_rule
def only_openapi_keywords(view):
    """Known of relays that pass a schema to Gemini's older `parameters`."""
    return all(schema.keys() <= OPENAPI_KEYWORDS for schema in view.schemas)


@rule("constraints", status=422)
def only_basic_keywords(view):
    """Invented: a server that reads a schema into a class of six fields."""
    return all(
        schema.keys() <= {"type", "description", "properties", "required", "items", "enum"} for schema in view.schemas
    )


# References and unions


@schema_rule
def no_references(view):
    """Known of Gemini's older `parameters`."""
    return lacks(view, "$ref", "$defs", "definitions")


@schema_rule
def references_stand_alone(view):
    """Known of Moonshot."""
    return all(len(schema) == 1 for schema in view.schemas if "$ref" in schema)


@schema_rule
def no_definition_refers_to_itself(view):
    """Recorded from Anthropic, for a strict schema."""
    definitions = [definition for named in values_of(view, "$defs") for definition in named.items()]
    return not any(f'"#/$defs/{name}"' in json.dumps(schema) for name, schema in definitions)


@schema_rule
def no_one_of_or_all_of(view):
    """Known of OpenAI's strict mode."""
    return lacks(view, "oneOf", "allOf")


@schema_rule
def no_any_of(view):
    """Known of Gemini 1.5."""
    return lacks(view, "anyOf")


@schema_rule
def no_type_beside_any_of(view):
    """Known of Kimi."""
    return not any("type" in schema for schema in view.schemas if "anyOf" in schema)


@schema_rule
def no_type_lists(view):
    """Known of Gemini's older `parameters`, and of Ollama."""
    return all(isinstance(kind, str) for kind in values_of(view, "type"))


@schema_rule
def no_null_type(view):
    """Known of hosts that follow OpenAPI 3.0, which has no such type."""
    return not any("null" in kind for kind in values_of(view, "type"))


# Shapes


@schema_rule
def every_schema_has_a_type(view):
    """Known of Vertex AI and of Moonshot. A reference or a union stands for one."""
    return all(schema.keys() & {"type", "$ref", "anyOf", "oneOf", "allOf"} for schema in view.schemas)


@schema_rule
def arrays_have_items(view):
    """Known of OpenAI and of Gemini."""
    return all("items" in schema for schema in of_type(view, "array"))


@schema_rule
def objects_have_properties(view):
    """Known of OpenAI and of LM Studio. An empty map passes."""
    return all("properties" in schema for schema in of_type(view, "object"))


@schema_rule
def properties_are_not_empty(view):
    """Known of Gemini's older `parameters`."""
    return all(schema.get("properties") for schema in of_type(view, "object"))


@schema_rule
def objects_list_what_they_require(view):
    """Known of relays that make null of a missing list."""
    return all("required" in schema for schema in of_type(view, "object"))


@schema_rule
def required_arguments_are_declared(view):
    """Known of Gemini."""
    return all(set(schema.get("required", [])) <= set(schema.get("properties", {})) for schema in view.schemas)


@schema_rule
def enums_hold_strings(view):
    """Known of Gemini's older `parameters`."""
    return all(isinstance(value, str) for values in values_of(view, "enum") for value in values)


@schema_rule
def enums_hold_no_empty_string(view):
    """Known of Gemini."""
    return all("" not in values for values in values_of(view, "enum"))


@schema_rule
def schemas_are_at_most_six_deep(view):
    """Known of OpenAI's first strict mode, which took five levels below the root."""
    return all(depth(tool.schema) <= 6 for tool in view.tools)
