"""An arbitrary rule, and the decorator that makes one of a predicate."""

from collections.abc import Callable
from dataclasses import dataclass

APIS = ("chat", "anthropic", "gemini", "responses")


@dataclass(frozen=True)
class Rule:
    name: str
    allows: Callable  # takes a View
    about: tuple[str, ...]
    apis: tuple[str, ...]
    status: int

    def refuses(self, view):
        return view.api in self.apis and not self.allows(view)


def rule(*about, apis=APIS, status=400):
    """`about` names what a request may have to give up to satisfy the rule.

    The choices are images, reasoning, system, constraints, effort and sampling. With none, all of those can stay.
    """
    return lambda allows: Rule(allows.__name__, allows, about, tuple(apis), status)
