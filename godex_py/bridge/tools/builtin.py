"""Tools that OpenAI's models know by training. Other models get them as functions, described here."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct


class ShellAction(Struct):
    commands: Annotated[list[str], Meta(description="Shell command lines, run in order.")]
    timeout_ms: int | None = None
    max_output_length: int | None = None


class LocalShellAction(Struct, kw_only=True):
    type: Literal["exec"] = "exec"
    command: Annotated[list[str], Meta(description='The program and its arguments, such as ["bash", "-lc", "ls"].')]
    env: dict[str, str] = {}
    working_directory: str | None = None
    timeout_ms: int | None = None


_DIFF = (
    "For create_file: every line of the new file, each after a '+'. For update_file: hunks that start with a line"
    " '@@' and hold context lines (after a space), removed lines (after '-') and added lines (after '+')."
)


class PatchOperation(Struct, omit_defaults=True):
    type: Literal["create_file", "update_file", "delete_file"]
    path: str
    diff: Annotated[str, Meta(description=_DIFF)] | None = None

    def __post_init__(self) -> None:
        if self.diff is None and self.type != "delete_file":
            raise ValueError(f"{self.type} needs a diff")


class Builtin(Struct, frozen=True):
    description: str
    arguments: type[Struct]
    item_field: str  # where the call item carries the arguments
    id_prefix: str

    def schema(self) -> dict[str, Any]:
        (schema,) = msgspec.json.schema_components([self.arguments])[1].values()
        return {keyword: value for keyword, value in schema.items() if keyword != "title"}


BUILTINS = {
    "shell": Builtin("Run shell commands and return their output.", ShellAction, "action", "sh"),
    "local_shell": Builtin("Run one program and return its output.", LocalShellAction, "action", "lsh"),
    "apply_patch": Builtin("Create, update or delete one file.", PatchOperation, "operation", "apc"),
}
