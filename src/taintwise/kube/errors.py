"""The exceptions for an API server's error replies. A plain `ClusterError` means that no usable reply arrived."""

from http import HTTPStatus
from typing import TypeVar

import msgspec

from taintwise.model.errors import ClusterError

T = TypeVar("T")


class Cause(msgspec.Struct, frozen=True):
    """One entry of `details.causes` in a Status object."""

    reason: str = ""
    message: str = ""
    field: str = ""


class _Details(msgspec.Struct, frozen=True):
    causes: tuple[Cause, ...] = ()


class _Continuation(msgspec.Struct, frozen=True):
    """The `metadata` of a Status object. For an expired list, `token` lets the list continue."""

    token: str = msgspec.field(default="", name="continue")


class _Status(msgspec.Struct, frozen=True):
    """The Status object with which the API server reports an error."""

    code: int = 0
    reason: str = ""
    message: str = ""
    details: _Details = _Details()
    metadata: _Continuation = _Continuation()


class ApiError(ClusterError):
    """The API server answered with an error.

    `status` is the HTTP status code. `retry_after` is the number of seconds that the server asked the client to wait,
    if it did. `continue_token` lets an expired list go on from where it stopped.
    """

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
        detail = "the credentials were not accepted" if status == HTTPStatus.UNAUTHORIZED else self.message
        super().__init__(f"the API server answered {code}" + (f": {detail}" if detail else ""))


class ForbiddenError(ApiError):
    """403: RBAC or an admission plugin denies the request."""


class NotFoundError(ApiError):
    """404: the object does not exist."""


class NotServedError(NotFoundError):
    """404 for a list: the cluster does not serve this kind, or not in this version."""


class ConflictError(ApiError):
    """409: the object exists already, or changed since it was read."""


class ExpiredError(ApiError):
    """410: a resourceVersion or a continue token is too old."""


class NotLeaderError(ClusterError):
    """A write was held back, or the work was stopped, because this process does not hold the Lease."""


_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_BY_STATUS = {403: ForbiddenError, 404: NotFoundError, 409: ConflictError, 410: ExpiredError}


def api_error(body: bytes, status: int = 0, retry_after: float | None = None) -> ApiError:
    """Build the exception for an error reply, whose body is normally a Status object.

    Any other body is ignored, because a proxy's error page may repeat the request's headers, with the credentials.
    """
    try:
        reply = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        reply = _Status()
    status = status or reply.code
    error_type = _BY_STATUS.get(status, ApiError)
    return error_type(status, reply.reason, reply.message, reply.details.causes, retry_after, reply.metadata.token)


def decode_reply(body: bytes, shape: type[T]) -> T:
    """Decode a JSON reply as the given type. Raises `ClusterError` if the reply does not have that form."""
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise ClusterError(f"the server's reply is not what a Kubernetes API server sends: {error}") from None


def one_line(text: str) -> str:
    """Make another program's text safe to print: one line, with single spaces and no control characters."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable.split())
