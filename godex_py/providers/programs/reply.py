"""The base class of the readers of programs. It reads the `godex.*` events that `transport.py` adds to the output."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta, Stop, StopReason, TextDelta
from godex_py.providers.codecs.reader import BaseReplyReader
from godex_py.providers.programs.program import Program, note_omission
from godex_py.providers.registry.target import Target

_MAX_NOTICES = 3


class ProgramReader(BaseReplyReader):
    """Reads the events of one run. A subclass names its program, and reads the events that the program prints."""

    PROGRAM: ClassVar[Program]

    def __init__(self, target: Target, decisions: Decisions) -> None:
        super().__init__(target, decisions)
        self._notices: list[str] = []  # the last lines that were not JSON, which may explain a failure
        self._has_plain_answer = False  # a program that prints plain text has printed more than blanks

    def read(self, event: dict[str, Any]) -> Iterator[Delta]:
        match event:
            case {"type": "godex.omitted", "code": str(subject)}:
                note_omission(subject, self._decisions)
            case {"type": "godex.notice", "text": str(text)}:
                self._notices = [*self._notices, text][-_MAX_NOTICES:]
            case {"type": "godex.text", "text": str(text)}:
                if text.strip():
                    self._has_plain_answer = True
                yield TextDelta(text)
            case {"type": "godex.exit", "code": 0} if self._has_plain_answer:
                yield self._finish("finished")
            case {"type": "godex.exit", "code": code, "error": str(stderr)}:
                # A program that prints JSON ends its answer with an event of its own, after which nothing is read.
                message = " ".join([f"Ended with code {code} and no answer.", *self._notices, stderr])
                raise self.PROGRAM.reported_error(self._target, message)
            case {"type": "godex.failure", "code": str(code), "error": str(detail)}:
                raise self.PROGRAM.gateway_error(self._target, code, detail)
            case _:
                yield from self.read_program_event(event)

    def read_program_event(self, event: dict[str, Any]) -> Iterable[Delta]:
        """The deltas of an event that the program itself has printed."""
        raise NotImplementedError

    def _finish(self, reason: StopReason) -> Stop:
        self.done = True
        self.finish_reason = reason
        return Stop(reason)
