"""How each effort is selected, and how reasoning comes back."""

from collections.abc import Sequence

from godex_py.doctor.findings import Finding, ok, skipped
from godex_py.doctor.probe.runner import PLAIN, Fields, Outcome, ProbeRunner
from godex_py.providers.codecs.chat.reasoning import Increments
from godex_py.providers.registry.descriptor import SPECS, VENDORS, Api, api_defaults, load_descriptor


async def efforts(runner: ProbeRunner) -> list[Finding]:
    model = runner.take_up("default_effort")
    if not model.efforts:
        return [skipped("efforts", "the descriptor has none")]
    working: dict[str, Fields] = {}
    errors = []
    for level, described in model.efforts.items():
        if error := await _effort_fault(runner, level, described):
            errors.append(f"{level} {error}")
        for spelling in [described, *_spellings(level, runner.api)]:
            if not await _effort_fault(runner, level, spelling):
                working[level] = spelling
                break
    if not errors:
        return [ok("efforts", f"{', '.join(working)}: accepted")]
    mend: Fields = {"efforts": working}
    if model.default_effort and model.default_effort not in working:
        mend["default_effort"] = "high" if "high" in working else None
    return [runner.disagreement("efforts", "; ".join(errors), mend)]


async def _effort_fault(runner: ProbeRunner, level: str, spelling: Fields) -> str | None:
    efforts = runner.model().efforts
    outcome = await runner.send(PLAIN, default_effort=level, efforts={**efforts, level: spelling})
    if outcome.error:
        return f"is refused: {outcome.refusal}"
    # The converse proves nothing: a model may skip thinking on an easy question, or hide it.
    thinks = outcome.items("reasoning") or _opens_with_tag(outcome)
    return "does not switch thinking off" if level == "none" and thinks else None


def _spellings(level: str, api: Api) -> list[Fields]:
    """How built-in models select this level on this API. Those that say the most come first, as hosts ignore fields."""

    def of(specs: Sequence[str]) -> list[Fields]:
        descriptors = [each for each in map(load_descriptor, specs) if each.api == api]
        return _selecting(level, [fields for each in descriptors for fields in (each.shared, *each.models.values())])

    if api != "chat":
        return [*of(SPECS), *_selecting(level, [api_defaults().get(api, {})])]
    usual = sorted([*of(VENDORS), {"reasoning_effort": level}], key=lambda way: (-len(way), len(str(way))))
    # Only with thinking off does it show that a rarer spelling was heeded.
    return [*usual, *of(SPECS)] if level == "none" else usual


def _selecting(level: str, described: list[Fields]) -> list[Fields]:
    return [fields["efforts"][level] for fields in described if level in fields.get("efforts", {})]


async def reasoning(runner: ProbeRunner) -> list[Finding]:
    model, outcome = runner.model(), await runner.send(PLAIN)
    if not model.think_tags and _opens_with_tag(outcome):
        return [runner.disagreement("reasoning", "it comes in the answer, in <think> tags", {"think_tags": True})]
    increments = Increments()
    for piece in outcome.pieces("reasoning_content") or outcome.pieces("reasoning"):
        increments.feed(piece)
    if increments.cumulative and not model.reasoning_may_repeat:
        message = "each chunk repeats the earlier ones"
        return [runner.disagreement("reasoning", message, {"reasoning_may_repeat": True})]
    return []


def _opens_with_tag(outcome: Outcome) -> bool:
    return outcome.text.lstrip().startswith("<think>")
