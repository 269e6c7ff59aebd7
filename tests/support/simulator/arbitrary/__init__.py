"""Arbitrary rules: what a provider may begin to refuse one day, with an error that says only "invalid parameter".

`Simulator.impose` switches rules on. Each is a predicate over a `View`, and is true of a request that it lets through.
Some request that has all of the user's words, tool results and tools can satisfy each one. A rule's docstring says
which hosts are known for such a rule, or that it is invented; the limits are often smaller than the real ones.
"""

from . import ids, images, messages, parameters, schemas, tools
from .readers import view_of
from .rule import Rule

RULES = [
    rule
    for module in (parameters, messages, ids, tools, schemas, images)
    for rule in vars(module).values()
    if isinstance(rule, Rule)
]

__all__ = ["RULES", "view_of"]
