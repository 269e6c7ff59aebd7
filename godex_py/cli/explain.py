"""`godex explain`: the plan and the exact upstream body for a request. Nothing is sent."""

import json
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import anyio
import msgspec

from godex_py.cli.main import CommandError
from godex_py.cli.settings import load_gateway
from godex_py.cli.terminal import print_decisions, print_json, print_table, printable
from godex_py.codex.profile import CODEX
from godex_py.protocol.client import SDK
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.limits import check_request
from godex_py.protocol.request import decode_request


def explain(arguments: Namespace) -> None:
    gateway, decisions = load_gateway(arguments), Decisions()
    try:
        request = decode_request(_read(arguments.request), decisions)
        check_request(request, gateway.config.server.max_items, gateway.config.server.max_depth)
        if request.parameters.previous_response_id:
            raise CommandError(f"{arguments.request}: explain reads no sessions; put the history in input")
        client = CODEX if arguments.codex else SDK
        target = gateway.router.route(arguments.model or request.parameters.model, decisions)[0]
        translation = gateway.translator.translate(request, target, client, decisions, owner="")
        with closing(gateway.schemas):
            anyio.run(gateway.schemas.admit, "", translation.plan.checked_schemas)
    except GatewayError as error:
        raise CommandError(f"{arguments.request}: rejected ({error.code}): {error.message}") from None
    url = gateway.secrets.mask(translation.url)
    body = json.loads(gateway.secrets.mask_bytes(msgspec.json.encode(translation.body())))
    changed = {decision.subject for decision in decisions}
    kept = [path for path in request.given() if path not in changed and path not in ("input", "tools")]
    tools = {tool.name: translation.plan.tools[tool.name].label for tool in translation.plan.functions}
    kept += [f"tools.{label}" for alias, label in tools.items() if alias == label and f"tools.{label}" not in changed]
    if arguments.json:
        route = {"provider": target.provider.name, "model": target.model_id, "url": url}
        print_json(route | {"kept": kept, "decisions": msgspec.to_builtins([*decisions]), "tools": tools, "body": body})
        return
    print(printable(f"Route: {target.name}, POST {url}"))
    print(printable(f"Kept: {', '.join(kept)}"))
    print_decisions(decisions)
    if renamed := [(label, "->", alias) for alias, label in tools.items() if alias != label]:
        print("\nTool names upstream")
        print_table(renamed, "  ")
    print("\nUpstream body")
    print_json(body)


def _read(name: str) -> bytes:
    try:
        return json.dumps(json.loads(sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes())).encode()
    except OSError as error:
        raise CommandError(f"{name}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise CommandError(
            f"{name}: is not UTF-8 text ({error.reason} at byte {error.start}); save it as UTF-8"
        ) from None
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{name}: is not valid JSON: {error}") from None
