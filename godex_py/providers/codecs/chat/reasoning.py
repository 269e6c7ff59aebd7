"""Undoes the two awkward ways in which Chat hosts stream reasoning."""

from collections.abc import Iterator

from godex_py.protocol.deltas import ReasoningDelta, TextDelta

_OPEN, _CLOSE = "<think>", "</think>"
_STRAY = (_CLOSE, "</thinking>")  # the end of reasoning that went into its own field
_LONGEST_BLANK = 1000  # a model stuck on blank lines must not cost quadratic time
_CONVINCING_REPEAT = 16  # characters; "a" followed by "and" is just text


class ThinkTags:
    """Splits off `<think>` blocks that open the answer. Later tags are the model talking about tags."""

    def __init__(self) -> None:
        self.answering = False
        self._inside = False
        self._seen_block = False
        self._block_has_text = False
        self._held = ""  # may turn out to be the start of a tag

    def feed(self, text: str) -> Iterator[TextDelta | ReasoningDelta]:
        rest, self._held = self._held + text, ""
        while rest:
            if self._inside:
                thought, closed, rest = rest.partition(_CLOSE)
                self._inside = not closed
                if not closed and (start := thought.rfind("<")) >= 0 and _CLOSE.startswith(thought[start:]):
                    thought, self._held = thought[:start], thought[start:]
                if thought := thought if self._block_has_text else thought.lstrip():
                    self._block_has_text = True
                    yield ReasoningDelta(thought)
            elif (visible := rest.lstrip()).startswith(_OPEN):
                self._inside, self._seen_block, self._block_has_text = True, True, False
                rest = visible.removeprefix(_OPEN)
            elif visible.startswith(_STRAY):
                self._seen_block, rest = True, visible.partition(">")[2]
            elif any(tag.startswith(visible) for tag in (_OPEN, *_STRAY)):
                if not visible and len(rest) > _LONGEST_BLANK:
                    rest = rest[:_LONGEST_BLANK]
                self._held = rest
                return
            else:
                self.answering = True
                yield TextDelta(rest.lstrip("\r\n") if self._seen_block else rest)
                return

    def flush(self) -> Iterator[TextDelta | ReasoningDelta]:
        held, self._held = self._held, ""
        if held:
            yield ReasoningDelta(held) if self._inside else TextDelta(held)


class Increments:
    """Yields new text only, whether each chunk brings the next piece or everything so far.

    While every chunk extends the one before, either may be true, so those chunks wait for the evidence.
    """

    def __init__(self) -> None:
        self.cumulative: bool | None = None
        self._sent = ""
        self._waiting: list[str] = []

    def feed(self, chunk: str) -> list[str]:
        if self.cumulative is None and self._sent:
            previous = self._waiting[-1] if self._waiting else self._sent
            self._waiting.append(chunk)
            if not chunk.startswith(previous):
                return self._decide(cumulative=False)
            return self._decide(cumulative=True) if len(previous) >= _CONVINCING_REPEAT else []
        new = chunk.removeprefix(self._sent) if self.cumulative else chunk
        self._sent = chunk
        return [new] if new else []

    def flush(self) -> list[str]:
        if not self._waiting:
            return []
        return self._decide(cumulative=len(self._waiting) > 1 and len(self._waiting[-1]) > len(self._sent))

    def _decide(self, *, cumulative: bool) -> list[str]:
        self.cumulative, waiting, self._waiting = cumulative, self._waiting, []
        return [new for chunk in waiting for new in self.feed(chunk)]
