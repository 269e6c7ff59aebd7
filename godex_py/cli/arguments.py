"""The commands and their options. Each names the function that runs it, as `module:function`."""

import argparse
from typing import TypeAlias

from godex_py import __version__

_Group: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
_CONFIG_HELP = "default: $GODEX_CONFIG, else $GODEX_HOME/godex.yaml"
_THREAD_HELP = "a thread's id, a unique prefix, one of its requests, or last"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="godex", description="Run Codex and other Responses API clients on any provider."
    )
    parser.add_argument("--version", action="version", version=f"godex-py {__version__}")
    parser.add_argument("--config", metavar="FILE", help=_CONFIG_HELP)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    serve = _command(commands, "serve", "serve:serve", "start the gateway", data=False)
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, help="default: 5678")
    serve.add_argument("--workers", type=int, metavar="N", help="processes that share the port; default: 1")
    serve.add_argument("--launcher", type=int, help=argparse.SUPPRESS)  # the process that a private gateway ends with
    _command(commands, "codex", "codex:codex", "run Codex on the gateway; all that follows goes to Codex", data=False)
    setup = _command(commands, "setup", "setup:setup", "point Codex at the gateway for good", data=False)
    setup.add_argument("--undo", action="store_true", help="restore what set-up replaced")
    setup.add_argument("--yes", "-y", action="store_true", help="do not ask")
    setup.add_argument("--dry-run", action="store_true", help="only show the change")
    init = _command(commands, "init", "init:init", "write a commented config file", data=False)
    init.add_argument(
        "--provider", action="append", metavar="NAME", help="repeat for several; the first is the default"
    )
    init.add_argument("--base-url", metavar="URL", help="the provider's address")
    init.add_argument("--endpoint", metavar="NAME", help="one of the vendor's regions or plans")
    init.add_argument("--key-variable", metavar="NAME", help="the environment variable that holds the key")
    init.add_argument("--model", help="the default model")
    init.add_argument("--force", action="store_true", help="replace an existing file")
    doctor = _command(commands, "doctor", "doctor:doctor", "check the installation and say how to fix it", data=True)
    doctor.add_argument("--probe", metavar="MODEL", help="send a few tiny requests to compare it with its descriptor")
    _command(commands, "demo", "demo:demo", "watch one simulated turn go through the gateway; needs no key", data=False)
    models = _command(commands, "models", "models:models", "list the models that requests can name", data=True)
    asking = models.add_mutually_exclusive_group()
    asking.add_argument("--refresh", action="store_true", help="ask every provider anew, and wait for it")
    asking.add_argument("--offline", action="store_true", help="ask no provider")
    explain = _command(commands, "explain", "explain:explain", "show a request's plan and upstream body", data=True)
    explain.add_argument("request", metavar="REQUEST.json", help="a Responses request; - reads standard input")
    explain.add_argument("--model", help="plan for this model instead of the request's own")
    explain.add_argument("--codex", action="store_true", help="plan as for Codex, whose calls are not checked")
    config = commands.add_parser("config", help="check or print the settings").add_subparsers(required=True)
    _command(config, "check", "config:check", "check the settings", data=True)
    _command(config, "print", "config:show", "print the settings in effect, with keys masked", data=True)
    trace = commands.add_parser("trace", help="look into past requests")
    _add_trace_commands(trace.add_subparsers(required=True, metavar="COMMAND"))
    return parser


def _add_trace_commands(group: _Group) -> None:
    def with_filters(command: argparse.ArgumentParser) -> argparse.ArgumentParser:
        command.add_argument("--failed", action="store_true", help="only failed requests")
        command.add_argument("--model", help="a model as it was asked for or sent, or a provider")
        command.add_argument("--thread", help=_THREAD_HELP)
        command.add_argument("--since", metavar="WHEN", help="an age such as 2h or 7d, or a date")
        command.add_argument("--text", help="found in a request, its reply or its error")
        return command

    listing = with_filters(
        _command(group, "list", "trace.listing:list_requests", "list the newest requests", data=True)
    )
    listing.add_argument("--limit", "-n", type=int, default=20, help="default: 20")
    tail = with_filters(_command(group, "tail", "trace.listing:tail", "print requests as they end", data=True))
    tail.add_argument("--limit", "-n", type=int, default=10, help="how many earlier ones; default: 10")
    show = _command(group, "show", "trace.show:show", "say what became of a request, and why", data=True)
    show.add_argument("--bodies", action="store_true", help="add the client's body and those sent upstream")
    show.add_argument("--events", action="store_true", help="add the raw events beside the converted ones")
    stats = with_filters(_command(group, "stats", "trace.reports:stats", "total the tokens, cost and speed", data=True))
    stats.add_argument("--by", choices=("day", "model", "thread", "key"), default="day")
    cache = _command(group, "cache", "trace.reports:cache", "say why a thread's prompt cache missed", data=True)
    cache.add_argument("thread", metavar="THREAD", nargs="?", help=f"{_THREAD_HELP}; default: the latest five")
    replay = _command(group, "replay", "trace.rerun:replay", "run a request again, offline, and compare", data=True)
    replay.add_argument("--model", help="send it to this model instead, and compare the answers")
    export = _command(group, "export", "trace.rerun:export", "write a request to a file for a bug report", data=False)
    export.add_argument("--output", "-o", metavar="FILE", help="default: ID.trace.json; - is standard output")
    export.add_argument("--with-content", action="store_true", help="keep prompts and replies in place of filler")
    for command, also in ((show, ""), (replay, "; or an exported file"), (export, "")):
        id_help = f"a request id, a response id, a unique prefix or last (the default){also}"
        command.add_argument("id", metavar="ID", nargs="?", default="last", help=id_help)
    web = _command(group, "web", "trace.web:web", "serve a viewer for the browser", data=False)
    web.add_argument("--port", type=int, default=0, help="default: any free one")
    prune = _command(group, "prune", "trace.prune:prune", "erase requests from the trace", data=False)
    prune.add_argument("--older-than", metavar="WHEN", help="an age such as 2h or 7d, or a date")
    prune.add_argument("--thread", help="a thread's whole id, one of its requests, or last")
    prune.add_argument("--all", action="store_true", help="erase everything")


def _command(group: _Group, name: str, run: str, summary: str, *, data: bool) -> argparse.ArgumentParser:
    added = group.add_parser(name, help=summary, description=summary)
    added.set_defaults(run=run)
    added.add_argument("--config", metavar="FILE", default=argparse.SUPPRESS, help=_CONFIG_HELP)
    if data:
        added.add_argument("--json", action="store_true", help="print JSON")
    return added


def parse(argv: list[str]) -> argparse.Namespace:
    """What follows the command `codex` is kept from argparse, which would claim `--help`, `--config` and `--`."""
    position = 0
    while position < len(argv) and argv[position].startswith("--c"):  # --config, or an abbreviation of it
        position += 1 if "=" in argv[position] else 2
    end = position + 1 if argv[position : position + 1] == ["codex"] else len(argv)
    return build_parser().parse_args(argv[:end], argparse.Namespace(codex_arguments=argv[end:]))
