"""Provides the TLS settings and the Authorization header for each request, and renews them when they expire.

If a kubeconfig's user has several kinds of credential, taintwise sends the same kinds as kubectl.
"""

import asyncio
import base64
import math
import os
import ssl
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from taintwise.formats.text import decode_leniently
from taintwise.kube.config.exec_plugin import IssuedCredential, run_plugin
from taintwise.kube.config.kubeconfig import Authority, ClientConfig, User
from taintwise.model.errors import ClusterError, InputError

# A token file is read again after this many seconds, because the token in it may be rotated.
TOKEN_FILE_LIFETIME = 60.0


@dataclass(frozen=True, repr=False, eq=False)
class Credential:
    """What one request needs in order to authenticate. It has no repr, so that no log shows the token."""

    tls: ssl.SSLContext
    authorization: str | None  # the value of the Authorization header
    expires: float  # in epoch seconds; infinite if it never expires


class _Claims(msgspec.Struct):
    """The part of a JSON Web Token's payload that says when the token expires, in epoch seconds."""

    exp: float


class Credentials:
    """Holds the present credential for one API server, and renews it when needed."""

    def __init__(self, target: ClientConfig) -> None:
        self._target = target
        self._user = target.user
        self._tls = self._tls_for(self._user)
        self._current: Credential | None = None
        self._renewing = asyncio.Lock()

    @property
    def renewable(self) -> bool:
        """Whether renewing can give a different credential, as a plugin or a token file can."""
        return bool(self._target.plugin or self._user.token_file)

    async def current(self) -> Credential:
        """Return the present credential. It is renewed first if it has expired or was rejected."""
        async with self._renewing:
            if self._current is None or time.time() >= self._current.expires:
                self._current = await self._renew()
            return self._current

    def reject(self, credential: Credential) -> None:
        """Discard a credential that the server refused. Many rejections of one credential cause one renewal."""
        if self._current is credential:
            self._current = None

    async def _renew(self) -> Credential:
        """Get a new credential from the plugin, the OIDC id-token, or the user's own fields."""
        user = self._user
        if self._target.server.scheme != "https":  # Like kubectl, send no secret in the clear.
            return Credential(self._tls, None, math.inf)
        if self._target.plugin:
            return self._from_plugin(await run_plugin(self._target.plugin, self._target.exec_cluster))
        if id_token := self._target.id_token:
            return Credential(self._tls, _bearer(id_token), _expiry_of(id_token))
        expires = time.time() + TOKEN_FILE_LIFETIME if user.token_file else math.inf
        return Credential(self._tls, _authorization(user), expires)

    def _from_plugin(self, issued: IssuedCredential) -> Credential:
        """Convert the token or the certificate that an exec plugin issued."""
        certificate, key = _base64(issued.client_certificate_data), _base64(issued.client_key_data)
        user = User(token=issued.token or None, client_certificate_data=certificate, client_key_data=key)
        expires = issued.expiration_timestamp.timestamp() if issued.expiration_timestamp else math.inf
        return Credential(self._tls_for(user) if certificate else self._tls, _authorization(user), expires)

    def _tls_for(self, user: User) -> ssl.SSLContext:
        """Return the TLS settings for this user. Certificates are verified as kubectl verifies them."""
        try:
            tls = _tls_context(self._target.authority, user)
        except (OSError, ValueError) as error:
            cause = (
                "a certificate or key file is missing"
                if isinstance(error, FileNotFoundError)
                else "a certificate or key is unreadable or incomplete"
            )
            raise InputError(f'cannot load the certificates of context "{self._target.context}": {cause}') from None
        # Python 3.13 turned this on, and it refuses the authorities of many older clusters, which kubectl accepts.
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # kubectl trusts an authority that is not a root
        return tls


def _tls_context(authority: Authority, user: User) -> ssl.SSLContext:
    """Return TLS settings that verify the API server, and that present the user's client certificate, if any."""
    if authority.certificate_authority:
        tls = ssl.create_default_context(cafile=authority.certificate_authority)
    elif authority.certificate_authority_data:
        with _as_file(authority.certificate_authority_data) as file:
            tls = ssl.create_default_context(cafile=file)
    elif authority.insecure_skip_tls_verify:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    else:
        tls = _trusting_the_system()
    if user.client_certificate or user.client_certificate_data:
        with (
            _as_file(user.client_certificate_data, user.client_certificate) as certificate,
            _as_file(user.client_key_data, user.client_key) as key,
        ):
            tls.load_cert_chain(certificate, key)
    return tls


def _trusting_the_system() -> ssl.SSLContext:
    """Return TLS settings that trust the operating system's certificate authorities."""
    if sys.platform == "darwin" and not (os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        import truststore  # kubectl reads the macOS keychain, and OpenSSL does not

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl.create_default_context()


@contextmanager
def _as_file(data: str | None, path: str | None = None) -> Iterator[str]:
    """Yield the path of a private temporary file that holds the decoded base64 `data`, or else yield `path`.

    `ssl` loads keys only from files. Raises ValueError if neither `data` nor `path` is given.
    """
    if data:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "data.pem")
            file.write_bytes(base64.b64decode(data))
            yield str(file)
    elif path:
        yield path
    else:
        raise ValueError("neither data nor a file is given")


def _authorization(user: User) -> str | None:
    """Return the Authorization header from the user's token file, or else token, or else name and password."""
    if user.token_file:
        try:
            return _bearer(decode_leniently(Path(user.token_file).read_bytes()).strip() or user.token or "")
        except (OSError, ValueError):
            if not user.token:
                raise ClusterError(f"cannot read the token file {user.token_file}") from None
    if user.token:
        return _bearer(user.token)
    pair = f"{user.username}:{user.password or ''}"
    return f"Basic {_base64(pair)}" if user.username else None


def _bearer(token: str) -> str:
    """Return the Authorization header for a token. Raises InputError if a header cannot hold the token."""
    header = f"Bearer {token.strip()}"
    if not (header.isascii() and header.isprintable()):
        raise InputError("the token is not valid, because it has control characters or characters that are not ASCII")
    return header


def _expiry_of(id_token: str) -> float:
    """Return when an OIDC id-token expires. Raises ClusterError if it has already expired.

    taintwise does not refresh the token. A refresh may replace the refresh token, which must then be saved, and
    taintwise never writes a kubeconfig.
    """
    try:
        expires = msgspec.json.decode(base64.urlsafe_b64decode(id_token.split(".")[1] + "=="), type=_Claims).exp
    except (IndexError, ValueError, msgspec.DecodeError):
        raise InputError("the oidc auth-provider's id-token is not a JSON Web Token") from None
    if expires <= time.time():
        raise ClusterError(
            "the oidc auth-provider's id-token has expired. Run any kubectl command to refresh the token"
        )
    return expires


def _base64(text: str | None) -> str | None:
    """Encode the text as base64. Return None if the text is empty or None."""
    return base64.b64encode(text.encode()).decode() if text else None
