"""The shape of a descriptor: what a host and its models can do, and how they spell it.

In YAML, a model field at the top level holds for every model, and each entry of `models` replaces fields whole.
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

# In this order they are switched on by their key variables when there is no config file.
VENDORS = ("deepseek", "zhipu", "minimax", "xiaomi")
_FOLDER = resources.files("godex_py.providers") / "descriptors"
_OTHERS = sorted({file.name.removesuffix(".yaml") for file in _FOLDER.iterdir()} - {*VENDORS})
SPECS = (*VENDORS, *_OTHERS)

Api = Literal["chat", "anthropic", "gemini", "responses", "claude", "codex", "agy"]
PROGRAMS = ("claude", "codex", "agy")  # those that run on this machine
# The fields that still hold when a model is reached through another API than its usual one.
MODEL_TRAITS = (
    *("context_window", "max_output_tokens", "default_output_tokens", "overflows_silently", "price", "search"),
    *("inputs", "image_types", "max_image_mb", "max_images", "max_tools", "leaked_markup", "errors", "error_paths"),
    *("tool_choices", "tool_choices_while_thinking", "effort_folds", "default_effort", "reasoning_filler"),
    *("temperature", "top_p", "takes_sampling", "sampling_while_thinking", "headers", "late_headers"),
)
Finish = Literal["finished", "max_output_tokens", "content_filter", "overflow", "unavailable"]


class ErrorRule(Struct):
    """Matches when every condition that it has holds."""

    kind: ErrorKind
    status: list[int] = []
    code: list[str] = []
    text: str | None = None  # a regular expression, searched for whatever the case
    fix: str | None = None

    def __post_init__(self) -> None:
        try:
            re.compile(self.text or "")
        except re.error as error:
            raise ValueError(f"text is no regular expression: {error}") from None


class ErrorPaths(Struct):
    """Dotted paths into an error body. A body is an error if any of them has a value other than `success_code`."""

    code: tuple[str, ...] = ("error.code", "error.type")
    text: tuple[str, ...] = ("error.message", "error")
    success_code: str | None = None


class UsagePaths(Struct):
    """Dotted paths into a chunk; the first with a number wins."""

    input_tokens: tuple[str, ...] = ("usage.prompt_tokens",)
    cached_tokens: tuple[str, ...] = ("usage.prompt_tokens_details.cached_tokens",)
    output_tokens: tuple[str, ...] = ("usage.completion_tokens",)
    reasoning_tokens: tuple[str, ...] = ("usage.completion_tokens_details.reasoning_tokens",)


class SearchApi(Struct):
    path: str  # from the root of the host
    query_field: str = "query"
    results: str = "results"
    extra: dict[str, Any] = {}
    longest_query: int = 400
    method: Literal["POST", "GET"] = "POST"


class Model(Capabilities, kw_only=True):
    """One model of a provider: its capabilities, and how its requests are addressed and spelled."""

    api: Api = "chat"
    base_url: str | None = None  # where it is not the provider's
    headers: dict[str, str] = {}
    options: Any = None  # of the type that its codec names
    price: Price | None = None
    search: SearchApi | None = None

    token_limit_field: str = "max_tokens"
    user_field: str = "user"
    reasoning_field: Literal["reasoning_content", "reasoning", "reasoning_details"] = "reasoning_content"
    reasoning_detail_fields: dict[str, Any] = {}
    extra_body: dict[str, Any] = {}
    extra_body_with_tools: dict[str, Any] = {}
    ask_for_usage: bool = True

    late_headers: bool = False  # the host may send no response headers until the first token
    think_tags: bool = False
    reasoning_may_repeat: bool = False
    finish_reasons: dict[str, Finish] = {}
    usage_paths: UsagePaths = field(default_factory=UsagePaths)
    error_paths: ErrorPaths = field(default_factory=ErrorPaths)
    errors: list[ErrorRule] = []


class Endpoint(Struct):
    base_url: str
    key_variables: list[str] = []
    metered: bool = True  # False for a subscription, where list prices do not apply
    fields: dict[str, Any] = {}  # model fields that differ here
    api_urls: dict[Api, str] = {}  # the base URLs of the host's other APIs


class Descriptor(Struct):
    """The facts about one provider, as its YAML file gives them: endpoints, models and their names."""

    default_model: str | None = None
    own_models: str | None = None  # a pattern for how this vendor's model names begin; None for a host of any model
    endpoints: dict[str, Endpoint] = {}  # the first is the default
    plan_keys: tuple[str, ...] = ()  # how the keys of a subscription begin, where they differ from metered ones
    models: dict[str, dict[str, Any]] = {}
    aliases: dict[str, str] = {}  # from a short name to a model id
    families: dict[str, str] = {}  # from a pattern of unlisted ids to the listed model that they behave like
    apis: dict[Api, dict[str, Any]] = {}  # model fields that hold on the host's other APIs
    shared: dict[str, Any] = {}  # model fields that hold for every model

    @property
    def api(self) -> Api:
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
    document = _load((_FOLDER / f"{spec}.yaml").read_bytes())
    own = {name: document.pop(name) for name in Descriptor.__struct_fields__ if name in document}
    return validate(own | {"shared": document}, Descriptor, spec)


@cache
def api_defaults() -> dict[str, Any]:
    return _load((resources.files(__package__) / "apis.yaml").read_bytes())


def _load(source: bytes) -> dict[str, Any]:
    document: dict[str, Any] = yaml.load(source, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return document


def at_path(document: Any, path: str) -> Any:
    for step in path.split("."):
        if isinstance(document, list) and step.isdecimal() and int(step) < len(document):
            document = document[int(step)]
        elif isinstance(document, dict):
            document = document.get(step)
        else:
            return None
    return document
