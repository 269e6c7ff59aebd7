"""`godex trace replay --model`: a recorded answer beside that of another model."""

from argparse import Namespace
from difflib import unified_diff
from typing import Any

import anyio
from msgspec.structs import asdict

from godex_py.cli.main import CommandError
from godex_py.cli.settings import load_gateway
from godex_py.cli.terminal import print_json, print_table, printable
from godex_py.cli.trace.show import figures, said
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.deltas import Usage
from godex_py.replay.live import ask_again
from godex_py.trace.export.format import TraceExport
from godex_py.trace.query.reader import Row, parse_json

_ALL_LINES = 10**9


def ask_another_model(recorded: TraceExport, client: ClientProfile, arguments: Namespace) -> None:
    if not isinstance(recorded.request, dict):
        raise CommandError(f"{recorded.id} was no JSON request, so it cannot be sent to a model")
    record, response = anyio.run(ask_again, load_gateway(arguments), recorded.request, client, arguments.model)
    old: Row = {
        "id": recorded.id,
        "model": recorded.calls[-1].target if recorded.calls else None,
        "status": recorded.outcome.status,
        "errors": [error["message"] for error in recorded.outcome.errors],
        "output": _output(recorded),
    }
    new: Row = {
        "id": record.id,
        "model": f"{record.provider}/{record.upstream_model}" if record.provider else arguments.model,
        "status": record.status,
        "errors": [fault.message for fault in record.errors],
        "output": response.get("output", []),
        "first_token_ms": record.first_token_ms,
        "total_ms": record.total_ms,
        "cost_usd": record.cost_usd,
        **asdict(record.usage or Usage()),
    }
    if arguments.json:
        print_json({"recorded": old, "new": new})
    else:
        _print_answers(old, new)
    if record.errors:
        raise SystemExit(1)


def _output(recorded: TraceExport) -> list[Any]:
    match parse_json(recorded.events[-1]) if recorded.events else None:
        case {"response": {"output": list(output)}}:
            return output
    return []


def _print_answers(old: Row, new: Row) -> None:
    if changed := [*unified_diff(_lines(old), _lines(new), _label(old), _label(new), n=_ALL_LINES, lineterm="")]:
        del changed[2]  # the range of its one hunk
    for line in changed or [f"The same answer from {_label(new)}:", *_lines(new)]:
        print(printable(line))
    print("\nThe new answer; no tool was run")
    print_table(figures(new), "  ")


def _label(answer: Row) -> str:
    return f"{answer['model']}, {answer['status']} ({answer['id']})"


def _lines(answer: Row) -> list[str]:
    spoken = [f"{kind}: {text}" for kind, text in said(answer["output"]) if kind != "reasoning"]
    return "\n".join([*spoken, *(f"error: {error}" for error in answer["errors"])]).splitlines()
