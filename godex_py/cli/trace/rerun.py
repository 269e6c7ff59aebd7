"""`godex trace replay` and `godex trace export`."""

import logging
import os
import re
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec

from godex_py.cli.main import CommandError
from godex_py.cli.settings import load_gateway
from godex_py.cli.terminal import print_json, print_table, printable
from godex_py.cli.trace.another_model import ask_another_model
from godex_py.cli.trace.common import explained, opened_trace
from godex_py.codex.profile import PROFILES
from godex_py.protocol.client import SDK
from godex_py.replay.offline import replay as replay_offline
from godex_py.replay.sharing import with_filler, without_keys
from godex_py.trace.export.comparison import compare
from godex_py.trace.export.format import TraceExport, from_file, from_trace
from godex_py.trace.query.reader import parse_json
from godex_py.util.files import private_file
from godex_py.util.secrets import Secrets

_KEY_VARIABLE = re.compile(r"_(KEY|TOKEN|SECRET|PASSWORD)$")


def replay(arguments: Namespace) -> None:
    recorded = _recording(arguments.id)
    client = PROFILES.get(recorded.client, SDK)
    if arguments.model:
        ask_another_model(recorded, client, arguments)
        return
    keys = _known_keys(arguments)
    recorded = without_keys(recorded, keys)
    with explained():
        replayed = anyio.run(replay_offline, recorded, client)
    found = compare(recorded, without_keys(replayed, keys))
    if arguments.json:
        print_json({"id": recorded.id, "same": not found, "differences": msgspec.to_builtins(found)})
    elif found:
        for difference in found:
            print(printable(difference.path))
            print_table([("recorded", difference.old), ("today", difference.new)], "  ")
    else:
        same = f"No difference: {recorded.id} ends as it did ({recorded.outcome.status})."
        compared = f"{len(recorded.calls)} upstream bodies, {len(recorded.events)} events and the decisions"
        print(printable(f"{same} Compared {compared}."))
    if found:
        raise SystemExit(1)


def export(arguments: Namespace) -> None:
    recording = without_keys(_recording(arguments.id), _known_keys(arguments))
    if not arguments.with_content:
        with explained():
            recording = anyio.run(with_filler, recording, PROFILES.get(recording.client, SDK))
    content = recording.as_file()
    if arguments.output == "-":
        print_json(parse_json(content.decode()))
        return
    path = Path(arguments.output or f"{re.sub(r'[^a-z0-9_]', '', recording.id)}.trace.json")
    try:
        private_file(path).write_bytes(content)
    except OSError as error:
        raise CommandError(f"{path} cannot be written: {error.strerror}") from None
    what = "It holds whole prompts and replies" if arguments.with_content else "Content is replaced by filler"
    print(printable(f"Wrote {path}. {what}; names of models, tools and their parameters are in it."))
    if recording.original_outcome:
        print("With filler the request does not go quite as it did. If that matters, use --with-content.")


def _known_keys(arguments: Namespace) -> tuple[str, ...]:
    """The keys in the environment and in today's config.

    The gateway has masked its own, but not in the events of a request that has not ended. A prompt may hold others.
    """
    keys = [value for name, value in os.environ.items() if _KEY_VARIABLE.search(name)]
    with suppress(CommandError):  # these commands need no config
        keys += load_gateway(arguments).secrets.keys
    return Secrets(keys).keys


def _recording(name: str) -> TraceExport:
    logging.getLogger("godex").setLevel(logging.ERROR)  # a turn that fails again is the result here, and no news
    if not re.fullmatch(r"[\w-]+", name) or (name != "last" and Path(name).is_file()):
        with explained():
            return from_file(Path(name))
    with opened_trace() as reader:
        return from_trace(reader, name)
