"""Cuts streamed text at the first of the client's stop sequences, wherever the chunks happen to end."""

import re


class StopCutter:
    """A filter for the text of one reply. It holds back the end of a chunk while that could begin a stop sequence."""

    def __init__(self, stops: list[str]) -> None:
        self.has_cut = False  # a stop sequence was found, so no more text passes
        self._stops = stops
        self._pattern = re.compile("|".join(re.escape(stop) for stop in stops))
        self._max_stop_length = max(len(stop) for stop in stops)
        self._held = ""

    def feed(self, text: str) -> str:
        """Add the next chunk, and return the text that can be passed on now."""
        if self.has_cut:
            return ""
        text = self._held + text
        self._held = ""
        if found := self._pattern.search(text):
            self.has_cut = True
            return text[: found.start()]
        earliest_start = max(len(text) - self._max_stop_length + 1, 0)
        for start in range(earliest_start, len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stops):
                self._held = text[start:]
                return text[:start]
        return text

    def finish(self) -> str:
        """Return the text that is still held at the end of the reply, which was no stop sequence after all."""
        held, self._held = self._held, ""
        return held
