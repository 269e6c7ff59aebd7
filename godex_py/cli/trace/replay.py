"""`godex trace replay`: runs a recorded request through the current code, offline, and prints what differs."""

from argparse import Namespace

import anyio
import msgspec

from godex_py.cli.terminal import print_json, print_table, printable
from godex_py.cli.trace.another_model import ask_another_model
from godex_py.cli.trace.common import reporting_trace_errors
from godex_py.cli.trace.recording import known_keys, load_recording
from godex_py.codex.profile import PROFILES
from godex_py.protocol.client import SDK
from godex_py.replay.offline import replay
from godex_py.replay.sharing import without_keys
from godex_py.trace.export.comparison import compare


def replay_request(arguments: Namespace) -> None:
    """Replay a request, and exit with 1 if anything differs. With `--model`, send it to that model instead."""
    recorded = load_recording(arguments.id)
    client = PROFILES.get(recorded.client, SDK)
    if arguments.model:
        ask_another_model(recorded, client, arguments)
        return

    keys = known_keys(arguments)
    recorded = without_keys(recorded, keys)
    with reporting_trace_errors():
        replayed = anyio.run(replay, recorded, client)
    differences = compare(recorded, without_keys(replayed, keys))

    if arguments.json:
        print_json({"id": recorded.id, "same": not differences, "differences": msgspec.to_builtins(differences)})
    elif differences:
        for difference in differences:
            print(printable(difference.path))
            print_table([("recorded", difference.old), ("today", difference.new)], "  ")
    else:
        verdict = f"No difference: {recorded.id} ends as it did originally ({recorded.outcome.status})."
        compared = f"{len(recorded.calls)} upstream bodies, {len(recorded.events)} events and the decisions"
        print(printable(f"{verdict} Compared {compared}."))
    if differences:
        raise SystemExit(1)
