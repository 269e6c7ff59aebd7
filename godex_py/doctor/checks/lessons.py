"""Reports what recovery has learnt, and the config that would make it permanent."""

from typing import Any

from godex_py.bridge.recovery.lessons import Lesson, steps_of
from godex_py.bridge.recovery.steps import config_for
from godex_py.doctor.findings import Finding, ok, warning
from godex_py.doctor.overrides import override_config
from godex_py.providers.registry.target import Target
from godex_py.responses.gateway import Gateway

_FIX = "Lessons expire. To keep these, merge the YAML below into your config; `godex doctor --forget` drops them."


def check_lessons(gateway: Gateway) -> tuple[list[Finding], dict[str, Any] | None]:
    """A finding for each target with lessons that its config lacks, and the config that adds them."""
    lessons_by_target: dict[str, list[Lesson]] = {}
    for lesson in gateway.lessons.all():
        if lesson.steps:
            lessons_by_target.setdefault(lesson.target, []).append(lesson)
    findings, overrides = [], []
    for name, lessons in lessons_by_target.items():
        provider_name, _, model_id = name.partition("/")
        if provider_name not in gateway.providers:
            continue
        target = Target(gateway.providers[provider_name], model_id)
        message = f"{name} has refused requests, and now gets {_describe(lessons)}"
        fields = config_for(target.model, steps_of(lessons))
        findings.append(warning("lessons", message, _FIX) if fields else ok("lessons", message))
        overrides.append((target, fields))
    return findings, override_config(gateway, overrides)


def _describe(lessons: list[Lesson]) -> str:
    for_target = steps_of(lesson for lesson in lessons if lesson.conversation is None)
    summaries = [step.summary + ("" if step in for_target else " (in single threads)") for step in steps_of(lessons)]
    return "; ".join(dict.fromkeys(summaries))
