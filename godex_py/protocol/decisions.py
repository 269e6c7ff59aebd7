"""The record of everything the gateway changed. Whatever has no decision was kept."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from godex_py.protocol.errors import GatewayError, refusal

Action = Literal["degraded", "dropped", "repaired", "rejected"]


class Decision(Struct, frozen=True):
    subject: str
    action: Action
    reason: str
    count: int


def rejection(subject: str, code: str, reason: str) -> GatewayError:
    """The one decision that is raised, as nothing can follow it."""
    return refusal("plan", code, reason, param=subject)


class Decisions:
    """Like decisions merge. A reason may name a tool or a field but never quotes content."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, Action, str]] = Counter()

    def degraded(self, subject: str, reason: str) -> None:
        self._counts[subject, "degraded", reason] += 1

    def dropped(self, subject: str, reason: str) -> None:
        self._counts[subject, "dropped", reason] += 1

    def repaired(self, subject: str, reason: str) -> None:
        self._counts[subject, "repaired", reason] += 1

    def note_refusal(self, error: GatewayError) -> None:
        if error.stage == "plan":
            self._counts[error.param or "request", "rejected", error.message] += 1

    def merge(self, other: "Decisions") -> None:
        """Add what is new. Planning a request again finds the same changes, and they count once."""
        self._counts |= other._counts

    def copy(self) -> "Decisions":
        copied = Decisions()
        copied.merge(self)
        return copied

    def __len__(self) -> int:
        return len(self._counts)

    def __iter__(self) -> Iterator[Decision]:
        return (Decision(*key, count) for key, count in self._counts.items())
