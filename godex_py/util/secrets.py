"""Masks the keys that the gateway knows, by value, wherever text leaves it."""

import re
from collections.abc import Iterable

MASK = "[masked]"
_SHORTEST = 8  # a shorter value is no secret, and masking it would hide ordinary text
_SECRET_NAME = re.compile("auth(?!ors?$)|key|token|secret|passw|cookie|(?<!de)sig|^code$", re.IGNORECASE)
_DESCRIBING_NAME = re.compile("(mode|type|kind|method|scheme|version|algorithm|format|region)$", re.IGNORECASE)


# A placeholder has one of these words, which say that there is no key or name a server that needs none.
_TELLING_WORDS = (
    "anything|whatever|something|nothing|none|null|empty|blank|unused|unset|unneeded|unnecessary|undefined|unknown|"
    "ignored?|irrelevant|disabled|optional|anonymous|placeholder|dummy|fake|example|sample|todo|change|replace|insert|"
    "paste|enter|your|any|not|no|x{3,}+|foobar|localhost|lmstudio|ollama|llamacpp|llamafile|vllm|localai|koboldcpp"
)
# Its other words are among these.
_FILLING_WORDS = (
    "sk|api|key|token|auth|secret|password|value|string|needed|required|necessary|applicable|used|set|real|valid|"
    "here|goes|this|the|put|for|is|me|my|an|a|it|local|server|test|openai"
)
_PHRASE = re.compile(f"(?:{_FILLING_WORDS})*(?:{_TELLING_WORDS})(?:{_TELLING_WORDS}|{_FILLING_WORDS})*")
_WHOLE_WORDS = {"password", "standard", "required", "default", "internal", "apikey", "12345678", "1234567890"}
_SEPARATORS = re.compile(r"[-_. <>\[\]{}]")
_LONGEST_PLACEHOLDER = 48


def is_placeholder(value: str) -> bool:
    """Whether the value only stands in for a key, such as `not-needed` for a local server.

    Masking one would hide ordinary words. A value in doubt counts as a secret, so only well-known words are recognised.
    """
    letters = _SEPARATORS.sub("", value).lower()
    if len(set(letters)) <= 1:  # such as 00000000
        return True
    return letters in _WHOLE_WORDS or (len(letters) <= _LONGEST_PLACEHOLDER and _PHRASE.fullmatch(letters) is not None)


def secret_values(named: Iterable[tuple[str, str]]) -> list[str]:
    """Of headers or query parameters, the values that go by the name of a credential."""
    return [value.removeprefix("Bearer ") for name, value in named if _names_a_credential(name)]


def _names_a_credential(name: str) -> bool:
    """`x-auth-token` does, while `x-auth-mode` only describes one."""
    return bool(_SECRET_NAME.search(name)) and not _DESCRIBING_NAME.search(name)


class Secrets:
    """The values to mask. Short ones and evident placeholders are left out."""

    def __init__(self, keys: Iterable[str] = ()) -> None:
        real = {key for key in keys if len(key) >= _SHORTEST and not is_placeholder(key)}
        in_json = {key.replace("\\", "\\\\").replace('"', '\\"') for key in real}
        spellings = real | in_json | {key.replace("/", "\\/") for key in in_json}
        self._keys = tuple(sorted(real))
        self._spellings = tuple(sorted(spellings, key=len, reverse=True))  # longest first, in case one holds another

    @property
    def keys(self) -> tuple[str, ...]:
        """The values that count as secrets, as they were given."""
        return self._keys

    @property
    def spellings(self) -> tuple[str, ...]:
        """Those values and their forms within a JSON string, longest first."""
        return self._spellings

    def mask(self, text: str) -> str:
        for key in self._spellings:
            text = text.replace(key, MASK)
        return text

    def mask_bytes(self, data: bytes) -> bytes:
        for key in self._spellings:
            data = data.replace(key.encode(), MASK.encode())
        return data
