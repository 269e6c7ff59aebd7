"""Adds up token counts."""

from godex_py.protocol.deltas import Usage


def sum_usage(usages: list[Usage]) -> Usage | None:
    """The total of several calls. A counter that none of them reported stays unknown."""
    if not usages:
        return None
    if len(usages) == 1:
        return usages[0]
    totals = {}
    for name in Usage.__struct_fields__:
        counts = [getattr(usage, name) for usage in usages if getattr(usage, name) is not None]
        if counts:
            totals[name] = sum(counts)
    return Usage(**totals)
