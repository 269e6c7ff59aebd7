"""Arbitrary rules about tools: their kinds, names and descriptions, and the names of their arguments."""

import re

from .rule import rule
from .view import has_field


def all_match(names, pattern):
    return all(re.fullmatch(pattern, name) for name in names)


def tool_names(view):
    """The names of the tools, and of the calls in the history."""
    return [named.name for named in [*view.tools, *view.calls]]


def declared_types(view):
    return {tool["type"] for tool in view.body.get("tools") or []}


@rule(apis=["responses"])
def no_custom_tools(view):
    """Reported of MiMo's Responses route."""
    return "custom" not in declared_types(view) and all(item["type"] != "custom_tool_call" for item in view.history)


@rule(apis=["responses"], status=422)
def no_namespaces(view):
    """Known of hosts that copied the Responses API before it had them."""
    return "namespace" not in declared_types(view) and not has_field(view.history, "namespace")


@rule("constraints")  # when tries are short, the flag shares one with the keywords of the schemas
def no_strict_flag(view):
    """Known of Bedrock and of Gemini's Chat Completions route, even when it is false."""
    return not has_field(view.body.get("tools"), "strict")


@rule()
def tool_names_have_at_most_40_characters(view):
    """Invented, after the usual limit of 64."""
    return all_match(tool_names(view), ".{1,40}")


@rule()
def tool_names_have_no_hyphen(view):
    """Known of Cohere and of Amazon Nova."""
    return all_match(tool_names(view), "[^-]+")


@rule()
def tools_have_descriptions(view):
    """Known of Bedrock, which refuses an empty one."""
    return all(tool.description for tool in view.tools)


@rule()
def tool_descriptions_have_at_most_1024_characters(view):
    """Known of Azure OpenAI."""
    return all(len(tool.description) <= 1024 for tool in view.tools)


@rule()
def argument_descriptions_have_at_most_1024_characters(view):
    """Invented, after Azure's limit for the tool's own description."""
    return all(len(schema.get("description", "")) <= 1024 for schema in view.schemas)


@rule()
def argument_names_are_plain(view):
    """Claude takes only letters, digits, `_`, `.` and `-`."""
    return all_match(view.argument_names, "[A-Za-z0-9_.-]+")


@rule()
def argument_names_have_at_most_64_characters(view):
    """Claude's limit, and Vertex AI's."""
    return all_match(view.argument_names, ".{1,64}")


@rule()
def argument_names_are_identifiers(view):
    """Known of Vertex AI."""
    return all_match(view.argument_names, "[A-Za-z_][A-Za-z0-9_]*")


@rule()
def past_arguments_have_no_dollar_names(view):
    """Invented: a relay that stores calls in MongoDB, where such a name is an operator."""
    return all_match([name for call in view.calls for name in call.arguments], "[^$].*")
