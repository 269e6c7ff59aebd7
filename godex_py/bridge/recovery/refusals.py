"""Tells whether a provider's error is one that a simpler request could avoid."""

import re
from enum import Enum, auto

from godex_py.protocol.errors import ErrorKind, GatewayError


class Refusal(Enum):
    """What a provider may have objected to, which limits the search."""

    ANYTHING = auto()
    MEDIA = auto()  # only leaving out an image can help, or nothing else may be changed
    SIGNATURE = auto()


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


# Some hosts report these with the status of a bad request.
_CAUSE_LIES_ELSEWHERE = _pattern(
    r"(invalid|unknown|unsupported|no such) model\b|not a valid model|supported API model names|model[ _]not[ _]found",
    r"\bmodel\b( \S+)? (is not found|not found|does not exist|is deprecated|has been decommissioned)|模型不存在",
    r"api[ _-]?key|balance|billing|quota|rate.?limit|too many requests|not available in your (country|region)",
    r"too.many.(\w+.)?tokens|length of all messages|context.(length|window|size)|location is not supported",
)
_MODELS_OWN_OUTPUT = _pattern("tool call validation failed|failed to call a function")  # the next call may be right
# The surest signs of a filter have given the error its kind already. These are weaker, but enough not to send it again.
_CONTENT_FILTER = _pattern(
    r"(?<!case.)(?<!in)sensitive|inappropriate|moderation|flagged|unsafe|\bsafety\b(?!.settings)|\brisk|prohibited",
    r"censor|blocked|敏感|违规|不安全|风险",
)
# An error about a tool quotes its names, such as `get_balance` or `properties.api_key`, which are no sign of anything.
_ABOUT_A_TOOL = _pattern(r"schema for|\btools?[.\[]\d|function_?declarations|input_schema|\bproperties\b")
_QUOTED_NAME = re.compile(r"""(['"`])[\w.$\[\]-]+\1""")
_NAMES_MEDIA = _pattern("image|picture|photo|video|图片|图像|视频")
_NAMES_TOKENS = _pattern("token|context")
# A server's error counts only with both of these, since "the tool server is down" is not about the request.
_NAMES_A_PART = _pattern(r"image|\btools?\b|schema|grammar|\broles?\b|messages|param|reasoning|template|content")
_COMPLAINS = _pattern(
    r"invalid|not support|unsupported|unknown|unexpected|unrecogni[sz]ed|\bmust\b|\brequires?\b|cannot use|not allowed",
    r"malformed|(fail\w*|unable|cannot|could not) (to )?(parse|decode|convert|load)|conversion failed",
)
# A redacted export keeps these words of an error, so that its replay searches as the request did.
DECIDING_WORDS = tuple(pattern.pattern for pattern in (_CONTENT_FILTER, _NAMES_MEDIA, _NAMES_A_PART, _COMPLAINS))


def refusal_of(error: GatewayError) -> Refusal | None:
    """What the error objects to, or None if no simpler request may follow it."""
    status, words = error.upstream_status, error.quoted
    if status is None:
        return None  # it is the gateway's own error, or the provider did not reply
    if error.kind is ErrorKind.BAD_SIGNATURE:
        return Refusal.SIGNATURE
    if error.kind is ErrorKind.OVERFLOW:
        is_about_bytes = status == 413 and not _NAMES_TOKENS.search(words)
        return Refusal.MEDIA if is_about_bytes else None
    is_server_error = error.kind is ErrorKind.UNAVAILABLE and status >= 500
    if error.kind not in (ErrorKind.REFUSED, ErrorKind.FILTERED) and not is_server_error:
        return None
    own_words = "" if _ABOUT_A_TOOL.search(words) else _QUOTED_NAME.sub("X", words)
    if error.kind is ErrorKind.FILTERED or _CONTENT_FILTER.search(own_words):
        # Unless the filter blames an image, it may be the text that it refuses, and that is never sent again.
        return Refusal.MEDIA if _NAMES_MEDIA.search(words) else None
    if _CAUSE_LIES_ELSEWHERE.search(own_words) or _MODELS_OWN_OUTPUT.search(words):
        return None
    if is_server_error and not (_NAMES_A_PART.search(words) and _COMPLAINS.search(words)):
        return None
    return Refusal.ANYTHING
