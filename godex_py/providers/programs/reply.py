"""What the readers of all programs share: the events that the transport adds to a program's own."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from godex_py.protocol.decisions import Decisions
from godex_py.protocol.deltas import Delta, Stop, StopReason, TextDelta
from godex_py.providers.codecs.base import BaseReplyReader
from godex_py.providers.programs.program import Program, note_omission
from godex_py.providers.registry.target import Target

_KEPT_OF_NOTICES = 3


class ProgramReader(BaseReplyReader):
    PROGRAM: ClassVar[Program]

    def __init__(self, target: Target, decisions: Decisions) -> None:
        super().__init__(target, decisions)
        self._notices: list[str] = []
        self._has_plain_answer = False

    def read(self, event: dict[str, Any]) -> Iterator[Delta]:
        match event:
            case {"type": "godex.omitted", "code": str(subject)}:
                note_omission(subject, self._decisions)
            case {"type": "godex.notice", "text": str(text)}:
                self._notices = [*self._notices, text][-_KEPT_OF_NOTICES:]
            case {"type": "godex.text", "text": str(text)}:
                self._has_plain_answer |= bool(text.strip())
                yield TextDelta(text)
            case {"type": "godex.exit", "code": 0} if self._has_plain_answer:
                yield self._finish("finished")
            case {"type": "godex.exit", "code": code, "error": str(stderr)}:
                words = " ".join([f"Ended with code {code} and no answer.", *self._notices, stderr])
                raise self.PROGRAM.reported(self._target, words)
            case {"type": "godex.failure", "code": str(code), "error": str(words)}:
                raise self.PROGRAM.error(self._target, code, words)
            case _:
                yield from self.read_own(event)

    def read_own(self, event: dict[str, Any]) -> Iterable[Delta]:
        raise NotImplementedError

    def _finish(self, reason: StopReason) -> Stop:
        self.done, self.finish_reason = True, reason
        return Stop(reason)
