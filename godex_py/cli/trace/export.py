"""`godex trace export`: writes a traced request to a file that can be attached to a bug report and replayed."""

import re
from argparse import Namespace
from pathlib import Path

import anyio

from godex_py.cli.main import CommandError
from godex_py.cli.terminal import print_json, printable
from godex_py.cli.trace.common import reporting_trace_errors
from godex_py.cli.trace.recording import known_keys, load_recording
from godex_py.codex.profile import PROFILES
from godex_py.protocol.client import SDK
from godex_py.replay.sharing import with_filler, without_keys
from godex_py.trace.query.reader import parse_json_or_text
from godex_py.util.files import ensure_private_file


def export_request(arguments: Namespace) -> None:
    """Export a request with its keys masked. Its prompts and replies are redacted unless `--with-content` is given."""
    recording = without_keys(load_recording(arguments.id), known_keys(arguments))
    if not arguments.with_content:
        with reporting_trace_errors():
            recording = anyio.run(with_filler, recording, PROFILES.get(recording.client, SDK))
    content = recording.to_json()
    if arguments.output == "-":
        print_json(parse_json_or_text(content.decode()))
        return

    path = Path(arguments.output or _default_file_name(recording.id))
    try:
        ensure_private_file(path).write_bytes(content)
    except OSError as error:
        raise CommandError(f"{path} cannot be written: {error.strerror}") from None
    privacy_note = "It holds whole prompts and replies" if arguments.with_content else "Content is replaced by filler"
    print(printable(f"Wrote {path}. {privacy_note}; names of models, tools and their parameters are in it."))
    if recording.original_outcome:
        print("With filler, the request does not replay exactly as it ran. If that matters, use --with-content.")


def _default_file_name(request_id: str) -> str:
    safe_id = re.sub(r"[^a-z0-9_]", "", request_id)  # the id may come from someone else's export
    return f"{safe_id}.trace.json"
