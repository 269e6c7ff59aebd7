"""Decisions: the record of everything that the gateway changed in a request or a reply. Anything else was kept."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from godex_py.protocol.errors import GatewayError, refusal

Action = Literal[
    "degraded",  # replaced by the nearest thing that the model supports
    "dropped",  # left out
    "repaired",  # changed so that it is valid
    "rejected",  # the reason why the whole request was refused
]


class Decision(Struct, frozen=True):
    """One change, and how often it was made in a request."""

    subject: str  # the part of the request or reply, such as "tools.web_search"
    action: Action
    reason: str  # for people; no code may depend on its wording
    count: int


def rejection(subject: str, code: str, reason: str) -> GatewayError:
    """The error for a request that cannot be planned. It is raised, and recorded as a decision when the turn ends."""
    return refusal("plan", code, reason, param=subject)


class Decisions:
    """The decisions of one request, with equal ones counted. A reason may name a tool or field, but no content."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, Action, str]] = Counter()

    def degraded(self, subject: str, reason: str) -> None:
        self._counts[subject, "degraded", reason] += 1

    def dropped(self, subject: str, reason: str) -> None:
        self._counts[subject, "dropped", reason] += 1

    def repaired(self, subject: str, reason: str) -> None:
        self._counts[subject, "repaired", reason] += 1

    def rejected(self, subject: str, reason: str) -> None:
        self._counts[subject, "rejected", reason] += 1

    def note_refusal(self, error: GatewayError) -> None:
        """Record the error as a decision if it is a `rejection`."""
        if error.stage == "plan":
            self.rejected(error.param or "request", error.message)

    def merge(self, other: "Decisions") -> None:
        """Add the other's decisions. Where both have one, the higher count stands, so planning twice counts once."""
        self._counts |= other._counts

    def copy(self) -> "Decisions":
        copied = Decisions()
        copied.merge(self)
        return copied

    def roll_back(self, earlier: "Decisions") -> None:
        """Forget the decisions that were made since this `copy` was taken."""
        self._counts = earlier._counts.copy()

    def __len__(self) -> int:
        return len(self._counts)

    def __iter__(self) -> Iterator[Decision]:
        return (Decision(*key, count) for key, count in self._counts.items())
