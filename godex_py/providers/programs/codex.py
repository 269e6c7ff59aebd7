"""`codex exec`, stripped of its tools and its agent prompt. It prints each item only when that is whole."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import anyio
import msgspec
from msgspec import Struct

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta, ReasoningDelta, StopReason, TextDelta, Usage
from godex_py.providers.codecs.base import count, encode, given, inline_media
from godex_py.providers.programs.process import Command, Options, ProgramError, Site
from godex_py.providers.programs.program import Launch, Program
from godex_py.providers.programs.prompt import Image, Job, flattened
from godex_py.providers.programs.reply import ProgramReader
from godex_py.providers.programs.transport import codec_for
from godex_py.providers.registry.descriptor import at_path
from godex_py.providers.registry.target import Target

_EXEC = ("exec", "--json", "--skip-git-repo-check", "--ephemeral", "--ignore-user-config", "--ignore-rules")
_FEATURES_OFF = (
    *("shell_tool", "unified_exec", "view_image", "apps", "plugins", "hooks", "goals", "image_generation"),
    *("browser_use", "computer_use", "sleep_tool", "tool_suggest", "shell_snapshot", "unbounded_connection_retries"),
)
_SETTINGS = {
    "approval_policy": "never",
    "web_search": "disabled",
    "project_doc_max_bytes": 0,
    "agents.enabled": False,
    "skills.include_instructions": False,
    "include_environment_context": False,
    "include_permissions_instructions": False,
    "include_collaboration_mode_instructions": False,
    "tools.experimental_request_user_input.enabled": False,
    "model_reasoning_summary": "auto",
    # The user's settings are not read, so an opt-out from telemetry in them would be lost.
    "analytics.enabled": False,
    "otel.metrics_exporter": "none",
}
# These tools come with a model's entry in the catalog, and no setting removes them.
_WITHOUT_TOOLS = {
    "apply_patch_tool_type": None,
    "tool_mode": None,
    "multi_agent_version": None,
    "experimental_supported_tools": (),
}
_TOOL_ITEMS = ("command_execution", "file_change", "mcp_tool_call", "collab_tool_call", "web_search")
_NO_INSTRUCTIONS = "You are a helpful assistant."  # it refuses an empty file, and without one it is an agent
_USAGE = ("input_tokens", "cached_input_tokens", "output_tokens", "reasoning_output_tokens", "cache_write_input_tokens")
_STATUS = re.compile(r"\bstatus:? ([45]\d\d)\b")
_CUT = re.compile(r"Incomplete response returned, reason: (max_output_tokens|content_filter)")


class CodexOptions(Options):
    login_store: Literal["file", "keyring", "auto"] | None = None  # its own config, which says so, is not read


class _Catalog(Struct):
    models: list[dict[str, Any]]


async def _launch(site: Site, job: Job) -> Launch:
    assert isinstance(site.options, CodexOptions)
    known_features = (await _ask(site, "features", "list")).split()  # an unknown one would stop it from starting
    catalog = _Catalog([model | _WITHOUT_TOOLS for model in await _catalog(site)])
    settings = _SETTINGS | {
        "model_instructions_file": await site.file("system.txt", (job.system or _NO_INSTRUCTIONS).encode()),
        "model_catalog_json": await site.file("catalog.json", encode(catalog)),
        "model_reasoning_effort": job.effort,
        "openai_base_url": site.options.env.get("OPENAI_BASE_URL"),  # it does not read that variable itself
        "cli_auth_credentials_store": site.options.login_store,
    }
    arguments = [*_EXEC, "--sandbox=read-only", *(f"--disable={f}" for f in _FEATURES_OFF if f in known_features)]
    for name, value in given(settings).items():
        arguments += ["-c", f"{name}={json.dumps(value, ensure_ascii=False)}"]  # these values read the same in TOML
    omitted = ["max_output_tokens"] if job.max_output_tokens else []
    texts, images = [], 0
    for piece in flattened(job.messages):
        if isinstance(piece, str):
            texts.append(piece)
        elif path := await _image_file(site, piece, images + 1):
            images += 1
            arguments.append(f"--image={path}")
            texts.append(f"[Image #{images}]")
        else:
            omitted.append("input.input_image")
            texts.append("[The image here could not be shown.]")
    return Launch(Command([*arguments, f"--model={job.model}", "-"], "\n\n".join(texts).encode()), omitted)


async def _image_file(site: Site, image: Image, number: int) -> str | None:
    media_type, data = inline_media(image.url) or ("", "")
    with suppress(ValueError):
        if (kind := re.fullmatch(r"image/([a-z]+)", media_type)) and (content := base64.b64decode(data)):
            return await site.file(f"image-{number}.{kind[1]}", content)
    return None


async def _ask(site: Site, *arguments: str) -> str:
    """In an empty home, because the user's config may name this gateway's catalog in place of Codex's own."""
    home = site.folder / "home"
    await anyio.Path(home).mkdir(exist_ok=True)
    return await site.output(Command(arguments, env={"CODEX_HOME": str(home)}))


async def _catalog(site: Site) -> list[dict[str, Any]]:
    try:
        return msgspec.json.decode(await _ask(site, "debug", "models", "--bundled"), type=_Catalog).models
    except msgspec.DecodeError as error:
        raise ProgramError("program_failed", f"its catalog of models is unreadable: {error}") from None


async def _models(site: Site) -> list[str]:
    return [str(model.get("slug")) for model in await _catalog(site) if model.get("visibility") == "list"]


class CodexReader(ProgramReader):
    """Reads the JSON lines that `codex exec` prints as deltas."""

    PROGRAM = Program(
        name="codex",
        install="with `npm install -g @openai/codex`",
        login="`codex login`",
        own_variables=("CODEX_HOME", "CODEX_CA_CERTIFICATE"),
        options=CodexOptions,
        launch=_launch,
        models=_models,
    )

    def __init__(self, target: Target, decisions: Decisions) -> None:
        super().__init__(target, decisions)
        self._messages: list[str] = []  # held to the end, since a retry of its own says them again
        self._thoughts: set[str] = set()

    def read_own(self, event: dict[str, Any]) -> Iterator[Delta]:
        match event:
            case {"item": {"type": str(kind)}} if kind in _TOOL_ITEMS:
                raise self.PROGRAM.error(self._target, "program_has_tools", f"it began a {kind}")
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._messages.append(text)
            case {"type": "item.completed", "item": {"type": "reasoning", "text": str(text)}}:
                if text not in self._thoughts:
                    yield ReasoningDelta(f"\n\n{text}" if self._thoughts else text)
                    self._thoughts.add(text)
            case {"type": "turn.completed"}:
                counts = [count(at_path(event, f"usage.{name}")) for name in _USAGE]
                yield from [Usage(*counts)] if any(counts) else []
                yield from self._answer("finished")
            case {"type": "godex.error", "error": {"message": str(words)}} if cut := _CUT.search(words):
                yield from self._answer("content_filter" if cut[1] == "content_filter" else "max_output_tokens")
            case {"type": "godex.error", "error": {"message": str(words)}} if words.startswith("Reconnecting"):
                if _status(words) == 401:  # it would try ten times
                    raise self.PROGRAM.reported(self._target, words, 401)
                self._decisions.repaired("upstream", "the program lost its connection, and tried again by itself")
                self._messages = []
            case {"type": "turn.failed"}:
                words = str(at_path(event, "error.message"))
                raise self.PROGRAM.reported(self._target, words, _status(words))

    def _answer(self, reason: StopReason) -> Iterator[Delta]:
        yield TextDelta("\n\n".join(self._messages))
        yield self._finish(reason)


def _status(words: str) -> int | None:
    """It is only in the text. Of a 400, the text is the body alone."""
    found = _STATUS.search(words)
    return int(found[1]) if found else 400 if words.startswith("{") else None


CODEC = codec_for(CodexReader)
