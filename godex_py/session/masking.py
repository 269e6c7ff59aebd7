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
_ESCAPED_START = b"[masked::"  # the stored form of a client's own text "[masked:"
_STORED_FORM = re.compile(rb"\[masked:(?::|[0-9a-f]{32}\])")
_PBKDF2_ROUNDS = 10_000  # makes it slow to guess a weak key from its tag; part of the stored format


class Masker:
    """Replaces the keys in one owner's responses with markers, and puts them back."""

    def __init__(self, secrets: Secrets, owner: str) -> None:
        self._keys = [variant.encode() for variant in secrets.variants]
        self._salt = b"godex-py stored key of " + owner.encode()
        self._searched = [*self._keys, _MARKER_START]
        self._search_pattern = re.compile(b"|".join(map(re.escape, self._searched)))

    def would_change(self, text: bytes) -> bool:
        """Whether `mask` would change the text."""
        return any(searched in text for searched in self._searched)

    def mask(self, text: bytes) -> bytes:
        if not self.would_change(text):
            return text
        return self._search_pattern.sub(lambda match: self._stored_forms[match[0]], text)

    def unmask(self, text: bytes) -> bytes:
        if _MARKER_START not in text:
            return text
        return _STORED_FORM.sub(lambda match: self._originals.get(match[0], MASK.encode()), text)

    @cached_property
    def _stored_forms(self) -> dict[bytes, bytes]:
        """What `mask` writes for each text that it replaces. Deriving tags is slow, so it waits until one is needed."""
        forms = {_MARKER_START: _ESCAPED_START}
        for key in self._keys:
            tag = hashlib.pbkdf2_hmac("sha256", key, self._salt, _PBKDF2_ROUNDS, dklen=16)
            forms[key] = b"%b%b]" % (_MARKER_START, tag.hex().encode())
        return forms

    @cached_property
    def _originals(self) -> dict[bytes, bytes]:
        return {stored: original for original, stored in self._stored_forms.items()}
