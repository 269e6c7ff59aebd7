"""The kernel: translates between what a Responses client sends and what one model supports.

It takes values and returns values: no I/O, no clock, no randomness. Whatever it changes is recorded in `Decisions`.

`capabilities.py` describes the model. Every difference between providers that matters here is a field there.

A request goes out through:

    tools/      the client's tools become plain functions, under names that the provider accepts
    history/    the input items become valid messages (`messages.py` has their types)
    planning/   the history, tools and parameters become a `Plan`, which a codec in `providers` encodes

The reply comes back through:

    stream/     the codec's deltas become Responses events, and tool calls are gathered whole
    tools/      each call gets back the name and type that the client declared

`schemas/` serves both directions: it adapts a JSON Schema to the provider, and checks the reply against the original.

`recovery/` decides which capabilities to give up, and in which order, when a provider refuses a request.

`stalls/` looks at a coding agent's history and replies, for a model that stops early or repeats itself.

A tool is renamed in `ToolMap.assign_alias` (`tools/name_map.py`), and its name is restored in `CallRestorer.restore`
(`tools/restore.py`).
"""
