"""Arbitrary rules about a request's parameters."""

from .rule import rule
from .view import has_field

USER_FIELDS = ("user", "user_id", "safety_identifier")
CORE_FIELDS = {"model", "messages", "input", "instructions", "tools", "stream", "max_tokens", "max_output_tokens"}


def user_ids(view):
    holders = [view.body, view.body.get("metadata") or {}]
    return [holder[name] for holder in holders for name in USER_FIELDS if name in holder]


@rule(apis=["chat"])
def no_stream_options(view):
    """Known of older Azure deployments and of Databricks."""
    return "stream_options" not in view.body


@rule(apis=["chat"])
def no_tool_stream(view):
    """Invented: a reseller of GLM that lacks the vendor's own extension."""
    return "tool_stream" not in view.body


@rule()
def no_user_id(view):
    """Known of Mistral, which refuses every field that it does not list."""
    return not user_ids(view)


@rule()
def user_id_is_no_address(view):
    """Anthropic and DeepSeek both ask for an id with nothing personal in it."""
    return not any("@" in user for user in user_ids(view))


@rule()
def no_prompt_cache_key(view):
    """Known of relays that check a body against an older form of the API."""
    return "prompt_cache_key" not in view.body


@rule()
def no_service_tier(view):
    """Known of hosts that copy OpenAI's API but have one tier."""
    return "service_tier" not in view.body


@rule(status=422)
def no_parallel_switch(view):
    """Known of OpenAI's early reasoning models."""
    return "parallel_tool_calls" not in view.body


@rule()
def no_verbosity(view):
    """Known of OpenAI's models before GPT-5."""
    return "verbosity" not in (view.body.get("text") or {})


@rule("reasoning")
def no_include(view):
    """Known of OpenAI's models that have no encrypted reasoning to include."""
    return not view.body.get("include")


@rule("reasoning")
def no_reasoning_summary(view):
    """Known of OpenAI, for an organisation that is not verified."""
    return "summary" not in (view.body.get("reasoning") or {})


@rule(apis=["anthropic"])
def no_cache_marks(view):
    """Known of Bedrock's older Claude models."""
    return not has_field(view.body, "cache_control")


@rule("effort", "reasoning", "sampling", apis=["chat", "responses"], status=422)
def only_core_fields(view):
    """Invented: a minimal server that refuses whatever it does not implement."""
    return view.body.keys() <= CORE_FIELDS | {"store"}


@rule()
def no_tool_choice(view):
    """Known of vLLM, which refuses even `auto` unless it was started with a flag."""
    return not view.body.keys() & {"tool_choice", "toolConfig"}


@rule(status=422)
def no_forced_tool(view):
    """Recorded from DeepSeek while it thinks."""
    choice = view.body.get("tool_choice", "auto")
    mode = view.body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode")
    return choice in ("auto", "none", {"type": "auto"}) and mode != "ANY"


@rule()
def output_limit_of_8192(view):
    """The limit of DeepSeek V3 and of Gemini 2.0."""
    return (view.output_limit or 0) <= 8192


@rule()
def output_limit_of_4096(view):
    """The limit of Claude 3, and of many small hosts."""
    return (view.output_limit or 0) <= 4096


@rule(apis=["gemini", "responses"])
def no_output_limit(view):
    """Known of the Responses endpoint behind a ChatGPT login."""
    return view.output_limit is None


@rule(apis=["chat"])
def max_tokens_is_renamed(view):
    """OpenAI's reasoning models take only `max_completion_tokens`."""
    return "max_tokens" not in view.body


@rule("sampling")
def temperature_is_one(view):
    """Known of GPT-5 and of Kimi K2.5."""
    return view.sampling.get("temperature", 1) == 1


@rule("sampling")
def not_both_temperature_and_top_p(view):
    """Known of Claude 4.5."""
    return len(view.sampling) < 2


@rule("sampling", status=422)
def sampling_has_one_decimal(view):
    """Invented, after Zhipu's limit of two decimals."""
    return all(round(value, 1) == value for value in view.sampling.values())


@rule("effort", "reasoning")
def no_thinking_controls(view):
    """Recorded from xAI and OpenAI, for models that have no effort to set."""
    return not view.effort


@rule("effort", "reasoning")
def no_high_effort(view):
    """Invented, after GLM-5.3, which refuses some levels and takes others."""
    return "high" not in [str(value).lower() for value in view.effort.values()]


@rule("effort", "reasoning", apis=["chat"])
def not_both_switch_and_effort(view):
    """Known of Moonshot."""
    return len(view.effort) < 2


@rule("effort", "reasoning")
def thinking_has_no_options(view):
    """Invented: a relay that knows the switch, but not the options that were added to it later."""
    return view.body.get("thinking", {}).keys() <= {"type", "budget_tokens"} and "includeThoughts" not in view.effort


@rule()
def no_output_schema_beside_tools(view):
    """Known of Gemini 2.5 and of Groq."""
    return not (view.output_schema and view.tools)


@rule()
def output_schema_has_no_bounds(view):
    """Recorded from Anthropic."""
    return not has_field(view.output_schema, "minimum")


@rule()
def output_schema_has_no_additional_properties(view):
    """Known of Gemini's older `responseSchema`."""
    return not has_field(view.output_schema, "additionalProperties")
