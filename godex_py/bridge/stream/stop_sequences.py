"""Cuts streamed text at the first of the client's stop sequences, wherever the chunks happen to end."""

import re


class StopCutter:
    def __init__(self, stops: list[str]) -> None:
        self.has_cut = False
        self._stops = stops
        self._pattern = re.compile("|".join(map(re.escape, stops)))
        self._longest = max(map(len, stops))
        self._held = ""

    def feed(self, text: str) -> str:
        if self.has_cut:
            return ""
        text, self._held = self._held + text, ""
        if found := self._pattern.search(text):
            self.has_cut = True
            return text[: found.start()]
        for start in range(max(len(text) - self._longest + 1, 0), len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stops):
                text, self._held = text[:start], text[start:]
                break
        return text

    def finish(self) -> str:
        held, self._held = self._held, ""
        return held
