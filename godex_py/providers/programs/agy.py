"""Google's Antigravity CLI, from its users' reports. No switch removes its tools, so a run ends at the first use."""

import math
import re
from collections.abc import Iterator
from typing import Any

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta, TextDelta, Usage
from godex_py.providers.codecs.base import count, encode
from godex_py.providers.programs.process import Command, Site
from godex_py.providers.programs.program import Launch, Program
from godex_py.providers.programs.prompt import Job, Said, flattened
from godex_py.providers.programs.reply import ProgramReader
from godex_py.providers.programs.transport import codec_for
from godex_py.providers.registry.descriptor import at_path
from godex_py.providers.registry.target import Target

_PROMPT_FLAG_IGNORES_STDIN = (1, 1, 1)  # from this version on; without the flag, stdin is read
_USAGE = ("input_tokens", "cache_read_tokens", "output_tokens", "thinking_tokens", "total_tokens")


async def _launch(site: Site, job: Job) -> Launch:
    flags = re.findall(r"(?<![\w-])--?([a-z-]+)", await site.output(Command(["--help"]), is_help=True))
    messages = [Said("system", [job.system]), *job.messages] if job.system else job.messages
    text = "\n\n".join(piece for piece in flattened(messages) if isinstance(piece, str))
    if text.lstrip().startswith("/"):  # an older build would run it as a command
        text = f"[User]\n\n{text}"
    arguments = ["--sandbox"]
    if "disable-slash-commands" in flags:
        arguments.append("--disable-slash-commands")
    if "print-timeout" in flags:  # the gateway's limit should be the one that counts
        arguments += ["--print-timeout", f"{math.ceil(site.options.max_seconds) + 10}s"]
    if "input-format" in flags:
        arguments += ["--input-format", "stream-json", "--output-format", "stream-json", "--model", job.model]
        command = Command(arguments, encode({"event": "user", "message": {"content": text}}) + b"\n")
    else:
        command = await _plain_command(site, arguments, job.model, text)
    return Launch(command, ["max_output_tokens"] if job.max_output_tokens else [])


async def _plain_command(site: Site, arguments: list[str], model: str, text: str) -> Command:
    version = re.search(r"(\d+)\.(\d+)\.(\d+)", await site.output(Command(["--version"]), is_help=True))
    if not version or tuple(map(int, version.groups())) < _PROMPT_FLAG_IGNORES_STDIN:
        arguments = [*arguments, "-p", "-"]
    names = _names(await site.output(Command(["models"]), is_help=True))
    return Command([*arguments, "--model", names.get(model, model)], text.encode(), prints_json=False)


def _names(listing: str) -> dict[str, str]:
    """By id, each model as the program names it: older builds want `Gemini 3.1 Pro (High)`."""
    names = [re.split(r"\t|\s\s", line.strip(" \t*-"))[0] for line in listing.splitlines()]
    models = [name for name in names if re.fullmatch(r"\w[\w .()-]*[\w)]", name) and re.search(r"\d", name)]
    return {"-".join(re.sub(r"[()]", "", name).lower().split()): name for name in models}


async def _models(site: Site) -> list[str]:
    return [*_names(await site.output(Command(["models"])))]


class AgyReader(ProgramReader):
    PROGRAM = Program(
        name="agy",
        install="as Google's Antigravity CLI",
        login="`agy` in a terminal, and sign in",
        launch=_launch,
        models=_models,
    )

    def __init__(self, target: Target, decisions: Decisions) -> None:
        super().__init__(target, decisions)
        self._step: Any = None  # the one that spoke last
        self._said: list[str] = []

    def read_own(self, event: dict[str, Any]) -> Iterator[Delta]:
        content: Any = event.get("step_update") or event.get("result")
        match event.get("event"), content:
            case "step_update", {"step_type": "tool"}:
                raise self.PROGRAM.error(self._target, "program_has_tools", "it began to use a tool")
            case "step_update", {"step_type": "agent_response", "text_delta": str(text)} as step if text:
                is_new_step = bool(self._said) and step.get("step_index") != self._step
                self._step = step.get("step_index")
                self._said.append(f"\n\n{text}" if is_new_step else text)
                yield TextDelta(self._said[-1])
            case "result", {"status": "SUCCESS"} as result:
                said, response = "".join(self._said), result.get("response")
                if isinstance(response, str) and response.startswith(said) and (rest := response[len(said) :]).strip():
                    yield TextDelta(rest)
                yield from _usage(result)
                yield self._finish("finished")
            case "result", result:
                words = str(at_path(result, "error") or f"Ended with status {at_path(result, 'status')}.")
                raise self.PROGRAM.reported(self._target, words)


def _usage(result: dict[str, Any]) -> Iterator[Usage]:
    prompt, cached, output, thinking, total = (count(at_path(result, f"usage.{name}")) for name in _USAGE)
    if prompt is None or output is None or not prompt + output:
        return
    # Whether input and output hold their parts is not documented, but the total shows it.
    beside = (total or 0) - prompt - output
    if thinking and beside in (thinking, thinking + (cached or 0)):
        output, beside = output + thinking, beside - thinking
    if cached and (beside == cached or cached > prompt):
        prompt += cached
    yield Usage(prompt, cached, output, thinking)


CODEC = codec_for(AgyReader)
