"""Recognises a value that only stands in for a key, such as `not-needed` for a local server.

Masking one would hide ordinary words. A value in doubt counts as a secret, so only well-known words are recognised.
"""

import re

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
_LONGEST = 48


def is_placeholder(value: str) -> bool:
    letters = _SEPARATORS.sub("", value).lower()
    if len(set(letters)) <= 1:  # such as 00000000
        return True
    return letters in _WHOLE_WORDS or (len(letters) <= _LONGEST and _PHRASE.fullmatch(letters) is not None)
