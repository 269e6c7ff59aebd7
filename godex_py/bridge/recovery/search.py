"""The search for a request that the provider accepts. It keeps count of the refusals, and sends no body twice."""

from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from godex_py.bridge.recovery.order import StepOrder, Trial
from godex_py.bridge.recovery.refusals import Refusal
from godex_py.bridge.recovery.steps import Step

# Gives the digest of the upstream body with these further steps, or None if no request can be planned with them.
BodyDigest = Callable[[list[Step]], bytes | None]


class Search(Protocol):
    """Says what to try after each refusal. The usual one is `LiveSearch`; a replay has the tries that were recorded."""

    def next_trial(self, body_digest: BodyDigest, most_tries: int) -> Trial | None:
        """The next try, or None if there is none. `most_tries` is how many more there is time for."""

    def note_refusal(self, refusal: Refusal, words: str) -> None:
        """The provider has refused the latest try, or before any try the request itself."""


class LiveSearch:
    """The progress of one search. It holds no part of the request, so it can be kept until the request comes again."""

    def __init__(self, order: StepOrder, first_body: bytes, max_refusals: int, signature_remedies: list[Step]) -> None:
        """Each time that the provider refuses the encrypted reasoning, the next of `signature_remedies` is added."""
        self._order = order
        self._refusals_left = max_refusals
        self._signature_remedies = signature_remedies
        self._signature_refusals = 0
        self._refused_bodies: set[bytes] = set()
        self._refusal, self._words = Refusal.ANYTHING, ""
        self._trial: Trial | None = None  # the latest try, until the search moves on from it
        self._body = first_body

    def next_trial(self, body_digest: BodyDigest, most_tries: int) -> Trial | None:
        tries_left = min(self._refusals_left, most_tries)
        while tries_left > 0 and (trial := self._choose(tries_left)):
            body = body_digest(trial.steps)
            if body is not None and body not in self._refused_bodies:
                self._body = body
                return trial
            self._move_on(made_progress=False)
        return None

    def note_refusal(self, refusal: Refusal, words: str) -> None:
        self._refusals_left -= 1
        self._refused_bodies.add(self._body)
        if refusal is Refusal.SIGNATURE and self._signature_refusals < len(self._signature_remedies):
            # The try may have been right but for the signatures, which some providers tie to the whole prompt.
            self._signature_refusals += 1
            self._trial = self._trial or Trial([], [], is_guess=True)
            return
        self._move_on(made_progress=self._refusal is Refusal.MEDIA and refusal is Refusal.ANYTHING)
        self._refusal, self._words = refusal, words

    def _choose(self, tries_left: int) -> Trial | None:
        if self._trial is None:
            self._trial = self._order.next_trial(self._words, tries_left, only_media=self._refusal is Refusal.MEDIA)
        if self._trial is None:
            return None
        return replace(self._trial, for_signatures=self._signature_remedies[: self._signature_refusals])

    def _move_on(self, *, made_progress: bool) -> None:
        if self._trial:
            self._order.note_refusal(self._trial, made_progress=made_progress)
        self._trial = None
