"""Gets a job past a provider's refusal by running it with simpler requests, and remembers what worked.

`bridge/recovery` decides what is tried. Only a refused call is ever repeated, so a turn is billed once.
"""

import logging
import time

import anyio

from godex_py.bridge.recovery.lessons import (
    Conversation,
    Lesson,
    lessons_that_hold,
    make_lessons,
    steps_of,
    superseded,
    suspects_from,
)
from godex_py.bridge.recovery.refusals import Refusal, refusal_of
from godex_py.bridge.recovery.search import Search, Suspects, Trial
from godex_py.bridge.recovery.steps import Step, summarize
from godex_py.bridge.recovery.tries import Tries, TrySource
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.request import Request
from godex_py.providers.registry.target import Target
from godex_py.responses.context import TurnContext
from godex_py.responses.job import Job, JobResult
from godex_py.responses.survey import Survey, with_steps
from godex_py.util.clock import clock

_log = logging.getLogger("godex")


async def run_with_recovery(job: Job, context: TurnContext, request: Request, target: Target) -> JobResult:
    """Run the job with the lessons that hold for it. After a refusal, search for a request that is accepted."""
    if lessons := context.gateway.lessons.for_target(context.owner, target.name):
        target = with_lessons(target, lessons_that_hold(lessons, request, context.thread_id), context.decisions)
    run = _Run(job, context, request, target)
    try:
        return await job(context, request, target)
    except GatewayError as error:
        if run.was_accepted or not starts_search(context, error):
            raise
        refused = error
    return await run.search(refused)


def with_lessons(target: Target, lessons: list[Lesson], decisions: Decisions) -> Target:
    """The target with the steps of these lessons, each of which is recorded."""
    steps = steps_of(lessons)
    _note_steps(decisions, steps, "the provider has refused such a request before, so this one has")
    return with_steps(target, steps)


def starts_search(context: TurnContext, error: GatewayError) -> bool:
    """Whether a simpler request may follow this error. Refused signatures are left out even if recovery is off."""
    refusal = refusal_of(error)
    return refusal is Refusal.SIGNATURE or (refusal is not None and context.config.recovers)


def _note_steps(decisions: Decisions, steps: list[Step], circumstance: str) -> None:
    for step in steps:
        record = decisions.repaired if step.simplification.is_lossless else decisions.degraded
        record("recovery", f"{circumstance} {step.summary}")


class _Run:
    """A job on one target, from just before its first call."""

    def __init__(self, job: Job, context: TurnContext, request: Request, target: Target) -> None:
        self._job = job
        self._context = context
        self._request = request
        self._target = target
        self._earlier_decisions = context.decisions.copy()
        self._earlier_replies = context.whole_replies
        self._refusals = 0  # of tries, so without the first call
        self._call_started_at = clock.now()
        self._seconds_in_calls = 0.0

    @property
    def was_accepted(self) -> bool:
        """Whether the provider has begun a reply, for which it charges."""
        return self._context.writer.has_output or self._context.whole_replies > self._earlier_replies

    async def search(self, refused: GatewayError) -> JobResult:
        """Try simpler requests until one is accepted. If none is, raise the first refusal."""
        context, searches, name = self._context, self._context.gateway.searches, self._target.name
        self._seconds_in_calls = clock.now() - self._call_started_at
        deadline = clock.now() + context.config.recovery.max_seconds
        survey = Survey(context, self._request, self._target)
        first_body = survey.body_digest([]) or b""
        tries = searches.take(context.owner, name, first_body) or await self._plan_tries(survey, first_body, refused)
        first_decisions = context.decisions.copy()
        context.is_searching = True
        try:
            if result := await self._try_each(tries, survey, deadline):
                return result
        finally:
            context.is_searching = False
            if not self.was_accepted:
                searches.keep(context.owner, name, first_body, tries)
        context.decisions.roll_back(first_decisions)
        if self._refusals:
            refused.message += f" Simpler requests were refused too ({self._refusals} of them)."
        raise refused

    async def _plan_tries(self, survey: Survey, first_body: bytes, refused: GatewayError) -> Tries:
        context, refusal = self._context, refusal_of(refused) or Refusal.ANYTHING
        search = Search([], Suspects())
        if context.config.recovers and (refusal is not Refusal.MEDIA or survey.media()):
            suspects = suspects_from(*self._lessons(), self._request)
            steps, suspects.new_in_turn = await survey.useful_steps(
                refused.quoted, may_generalize=refusal is Refusal.ANYTHING
            )
            search = Search(steps, suspects)
        tries = Tries(search, first_body, context.config.recovery.max_refusals, survey.signatures_step())
        tries.note_refusal(refusal, refused.quoted)
        return tries

    def _lessons(self) -> tuple[list[Lesson], list[Lesson]]:
        """All lessons for the target, and those that hold for this request."""
        lessons = self._context.gateway.lessons.for_target(self._context.owner, self._target.name)
        return lessons, lessons_that_hold(lessons, self._request, self._context.thread_id)

    async def _try_each(self, tries: TrySource, survey: Survey, deadline: float) -> JobResult | None:
        """Run the job with each try in turn. Return None if all are refused."""
        while trial := tries.next_trial(survey.body_digest, self._tries_until(deadline)):
            self._context.decisions.roll_back(self._earlier_decisions)  # each try has a plan of its own
            self._call_started_at = clock.now()
            try:
                return await self._job(self._context, self._request, with_steps(self._target, trial.steps))
            except GatewayError as error:
                refusal = refusal_of(error)
                if self.was_accepted or refusal is None:
                    raise
                self._refusals += 1
                self._seconds_in_calls += clock.now() - self._call_started_at
                tries.note_refusal(refusal, error.quoted)
            finally:
                if self.was_accepted:
                    with anyio.CancelScope(shield=True):  # the lesson is right even if the reply was not finished
                        await self._learn(trial)
        return None

    def _tries_until(self, deadline: float) -> int:
        """How many more tries can begin in time, at the pace so far. With few, each takes a larger step."""
        seconds_left = deadline - clock.now()
        seconds_per_call = max(self._seconds_in_calls / (1 + self._refusals), 0.001)
        return max(int(seconds_left / seconds_per_call), 1) if seconds_left > 0 else 0

    async def _learn(self, trial: Trial) -> None:
        context, name = self._context, self._target.name
        steps = trial.lesson
        conversation = Conversation.of(self._request, context.thread_id, is_named_by_client=context.client_names_thread)
        lessons = make_lessons(context.owner, name, conversation, steps, trial.companions, time.time())
        await context.gateway.lessons.add(lessons, superseded(self._lessons()[1], steps))
        if others := [step for step in trial.steps if step not in steps]:
            context.decisions.degraded("recovery", f"after a refusal, only this request has {summarize(others)}")
        if not steps:
            return
        holds_for = "model" if all(step.simplification.is_lossless for step in steps) else "thread"
        _note_steps(context.decisions, steps, f"the provider refused the request, so from now on this {holds_for} gets")
        _log.warning(
            "%s: %s refused the request, and accepted try %d, with %s. That is remembered for this %s; "
            "`godex doctor` shows it as config.",
            context.request_id,
            name,
            self._refusals + 1,
            context.gateway.secrets.mask(summarize(steps)),
            holds_for,
            extra={"facts": {"request_id": context.request_id}},
        )
