"""`godex trace replay --model`: sends a recorded request to another model, and compares the two answers."""

from argparse import Namespace
from difflib import unified_diff
from typing import Any

import anyio
from msgspec.structs import asdict

from godex_py.cli.main import CommandError
from godex_py.cli.settings import load_gateway
from godex_py.cli.terminal import print_json, print_table, printable
from godex_py.cli.trace.formatting import output_item_text, timing_and_usage_rows
from godex_py.protocol.client import ClientProfile
from godex_py.protocol.deltas import Usage
from godex_py.replay.live import ask_again
from godex_py.trace.export.format import TraceExport
from godex_py.trace.query.reader import Row, parse_json_or_text

_UNLIMITED_CONTEXT = 10**9  # lines of diff context, so that both answers are shown whole


def ask_another_model(recorded: TraceExport, client: ClientProfile, arguments: Namespace) -> None:
    """Send the request to the model of `--model`, and print a diff of the answers. Exit with 1 on any error."""
    if not isinstance(recorded.request, dict):
        raise CommandError(f"{recorded.id} was not a JSON request, so it cannot be sent to a model")
    record, response = anyio.run(ask_again, load_gateway(arguments), recorded.request, client, arguments.model)
    recorded_answer: Row = {
        "id": recorded.id,
        "model": recorded.calls[-1].target if recorded.calls else None,
        "status": recorded.outcome.status,
        "errors": [error["message"] for error in recorded.outcome.errors],
        "output": _recorded_output(recorded),
    }
    new_answer: Row = {
        "id": record.id,
        "model": f"{record.provider}/{record.upstream_model}" if record.provider else arguments.model,
        "status": record.status,
        "errors": [error.message for error in record.errors],
        "output": response.get("output", []),
        "first_token_ms": record.first_token_ms,
        "total_ms": record.total_ms,
        "cost_usd": record.cost_usd,
        **asdict(record.usage or Usage()),
    }
    if arguments.json:
        print_json({"recorded": recorded_answer, "new": new_answer})
    else:
        _print_comparison(recorded_answer, new_answer)
    if record.errors:
        raise SystemExit(1)


def _recorded_output(recorded: TraceExport) -> list[Any]:
    """Return the output items of the response in the last recorded event, if that event has one."""
    if not recorded.events:
        return []
    match parse_json_or_text(recorded.events[-1]):
        case {"response": {"output": list(output)}}:
            return output
    return []


def _print_comparison(recorded_answer: Row, new_answer: Row) -> None:
    old_label, new_label = _answer_label(recorded_answer), _answer_label(new_answer)
    old_lines, new_lines = _answer_lines(recorded_answer), _answer_lines(new_answer)
    lines = list(unified_diff(old_lines, new_lines, old_label, new_label, n=_UNLIMITED_CONTEXT, lineterm=""))
    if lines:
        del lines[2]  # the "@@" header of the only hunk
    else:
        lines = [f"The same answer from {new_label}:", *new_lines]
    for line in lines:
        print(printable(line))
    print("\nThe new answer; no tool was run")
    print_table(timing_and_usage_rows(new_answer), "  ")


def _answer_label(answer: Row) -> str:
    return f"{answer['model']}, {answer['status']} ({answer['id']})"


def _answer_lines(answer: Row) -> list[str]:
    """Return the lines to compare: every output item except reasoning, and then the errors."""
    items = [f"{item['type']}: {output_item_text(item)}" for item in answer["output"] if item["type"] != "reasoning"]
    errors = [f"error: {error}" for error in answer["errors"]]
    return "\n".join(items + errors).splitlines()
