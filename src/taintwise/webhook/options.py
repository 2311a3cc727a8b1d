"""The webhook's flags, and their validation."""

from msgspec import Struct

from taintwise.model.errors import InputError

_SHORTEST_VALIDITY = 10  # seconds; a certificate's times are whole seconds, and a renewal takes several steps


class WebhookOptions(Struct, frozen=True, kw_only=True):
    """Where the webhook listens, and where its certificate comes from. `validity` is in seconds."""

    port: int
    host: str = ""
    cert_file: str = ""
    key_file: str = ""
    self_issued: str = ""  # the name of the Secret, and of the two webhook configurations
    validity: float


def webhook_options(
    port: int | None, host: str, cert_file: str, key_file: str, self_issued: str, validity: float
) -> WebhookOptions | None:
    """Check the webhook's flags, and return them as options. Return None if the webhook is off.

    Raise InputError if the flags are incomplete, contradict each other or are out of range.
    """
    if port is None:
        if host or cert_file or key_file or self_issued:
            raise InputError("the --webhook-* and --tls-* flags need --webhook-port")
        return None
    uses_only_files = cert_file and key_file and not self_issued
    uses_only_self_issue = self_issued and not cert_file and not key_file
    if not (uses_only_files or uses_only_self_issue):
        raise InputError("--webhook-port needs either --tls-cert-file with --tls-private-key-file, or --tls-self-issue")
    if validity < _SHORTEST_VALIDITY or validity > 100 * 365 * 86400:
        raise InputError(f"--tls-validity must be between {_SHORTEST_VALIDITY}s and 876000h")
    return WebhookOptions(
        port=port, host=host, cert_file=cert_file, key_file=key_file, self_issued=self_issued, validity=validity
    )
