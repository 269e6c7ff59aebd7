"""Reversible masking: a stored response holds no key, and is still read back as it was written.

A known key is stored as a marker, `[masked:TAG]`, whose tag is a one-way digest of the key. Reading puts the key back
if the gateway still knows it, and `[masked]` otherwise. Text that starts like a marker is stored escaped, so a client
cannot obtain a key by sending its marker.
"""

import hashlib
import re
from functools import cached_property

from godex_py.util.secrets import MASK, Secrets

_MARKER_START = b"[masked:"
_ESCAPED_START = b"[masked::"
_STORED_FORM = re.compile(rb"\[masked:(?::|[0-9a-f]{32}\])")
_ROUNDS = 10_000  # makes it slow to guess a weak key from its tag; part of the stored format


class Masker:
    """Masks the keys that one owner's responses may hold."""

    def __init__(self, secrets: Secrets, owner: str) -> None:
        self._keys = [spelling.encode() for spelling in secrets.spellings]
        self._salt = b"godex-py stored key of " + owner.encode()
        self._targets = [*self._keys, _MARKER_START]
        self._any_target = re.compile(b"|".join(map(re.escape, self._targets)))

    def would_change(self, text: bytes) -> bool:
        return any(target in text for target in self._targets)

    def mask(self, text: bytes) -> bytes:
        if not self.would_change(text):
            return text
        return self._any_target.sub(lambda match: self._stored_forms[match[0]], text)

    def unmask(self, text: bytes) -> bytes:
        if _MARKER_START not in text:
            return text
        return _STORED_FORM.sub(lambda match: self._originals.get(match[0], MASK.encode()), text)

    @cached_property
    def _stored_forms(self) -> dict[bytes, bytes]:
        forms = {_MARKER_START: _ESCAPED_START}
        for key in self._keys:
            tag = hashlib.pbkdf2_hmac("sha256", key, self._salt, _ROUNDS, dklen=16)
            forms[key] = b"%b%b]" % (_MARKER_START, tag.hex().encode())
        return forms

    @cached_property
    def _originals(self) -> dict[bytes, bytes]:
        return {stored: original for original, stored in self._stored_forms.items()}
