"""Arbitrary rules about the order and the content of messages."""

import re
from itertools import pairwise

from .rule import rule
from .view import has_field


def has_text(view, pattern):
    return any(re.search(pattern, text) for text in view.texts)


def has_reasoning(messages):
    return any(piece.strip() for message in messages for piece in message.reasoning)


# Roles


@rule()
def no_two_user_messages_in_a_row(view):
    """Known of Mistral's and Gemma's chat templates."""
    return ("user", "user") not in pairwise(view.roles)


@rule()
def no_two_assistant_messages_in_a_row(view):
    """Known of DeepSeek R1."""
    return ("assistant", "assistant") not in pairwise(view.roles)


@rule(apis=["anthropic", "gemini"])
def roles_alternate(view):
    """Known of both APIs in their first years. Tool results count as the user's."""
    return all(first["role"] != second["role"] for first, second in pairwise(view.history))


@rule(apis=["chat", "responses"])
def no_user_message_after_a_result(view):
    """Known of Mistral, which wants the assistant to speak between them."""
    return ("tool", "user") not in pairwise(view.roles)


@rule("system")
def no_system_role(view):
    """Known of Gemma and of o1-mini."""
    return not view.said_by("system", "developer")


@rule(status=422)
def no_developer_role(view):
    """Known of DeepSeek, Zhipu and Moonshot on Chat Completions."""
    return not view.said_by("developer")


@rule()
def instructions_come_first(view):
    """Known of Qwen's chat template and of MiniMax."""
    return not {"system", "developer"} & set(view.roles[1:])


@rule()
def one_call_in_a_message(view):
    """Known of Llama 3's chat template."""
    return all(len(message.calls) <= 1 for message in view.messages)


# Content


@rule(apis=["chat"])
def content_is_not_an_empty_string(view):
    """Known of relays that turn Chat Completions into Claude's text blocks. They take null."""
    return all(message.get("content") != "" for message in view.history)


@rule()
def results_are_not_empty(view):
    """Known of Bedrock and of Cohere."""
    return all("".join(message.texts).strip() or message.images for message in view.said_by("tool"))


@rule(apis=["chat"])
def results_name_their_tool(view):
    """Known of Gemini's Chat Completions route."""
    return all(message.get("name") for message in view.history if message["role"] == "tool")


@rule()
def one_text_in_a_message(view):
    """Invented: a template that has room for one text, whatever the images."""
    return all(len(message.texts) <= 1 for message in view.messages)


@rule(apis=["anthropic"], status=422)
def system_is_a_string(view):
    """Known of compatible endpoints that were written before `system` could be a list."""
    return isinstance(view.body.get("system", ""), str)


@rule(apis=["responses"])
def items_have_no_phase(view):
    """Known of hosts that copied the Responses API before it had phases."""
    return not has_field(view.history, "phase")


@rule(apis=["responses"])
def items_have_no_status(view):
    """Known of Azure, for some types of item."""
    return not has_field(view.history, "status")


# Characters


@rule()
def no_nul(view):
    """Known of relays that log to PostgreSQL, whose text cannot hold it."""
    return not has_text(view, "\x00")


@rule()
def no_terminal_escapes(view):
    """Invented: a firewall that takes them for an attack on its logs."""
    return not has_text(view, "\x1b")


@rule(status=422)
def no_control_characters(view):
    """Invented: only what XML can hold is taken."""
    return not has_text(view, "[\x00-\x08\x0b\x0c\x0e-\x1f]")


@rule()
def no_special_tokens(view):
    """Known of hosts that count tokens with tiktoken, which raises an error at one."""
    return not has_text(view, r"<\|endoftext\|>")


# Reasoning


@rule("reasoning", apis=["chat", "gemini", "responses"])
def no_replayed_reasoning(view):
    """Known of DeepSeek R1. A blank placeholder passes."""
    return not has_reasoning(view.messages)


@rule("reasoning", apis=["chat", "responses"])
def no_reasoning_from_earlier_turns(view):
    """Invented: reasoning is taken only after the user's last message."""
    last_user = max(place for place, role in enumerate(view.roles) if role == "user")
    return not has_reasoning(view.messages[:last_user])


@rule("reasoning", apis=["chat"], status=422)
def no_reasoning_field(view):
    """Known of Groq, Cerebras and Mistral."""
    return not has_field(view.history, "reasoning_content")


@rule(apis=["chat"])
def calls_come_with_reasoning(view):
    """Known of Kimi and of MiMo while they think."""
    return all(message.reasoning for message in view.messages if message.calls)


@rule("reasoning")
def no_think_tags(view):
    """Reported of Claude, which takes them for an attempt to extract its reasoning."""
    return not has_text(view, "<think>")
