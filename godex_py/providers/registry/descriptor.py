"""Descriptors: the YAML files that say what a provider's models can do, and how their requests and replies look.

The field names of these structs are the YAML keys, and docs/providers.md describes them for users. A model field at
the top level of a file holds for every model. An entry of `models` replaces such fields whole.
"""

import re
from functools import cache
from importlib import resources
from typing import Any, Literal

import yaml
from msgspec import Struct, field

from godex_py.bridge.capabilities import Capabilities
from godex_py.protocol.errors import ErrorKind
from godex_py.providers.registry.prices import Price
from godex_py.util.validation import validate

# The providers that their key variable alone switches on when there is no config file, in this order.
VENDORS = ("deepseek", "zhipu", "minimax", "xiaomi")
_FOLDER = resources.files("godex_py.providers") / "descriptors"
_OTHER_SPECS = sorted({file.name.removesuffix(".yaml") for file in _FOLDER.iterdir()} - set(VENDORS))
SPECS = (*VENDORS, *_OTHER_SPECS)  # the names of all descriptors

Api = Literal["chat", "anthropic", "gemini", "responses", "claude", "codex", "agy"]
PROGRAMS = ("claude", "codex", "agy")  # the APIs that are programs on this machine
# The model fields that still hold when a model is reached through another API than its usual one.
MODEL_TRAITS = (
    *("context_window", "max_output_tokens", "default_output_tokens", "overflows_silently", "price", "search"),
    *("inputs", "image_types", "max_image_mb", "max_images", "max_tools", "leaked_markup", "errors", "error_paths"),
    *("tool_choices", "tool_choices_while_thinking", "effort_folds", "default_effort", "reasoning_filler"),
    *("temperature", "top_p", "takes_sampling", "sampling_while_thinking", "headers", "late_headers"),
)
# What a provider's finish reason can mean. The last two fail the call.
Finish = Literal["finished", "max_output_tokens", "content_filter", "overflow", "unavailable"]


class ErrorRule(Struct):
    """A rule that gives a kind to a provider's error. It matches if all of the conditions that it sets hold."""

    kind: ErrorKind
    status: list[int] = []  # the HTTP status is one of these
    code: list[str] = []  # the error has one of these codes
    text: str | None = None  # this regular expression is found in the error's codes and text, ignoring case
    fix: str | None = None  # advice for the user, in place of the usual advice for the kind

    def __post_init__(self) -> None:
        try:
            re.compile(self.text or "")
        except re.error as error:
            raise ValueError(f"text is not a valid regular expression: {error}") from None

    def matches(self, status: int, codes: list[str], text: str) -> bool:
        if self.status and status not in self.status:
            return False
        if self.code and not any(code in self.code for code in codes):
            return False
        return not self.text or re.search(self.text, " ".join([*codes, text]), re.IGNORECASE) is not None


class ErrorPaths(Struct):
    """Where a body holds an error's code and text, as dotted paths. A value at any of them makes the body an error."""

    code: tuple[str, ...] = ("error.code", "error.type")
    text: tuple[str, ...] = ("error.message", "error")
    success_code: str | None = None  # a code that means no error, for a host that always sends one


class UsagePaths(Struct):
    """Where a Chat chunk holds each token count, as dotted paths. The first path that has a number is used."""

    input_tokens: tuple[str, ...] = ("usage.prompt_tokens",)
    cached_tokens: tuple[str, ...] = ("usage.prompt_tokens_details.cached_tokens",)
    output_tokens: tuple[str, ...] = ("usage.completion_tokens",)
    reasoning_tokens: tuple[str, ...] = ("usage.completion_tokens_details.reasoning_tokens",)


class SearchApi(Struct):
    """How to call a provider's standalone web search API."""

    path: str  # from the root of the host
    query_field: str = "query"  # the name under which the query is sent
    results: str = "results"  # the dotted path to the list of results in the reply
    extra: dict[str, Any] = {}  # fixed fields that are sent with each query
    longest_query: int = 400  # in characters; a longer query is cut
    method: Literal["POST", "GET"] = "POST"


class Model(Capabilities, kw_only=True):
    """One model of a provider: its capabilities, and how its requests are addressed and encoded."""

    api: Api = "chat"  # selects the codec
    base_url: str | None = None  # set only where it differs from the provider's
    headers: dict[str, str] = {}  # added to each request
    options: Any = None  # the settings of its API alone, of the type that `Codec.options` names
    price: Price | None = None
    search: SearchApi | None = None

    # How a request is encoded.
    user_field: str = "user"  # the name of the end user's id in a Chat request
    # The member of a Chat assistant message in which earlier reasoning is sent back.
    reasoning_field: Literal["reasoning_content", "reasoning", "reasoning_details"] = "reasoning_content"
    reasoning_detail_fields: dict[str, Any] = {}  # fixed members of each `reasoning_details` entry
    extra_body: dict[str, Any] = {}  # fixed fields of every request
    extra_body_with_tools: dict[str, Any] = {}  # fixed fields of a request that has tools
    ask_for_usage: bool = True  # send `stream_options.include_usage` in a Chat request
    empty_content: str | None = ""  # the `content` of a Chat assistant message that has no text
    names_results: bool = False  # a Chat tool message has the tool's `name`

    # How a reply is read.
    late_headers: bool = False  # the host may send no response headers until the first token
    think_tags: bool = False  # the answer may begin with reasoning in `<think>` blocks
    reasoning_may_repeat: bool = False  # a chunk of reasoning may hold all of the reasoning so far
    finish_reasons: dict[str, Finish] = {}  # the host's own finish reasons, beyond those of its API
    usage_paths: UsagePaths = field(default_factory=UsagePaths)
    error_paths: ErrorPaths = field(default_factory=ErrorPaths)
    errors: list[ErrorRule] = []  # tried before the common rules


class Endpoint(Struct):
    """One of a provider's addresses, such as that of a region or of a subscription plan."""

    base_url: str
    key_variables: list[str] = []  # the environment variables that may hold its API key
    metered: bool = True  # False for a subscription, where list prices do not apply
    fields: dict[str, Any] = {}  # model fields that differ at this endpoint
    api_urls: dict[Api, str] = {}  # the base URLs of the host's other APIs


class Descriptor(Struct):
    """The facts about one provider, as its YAML file gives them: endpoints, models and their names."""

    default_model: str | None = None
    own_models: str | None = None  # a pattern for how this vendor's model names begin; None for a host of any model
    endpoints: dict[str, Endpoint] = {}  # by name; the first is the default
    plan_keys: tuple[str, ...] = ()  # how the API keys of a subscription begin, where they differ from metered ones
    models: dict[str, dict[str, Any]] = {}  # from a model id to the model fields that are its own
    aliases: dict[str, str] = {}  # from a short name to a model id
    families: dict[str, str] = {}  # from a pattern of unlisted ids to the listed model that they behave like
    apis: dict[Api, dict[str, Any]] = {}  # model fields that hold on the host's other APIs
    shared: dict[str, Any] = {}  # model fields that hold for every model: all other top-level keys of the file

    @property
    def api(self) -> Api:
        """The API that the provider's models usually speak."""
        api: Api = self.shared.get("api", "chat")
        return api

    @property
    def is_program(self) -> bool:
        return self.api in PROGRAMS

    def owns(self, model_id: str) -> bool:
        """Whether the id is named like this vendor's own models, listed or not."""
        return self.own_models is not None and re.match(self.own_models, model_id, re.IGNORECASE) is not None


@cache
def load_descriptor(spec: str) -> Descriptor:
    """Read the built-in descriptor of this name, which must be one of `SPECS`."""
    document = _parse_yaml((_FOLDER / f"{spec}.yaml").read_bytes())
    provider_fields = {name: document.pop(name) for name in Descriptor.__struct_fields__ if name in document}
    return validate(provider_fields | {"shared": document}, Descriptor, spec)


@cache
def api_defaults() -> dict[str, Any]:
    """For each API, the model fields that hold unless a descriptor or the config replaces them."""
    return _parse_yaml((resources.files(__package__) / "apis.yaml").read_bytes())


def _parse_yaml(source: bytes) -> dict[str, Any]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the C loader is faster, but not always built
    document: dict[str, Any] = yaml.load(source, loader)
    return document


def at_path(document: Any, path: str) -> Any:
    """The value at a dotted path, such as `choices.0.usage`, in decoded JSON. None if the path leads nowhere."""
    for step in path.split("."):
        if isinstance(document, list) and step.isdecimal() and int(step) < len(document):
            document = document[int(step)]
        elif isinstance(document, dict):
            document = document.get(step)
        else:
            return None
    return document
