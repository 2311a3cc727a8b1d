"""Keeps what helm and kustomize printed, so that an unchanged release is not rendered again.

A rendering can hold a secret almost anywhere: in an environment variable, an argument, a ConfigMap or a custom
resource. The analysis needs some of those very fields, such as a CSI driver's arguments or a ConfigMap with a
HelmRelease's values, and a post-renderer may patch any of them. So each entry is encrypted as a whole, with a key that
is derived from all the inputs of the rendering and is stored nowhere. Only someone who already has the chart and its
values can read the entry. The cipher also detects a damaged entry, which is then rendered again.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from taintwise.sources.cache.store import ENCRYPTED_SUFFIX, DownloadCache

_NONCE_BYTES = 12


class CachedRendering:
    """The cache entry for one rendering. `inputs_digest` covers the program, its arguments and all its files."""

    def __init__(self, store: DownloadCache, inputs_digest: str) -> None:
        self._store = store
        self._cipher = AESGCM(hashlib.sha256(f"key {inputs_digest}".encode()).digest())
        name = hashlib.sha256(f"name {inputs_digest}".encode()).hexdigest()
        self._file: Path = store.folder / f"renderings/{name}{ENCRYPTED_SUFFIX}"

    def read(self) -> str | None:
        """Return the rendering, or None if the entry is absent or damaged."""
        try:
            content = self._file.read_bytes()
            text = self._cipher.decrypt(content[:_NONCE_BYTES], content[_NONCE_BYTES:], None).decode()
        except (OSError, ValueError, InvalidTag):
            return None
        with suppress(OSError):
            os.utime(self._file)  # an entry expires some time after its last use
            self._store.prepare()
        return text

    def write(self, text: str) -> None:
        """Encrypt and store the rendering. Do nothing if the cache cannot be written."""
        nonce = os.urandom(_NONCE_BYTES)
        with suppress(OSError):  # without a cache that can be written, a run is only slower
            self._store.write(self._file, nonce + self._cipher.encrypt(nonce, text.encode(), None))
