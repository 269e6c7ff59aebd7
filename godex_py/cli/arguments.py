"""The argument parser: every command and its options.

Each command names its handler as the string `module:function`, relative to `godex_py.cli`. That way, building the
parser imports none of them.
"""

import argparse
from argparse import ArgumentParser, Namespace
from typing import TypeAlias

from godex_py import __version__

_Commands: TypeAlias = "argparse._SubParsersAction[ArgumentParser]"
_CONFIG_HELP = "default: $GODEX_CONFIG, else $GODEX_HOME/godex.yaml"
_THREAD_HELP = "a thread's id or a unique prefix of it, the id of one of its requests, or last"


def parse_arguments(argv: list[str]) -> Namespace:
    """Parse a command line. Everything after the command `codex` is returned unparsed, as `codex_arguments`.

    Those arguments are hidden from argparse, which would claim `--help`, `--config` and `--` for itself.
    """
    command_index = _find_command(argv)
    if command_index < len(argv) and argv[command_index] == "codex":
        own_arguments, codex_arguments = argv[: command_index + 1], argv[command_index + 1 :]
    else:
        own_arguments, codex_arguments = argv, []
    return build_parser().parse_args(own_arguments, Namespace(codex_arguments=codex_arguments))


def _find_command(argv: list[str]) -> int:
    """Return the index of the first argument after any leading `--config` options."""
    index = 0
    while index < len(argv) and argv[index].startswith("--c"):  # --config, or an abbreviation of it
        index += 1 if "=" in argv[index] else 2
    return index


def build_parser() -> ArgumentParser:
    """Build the parser of all commands. `--help` lists them in the order in which they are added."""
    parser = ArgumentParser(prog="godex", description="Run Codex and other Responses API clients on any provider.")
    parser.add_argument("--version", action="version", version=f"godex-py {__version__}")
    parser.add_argument("--config", metavar="FILE", help=_CONFIG_HELP)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _add_serve(commands)
    _add_command(commands, "codex", "codex:run_codex", "run Codex on the gateway; all further arguments go to Codex")
    _add_setup(commands)
    _add_init(commands)
    _add_doctor(commands)
    _add_command(commands, "demo", "demo:run_demo", "watch one simulated turn go through the gateway; needs no key")
    _add_models(commands)
    _add_explain(commands)
    _add_config(commands)
    _add_trace(commands)
    return parser


def _add_command(
    commands: _Commands, name: str, handler: str, summary: str, *, has_json: bool = False
) -> ArgumentParser:
    """Add a command with the shared options: `--config`, and `--json` if `has_json`."""
    command = commands.add_parser(name, help=summary, description=summary)
    command.set_defaults(handler=handler)
    # SUPPRESS keeps the value of a --config that came before the command's name.
    command.add_argument("--config", metavar="FILE", default=argparse.SUPPRESS, help=_CONFIG_HELP)
    if has_json:
        command.add_argument("--json", action="store_true", help="print JSON")
    return command


def _add_serve(commands: _Commands) -> None:
    serve = _add_command(commands, "serve", "serve:serve", "start the gateway")
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, help="default: 5678")
    serve.add_argument("--workers", type=int, metavar="N", help="processes that share the port; default: 1")
    # `godex codex` passes its process id when it starts a private gateway, which then exits when that process does.
    serve.add_argument("--launcher", type=int, help=argparse.SUPPRESS)


def _add_setup(commands: _Commands) -> None:
    setup = _add_command(commands, "setup", "setup:run_setup", "point Codex at the gateway permanently")
    setup.add_argument("--undo", action="store_true", help="restore what set-up replaced")
    setup.add_argument("--yes", "-y", action="store_true", help="do not ask for confirmation")
    setup.add_argument("--dry-run", action="store_true", help="only show the change")


def _add_init(commands: _Commands) -> None:
    init = _add_command(commands, "init", "init:run_init", "write a commented config file")
    init.add_argument(
        "--provider",
        action="append",
        metavar="NAME",
        help="a provider to configure; repeat for several, of which the first is the default",
    )
    init.add_argument("--base-url", metavar="URL", help="the provider's address")
    init.add_argument("--endpoint", metavar="NAME", help="one of the vendor's regions or plans")
    init.add_argument("--key-variable", metavar="NAME", help="the environment variable that holds the key")
    init.add_argument("--model", help="the default model")
    init.add_argument("--force", action="store_true", help="replace an existing file")


def _add_doctor(commands: _Commands) -> None:
    doctor = _add_command(
        commands, "doctor", "doctor:run_doctor", "check the installation and say how to fix it", has_json=True
    )
    doctor.add_argument(
        "--probe",
        metavar="MODEL",
        help="send a few tiny requests to check that the model behaves as its descriptor says",
    )
    doctor.add_argument("--forget", action="store_true", help="forget what has been learnt from providers' refusals")


def _add_models(commands: _Commands) -> None:
    models = _add_command(
        commands, "models", "models:list_models", "list the models that requests can name", has_json=True
    )
    freshness = models.add_mutually_exclusive_group()
    freshness.add_argument(
        "--refresh", action="store_true", help="fetch every provider's model list again, and wait for the answers"
    )
    freshness.add_argument("--offline", action="store_true", help="do not contact any provider")


def _add_explain(commands: _Commands) -> None:
    explain = _add_command(
        commands, "explain", "explain:explain", "show a request's plan and upstream body", has_json=True
    )
    explain.add_argument("request", metavar="REQUEST.json", help="a Responses request; - reads standard input")
    explain.add_argument("--model", help="plan for this model instead of the request's own")
    explain.add_argument("--codex", action="store_true", help="plan as for Codex, whose calls are not checked")


def _add_config(commands: _Commands) -> None:
    config = commands.add_parser("config", help="check or print the settings")
    subcommands = config.add_subparsers(required=True)
    _add_command(subcommands, "check", "config:check_config", "check the settings", has_json=True)
    _add_command(
        subcommands, "print", "config:print_config", "print the settings in effect, with keys masked", has_json=True
    )


def _add_trace(commands: _Commands) -> None:
    trace = commands.add_parser("trace", help="inspect past requests")
    subcommands = trace.add_subparsers(required=True, metavar="COMMAND")
    _add_trace_list(subcommands)
    _add_trace_tail(subcommands)
    _add_trace_show(subcommands)
    _add_trace_stats(subcommands)
    _add_trace_cache(subcommands)
    _add_trace_replay(subcommands)
    _add_trace_export(subcommands)
    _add_trace_web(subcommands)
    _add_trace_prune(subcommands)


def _add_trace_list(commands: _Commands) -> None:
    listing = _add_command(commands, "list", "trace.listing:list_requests", "list the newest requests", has_json=True)
    _add_request_filters(listing)
    listing.add_argument("--limit", "-n", type=int, default=20, help="default: 20")


def _add_trace_tail(commands: _Commands) -> None:
    tail = _add_command(commands, "tail", "trace.listing:tail_requests", "print requests as they end", has_json=True)
    _add_request_filters(tail)
    tail.add_argument(
        "--limit", "-n", type=int, default=10, help="how many earlier requests to print first; default: 10"
    )


def _add_trace_show(commands: _Commands) -> None:
    show = _add_command(
        commands, "show", "trace.show:show_request", "show what happened to a request, and why", has_json=True
    )
    show.add_argument("--bodies", action="store_true", help="add the client's body and those sent upstream")
    show.add_argument("--events", action="store_true", help="add the raw events beside the converted ones")
    _add_request_id(show)


def _add_trace_stats(commands: _Commands) -> None:
    stats = _add_command(commands, "stats", "trace.stats:show_stats", "total the tokens, cost and speed", has_json=True)
    _add_request_filters(stats)
    stats.add_argument("--by", choices=("day", "model", "thread", "key"), default="day")


def _add_trace_cache(commands: _Commands) -> None:
    cache = _add_command(
        commands, "cache", "trace.cache:show_cache_misses", "say why a thread's prompt cache missed", has_json=True
    )
    cache.add_argument("thread", metavar="THREAD", nargs="?", help=f"{_THREAD_HELP}; default: the latest five")


def _add_trace_replay(commands: _Commands) -> None:
    replay = _add_command(
        commands, "replay", "trace.replay:replay_request", "run a request again, offline, and compare", has_json=True
    )
    replay.add_argument("--model", help="send it to this model instead, and compare the answers")
    _add_request_id(replay, extra_help="; or an exported file")


def _add_trace_export(commands: _Commands) -> None:
    export = _add_command(
        commands, "export", "trace.export:export_request", "write a request to a file for a bug report"
    )
    export.add_argument("--output", "-o", metavar="FILE", help="default: ID.trace.json; - is standard output")
    export.add_argument(
        "--with-content", action="store_true", help="keep prompts and replies instead of replacing them with filler"
    )
    _add_request_id(export)


def _add_trace_web(commands: _Commands) -> None:
    web = _add_command(commands, "web", "trace.web:serve_viewer", "serve a viewer for the browser")
    web.add_argument("--port", type=int, default=0, help="default: any free one")


def _add_trace_prune(commands: _Commands) -> None:
    prune = _add_command(commands, "prune", "trace.prune:prune_trace", "erase requests from the trace")
    prune.add_argument("--older-than", metavar="WHEN", help="an age such as 2h or 7d, or a date")
    prune.add_argument("--thread", help="a thread's full id, the id of one of its requests, or last")
    prune.add_argument("--all", action="store_true", help="erase everything")


def _add_request_filters(command: ArgumentParser) -> None:
    command.add_argument("--failed", action="store_true", help="only failed requests")
    command.add_argument("--model", help="only this provider, or this model as requested or as sent upstream")
    command.add_argument("--thread", help=_THREAD_HELP)
    command.add_argument("--since", metavar="WHEN", help="an age such as 2h or 7d, or a date")
    command.add_argument("--text", help="only requests with this text in their body, reply or error")


def _add_request_id(command: ArgumentParser, extra_help: str = "") -> None:
    id_help = f"a request id, a response id, a unique prefix or last (the default){extra_help}"
    command.add_argument("id", metavar="ID", nargs="?", default="last", help=id_help)
