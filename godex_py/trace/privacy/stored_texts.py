"""Prepares for storage those texts of a request's rows that can quote a client, a model or a provider."""

from collections import Counter
from functools import lru_cache

from godex_py.protocol.decisions import Action, Decision
from godex_py.protocol.errors import GatewayError
from godex_py.trace.privacy.own_text import WITHHELD, own_text_filter
from godex_py.trace.record import TraceRecord
from godex_py.util.secrets import Secrets


class StoredTexts:
    """The texts of one record as the trace normally stores them: unchanged, except that API keys are masked."""

    def __init__(self, record: TraceRecord, secrets: Secrets) -> None:
        self._record = record
        self._secrets = secrets

    def model(self) -> str | None:
        """The stored form of the model name that the client asked for."""
        model = self._record.model
        return self._secrets.mask(model) if model else model

    def name(self, text: str) -> str:
        """The stored form of a short identifier: an error code, a finish reason or a decision's subject."""
        return self._secrets.mask(text)

    def message(self, text: str) -> str:
        """The stored form of an error's message or a decision's reason."""
        return self._secrets.mask(text)

    def error(self, error: GatewayError) -> tuple[str, str]:
        """The stored forms of the error's code and message."""
        return self.name(error.code), self.message(error.message)

    def simplifications(self, steps: str) -> str:
        """The stored form of the steps of recovery."""
        return self._secrets.mask(steps)

    def decisions(self) -> list[Decision]:
        """The stored forms of the record's decisions. Decisions whose stored forms are equal are merged."""
        counts: Counter[tuple[str, Action, str]] = Counter()
        for decision in self._record.decisions:
            counts[self.name(decision.subject), decision.action, self.message(decision.reason)] += decision.count
        return [Decision(subject, action, reason, count) for (subject, action, reason), count in counts.items()]


class ContentFreeTexts(StoredTexts):
    """The texts of one record for `capture_payload: false`, with nothing left in them but the gateway's own words."""

    def model(self) -> str | None:
        record = self._record
        # A name that has led to no provider may be an invalid value like any other, and so may be content.
        if record.model and record.provider is None and record.status != "completed":
            return WITHHELD
        return super().model()

    def name(self, text: str) -> str:
        return super().name(own_text_filter().filter_name(text))

    def message(self, text: str) -> str:
        return super().message(own_text_filter().filter_message(text, self._safe_values()))

    def error(self, error: GatewayError) -> tuple[str, str]:
        message = error.message
        if error.quoted:
            # The provider's words are removed first, as they may begin or end like one of the gateway's own phrases.
            message = message.replace(error.quoted, f": {WITHHELD}")
        return self.name(error.code), self.message(message)

    def simplifications(self, steps: str) -> str:
        # An argument may be a client's field, or the digest of an image.
        return " ".join(step.partition(":")[0] for step in steps.split())

    def _safe_values(self) -> list[str]:
        """The values that may stay in a message, because other columns of this request hold them anyway."""
        record = self._record
        values = {self.model(), record.provider, f"{record.provider}/{record.upstream_model}"}
        for attempt in record.attempts:
            values |= {attempt.provider, f"{attempt.provider}/{attempt.upstream_model}", attempt.url}
            values.add(str(attempt.http_status))
            if attempt.error:
                values.add(self.name(attempt.error.code))
        return [value for value in values if value]


@lru_cache(256)
def content_free_event_type(event_type: bytes) -> bytes:
    """The stored form of a converted event's type, for `capture_payload: false`."""
    return own_text_filter().filter_event_type(event_type.decode(errors="replace")).encode()
