"""The user's settings: their shape, and where they are found."""

import ipaddress
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from msgspec import Meta, Struct, field

from godex_py.util.validation import ConfigError, joined_key, reject_unknown_keys, typing_hint, validate

Positive = Annotated[float, Meta(gt=0)]
VARIABLE = re.compile(r"\$\{([^}]*)\}")
# Anything else within ${...} may be a key, pasted in by mistake, and is never quoted.
_SURELY_A_NAME = re.compile(r"[A-Za-z_]{1,20}\d?|[A-Z_][A-Z\d]{0,19}(_[A-Z\d]{1,20})*")


class Server(Struct):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] = 5678
    api_keys: dict[str, str] = {}
    max_concurrent: dict[str, Annotated[int, Meta(ge=1)]] = {}  # by the name of a key, or * for each of the others
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    max_request_mb: Positive = 64
    max_items: Annotated[int, Meta(ge=1)] = 100_000
    max_depth: Annotated[int, Meta(ge=8, le=250)] = 128
    keepalive_seconds: Positive = 10
    client_seconds: Positive = 120
    grace_seconds: Annotated[float, Meta(ge=0)] = 10


class Upstream(Struct):
    connect_seconds: Positive = 15
    header_seconds: Positive = 60
    stall_seconds: Positive = 600
    max_event_mb: Positive = 16
    max_output_mb: Positive = 16
    retries: Annotated[int, Meta(ge=0, le=10)] = 2
    max_wait_seconds: Positive = 20
    rest_seconds: Positive = 60


class Models(Struct):
    aliases: dict[str, str | list[str]] = {}


class Session(Struct):
    backend: Literal["sqlite", "memory", "postgres"] = "sqlite"
    url: str | None = None  # of PostgreSQL
    retention_days: Positive = 30
    max_size_mb: Positive = 2048
    max_memory_mb: Positive = 256


class WebSearch(Struct):
    provider: str | None = None  # a configured provider, or the address of a SearXNG server
    max_rounds: Annotated[int, Meta(ge=1)] = 5


class Trace(Struct):
    enabled: bool = True
    capture_payload: bool = True
    max_size_mb: Positive = 1024
    max_age_days: Positive = 14


class Logging(Struct):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["text", "json"] = "text"
    node: str | None = None


class Config(Struct):
    server: Server = field(default_factory=Server)
    upstream: Upstream = field(default_factory=Upstream)
    default_provider: str | None = None
    compatibility: Literal["adapt", "strict"] = "adapt"
    models: Models = field(default_factory=Models)
    providers: dict[str, dict[str, Any]] = {}  # checked by `providers`, which knows the descriptor fields
    session: Session = field(default_factory=Session)
    web_search: WebSearch = field(default_factory=WebSearch)
    trace: Trace = field(default_factory=Trace)
    logging: Logging = field(default_factory=Logging)


def home(environ: Mapping[str, str] = os.environ) -> Path:
    return Path(environ.get("GODEX_HOME") or "~/.godex-py").expanduser()


def find_config(given: str | None, environ: Mapping[str, str] = os.environ) -> Path | None:
    """Never the working directory: a cloned repository could then send the user's keys elsewhere."""
    if named := given or environ.get("GODEX_CONFIG"):
        return Path(named).expanduser()
    usual = home(environ) / "godex.yaml"
    return usual if usual.exists() else None


def load_config(path: Path | None, environ: Mapping[str, str] = os.environ) -> Config:
    if path is None:
        return Config()
    config = validate(_expand(_read_document(path), "", environ), Config, "")
    keys = {name: clean_key(key, f"server.api_keys.{name}") for name, key in config.server.api_keys.items()}
    reject_unknown_keys(config.server.max_concurrent, [*keys, "*"], "server.max_concurrent")
    if len({*keys.values()}) < len(keys):
        problem = "two names have the same token, so their responses could not be told apart"
        raise ConfigError("server.api_keys", problem)
    config.server.api_keys = keys
    return config


def _read_document(path: Path) -> Any:
    try:
        source = path.read_bytes()
        document, *others = [each for each in yaml.load_all(source, _ExactLoader) if each is not None] or [{}]
    except OSError as error:
        raise ConfigError("", f"cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # Not str(error): it quotes the line, which may hold a key.
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        nearby = b"\n".join(source.split(b"\n")[max(line - 3, 0) : line]).decode(errors="replace")
        raise ConfigError(f"line {line}" if line else "", f"{error.problem}{typing_hint(nearby)}") from None
    except (yaml.YAMLError, ValueError) as error:
        problem = f"is not UTF-8 text ({error.reason}); save it as UTF-8" if hasattr(error, "reason") else str(error)
        raise ConfigError("", problem) from None
    if others:
        raise ConfigError("", "holds several documents; remove the line --- between them")
    return document


class _ExactLoader(yaml.SafeLoader):
    """By itself, YAML lets a repeated key replace the first, and reads a number with a leading zero as octal."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        is_odd_number = node.tag.endswith(":int") and re.match(r"0.|.*:", node.value)
        return node.value if is_odd_number else super().construct_object(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.MarkedYAMLError(problem=f"{name} is given twice", problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


def _expand(value: Any, key: str, environ: Mapping[str, str]) -> Any:
    def lookup(match: re.Match[str]) -> str:
        if not environ.get(match[1]):
            name = match[1] if _SURELY_A_NAME.fullmatch(match[1]) else "in ${...}"
            raise ConfigError(key, f"the environment variable {name} is not set")
        return environ[match[1]]

    match value:
        case dict():
            return {str(name): _expand(inner, joined_key(key, name), environ) for name, inner in value.items()}
        case list():
            return [_expand(inner, key, environ) for inner in value]
        case str():
            return VARIABLE.sub(lookup, value)
    return value


def clean_key(key: str, where: str) -> str:
    """A bad character would otherwise surface in an HTTP library's error, with the key quoted."""
    key = key.strip()
    if not re.fullmatch(r"[!-~]+", key):
        raise ConfigError(where, "the key is empty or holds a space, a line break or a non-ASCII character")
    return key


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def local_url(host: str, port: int) -> str:
    """The base URL at which this machine reaches a gateway that is bound so."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host.strip("[]"), host.strip("[]"))
    return f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"
