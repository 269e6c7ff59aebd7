"""The built-in tools, which OpenAI's models know by training. Other models get them as the functions described here."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct


class ShellAction(Struct):
    """The arguments of the `shell` tool."""

    commands: Annotated[list[str], Meta(description="Shell command lines, run in order.")]
    timeout_ms: int | None = None
    max_output_length: int | None = None


class LocalShellAction(Struct, kw_only=True):
    """The arguments of the `local_shell` tool."""

    type: Literal["exec"] = "exec"
    command: Annotated[list[str], Meta(description='The program and its arguments, such as ["bash", "-lc", "ls"].')]
    env: dict[str, str] = {}
    working_directory: str | None = None
    timeout_ms: int | None = None


_DIFF_DESCRIPTION = (
    "For create_file: every line of the new file, each after a '+'. For update_file: hunks that start with a line"
    " '@@' and hold context lines (after a space), removed lines (after '-') and added lines (after '+')."
)


class PatchOperation(Struct, omit_defaults=True):
    """The arguments of the `apply_patch` tool."""

    type: Literal["create_file", "update_file", "delete_file"]
    path: str
    diff: Annotated[str, Meta(description=_DIFF_DESCRIPTION)] | None = None

    def __post_init__(self) -> None:
        if self.diff is None and self.type != "delete_file":
            raise ValueError(f"{self.type} needs a diff")


class BuiltinTool(Struct, frozen=True):
    """How a built-in tool is offered as a function, and how a call to it is written as a Responses item."""

    description: str
    arguments: type[Struct]
    item_field: str  # the field of the call item that holds the arguments
    id_prefix: str  # the prefix of the call item's id

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the function's parameters."""
        _, definitions = msgspec.json.schema_components([self.arguments])
        (schema,) = definitions.values()
        # msgspec adds the class's name and docstring, which are not meant for the model.
        return {keyword: value for keyword, value in schema.items() if keyword not in ("title", "description")}


# By the `type` of the declaration. The type of a call item is that with "_call" added.
BUILTIN_TOOLS = {
    "shell": BuiltinTool("Run shell commands and return their output.", ShellAction, "action", "sh"),
    "local_shell": BuiltinTool("Run one program and return its output.", LocalShellAction, "action", "lsh"),
    "apply_patch": BuiltinTool("Create, update or delete one file.", PatchOperation, "operation", "apc"),
}
