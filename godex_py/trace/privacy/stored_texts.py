"""The texts of a request's rows that can quote a client, a model or a provider, as the trace may store them."""

from collections import Counter
from functools import lru_cache

from godex_py.protocol.decisions import Action, Decision
from godex_py.protocol.errors import GatewayError
from godex_py.trace.privacy.own_text import WITHHELD, own_text
from godex_py.trace.record import TraceRecord
from godex_py.util.secrets import Secrets


class KeptTexts:
    """The texts as they are, with keys masked."""

    def __init__(self, record: TraceRecord, secrets: Secrets) -> None:
        self._record = record
        self._secrets = secrets

    def model(self) -> str | None:
        return self._record.model and self._secrets.mask(self._record.model)

    def name(self, text: str) -> str:
        return self._secrets.mask(text)

    def message(self, text: str) -> str:
        return self._secrets.mask(text)

    def error(self, error: GatewayError) -> tuple[str, str]:
        """Its code and its message."""
        return self.name(error.code), self.message(error.message)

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
        return super().name(own_text().name(text))

    def message(self, text: str) -> str:
        return super().message(own_text().message(text, self._stored_values()))

    def error(self, error: GatewayError) -> tuple[str, str]:
        """A provider's words go first, as they may begin or end like one of the gateway's own phrases."""
        message = error.message.replace(error.quoted, f": {WITHHELD}") if error.quoted else error.message
        return self.name(error.code), self.message(message)

    def _stored_values(self) -> list[str]:
        """What other columns of this request hold anyway."""
        record = self._record
        values = {self.model(), record.provider, f"{record.provider}/{record.upstream_model}"}
        for attempt in record.attempts:
            values |= {attempt.provider, f"{attempt.provider}/{attempt.upstream_model}", attempt.url}
            values.add(str(attempt.http_status))
            if attempt.error:
                values.add(self.name(attempt.error.code))
        return [value for value in values if value]


@lru_cache(256)
def kept_event_type(event_type: bytes) -> bytes:
    """The type of a converted event, for `capture_payload: false`."""
    return own_text().event_type(event_type.decode(errors="replace")).encode()
