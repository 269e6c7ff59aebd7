"""The search for a request that the provider accepts: what to try after each refusal.

Only a refused call is free, so the search cannot bisect. It goes from the least harmful step to the most, keeping
each, and ends at the first request that is accepted. Steps with a reason to suspect them come first.
"""

from msgspec import Struct

from godex_py.bridge.recovery.simplifications import Group
from godex_py.bridge.recovery.steps import Step, is_about_media

Batch = list[Step]  # steps that are added in one try

# There are more steps than tries. Each group gets a try before any of these do, and these get one in this order.
# A group that gets none joins the next try, or is passed over if its steps are not kept.
_LESSER_GROUPS = (
    Group.DAMAGED_MEDIA,
    Group.REASONING_FIELD,
    Group.LAST_RESORT,
    Group.LIMIT_FIELD,
    Group.OLDER_HALF_OF_MEDIA,
    Group.OTHER_SPELLING,
    Group.SPELLING,
    Group.FIXED_FIELD,
    Group.ONE_OLDER_MEDIUM,
)
# Lower ranks get a try first. The ranks in between are those of the lesser groups.
_RANK_OF_ALL_MEDIA, _RANK_OF_GROUP, _RANK_WITHIN_GROUP = -2, -1, len(_LESSER_GROUPS)
_NEEDED = _LESSER_GROUPS.index(Group.LAST_RESORT)  # no suspect takes a try from the ranks up to this one
_WANTED = _LESSER_GROUPS.index(Group.OTHER_SPELLING)  # nor does a step from these because it is new in the turn
_TRIES_AFTER_COMPANIONS = 3  # for them all together, and then for the plainest requests
_ALWAYS_SINGLY = (Group.FIXED_FIELD, Group.ONE_OLDER_MEDIUM)


class Trial(Struct, frozen=True):
    """One try: the steps that it keeps from the refused tries, and those that it adds."""

    kept: list[Batch]
    added: Batch
    covered: list[Step] = []  # the steps that need no try after this one: those added, and those passed over
    is_suspect: bool = False  # it is outside the ordered search
    signatures: Step | None = None  # set once the provider has refused the encrypted reasoning

    @property
    def steps(self) -> list[Step]:
        return [step for batch in [*self.kept, self.added, self._for_signatures] for step in batch]

    @property
    def _for_signatures(self) -> Batch:
        return [self.signatures] if self.signatures else []

    @property
    def lesson(self) -> Batch:
        """If this try is accepted, the steps that ended the refusals."""
        return self.added + self._for_signatures

    @property
    def companions(self) -> list[Batch]:
        """If this try is accepted, its other steps. A provider with a second rule needs one of them too."""
        return self.kept if self.added else []


def _is_spelling(step: Step) -> bool:
    return step.group in (Group.SPELLING, Group.RARE_SPELLING)


class Suspects(Struct):
    """Steps that are tried by themselves before the ordered search, so that the request loses nothing else."""

    companions: list[Batch] = []  # a recent search ended with these beside its lesson, so one may be needed too
    from_other_threads: list[Batch] = []  # the lessons of other threads on this target
    new_in_turn: list[Step] = []  # these change only what the thread has gained since the model's last reply


class Search:
    """The state of the search for one request. `steps` are those that change its body, in the order of harm."""

    def __init__(self, steps: list[Step], suspects: Suspects) -> None:
        self._pending = [step for step in steps if not step.simplification.is_only_tried_if_named]
        self._only_if_named = [step for step in steps if step.simplification.is_only_tried_if_named]
        self._kept: list[Batch] = []
        self._companions = suspects.companions
        self._suspects = [*_with_combinations(suspects.companions), *suspects.from_other_threads]
        self._new_in_turn = [[step] for step in suspects.new_in_turn]

    def next_trial(self, words: str, tries_left: int, *, only_media: bool) -> Trial | None:
        """The next try, after a refusal in these words. None if there is nothing left to try."""
        if tries_left < 1:
            return None
        if only_media:
            return self._ordered_trial([step for step in self._pending if is_about_media(step.group)], tries_left)
        if trial := self._named_trial(words, tries_left) or self._suspect_trial(tries_left):
            return trial
        spare_tries = max(tries_left - _tries_for(self._pending, _WANTED), 0)
        return self._ordered_trial(self._pending, tries_left - min(len(self._new_in_turn), spare_tries))

    def note_refusal(self, trial: Trial, *, made_progress: bool = False) -> None:
        """Move on from a try that was refused. If it `made_progress`, the provider now objects to something else."""
        if trial.is_suspect:
            if trial.kept:
                self._companions = []
            self._suspects = [batch for batch in self._suspects if batch != trial.added]
            self._new_in_turn = [batch for batch in self._new_in_turn if batch != trial.added]
            return
        self._pending = [step for step in self._pending if step not in trial.covered]
        self._only_if_named = [step for step in self._only_if_named if step not in trial.covered]
        if made_progress or trial.added[0].simplification.is_kept:
            self._kept.append(trial.added)

    def _named_trial(self, words: str, tries_left: int) -> Trial | None:
        """A try of what the provider's words point to. The other groups keep a try each, in case the words mislead."""
        if tries_left > _tries_for(self._pending, _RANK_OF_GROUP):
            for step in self._only_if_named:
                if step.is_named_by(words):
                    return Trial(self._kept.copy(), [step], [step])
        named = [step for step in self._pending if step.is_named_by(words)]
        others = [step for step in self._pending if step not in named]
        tries = min(max(tries_left - _tries_for(others, _RANK_OF_GROUP), 1), tries_left - 1)
        return self._ordered_trial(named, tries) if tries else None

    def _suspect_trial(self, tries_left: int) -> Trial | None:
        tries_to_keep = _TRIES_AFTER_COMPANIONS if self._companions else _tries_for(self._pending, _NEEDED)
        if self._suspects and tries_left > tries_to_keep:
            return Trial([], self._suspects[0], is_suspect=True)
        if self._companions and tries_left > 1:
            # Together they were accepted a turn ago. That teaches nothing, so the next turn begins afresh.
            return Trial(self._companions, [], is_suspect=True)
        if self._new_in_turn and tries_left > _tries_for(self._pending, _WANTED):
            # A step that loses something waits until the spellings have been tried.
            batch = self._new_in_turn[0]
            if batch[0].simplification.is_lossless or not any(map(_is_spelling, self._pending)):
                return Trial([], batch, is_suspect=True)
        return None

    def _ordered_trial(self, steps: list[Step], tries: int) -> Trial | None:
        """The first try of these steps, when all of them must be covered in so many tries."""
        if not steps:
            return None
        covered = steps[: _end_of_first_try(steps, tries) + 1]
        last = covered[-1]
        if last.group in _ALWAYS_SINGLY:
            added = [last]
        elif last.simplification.is_kept:
            added = [step for step in covered if step.simplification.is_kept]
        else:
            added = [step for step in covered if step.group is last.group]
        if not last.simplification.is_kept:
            covered = [step for step in covered if not step.simplification.is_kept]
        return Trial(self._kept.copy(), added, covered)


def _with_combinations(companions: list[Batch]) -> list[Batch]:
    """Each companion, and before those that cost a feature, the others together: one rule may take several steps."""
    mild = [batch for batch in companions if batch[-1].group.value < Group.OUTPUT_LIMIT.value]
    schemas = [step for batch in mild for step in batch if step.group in (Group.KEYWORDS, Group.SHAPES)]
    spellings = [step for batch in mild for step in batch if _is_spelling(step)]
    lossless = [step for batch in mild for step in batch if step.simplification.is_lossless]
    combinations = [batch for batch in (spellings, schemas, spellings + schemas, lossless) if batch]
    return [*mild, *combinations, *(batch for batch in companions if batch not in mild)]


def _ranks(steps: list[Step]) -> list[int]:
    """For each step, how much it matters that a try ends with it. The lowest matters most."""
    ranks = []
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        if following and following.group is step.group and step.group not in _ALWAYS_SINGLY:
            ranks.append(_RANK_WITHIN_GROUP)
        elif step.group in _LESSER_GROUPS:
            ranks.append(_LESSER_GROUPS.index(step.group))
        else:
            ranks.append(_RANK_OF_ALL_MEDIA if step.group is Group.ALL_MEDIA else _RANK_OF_GROUP)
    return ranks


def _tries_for(steps: list[Step], last_rank: int) -> int:
    """How many tries these steps take, if all up to this rank get one."""
    return sum(rank <= last_rank for rank in _ranks(steps))


def _end_of_first_try(steps: list[Step], tries: int) -> int:
    """The index of the first step that gets one of so many tries."""
    ranks = _ranks(steps)

    def precedence(index: int) -> tuple[int, int]:
        # Among groups the later keep their tries, so that what is tried together is what does the least harm.
        return ranks[index], -index if ranks[index] < 0 else index

    return min(sorted(range(len(steps)), key=precedence)[:tries])
