"""The order in which steps are tried after a refusal.

Only a refused call is free, so a search cannot bisect. It goes from the least harmful step to the most, keeping each,
and ends at the first request that is accepted. Before that come the steps that the provider names, and some guesses.
"""

from msgspec import Struct

from godex_py.bridge.recovery.budget import NEVER_TOGETHER, first_try, tries_needed
from godex_py.bridge.recovery.simplifications import Group
from godex_py.bridge.recovery.steps import Step, is_about_media

Batch = list[Step]  # steps that are added in one try

_TRIES_AFTER_PREVIOUS_STEPS = 3  # one for them all together, and two for the plainest requests


class Trial(Struct, frozen=True):
    """One try: the steps that it keeps from the refused tries, and those that it adds."""

    kept: list[Batch]
    added: Batch
    covered: list[Step] = []  # the steps that need no try after this one: those added, and those passed over
    is_guess: bool = False
    for_signatures: Batch = []  # set once the provider has refused the encrypted reasoning
    shows_cause: bool = True  # false if it adds so much at once that its acceptance teaches nothing

    @property
    def steps(self) -> list[Step]:
        return list(dict.fromkeys(step for batch in [*self.kept, self.added, self.for_signatures] for step in batch))

    @property
    def lesson(self) -> Batch:
        """If this try is accepted, the steps that ended the refusals."""
        return [*self.added, *self.for_signatures] if self.shows_cause else self.for_signatures

    @property
    def other_steps(self) -> list[Batch]:
        """If this try is accepted, the steps among which the next turn should look for a second cause."""
        return self.kept if self.shows_cause else []


class Guesses(Struct):
    """Steps that are tried by themselves, so that if one is right the request loses nothing else."""

    previous_steps: list[Batch] = []  # the previous turn was accepted with these beside its lesson
    from_other_threads: list[Batch] = []  # the lessons of other threads on this target
    new_in_turn: list[Step] = []  # these change only what the thread has gained since the model's last reply


class StepOrder:
    """The steps that are still to be tried for one request. `steps` are those that change its body, by their harm."""

    def __init__(self, steps: list[Step], guesses: Guesses) -> None:
        self._pending = [step for step in steps if not step.simplification.is_only_tried_if_named]
        self._only_if_named = [step for step in steps if step.simplification.is_only_tried_if_named]
        self._kept: list[Batch] = []
        self._previous_steps = guesses.previous_steps
        self._have_previous_steps_failed = False  # all together, and so with most of the tries spent
        self._likely = [*_with_combinations(guesses.previous_steps), *guesses.from_other_threads]
        self._new_in_turn = [[step] for step in guesses.new_in_turn if step.group not in NEVER_TOGETHER]
        if guesses.previous_steps:  # they may use up the tries, and know nothing of what has come since
            self._likely[:0] = [batch for batch in self._new_in_turn if batch[0].simplification.is_lossless]

    def next_trial(self, words: str, tries_left: int, *, only_media: bool) -> Trial | None:
        """The next try, after a refusal in these words. None if there is nothing left to try."""
        if only_media:
            return self._ordered_trial([step for step in self._pending if is_about_media(step.group)], tries_left)
        if trial := self._named_trial(words, tries_left) or self._guess(tries_left):
            return trial
        saved_for_guesses = min(len(self._new_in_turn), self._spare_tries(tries_left))
        return self._ordered_trial(self._pending, tries_left - saved_for_guesses)

    def note_refusal(self, trial: Trial, *, made_progress: bool) -> None:
        """Move on from a try that was refused. If it `made_progress`, the provider now objects to something else."""
        if not trial.is_guess:
            self._pending = [step for step in self._pending if step not in trial.covered]
            self._only_if_named = [step for step in self._only_if_named if step not in trial.covered]
            if made_progress or trial.added[0].simplification.is_kept:
                self._kept.append(trial.added)
        elif trial.shows_cause:
            self._likely = [batch for batch in self._likely if batch != trial.added]
            self._new_in_turn = [batch for batch in self._new_in_turn if batch != trial.added]
        else:
            self._previous_steps, self._have_previous_steps_failed = [], True

    def _named_trial(self, words: str, tries_left: int) -> Trial | None:
        """A try of what the provider's words point to. The other groups keep a try each, in case the words mislead."""
        if tries_left > tries_needed(self._pending):
            for step in self._only_if_named:
                if step.is_named_by(words):
                    return Trial(self._kept.copy(), [step], [step])
        named = [step for step in self._pending if step.is_named_by(words)]
        others = [step for step in self._pending if step not in named]
        tries = min(max(tries_left - tries_needed(others), 1), tries_left - 1)
        return self._ordered_trial(named, tries) if tries else None

    def _guess(self, tries_left: int) -> Trial | None:
        if self._previous_steps:
            tries_to_keep = _TRIES_AFTER_PREVIOUS_STEPS
        else:
            tries_to_keep = tries_needed(self._pending, up_to=Group.LAST_RESORT)
        if self._likely and tries_left > tries_to_keep:
            return Trial([], self._likely[0], is_guess=True)
        if self._previous_steps and tries_left > 1:
            return Trial(self._previous_steps, [], is_guess=True, shows_cause=False)
        if self._new_in_turn and self._spare_tries(tries_left):
            # A step that loses something waits until the spellings have been tried.
            batch = self._new_in_turn[0]
            if batch[0].simplification.is_lossless or not any(map(_is_spelling, self._pending)):
                return Trial([], batch, is_guess=True)
        return None

    def _spare_tries(self, tries_left: int) -> int:
        return max(tries_left - tries_needed(self._pending, up_to=Group.OLDER_HALF_OF_MEDIA), 0)

    def _ordered_trial(self, steps: list[Step], tries: int) -> Trial | None:
        if not steps:
            return None
        added, covered = first_try(steps, tries)
        is_one_group = added[0].group is added[-1].group
        return Trial(
            self._kept.copy(), added, covered, shows_cause=is_one_group or not self._have_previous_steps_failed
        )


def _is_spelling(step: Step) -> bool:
    return step.group in (Group.SPELLING, Group.RARE_SPELLING)


def _with_combinations(batches: list[Batch]) -> list[Batch]:
    """Each batch, and then those that cost no feature together, since one rule may take several steps."""
    steps = [step for batch in batches for step in batch]
    schemas = [step for step in steps if step.group in (Group.KEYWORDS, Group.SHAPES)]
    spellings = [step for step in steps if _is_spelling(step)]
    lossless = [step for step in steps if step.simplification.is_lossless]
    return [batch for batch in (*batches, schemas, spellings, lossless, spellings + schemas) if batch]
