"""The certificate that the webhook serves. A new certificate applies from the next handshake, without a restart."""

import asyncio
import math
import ssl
import tempfile
from pathlib import Path
from typing import NamedTuple

from cryptography import x509

from taintwise.controller.logs import log
from taintwise.model.errors import InputError

# Seconds between two reads. A mounted Secret changes by a swap of symbolic links, which file watches miss.
_EVERY = 1.0


class KeyPair(NamedTuple):
    """A certificate and its private key, both as PEM."""

    certificate: bytes
    key: bytes


class ServingCertificate:
    """A TLS certificate that can be replaced while the server runs.

    Give the SSL context `listening` to the server. Every handshake fails until `use` has been called.
    """

    def __init__(self) -> None:
        self.pair: KeyPair | None = None
        self.expires = math.nan
        self.listening = self._current = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.listening.sni_callback = self._choose

    def use(self, pair: KeyPair) -> None:
        """Serve this pair from now on. If the pair is unusable, raise InputError and keep serving the old pair."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            expires = x509.load_pem_x509_certificate(pair.certificate).not_valid_after_utc
            with tempfile.NamedTemporaryFile() as file:  # OpenSSL takes only paths
                file.write(b"\n".join(pair))
                file.flush()
                context.load_cert_chain(file.name, password="")
        except (ValueError, ssl.SSLError):
            raise InputError("expected a PEM certificate and its matching, unencrypted private key") from None
        except OSError as error:
            raise InputError(f"loading the certificate needs a writable temporary folder: {error.strerror}") from None
        self.pair, self.expires, self._current = pair, expires.timestamp(), context
        log.info("certificate loaded", expires=expires.isoformat())

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _context: object) -> None:
        """Switch a new connection to the current certificate. OpenSSL calls this method during each handshake."""
        connection.context = self._current


class CertificateFiles:
    """Serves the certificate and the key from two files, and follows changes to those files."""

    def __init__(self, serving: ServingCertificate, cert_file: str, key_file: str) -> None:
        self._serving = serving
        self._files = (cert_file, key_file)
        self._load()

    async def watch(self) -> None:
        """Poll the files until cancelled. An error is logged once, and not again while it lasts."""
        last_error = ""
        while True:
            await asyncio.sleep(_EVERY)
            try:
                self._load()
                last_error = ""
            except InputError as error:
                if str(error) != last_error:
                    last_error = str(error)
                    log.warning("certificate refused; still serving the last valid certificate", error=last_error)

    def _load(self) -> None:
        """Read the files, and serve them if they have changed. Raise InputError if they cannot be read or used."""
        try:
            pair = KeyPair(*(Path(file).read_bytes() for file in self._files))
            if pair != self._serving.pair:
                self._serving.use(pair)
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        except InputError as error:
            raise InputError(f"cannot serve {' and '.join(self._files)}: {error}") from None
