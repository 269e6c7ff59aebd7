"""Classifies what a provider says went wrong, by its descriptor's rules and then by the common ones."""

import errno
import re
import socket
from collections.abc import Iterable
from typing import Any

from godex_py.protocol.errors import ErrorKind, GatewayError, Stage
from godex_py.protocol.json_text import to_json
from godex_py.providers.registry.descriptor import ErrorRule, Model, at_path
from godex_py.providers.registry.target import Target
from godex_py.util.secrets import Secrets

_OVERFLOW = (
    r"maximum context length|context[ _]length[ _]exceeded|context window exceed|exceeds? the (available )?context"
    r"|prompt (is )?too long|prompt exceeds max length|exceeded model token limit|range of input length"
    r"|maximum prompt length|reduce the length of the messages|input is too long|greater than the context length"
    r"|exceeds the context window|input token count.{0,40} exceeds the maximum"
    r"|prompt has \d+ tokens, but the model takes at most"
)
_COMMON_RULES = [
    ErrorRule(ErrorKind.OVERFLOW, status=[413]),
    ErrorRule(ErrorKind.OVERFLOW, text=_OVERFLOW),
    ErrorRule(ErrorKind.QUOTA, status=[402]),
    ErrorRule(
        ErrorKind.QUOTA,
        text=r"insufficient[ _](quota|balance)|exceeded_current_quota|quota exhausted|arrearage|余额不足",
    ),
    ErrorRule(ErrorKind.BAD_KEY, status=[401, 403]),
    ErrorRule(ErrorKind.BAD_KEY, code=["invalid_api_key", "authentication_error"]),
    ErrorRule(ErrorKind.THROTTLED, status=[429]),
    ErrorRule(ErrorKind.THROTTLED, code=["rate_limit_exceeded", "rate_limit_error"]),
    ErrorRule(ErrorKind.FILTERED, code=["content_filter", "content_policy_violation", "data_inspection_failed"]),
    ErrorRule(
        ErrorKind.REFUSED, code=["model_not_found"], fix="Check the model's name; `godex models` lists the known ones."
    ),
    ErrorRule(ErrorKind.WRONG_ADDRESS, status=[301, 302, 303, 307, 308, 404, 405]),
    ErrorRule(ErrorKind.WRONG_ADDRESS, status=[407], fix="The proxy wants a login; check HTTP_PROXY."),
    ErrorRule(ErrorKind.UNAVAILABLE, status=[408, 409, 425]),
    ErrorRule(ErrorKind.REFUSED, status=list(range(400, 500))),
    ErrorRule(ErrorKind.REFUSED, status=[200], code=["invalid_request_error"]),
]
# For each kind: its code, what happened, and the fix.
_WORDS = {
    ErrorKind.REFUSED: (
        "upstream_refused",
        "refused the request",
        "`godex explain` and the trace show the body that was sent.",
    ),
    ErrorKind.BAD_SIGNATURE: ("invalid_signature", "refused earlier reasoning", "Start a new thread."),
    ErrorKind.FILTERED: ("content_filter", "blocked the content", "Reword the request, or use another provider."),
    ErrorKind.OVERFLOW: (
        "context_length_exceeded",
        "found the conversation too long",
        "Compact it or start a new one.",
    ),
    ErrorKind.BAD_KEY: ("invalid_api_key", "did not accept the API key", "Check the key and restart the gateway."),
    ErrorKind.QUOTA: (
        "insufficient_quota",
        "has no balance or quota left",
        "Top up the account or wait for its reset.",
    ),
    ErrorKind.WRONG_ADDRESS: (
        "upstream_not_found",
        "does not serve this request",
        "Check base_url and the model's name.",
    ),
    ErrorKind.THROTTLED: ("rate_limit_exceeded", "is limiting the request rate", "Wait a moment."),
    ErrorKind.UNAVAILABLE: ("upstream_error", "failed", "Try again, or use another provider."),
}
_CODE_IN_TEXT = re.compile(r"\((\d{4})\)\s*$")
_EXCERPT = 600
_OUT_OF_FILES = (errno.EMFILE, errno.ENFILE)
RAISE_THE_FILE_LIMIT = "Raise the limit (`ulimit -n`, or LimitNOFILE under systemd) and restart the gateway."


def provider_error(
    target: Target, kind: ErrorKind, stage: Stage, cause: str, words: str | None = None, fix: str | None = None
) -> GatewayError:
    code, what, usual_fix = _WORDS.get(kind, _WORDS[ErrorKind.UNAVAILABLE])
    if kind is ErrorKind.BAD_KEY:
        source = target.provider.key_source
        what = f"{what} from {source}" if source else "wants an API key, and none is configured"
    quoted = "" if words is None else f": {_excerpt(target, words)}"
    error = GatewayError(kind, stage, code, f"{target.provider.name} {what} ({cause}{quoted}). {fix or usual_fix}")
    error.quoted = quoted
    return error


def connection_error(
    target: Target, stage: Stage, url: object, error: Exception, fix: str | None = None
) -> GatewayError:
    """The fault for a connection that failed. The cause may lie with the gateway, and then it says so."""
    if is_out_of_files(error):
        message = f"The gateway has too many open files to connect to {target.provider.name}. {RAISE_THE_FILE_LIMIT}"
        return GatewayError(ErrorKind.UNAVAILABLE, stage, "upstream_error", message)
    words = str(error) or type(error).__name__
    return provider_error(target, ErrorKind.UNAVAILABLE, stage, f"the connection to {url} failed", words, fix)


def is_out_of_files(error: BaseException | None = None) -> bool:
    """Whether the limit on open files caused this error, or is reached now.

    The error alone does not always tell: a resolver that cannot open its files reports an unknown name.
    """
    while error:
        if getattr(error, "errno", None) in _OUT_OF_FILES:
            return True
        error = error.__cause__
    try:
        socket.socket().close()
    except OSError as refusal:
        return refusal.errno in _OUT_OF_FILES
    return False


def reported_error(target: Target, document: Any) -> tuple[list[str], str] | None:
    """The codes and the words of the error in a body or chunk, if it holds one."""
    paths = target.model.error_paths
    codes = [str(code) for path in paths.code if (code := at_path(document, path)) not in (None, "")]
    texts = [text for path in paths.text if isinstance(text := at_path(document, path), str) and text]
    if codes == [paths.success_code]:
        codes, texts = [], []
    if not (codes or texts):
        error = at_path(document, "error")
        return ([], error if isinstance(error, str) else to_json(error)) if error else None
    text = ": ".join(texts)
    return codes + _CODE_IN_TEXT.findall(text), text


def classify(target: Target, stage: Stage, status: int, codes: list[str], text: str, where: str) -> GatewayError:
    if status == 200:  # some hosts put the real status into the code
        status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), status)

    def matches(rule: ErrorRule) -> bool:
        return (
            (not rule.status or status in rule.status)
            and (not rule.code or any(code in rule.code for code in codes))
            and (not rule.text or bool(re.search(rule.text, " ".join([*codes, text]), re.IGNORECASE)))
        )

    rule = next(filter(matches, target.model.errors + _COMMON_RULES), ErrorRule(ErrorKind.UNAVAILABLE))
    code = f", code {_excerpt(target, codes[0])[:60]}" if codes else ""
    return provider_error(target, rule.kind, stage, where + code, text, rule.fix)


def error_patterns(models: Iterable[Model]) -> set[str]:
    """The phrases that decide a fault's kind."""
    rules = [*_COMMON_RULES, *(rule for model in models for rule in model.errors)]
    return {rule.text for rule in rules if rule.text}


def _excerpt(target: Target, text: str) -> str:
    # Masked before it is cut, or half a key could survive.
    text = " ".join(Secrets(target.provider.keys).mask(text).split()) or "no text"
    return text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}..."
