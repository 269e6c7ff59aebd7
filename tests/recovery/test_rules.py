"""A thread goes on when its provider refuses by an arbitrary rule, or by two, and does not say which."""

import random
import tempfile
from functools import cache
from itertools import combinations
from pathlib import Path

import pytest

from tests.apis.hosts import assert_extends, history_of
from tests.recovery.providers import DEEPSEEK, GLM, TARGETS, Connected, name_of
from tests.recovery.rich_thread import DEMANDS, FIELDS, HISTORY, PATCH, TRACKER
from tests.recovery.three_turns import ISSUE_QUERY, Run
from tests.support.simulator.arbitrary import RULES, images, messages, parameters, schemas

MAIN_TARGETS = [target for target in TARGETS if target is not GLM]
PAIRS_FOR_EACH_TARGET = 25
# The rules that no single try satisfies, with the most tries that they take.
STEPS_NEEDED = {parameters.only_core_fields: 4, images.images_are_in_one_message: 2, schemas.only_basic_keywords: 2}

LIST_ISSUES = (TRACKER, "list_issues", ISSUE_QUERY)
SET_RULE = (TRACKER, "set-notification-rule-for-project-members", {})


@cache
def undisturbed(target, demand):
    """The three turns when no rule is imposed."""
    with tempfile.TemporaryDirectory() as home:
        return Run(target, Path(home), demand=demand, recovers=False)


def bites(rule, target, demand="nothing"):
    """Whether the rule refuses the first or second body. Only the second has the provider's own reasoning in it."""
    if rule is messages.no_reasoning_field and target is DEEPSEEK:
        return False  # the vendor's own checks demand that field
    return any(rule.refuses(turn.accepted[0]) for turn in undisturbed(target, demand).turns[:2])


def single_cases():
    """Each rule on each target where it bites, with the first demand that makes it bite."""
    for rule in RULES:
        for target in TARGETS:
            if target is GLM and bites(rule, DEEPSEEK):
                continue  # one host of Chat Completions is enough
            if demand := next((demand for demand in DEMANDS if bites(rule, target, demand)), None):
                yield target, rule, demand


def pair_cases():
    for target in MAIN_TARGETS:
        pairs = list(combinations([rule for rule in RULES if bites(rule, target)], 2))
        for pair in random.Random(target.label).sample(pairs, PAIRS_FOR_EACH_TARGET):
            yield target, *pair


def without_last_message(body):
    history = history_of(body)
    return {name: value[:-1] if value is history else value for name, value in body.items()}


def assert_recovers(target, home, rules, demand="nothing"):
    usual = undisturbed(target, demand)
    # A rule about the provider's own reasoning begins to hold when the thread has some.
    bites_at_once = all(rule.refuses(usual.turns[0].accepted[0]) for rule in rules)
    run = Run(target, home, rules, demand, turns_before=0 if bites_at_once else 1)
    first, second, third = run.turns

    assert first.broken
    assert [len(turn.accepted) for turn in run.turns] == [1, 1, 1]
    assert max(first.refusals, second.refusals) <= 16
    if third.refusals:
        # Each turn's search finds one cause. Only with three or more may the thread take longer to settle.
        causes = sum(STEPS_NEEDED.get(rule, 1) for rule in rules) + bool(run.refused_signatures)
        assert causes >= 3, third.broken
        later = [run.take_another_turn() for _ in range(4)]
        assert [len(turn.accepted) for turn in later] == [1, 1, 1, 1]
        assert later[-1].refusals == 0
        return

    earlier = second.accepted[0].body
    assert_extends(run.last.body, without_last_message(earlier) if DEMANDS[demand] else earlier)

    assert first.calls == [LIST_ISSUES, (None, "apply_patch", PATCH)]
    assert second.calls == [SET_RULE]
    assert third.calls == [LIST_ISSUES]

    assert run.missing_words() == []
    assert len(run.last.tools) == len(usual.last.tools)
    at_fault, kept = {subject for rule in rules for subject in rule.about}, run.features()
    if len(rules) == 2 and schemas.objects_list_what_they_require in rules:
        at_fault.add("reasoning")  # beside a later step, only the plainest request satisfies this rule
    lost = {subject: had - kept[subject] for subject, had in usual.features().items() if subject not in at_fault}
    assert not any(lost.values()), {subject: things for subject, things in lost.items() if things}


SINGLE_CASES = list(single_cases())


def test_each_rule_bites_somewhere():
    biting = {rule for _, rule, _ in SINGLE_CASES}
    assert [rule.name for rule in RULES if rule not in biting] == []


@pytest.mark.parametrize("target", MAIN_TARGETS, ids=name_of)
def test_each_target_meets_fifty_rules(target):
    assert len([rule for met, rule, _ in SINGLE_CASES if met is target]) >= 50


@pytest.mark.parametrize("target", TARGETS, ids=name_of)
@pytest.mark.parametrize("rule", [images.no_images, images.all_images_are_at_most_4_kb], ids=name_of)
def test_without_recovery_a_rule_ends_the_turn_and_says_nothing(target, rule, tmp_path):
    connected = Connected(target, tmp_path, recovers=False)
    connected.simulator.impose(rule)

    played = connected.play(input=HISTORY, **FIELDS)

    assert "invalid parameter" in (played.error.message if played.error else played.response["error"]["message"])
    assert [status for status, _ in connected.simulator.refused] == [rule.status]
    assert connected.simulator.accepted == []


@pytest.mark.parametrize(("target", "rule", "demand"), SINGLE_CASES, ids=name_of)
def test_a_thread_gets_past_one_rule(target, rule, demand, tmp_path):
    assert_recovers(target, tmp_path, [rule], demand)


@pytest.mark.parametrize(("target", "one", "other"), list(pair_cases()), ids=name_of)
def test_a_thread_gets_past_two_rules(target, one, other, tmp_path):
    assert_recovers(target, tmp_path, [one, other])


@pytest.mark.parametrize("target", MAIN_TARGETS, ids=name_of)
@pytest.mark.parametrize("rule", [images.at_most_three_images, images.images_are_not_thin], ids=name_of)
def test_the_newest_image_stays_when_it_is_enough_to_lose_the_oldest(target, rule, tmp_path):
    assert Run(target, tmp_path, [rule]).last.images[-1:] == undisturbed(target, "nothing").last.images[-1:]
