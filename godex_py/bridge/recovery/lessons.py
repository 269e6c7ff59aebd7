"""Lessons: the steps that ended a provider's refusals, and the requests for which they hold."""

from collections.abc import Iterable

from msgspec import Raw, Struct

from godex_py.bridge.recovery.order import Batch, Guesses
from godex_py.bridge.recovery.steps import OMIT_SIGNATURES, Step, format_steps, is_about_media, parse_steps
from godex_py.protocol.items import item_header
from godex_py.protocol.request import Request
from godex_py.util.digests import DIGEST_SIZE, digest, item_digests

_MAX_FROM_OTHER_THREADS = 3


class Conversation(Struct, frozen=True, omit_defaults=True):
    """The thread for which a lesson holds.

    A client may resend its history without naming a thread. Then the requests that go on from the refused one are
    recognised by their beginning.
    """

    thread: str | None  # the digest of its id, which a client chooses
    item_count: int  # of the refused request
    beginning: str | None = None  # a digest of its instructions, tools and items, unless the client named the thread

    @classmethod
    def of(cls, request: Request, thread: str | None, *, is_named_by_client: bool) -> "Conversation":
        item_count = len(request.items)
        return cls(_digest_of(thread), item_count, None if is_named_by_client else _beginning_of(request, item_count))


def _digest_of(thread: str | None) -> str | None:
    return digest(thread.encode()).hex() if thread else None


def _beginning_of(request: Request, item_count: int) -> str:
    setup = item_digests([request.instructions, request.tools])
    return digest(setup + request.items.digests[: item_count * DIGEST_SIZE]).hex()


class Lesson(Struct, frozen=True, omit_defaults=True):
    """What one search has learnt. The field names are those of the file of lessons."""

    owner: str  # the name of the API key whose request it was
    target: str  # provider/model
    steps: str  # as `format_steps` writes them
    learnt_at: float  # in seconds since the epoch
    conversation: Conversation | None = None  # None if the lesson holds for the whole target
    other_steps: tuple[str, ...] = ()  # the rest of the accepted request, try by try, for the next turn's search


def make_lessons(
    owner: str, target: str, conversation: Conversation, steps: Batch, other_steps: list[Batch], now: float
) -> list[Lesson]:
    """The lessons of a search: one for the whole target, and the others for the thread."""
    for_target = [step for step in steps if step.simplification.holds_for_target]
    signatures = [step for step in steps if step.name == OMIT_SIGNATURES]
    for_thread = [step for step in steps if step not in for_target + signatures]
    if signatures:
        other_steps = [*other_steps, [Step("no_reasoning")]]  # the provider may refuse the new signatures as well
    lessons = [
        Lesson(owner, target, format_steps(for_target), now),
        Lesson(owner, target, format_steps(signatures), now, conversation),
        Lesson(owner, target, format_steps(for_thread), now, conversation, tuple(map(format_steps, other_steps))),
    ]
    return [lesson for lesson in lessons if lesson.steps or lesson.other_steps]


def lessons_that_hold(lessons: Iterable[Lesson], request: Request, thread: str | None) -> list[Lesson]:
    """Those of one owner's lessons for one target that hold for this request."""
    beginnings: dict[int, str] = {}  # by the number of items, since many lessons share one
    thread = _digest_of(thread)
    holding = []
    for lesson in lessons:
        conversation = lesson.conversation
        if conversation is None or (thread and conversation.thread == thread):
            holding.append(lesson)
        elif conversation.beginning and (count := conversation.item_count) <= len(request.items):
            if count not in beginnings:
                beginnings[count] = _beginning_of(request, count)
            if beginnings[count] == conversation.beginning:
                holding.append(lesson)
    return holding


def superseded(holding: list[Lesson], steps: Batch) -> list[Lesson]:
    """The lessons that these steps make needless. Some providers refuse signatures on every turn."""
    omits_signatures = any(step.name == OMIT_SIGNATURES for step in steps)
    return [
        lesson
        for lesson in holding
        if not lesson.steps or (omits_signatures and lesson.steps.startswith(OMIT_SIGNATURES))
    ]


def steps_of(lessons: Iterable[Lesson]) -> list[Step]:
    return list(dict.fromkeys(step for lesson in lessons for step in parse_steps(lesson.steps)))


def guesses_from(lessons: list[Lesson], holding: list[Lesson], request: Request) -> Guesses:
    """What earlier searches on a target suggest for a new one. Both lists are in the order of learning."""
    guesses = Guesses()
    previous_item_count = start_of_last_reply(request.items)
    for lesson in holding:
        if lesson.conversation and previous_item_count <= lesson.conversation.item_count <= len(request.items):
            guesses.previous_steps = [steps for text in lesson.other_steps if (steps := parse_steps(text))]
    known = {lesson.steps for lesson in holding}
    for text in dict.fromkeys(lesson.steps for lesson in reversed(lessons) if lesson.steps not in known):
        # What was wrong with one thread's images or signatures says nothing of another's.
        steps = parse_steps(text)
        if steps and not any(is_about_media(step.group) or step.name == OMIT_SIGNATURES for step in steps):
            guesses.from_other_threads.append(steps)
    del guesses.from_other_threads[_MAX_FROM_OTHER_THREADS:]
    return guesses


def start_of_last_reply(items: list[Raw]) -> int:
    """The index of the first item of the model's last reply, or 0 if there is none."""
    start = 0
    for index in reversed(range(len(items))):
        header = item_header(items[index])
        if header.role == "assistant" or (header.type or "").endswith(("reasoning", "_call")):
            start = index
        elif start:
            break
    return start
