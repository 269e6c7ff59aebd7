"""What a model can do. Descriptors fill this in; the defaults assume as little as possible."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from godex_py.bridge.schemas.dialect import SchemaDialect
from godex_py.bridge.stream.markup_formats import FormName

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ChoiceMode = Literal["auto", "none", "required", "named"]
Native = Literal["ids", "ciphertext", "unknown_items", "tools", "parameters"]
Count = Annotated[int, Meta(ge=1)]


class Range(Struct, frozen=True):
    min: float
    max: float
    decimals: int | None = None


class Capabilities(Struct, kw_only=True):
    context_window: Count | None = None
    max_output_tokens: Count | None = None
    default_output_tokens: Count | None = None
    least_output_tokens: Count = 1
    overflows_silently: bool = False
    max_stops: int = 0
    native: tuple[Native, ...] = ()
    hosted_tools: tuple[str, ...] = ()
    refuses_blank_text: bool = False
    refuses_prefill: bool = False

    inputs: tuple[Literal["text", "image", "video"], ...] = ("text",)
    image_types: list[str] | None = None
    image_details: list[str] = []
    max_image_mb: float | None = None
    max_images: Count | None = None
    media_in_results: bool = False

    takes_tools: bool = True
    plain_call_ids: bool = False
    tool_schemas: SchemaDialect = SchemaDialect()
    max_tools: Count | None = None
    tool_choices: tuple[ChoiceMode, ...] = ("auto",)
    tool_choices_while_thinking: tuple[ChoiceMode, ...] | None = None
    strict_tools: bool = False
    parallel_switch: bool = False
    leaked_markup: tuple[FormName, ...] = ()
    formats: list[Literal["json_object", "json_schema"]] = []
    formats_beside_tools: bool = True
    format_schemas: SchemaDialect = SchemaDialect()

    efforts: dict[Effort, dict[str, Any]] = {}  # each level the model has, and the fields that select it
    effort_folds: dict[Effort, Effort] = {}  # where the vendor's own mapping is not the nearest level
    default_effort: Effort | None = None
    reasoning_replay: Literal["field", "text", "drop"] = "text"
    reasoning_filler: str | None = None
    thinking_budgets: dict[Effort, Count] = {}  # where thinking counts against the output limit
    takes_own_unsigned_thoughts: bool = False
    call_signature_filler: str | None = None

    temperature: Range | None = None
    top_p: Range | None = None
    takes_sampling: bool = True
    sampling_while_thinking: bool = True
    user_id_length: Range | None = None
