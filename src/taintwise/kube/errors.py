"""What an API server's refusals become. A plain `ClusterError` means that no usable reply came."""

from http import HTTPStatus
from typing import TypeVar

import msgspec

from taintwise.model.errors import ClusterError

T = TypeVar("T")


class Cause(msgspec.Struct, frozen=True):
    reason: str = ""
    message: str = ""
    field: str = ""


class _Details(msgspec.Struct, frozen=True):
    causes: tuple[Cause, ...] = ()


class _Continuation(msgspec.Struct, frozen=True):
    token: str = msgspec.field(default="", name="continue")


class _Status(msgspec.Struct, frozen=True):
    code: int = 0
    reason: str = ""
    message: str = ""
    details: _Details = _Details()
    metadata: _Continuation = _Continuation()


class ApiError(ClusterError):
    """`status` is the HTTP code, and `retry_after` the seconds that the server asked us to wait, if it did."""

    def __init__(
        self,
        status: int,
        reason: str = "",
        message: str = "",
        causes: tuple[Cause, ...] = (),
        retry_after: float | None = None,
        continue_token: str = "",
    ) -> None:
        self.status = status
        self.reason = reason
        self.message = one_line(message)
        self.causes = causes
        self.retry_after = retry_after
        self.continue_token = continue_token
        code = f"{status} {reason or _PHRASES.get(status, '')}".rstrip()
        detail = "it does not accept the credentials" if status == HTTPStatus.UNAUTHORIZED else self.message
        super().__init__(f"the API server answered {code}" + (f": {detail}" if detail else ""))


class ForbiddenError(ApiError):
    """403: RBAC or an admission plugin says no."""


class NotFoundError(ApiError):
    """404."""


class NotServedError(NotFoundError):
    """404 to a list: the cluster has no such kind, or not at that version."""


class ConflictError(ApiError):
    """409: the object exists already, or changed since it was read."""


class ExpiredError(ApiError):
    """410: a resourceVersion or a continue token is too old."""


class NotLeaderError(ClusterError):
    """A write was held back, or the work was stopped, because this process does not hold the Lease."""


_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_BY_STATUS = {403: ForbiddenError, 404: NotFoundError, 409: ConflictError, 410: ExpiredError}


def api_error(body: bytes, status: int = 0, retry_after: float | None = None) -> ApiError:
    """From a Status object. Any other body, such as a proxy's page, may echo our headers, and is left out."""
    try:
        found = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        found = _Status()
    status = status or found.code
    kind = _BY_STATUS.get(status, ApiError)
    return kind(status, found.reason, found.message, found.details.causes, retry_after, found.metadata.token)


def decode_reply(body: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ClusterError(f"the server's reply is not what a Kubernetes API server sends: {error}") from None


def one_line(text: str) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in text).split())
