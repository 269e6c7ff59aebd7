"""Claude Code, in its print mode. It passes on the raw events of the Messages API."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta, Signature, Stop, TextDelta, ToolCallDelta
from godex_py.protocol.json_text import JSON_ERRORS
from godex_py.providers.codecs.anthropic.reply import ReplyReader
from godex_py.providers.codecs.base import count, decode_object, encode, inline_media
from godex_py.providers.programs.process import Command, Site
from godex_py.providers.programs.program import Launch, Program
from godex_py.providers.programs.prompt import Image, Job, flattened
from godex_py.providers.programs.reply import ProgramReader
from godex_py.providers.programs.transport import codec_for
from godex_py.providers.registry.descriptor import at_path
from godex_py.providers.registry.target import Target

# An empty list of tools is not enough: hooks, memory files and `@path` in a prompt would still work.
_CHAT_ONLY = (
    *("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"),
    *("--include-partial-messages", "--tools=", "--max-turns=1", "--setting-sources=", "--strict-mcp-config"),
    *("--disable-slash-commands", "--no-session-persistence", "--safe-mode", "--permission-mode=dontAsk"),
)
_ENV = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    # Its own retries would repeat text that the client already has.
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    # The user's settings are not read, so an opt-out from telemetry in them would be lost.
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
}


async def _launch(site: Site, job: Job) -> Launch:
    arguments = [
        *_CHAT_ONLY,
        f"--system-prompt-file={await site.file('system.txt', job.system.encode())}",
        f"--model={job.model}",
        "--thinking-display=summarized",
        *([f"--effort={job.effort}"] if job.effort else []),
    ]
    message = {"role": "user", "content": [*map(_block, flattened(job.messages))]}
    line = encode({"type": "user", "message": message, "client_composed": True}) + b"\n"
    limit = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(job.max_output_tokens)} if job.max_output_tokens else {}
    return Launch(Command(arguments, line, _ENV | limit))


def _block(piece: str | Image) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    inline = inline_media(piece.url)
    source = {"type": "base64", "media_type": inline[0], "data": inline[1]} if inline else None
    return {"type": "image", "source": source or {"type": "url", "url": piece.url}}


async def _models(site: Site) -> list[str]:
    question = encode({"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}}) + b"\n"
    for line in (await site.output(Command(_CHAT_ONLY, question, _ENV))).split("\n"):
        with suppress(*JSON_ERRORS):
            if isinstance(models := at_path(decode_object(line), "response.response.models"), list):
                names = [at_path(model, field) for model in models for field in ("value", "resolvedModel")]
                return [name for name in names if isinstance(name, str) and name != "default"]
    return []


class ClaudeReader(ProgramReader):
    """The reader that turns Claude Code's output into deltas."""

    PROGRAM = Program(
        name="claude",
        install="with `npm install -g @anthropic-ai/claude-code`",
        login="`claude auth login`",
        own_variables=("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_GIT_BASH_PATH"),
        launch=_launch,
        models=_models,
    )

    def __init__(self, target: Target, decisions: Decisions) -> None:
        super().__init__(target, decisions)
        self._messages = ReplyReader(target, decisions)
        self._has_text = False
        self._codes: tuple[str, ...] = ()

    def read_own(self, event: dict[str, Any]) -> Iterator[Delta]:
        match event:
            case {"type": "stream_event", "event": {"type": "message_start"}} if self._has_text:
                raise self.PROGRAM.reported(self._target, "Began its answer a second time.")
            case {"type": "stream_event", "event": dict(inner)}:
                yield from self._streamed(inner)
            case {"type": "system", "subtype": "init", "tools": [_, *_]}:
                raise self.PROGRAM.error(self._target, "program_has_tools", "it started with tools")
            case {"type": "system", "subtype": "model_fallback", "fallback_model": str(model)}:
                self._decisions.degraded("model", f"the program switched to {model[:80]} by itself")
            case {"type": "assistant", "error": str(code)}:  # its text is the error, and no answer
                self._codes = (code,)
            case {"type": "result", "is_error": False, "result": str(text)} if not self._has_text:
                # Some of its retries are not streamed.
                yield TextDelta(text)
                yield from self._streamed(event | {"type": "message"})
            case {"type": "result"}:
                words = str(event.get("result") or event.get("errors") or event.get("subtype"))
                codes = (*self._codes, str(event.get("terminal_reason")))
                raise self.PROGRAM.reported(self._target, words, count(event.get("api_error_status")), codes)

    def _streamed(self, event: dict[str, Any]) -> Iterator[Delta]:
        for delta in self._messages.read(event):
            if isinstance(delta, ToolCallDelta):
                raise self.PROGRAM.error(self._target, "program_has_tools", "the model called a tool")
            if not isinstance(delta, Signature):  # a flattened history has no place for it
                self._has_text |= isinstance(delta, TextDelta)
                yield delta
            if isinstance(delta, Stop):
                # The first stop ends the run. After a cut or a refusal, the program would ask the model again.
                self.done, self.finish_reason = True, self._messages.finish_reason


CODEC = codec_for(ClaudeReader)
