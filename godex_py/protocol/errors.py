"""What can go wrong, classified once. `client.py` words each kind for whoever asked."""

from enum import StrEnum
from typing import Literal

Stage = Literal["request", "routing", "session", "plan", "upstream", "stream", "tools", "output"]


class ErrorKind(StrEnum):
    REFUSED = "refused"  # the gateway or the provider will not take this request
    FORGOTTEN = "forgotten"  # the previous response is not known, and the client should resend everything
    FILTERED = "filtered"
    BAD_SIGNATURE = "bad_signature"  # the provider no longer takes a signature or ciphertext in the history
    OVERFLOW = "overflow"
    BAD_KEY = "bad_key"
    QUOTA = "quota"
    WRONG_ADDRESS = "wrong_address"
    THROTTLED = "throttled"
    UNAVAILABLE = "unavailable"  # any other fault that may pass
    BAD_OUTPUT = "bad_output"  # the model broke a guarantee, also when corrected
    PERSISTENT = "persistent"  # a passing fault that the client has retried often enough
    INTERNAL = "internal"


class GatewayError(Exception):
    def __init__(
        self,
        kind: ErrorKind,
        stage: Stage,
        code: str,
        message: str,
        *,
        param: str | None = None,
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.stage = stage
        self.code = code
        self.message = message
        self.param = param
        self.status = status  # set where HTTP has a more exact status than the kind's own
        self.retry_after = retry_after
        self.quoted = ""  # the provider's own words within the message; they may echo the prompt


def refusal(
    stage: Stage, code: str, message: str, *, param: str | None = None, status: int | None = None
) -> GatewayError:
    return GatewayError(ErrorKind.REFUSED, stage, code, message, param=param, status=status)
