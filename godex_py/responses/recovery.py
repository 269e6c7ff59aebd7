"""Gets a job past a provider's refusal by running it with simpler requests, and remembers what worked.

`bridge/recovery` decides what is tried. Only a refused call is ever repeated, so a turn is billed once.
"""

import logging
import time

import anyio

from godex_py.bridge.recovery.lessons import (
    Conversation,
    Lesson,
    guesses_from,
    lessons_that_hold,
    make_lessons,
    steps_of,
    superseded,
)
from godex_py.bridge.recovery.order import Guesses, StepOrder, Trial
from godex_py.bridge.recovery.refusals import Refusal, refusal_of
from godex_py.bridge.recovery.search import LiveSearch, Search
from godex_py.bridge.recovery.steps import Step, summarize
from godex_py.protocol.decisions import Decisions
from godex_py.protocol.errors import GatewayError
from godex_py.protocol.request import Request
from godex_py.providers.registry.target import Target
from godex_py.responses.context import TurnContext
from godex_py.responses.dry_run import DryRun, with_steps
from godex_py.responses.job import Job, JobResult
from godex_py.util.clock import clock
from godex_py.util.digests import digest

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
    return await run.recover(refused)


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
        self._earlier_billed_calls = context.billed_calls
        self._refusals = 0  # of tries, so without the first call
        self._call_started_at = clock.now()
        self._seconds_in_calls = 0.0

    @property
    def was_accepted(self) -> bool:
        """Whether the provider has begun a reply, for which it charges."""
        return self._context.writer.has_output or self._context.billed_calls > self._earlier_billed_calls

    async def recover(self, refused: GatewayError) -> JobResult:
        """Try simpler requests until one is accepted. If none is, raise the first refusal."""
        context, failed_searches, name = self._context, self._context.gateway.failed_searches, self._target.name
        self._seconds_in_calls = clock.now() - self._call_started_at
        dry_run = DryRun.of_refused_call(context)
        first_body = dry_run.body_digest([]) or b""
        # A new thread is searched afresh, since starting one is what a user does when the provider has had a bad day.
        key = first_body + digest((context.thread_id or "").encode()) if context.client_names_thread else first_body
        search = failed_searches.take(context.owner, name, key)
        search = search or await self._begin_search(dry_run, first_body, refused)
        first_decisions = context.decisions.copy()
        context.is_recovering = True
        try:
            if result := await self._try_each(search, dry_run):
                return result
        finally:
            context.is_recovering = False
            if not self.was_accepted:
                failed_searches.keep(context.owner, name, key, search)
        context.decisions.roll_back(first_decisions)
        if self._refusals:
            refused.message += f" Simpler requests were refused too ({self._refusals} of them)."
        raise refused

    async def _begin_search(self, dry_run: DryRun, first_body: bytes, refused: GatewayError) -> Search:
        config, refusal = self._context.config, refusal_of(refused) or Refusal.ANYTHING
        order = StepOrder([], Guesses())
        if config.recovers and (refusal is not Refusal.MEDIA or dry_run.media()):
            guesses = guesses_from(*self._lessons(), self._request)
            steps, guesses.new_in_turn = await dry_run.useful_steps(
                refused.quoted, may_generalize=refusal is Refusal.ANYTHING
            )
            order = StepOrder(steps, guesses)
        remedies = dry_run.signature_remedies()
        search = LiveSearch(
            order, first_body, config.recovery.max_refusals, remedies if config.recovers else remedies[:1]
        )
        search.note_refusal(refusal, refused.quoted)
        return search

    def _lessons(self) -> tuple[list[Lesson], list[Lesson]]:
        """All lessons for the target, and those that hold for this request."""
        lessons = self._context.gateway.lessons.for_target(self._context.owner, self._target.name)
        return lessons, lessons_that_hold(lessons, self._request, self._context.thread_id)

    async def _try_each(self, search: Search, dry_run: DryRun) -> JobResult | None:
        """Run the job with each try in turn. Return None if all are refused."""
        deadline = clock.now() + self._context.config.recovery.max_seconds
        while trial := search.next_trial(dry_run.body_digest, self._tries_until(deadline)):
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
                search.note_refusal(refusal, error.quoted)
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
        lessons = make_lessons(context.owner, name, conversation, steps, trial.other_steps, time.time())
        await context.gateway.lessons.add(lessons, superseded(self._lessons()[1], steps))
        if others := [step for step in trial.steps if step not in steps]:
            context.decisions.degraded("recovery", f"after a refusal, only this request has {summarize(others)}")
        if trial.for_signatures:
            reason = "the provider refused the encrypted reasoning, so the request was sent again without it"
            context.decisions.dropped("input.reasoning.encrypted_content", reason)
        if not steps:
            return
        holds_for = "model" if all(step.simplification.holds_for_target for step in steps) else "thread"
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
