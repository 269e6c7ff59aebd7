"""The caches and the memory that one request leaves for another. docs/architecture.md lists all shared state.

Each map is bounded in bytes and kept apart for each API key.
"""

from typing import Any

from msgspec import Raw

from godex_py.protocol.body_parser import BodyPrefixCache
from godex_py.responses.state.signature_origins import SignatureOrigins
from godex_py.responses.translation import TranslatedThread
from godex_py.util.cache import BoundedCache, PrefixCache

_MB = 1_000_000


class Caches:
    """Work that need not be done twice. They are pure: a request has the same result whatever they hold."""

    def __init__(self, scale: float = 1) -> None:
        """`scale` multiplies every budget, so 0 turns them all off."""
        megabyte = int(scale * _MB)
        self.responses_body_prefixes: BodyPrefixCache = BoundedCache(24 * megabyte)
        self.chat_body_prefixes: BodyPrefixCache = BoundedCache(24 * megabyte)
        self.chat_transcripts: PrefixCache[Any] = PrefixCache(24 * megabyte)  # the Chat front knows their type
        self.histories: PrefixCache[TranslatedThread] = PrefixCache(48 * megabyte)
        self.usable_schemas: BoundedCache[bytes, bool] = BoundedCache(megabyte)


class Memory:
    """What earlier requests told the gateway and a client does not send again.

    Unlike a cache it changes what goes upstream, each time as a recorded decision. A thread goes on without it.
    """

    def __init__(self) -> None:
        self.thread_tools: BoundedCache[str, Raw] = BoundedCache(8 * _MB)
        self.chat_layouts: BoundedCache[bytes, bytes] = BoundedCache(16 * _MB)
        self.signature_origins = SignatureOrigins(12 * _MB)
