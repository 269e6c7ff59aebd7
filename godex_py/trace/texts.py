"""The texts of a request's rows that can quote a client, a model or a provider, as the trace may store them."""

from collections import Counter
from functools import lru_cache

from godex_py.protocol.decisions import Action, Decision
from godex_py.protocol.faults import Fault
from godex_py.protocol.secrets import Secrets
from godex_py.trace.own_words import WITHHELD, own_words
from godex_py.trace.record import Record


class KeptTexts:
    """The texts as they are, with keys masked."""

    def __init__(self, record: Record, secrets: Secrets) -> None:
        self._record = record
        self._secrets = secrets

    def model(self) -> str | None:
        return self._record.model and self._secrets.mask(self._record.model)

    def name(self, text: str) -> str:
        return self._secrets.mask(text)

    def message(self, text: str) -> str:
        return self._secrets.mask(text)

    def fault(self, fault: Fault) -> tuple[str, str]:
        """Its code and its message."""
        return self.name(fault.code), self.message(fault.message)

    def decisions(self) -> list[Decision]:
        """Those that now read alike are merged."""
        counts: Counter[tuple[str, Action, str]] = Counter()
        for decision in self._record.decisions:
            counts[self.name(decision.subject), decision.action, self.message(decision.reason)] += decision.count
        return [Decision(*key, count) for key, count in counts.items()]


class ContentFreeTexts(KeptTexts):
    """The texts for `capture_payload: false`, with nothing left in them but the gateway's own words."""

    def model(self) -> str | None:
        """A name that has led to no provider may be an invalid value like any other."""
        if self._record.provider is None and self._record.status != "completed":
            return self._record.model and WITHHELD
        return super().model()

    def name(self, text: str) -> str:
        return super().name(own_words().name(text))

    def message(self, text: str) -> str:
        return super().message(own_words().message(text, self._stored_values()))

    def fault(self, fault: Fault) -> tuple[str, str]:
        """A provider's words go first, as they may begin or end like one of the gateway's own phrases."""
        message = fault.message.replace(fault.quoted, f": {WITHHELD}") if fault.quoted else fault.message
        return self.name(fault.code), self.message(message)

    def _stored_values(self) -> list[str]:
        """What other columns of this request hold anyway."""
        record = self._record
        values = {self.model(), record.provider, f"{record.provider}/{record.upstream_model}"}
        for attempt in record.attempts:
            values |= {attempt.provider, f"{attempt.provider}/{attempt.upstream_model}", attempt.url}
            values.add(str(attempt.http_status))
            if attempt.fault:
                values.add(self.name(attempt.fault.code))
        return [value for value in values if value]


@lru_cache(256)
def kept_event_type(event_type: bytes) -> bytes:
    """The type of a converted event, for `capture_payload: false`."""
    return own_words().event_type(event_type.decode(errors="replace")).encode()
