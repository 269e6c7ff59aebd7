"""Arbitrary rules about the ids of calls and items."""

import re

from .rule import rule


def call_ids_match(view, pattern):
    """Gemini's calls need no id, so a call without one passes."""
    return all(re.fullmatch(pattern, call.id) for call in view.calls if call.id is not None)


@rule()
def call_ids_are_nine_letters_or_digits(view):
    """Known of Mistral."""
    return call_ids_match(view, "[A-Za-z0-9]{9}")


@rule()
def call_ids_have_at_most_40_characters(view):
    """Known of OpenAI on Chat Completions."""
    return call_ids_match(view, ".{1,40}")


@rule()
def call_ids_have_no_punctuation(view):
    """Known of Claude, and so of every relay in front of it."""
    return call_ids_match(view, "[A-Za-z0-9_-]+")


@rule(status=422)
def call_ids_have_at_least_six_characters(view):
    """Invented, after Zhipu's least length for other ids."""
    return call_ids_match(view, ".{6,}")


@rule()
def call_ids_are_identifiers(view):
    """Invented: a template that makes a variable's name of each id."""
    return call_ids_match(view, "[A-Za-z_][A-Za-z0-9_]*")


@rule(apis=["gemini"])
def calls_have_no_ids(view):
    """Known of Vertex AI."""
    return all(call.id is None for call in view.calls)


@rule(apis=["responses"])
def messages_and_calls_have_no_item_ids(view):
    """Known of relays that spread a thread over accounts, where an id names an item that another one holds."""
    return not any(item.get("id") for item in view.history if item["type"] != "reasoning")
