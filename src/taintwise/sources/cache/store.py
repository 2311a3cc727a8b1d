"""The cache folder, which only its owner can read.

An entry appears by one rename, so a parallel or interrupted run never shows half of an entry. An entry that was damaged
later, for example by a CI system that restored only a part of the folder, counts as absent.

trees/DIGEST        an unpacked chart, revision or module, which never changes
index/DIGEST.sum    the checksum of that tree's files
index/KEY           the path, under trees/, that a source and version gave, and whether a later pull failed
renderings/KEY.enc  what helm or kustomize printed, as text or parsed; see sources/cache/renderings.py
"""

import hashlib
import json
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from taintwise.formats.files import is_folder
from taintwise.model.origins import Location
from taintwise.processes.guards import temporary_folder
from taintwise.sources.cache.downloads import Download

ENCRYPTED_SUFFIX = ".enc"
_DAY = 86_400
_KEPT_SECONDS = {"scratch": _DAY, "renderings": 14 * _DAY}  # since the last use
_OWNER_ONLY = 0o700


def cache_folder() -> Path:
    """Return $TAINTWISE_CACHE, or else the `taintwise` folder in the user's cache folder."""
    if named := os.environ.get("TAINTWISE_CACHE"):
        return Path(named).absolute()
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "taintwise"
    except RuntimeError:  # a container's user may have no home, and then has no cache
        return Path(os.devnull)


def digest_of(*parts: object) -> str:
    """Return a SHA-256 digest of values that JSON can represent."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class _IndexEntry(msgspec.Struct, frozen=True):
    """The stored record of which tree a download gave."""

    path: str  # under trees/
    last_pull_failed: bool
    checksum: str  # of the download's key and the other two fields


class DownloadCache:
    """Finds and stores downloads in the cache folder. This class opens no network connection."""

    def __init__(self) -> None:
        self.folder = cache_folder()
        self._trees_prefix = f"{self.folder / 'trees'}{os.sep}"
        self.requested: dict[Download, Location] = {}  # what the inputs name, and where; `pull` works from this
        self.outdated: set[Download] = set()  # what `find` gave from an earlier pull, because the last pull failed
        self._intact_trees: set[str] = set()
        self._is_prepared = False
        self._lock = threading.Lock()

    def find(self, download: Download, named_at: Location) -> Path | None:
        """Return the folder that was pulled, or None if it is absent or damaged.

        This also adds the download to `requested`, and to `outdated` if its last pull failed. `named_at` is the place
        in the input that asks for the download.
        """
        self.requested.setdefault(download, named_at)
        entry = self._read_index(download)
        if entry is None or self.intact_tree(entry.path.partition("/")[0]) is None:
            return None
        if entry.last_pull_failed:
            self.outdated.add(download)
        folder = self.folder / "trees" / entry.path
        return folder if is_folder(folder) else None

    def intact_tree(self, digest: str) -> Path | None:
        """Return the unpacked folder with this digest, or None if the folder is absent or its files have changed."""
        tree = self.folder / "trees" / digest
        if digest not in self._intact_trees:
            try:
                if self._checksum_file(digest).read_bytes() != _checksum_of(tree):
                    return None
            except OSError:
                return None
            self._intact_trees.add(digest)
        return tree

    def holds(self, file: str) -> bool:
        """Return whether a file is part of something that was pulled, and so is not the user's to edit."""
        return file.startswith(self._trees_prefix)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield a temporary folder on the cache's own file system, so that a rename can publish what is in it."""
        self.prepare()
        with temporary_folder(self.folder / "scratch") as folder:
            yield folder

    def add_tree(self, tree: Path, digest: str) -> Path:
        """Move a folder of `scratch` into the cache, unless another run has put the same content there.

        Return the folder's path in the cache. A damaged copy is replaced.
        """
        target = self.folder / "trees" / digest
        self.write(self._checksum_file(digest), _checksum_of(tree))
        if os.path.lexists(target) and self.intact_tree(digest) is None:
            with self.scratch() as trash, suppress(FileNotFoundError):
                target.rename(trash / "damaged")
        try:
            tree.rename(target)
        except OSError:
            if not is_folder(target):
                raise
        return target

    def record(self, download: Download, tree: Path) -> None:
        """Write to the index that the download's files are in the folder `tree`, so that `find` returns that folder."""
        self._write_index(download, tree.relative_to(self.folder / "trees").as_posix(), last_pull_failed=False)

    def record_failure(self, download: Download) -> None:
        """Note that a pull failed, so that a report which uses the earlier copy can say so."""
        if entry := self._read_index(download):
            with suppress(OSError):  # `pull` already reports this download as failed
                self._write_index(download, entry.path, last_pull_failed=True)

    def write(self, file: Path, content: bytes) -> None:
        """Replace a file of the cache in one step. The new file has mode 0600."""
        self.prepare()
        descriptor, name = tempfile.mkstemp(dir=self.folder / "scratch")
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
        Path(name).replace(file)

    def prepare(self) -> None:
        """Create the cache's folders, close them to other users, and delete expired or unencrypted leftovers.

        The leftovers are old temporary files and renderings. Later calls on this instance do nothing.
        """
        with self._lock:
            if self._is_prepared:
                return
            self.folder.mkdir(_OWNER_ONLY, parents=True, exist_ok=True)
            for name in ("trees", "index", *_KEPT_SECONDS):
                folder = self.folder / name
                folder.mkdir(_OWNER_ONLY, exist_ok=True)
                folder.chmod(_OWNER_ONLY)
                if name in _KEPT_SECONDS:
                    _remove_old_entries(folder, _KEPT_SECONDS[name])
                # Some CI systems keep only what is inside the checkout, where neither git nor a scan should see it.
                (folder / ".gitignore").write_text("*\n")
                (folder / ".gitignore").chmod(0o600)
            self._is_prepared = True

    def _checksum_file(self, digest: str) -> Path:
        return self.folder / "index" / f"{digest}.sum"

    def _index_file(self, download: Download) -> Path:
        return self.folder / "index" / digest_of(*download.key)

    def _read_index(self, download: Download) -> _IndexEntry | None:
        """Return a download's index entry, or None if the entry is absent or damaged."""
        try:
            entry = msgspec.json.decode(self._index_file(download).read_bytes(), type=_IndexEntry)
        except (OSError, UnicodeError, msgspec.DecodeError):
            return None
        return entry if entry.checksum == digest_of(download.key, entry.path, entry.last_pull_failed) else None

    def _write_index(self, download: Download, path: str, last_pull_failed: bool) -> None:
        """Store the download's index entry, with a checksum that reveals later damage. `path` is under trees/."""
        entry = _IndexEntry(path, last_pull_failed, digest_of(download.key, path, last_pull_failed))
        self.write(self._index_file(download), json.dumps(msgspec.structs.asdict(entry)).encode())


def _checksum_of(tree: Path) -> bytes:
    """Return a checksum of a folder's files and links. It leaves out modes and times, which a CI cache may not keep."""
    entries = []
    for folder, subfolders, files in os.walk(tree):
        for name in (*subfolders, *files):
            path = Path(folder, name)
            relative = path.relative_to(tree).as_posix()
            if path.is_symlink():
                entries.append((relative, f"link to {path.readlink()}"))
            elif path.is_file():
                with path.open("rb") as stream:
                    entries.append((relative, hashlib.file_digest(stream, "sha256").hexdigest()))
    return digest_of(sorted(entries)).encode()


def _remove_old_entries(folder: Path, kept_seconds: int) -> None:
    """Delete the entries that were not used for `kept_seconds`, and any rendering that is not encrypted."""
    for entry in folder.iterdir():
        # taintwise 0.1.0 kept renderings as plain text, with whatever secrets were in the values.
        is_plain_rendering = folder.name == "renderings" and not entry.name.endswith((ENCRYPTED_SUFFIX, ".gitignore"))
        with suppress(OSError):
            if is_plain_rendering or entry.stat().st_mtime < time.time() - kept_seconds:
                if entry.is_dir():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
