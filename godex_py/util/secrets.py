"""Masks API keys in text that leaves the gateway, by searching it for the values of the keys that it knows."""

import re
from collections.abc import Iterable

MASK = "[masked]"
_SHORTEST_SECRET = 8  # a shorter value is no secret, and masking it would hide ordinary text
# A header or parameter holds a credential if its name matches the first pattern and not the second.
_SECRET_NAME = re.compile("auth(?!ors?$)|key|token|secret|passw|cookie|(?<!de)sig|^code$", re.IGNORECASE)
_DESCRIBING_NAME = re.compile("(mode|type|kind|method|scheme|version|algorithm|format|region)$", re.IGNORECASE)

# A placeholder phrase has at least one of these words, which say that there is no key or name a server that needs none.
_MARKER_WORDS = (
    "anything|whatever|something|nothing|none|null|empty|blank|unused|unset|unneeded|unnecessary|undefined|unknown|"
    "ignored?|irrelevant|disabled|optional|anonymous|placeholder|dummy|fake|example|sample|todo|change|replace|insert|"
    "paste|enter|your|any|not|no|x{3,}+|foobar|localhost|lmstudio|ollama|llamacpp|llamafile|vllm|localai|koboldcpp"
)
# The other words of the phrase are among these.
_FILLER_WORDS = (
    "sk|api|key|token|auth|secret|password|value|string|needed|required|necessary|applicable|used|set|real|valid|"
    "here|goes|this|the|put|for|is|me|my|an|a|it|local|server|test|openai"
)
_PLACEHOLDER_PHRASE = re.compile(f"(?:{_FILLER_WORDS})*(?:{_MARKER_WORDS})(?:{_MARKER_WORDS}|{_FILLER_WORDS})*")
# These are placeholders only when they stand alone.
_PLACEHOLDER_VALUES = {"password", "standard", "required", "default", "internal", "apikey", "12345678", "1234567890"}
_SEPARATORS = re.compile(r"[-_. <>\[\]{}]")
_LONGEST_PLACEHOLDER = 48


def is_placeholder(value: str) -> bool:
    """Whether the value only stands in for a key, such as `not-needed` for a local server.

    Masking one would hide ordinary words. A value in doubt counts as a secret, so only well-known words are recognised.
    """
    letters = _SEPARATORS.sub("", value).lower()
    if len(set(letters)) <= 1:  # such as 00000000
        return True
    if letters in _PLACEHOLDER_VALUES:
        return True
    return len(letters) <= _LONGEST_PLACEHOLDER and _PLACEHOLDER_PHRASE.fullmatch(letters) is not None


def secret_values(named: Iterable[tuple[str, str]]) -> list[str]:
    """The credentials among headers or query parameters, which are given as pairs of name and value."""
    return [value.removeprefix("Bearer ") for name, value in named if _is_credential_name(name)]


def _is_credential_name(name: str) -> bool:
    """Whether this is the name of a credential, like `x-auth-token`. `x-auth-mode` only describes one."""
    return bool(_SECRET_NAME.search(name)) and not _DESCRIBING_NAME.search(name)


class Secrets:
    """A set of keys to mask in text. Short values and evident placeholders are left out."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        real = {key for key in keys if len(key) >= _SHORTEST_SECRET and not is_placeholder(key)}
        json_escaped = {key.replace("\\", "\\\\").replace('"', '\\"') for key in real}
        slash_escaped = {key.replace("/", "\\/") for key in json_escaped}  # JSON allows this too
        variants = real | json_escaped | slash_escaped
        self._keys = tuple(sorted(real))
        self._variants = tuple(sorted(variants, key=len, reverse=True))  # longest first, in case one holds another

    @property
    def keys(self) -> tuple[str, ...]:
        """The values that count as secrets, as they were given."""
        return self._keys

    @property
    def variants(self) -> tuple[str, ...]:
        """Every text to search for: the keys and their escaped forms within a JSON string, longest first."""
        return self._variants

    def mask(self, text: str) -> str:
        """Replace each key in the text with `MASK`."""
        for key in self._variants:
            text = text.replace(key, MASK)
        return text

    def mask_bytes(self, data: bytes) -> bytes:
        for key in self._variants:
            data = data.replace(key.encode(), MASK.encode())
        return data
