"""`godex models`."""

import logging
import sys
from argparse import Namespace
from typing import Any

import anyio
import msgspec

from godex_py.cli.config import provider_lines
from godex_py.cli.settings import load_gateway
from godex_py.cli.terminal import print_json, print_table, printable
from godex_py.providers.registry.target import Target
from godex_py.server.model_list_cache import ModelListCache, Status

BRIEF_WAIT_SECONDS = 3


def models(arguments: Namespace) -> None:
    gateway = load_gateway(arguments)
    if not (gateway.providers or arguments.json):
        print("\n".join(provider_lines(gateway)))
        return
    logging.getLogger("godex").addHandler(logging.NullHandler())  # failures are told below the list
    model_lists = ModelListCache(gateway)
    anyio.run(_show, model_lists, arguments)
    if arguments.refresh and any(status.error for status in model_lists.statuses().values()):
        raise SystemExit(1)


async def _show(model_lists: ModelListCache, arguments: Namespace) -> None:
    """Prints inside the event loop, whose end waits for a stuck look-up of a host's name."""
    model_lists.load()
    async with model_lists.running():
        if not arguments.offline:
            model_lists.refresh(even_if_fresh=arguments.refresh)
        with anyio.move_on_after(None if arguments.refresh else BRIEF_WAIT_SECONDS):
            await model_lists.settled()
        listing, statuses = model_lists.listing(), model_lists.statuses()
    if arguments.json:
        print_json([_facts(name, target) for name, target in listing.items()])
    else:
        heading = ("MODEL", "WINDOW", "OUTPUT", "INPUT", "EFFORTS", "$/M IN, CACHED, OUT")
        print_table([heading, *(_row(name, target) for name, target in listing.items())])
    sys.stdout.flush()
    for name, status in statuses.items():
        if note := _note(name, status):
            print(printable(f"godex: {note}"), file=sys.stderr)


def _note(name: str, status: Status) -> str | None:
    shown = "its earlier list is shown" if status.listed_at else "only its described models are shown"
    if status.state == "asking":
        return f"{name} has not answered yet, so {shown}; `godex models --refresh` waits for it."
    return status.error and f"{name} could not be listed, so {shown}: {status.error}"


def _facts(name: str, target: Target) -> dict[str, Any]:
    model = target.model
    return {
        "id": name,
        "provider": target.provider.name,
        "model": target.model_id,
        "context_window": model.context_window,
        "max_output_tokens": model.max_output_tokens,
        "inputs": model.inputs,
        "efforts": list(model.efforts),
        "price": msgspec.to_builtins(model.price),
    }


def _row(name: str, target: Target) -> tuple[object, ...]:
    model, price = target.model, target.model.price
    prices = price and ", ".join(
        "-" if p is None else f"{p:g}" for p in (price.input, price.cached_input, price.output)
    )
    label = name if name == target.name else f"{name} -> {target.name}"
    return label, model.context_window, model.max_output_tokens, " ".join(model.inputs), " ".join(model.efforts), prices
