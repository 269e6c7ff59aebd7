"""Stands in for the gateway's lessons and searches in a replay, so that each call gets the steps that it had.

The order of a search depends on the clock and on what the gateway had learnt, and an export holds neither.
"""

from itertools import groupby

from godex_py.bridge.recovery.lessons import Lesson
from godex_py.bridge.recovery.order import Trial
from godex_py.bridge.recovery.refusals import Refusal
from godex_py.bridge.recovery.search import BodyDigest, Search
from godex_py.bridge.recovery.steps import OMIT_SIGNATURES, Step, parse_steps
from godex_py.responses.state.failed_searches import FailedSearches
from godex_py.responses.state.lesson_store import LessonStore
from godex_py.trace.export.format import RecordedCall


def _steps_sent_to(target_name: str, calls: list[RecordedCall]) -> list[str]:
    """The steps of the first call to a target, and then those of each try. A retry repeats the steps before it."""
    all_steps = [call.simplifications or "" for call in calls if call.target == target_name]
    return [steps for steps, _ in groupby(all_steps)]


class RecordedLessons(LessonStore):
    """Knows the lessons with which each target was first called, and learns nothing."""

    def __init__(self, calls: list[RecordedCall]) -> None:
        super().__init__(None, lesson_days=0)
        self._calls = calls

    def for_target(self, owner: str, target_name: str) -> list[Lesson]:
        first_steps = _steps_sent_to(target_name, self._calls)[:1]
        return [Lesson(owner, target_name, steps, learnt_at=0) for steps in first_steps if steps]

    async def add(self, lessons: list[Lesson], superseded: list[Lesson]) -> None:
        pass


class RecordedSearches(FailedSearches):
    """Has for each refusal the tries that followed it."""

    def __init__(self, calls: list[RecordedCall]) -> None:
        super().__init__()
        self._calls = calls

    def take(self, owner: str, target_name: str, body: bytes) -> Search | None:
        sent = [parse_steps(steps) for steps in _steps_sent_to(target_name, self._calls)]
        if len(sent) < 2 and any(call.error_code == "invalid_signature" for call in self._calls):
            return None  # an earlier release sent the request again without its signatures, and recorded no steps
        return _RecordedSearch([steps[len(sent[0]) :] for steps in sent[1:]])


class _RecordedSearch:
    def __init__(self, tries: list[list[Step]]) -> None:
        self._tries = iter(tries)

    def next_trial(self, body_digest: BodyDigest, most_tries: int) -> Trial | None:
        steps = next(self._tries, None)
        if steps is None:
            return None
        for_signatures = [step for step in steps if step.name == OMIT_SIGNATURES]
        return Trial([steps[:-1]], steps[-1:], for_signatures=for_signatures)

    def note_refusal(self, refusal: Refusal, words: str) -> None:
        pass
