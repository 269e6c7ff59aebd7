"""Fits the request's plain parameters to a model: effort, sampling, the output limit and the rest."""

from typing import Any, cast, get_args

from godex_py.bridge.capabilities import Capabilities, Effort, Range
from godex_py.protocol.decisions import Decisions, rejection
from godex_py.protocol.request import KNOWN_FIELDS, Parameters, Request
from godex_py.util.digests import digest

_EFFORTS: tuple[Effort, ...] = get_args(Effort)
_EFFORT_SYNONYMS = {"disabled": "none", "off": "none"}

_REFUSED = {
    "conversation": "conversation is not supported: the gateway keeps none. Send the history in input.",
    "prompt": "prompt is not supported: stored prompts exist only at OpenAI. Send the text as instructions.",
}
_WHY_DROPPED = {
    "client_metadata": "it is the client's own bookkeeping",
    "prompt_cache_key": "providers cache by prefix, without a key",
    "text.verbosity": "this model has no such setting",
    "reasoning.context": "reasoning of all earlier turns is passed back",
}
# Fields that the plan or the gateway itself acts on.
_HANDLED = {*KNOWN_FIELDS, "reasoning.effort", "reasoning.summary", "text.format"} - _WHY_DROPPED.keys()
_ALSO_NATIVE = ("reasoning.summary", "max_tool_calls")
_OF_CHAT = ("seed", "logit_bias", "logprobs", "top_logprobs", "prediction", "presence_penalty", "frequency_penalty")
_NEVER_NATIVE = ("client_metadata", "stream_options", *_OF_CHAT)
_LONGEST_CACHE_KEY = 64


def review_fields(request: Request, model: Capabilities, decisions: Decisions) -> dict[str, Any]:
    """Refuse what cannot be honoured, record what the provider will not see, and return what it takes as it is."""
    is_native = "parameters" in model.native
    passed: dict[str, Any] = {}
    if request.parameters.background:
        reason = "background is not supported: the gateway answers only while the client waits. Leave it out."
        raise rejection("background", "unsupported_parameter", reason)
    for path, value in request.given().items():
        if path in _REFUSED:
            raise rejection(path, "unsupported_parameter", _REFUSED[path])
        if is_native and (path in _ALSO_NATIVE or path not in _HANDLED) and path not in _NEVER_NATIVE:
            name, _, inner = path.partition(".")
            if inner and name in ("reasoning", "text"):
                passed.setdefault(name, {})[inner] = value
            else:
                passed[path] = value
        elif path not in _HANDLED:
            decisions.dropped(path, _WHY_DROPPED.get(path, "this model has no such parameter"))
    if is_native:
        if len(key := request.parameters.prompt_cache_key or "") > _LONGEST_CACHE_KEY:
            decisions.repaired("prompt_cache_key", "it was too long, so its digest is sent")
            passed["prompt_cache_key"] = digest(key.encode()).hex()
        return passed | ({"include": request.parameters.include} if request.parameters.include else {})
    for extra in request.parameters.include or ():
        if extra != "reasoning.encrypted_content":  # met already: reasoning comes back whole, as its summary
            decisions.dropped(f"include.{extra}", "the provider does not return it")
    return {}


def plan_effort(asked: str | None, model: Capabilities, decisions: Decisions) -> Effort | None:
    if asked is None:
        return model.default_effort
    if not model.efforts:
        decisions.dropped("reasoning.effort", "this model has no thinking setting")
        return None
    level = cast(Effort, _EFFORT_SYNONYMS.get(asked, asked))
    if level in model.efforts:
        return level
    if level not in _EFFORTS:
        sent = model.default_effort
    elif (sent := model.effort_folds.get(level)) not in model.efforts:
        # The nearest level, the higher of two; a request to think never switches thinking off.
        rank = _EFFORTS.index
        sent = min(model.efforts, key=lambda has: (has == "none", abs(rank(has) - rank(level)), -rank(has)))
    decisions.degraded("reasoning.effort", f"this model has no level {asked}; sent {sent or 'no effort'}")
    return sent


def plan_sampling(
    name: str, asked: float | None, accepted: Range | None, *, ignored: str | None, decisions: Decisions
) -> float | None:
    if asked is None:
        return None
    if ignored:
        decisions.dropped(name, ignored)
        return None
    if accepted is None:
        return asked
    sent = min(max(asked if accepted.decimals is None else round(asked, accepted.decimals), accepted.min), accepted.max)
    if sent != asked:
        decisions.degraded(name, f"this model does not take {asked:g}; sent {sent:g}")
    return sent


def plan_output_limit(asked: int | None, text_bytes: int, model: Capabilities, decisions: Decisions) -> int | None:
    wanted = asked or model.default_output_tokens
    if wanted is None:
        return None
    limit = min(wanted, model.max_output_tokens or wanted)
    if model.context_window:
        # Some providers count the limit against the window. Three bytes a token errs on the safe side, and the
        # floor of a tenth stops that error from cutting replies short; past it, clients compact anyway.
        limit = min(limit, max(model.context_window - text_bytes // 3, model.context_window // 10))
    if limit < model.least_output_tokens:
        decisions.degraded("max_output_tokens", f"this model takes no limit below {model.least_output_tokens}")
        return model.least_output_tokens
    if asked and limit < asked:
        decisions.degraded("max_output_tokens", f"this model has room for {limit} tokens, not {asked}")
    return limit


def plan_budget(effort: Effort | None, limit: int | None, model: Capabilities, decisions: Decisions) -> int | None:
    """The tokens for thinking, where those must fit within the output limit. 0 if none do."""
    if not (effort and limit and (budget := model.thinking_budgets.get(effort))):
        return None
    if budget < limit:
        return budget
    least = min(model.thinking_budgets.values())
    budget = max(limit // 2, least) if least < limit else 0
    decisions.degraded("reasoning.effort", f"the output limit leaves {budget or 'no'} tokens for thinking")
    return budget


def plan_stops(stops: list[str], model: Capabilities, decisions: Decisions) -> list[str]:
    """Those to send. The reply is cut at every one, whether or not the provider stops there."""
    sent = [stop for stop in stops if not (model.refuses_blank_text and stop.isspace())][: model.max_stops]
    if sent != stops:
        decisions.degraded("stop", "this model does not take them all, so the gateway cuts the reply")
    return sent


def plan_user(parameters: Parameters, model: Capabilities, decisions: Decisions) -> str | None:
    chosen, length = None, model.user_id_length
    for name, value in (("safety_identifier", parameters.safety_identifier), ("user", parameters.user)):
        if value and not chosen and length and length.min <= len(value.encode()) <= length.max:
            chosen = value
        elif value:
            decisions.dropped(name, "this model has no place for this end-user id")
    return chosen
