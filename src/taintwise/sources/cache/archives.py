"""Unpacks an untrusted tar or zip archive into the cache."""

import hashlib
import lzma
import tarfile
import zipfile
import zlib
from pathlib import Path

from taintwise.formats.files import CHART_FILE, real_path
from taintwise.model.errors import InputError
from taintwise.sources.cache.store import DownloadCache

MAX_UNPACKED_BYTES = 2**30
MAX_MEMBERS = 200_000


def unpack_archive(archive: Path, store: DownloadCache) -> Path:
    """Unpack an archive into the cache, unless it is already there, and return its folder.

    Raise InputError if the archive is broken or too large, or has a file that would land outside the folder.
    """
    with archive.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    if known := store.intact_tree(digest):
        return known
    with store.scratch() as scratch:
        (scratch / "tree").mkdir()
        try:
            if zipfile.is_zipfile(archive) and not tarfile.is_tarfile(archive):
                _extract_zip(archive, scratch / "tree")
            else:
                _extract_tar(archive, scratch / "tree")
        # zipfile raises RuntimeError for a password, and for a compression method that it lacks.
        except (tarfile.TarError, zipfile.BadZipFile, RuntimeError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"the archive cannot be unpacked: {str(error).replace(str(scratch), '')}") from None
        return store.add_tree(scratch / "tree", digest)


def unpacked_chart(archive: Path, store: DownloadCache) -> Path:
    """Unpack a chart archive into the cache, and return the folder that has its Chart.yaml.

    Raise InputError if the archive cannot be unpacked, or does not hold exactly one top-level chart.
    """
    charts = list(unpack_archive(archive, store).glob(f"*/{CHART_FILE}"))
    if len(charts) != 1:
        raise InputError("the archive is not a chart")
    return charts[0].parent


def _check_limits(size: int, count: int) -> None:
    """Raise InputError if an archive unpacks to too many bytes or files."""
    if size > MAX_UNPACKED_BYTES or count > MAX_MEMBERS:
        raise InputError(f"the archive unpacks to more than 1 GiB or {MAX_MEMBERS:,} files")


def _extract_zip(archive: Path, tree: Path) -> None:
    """Extract a zip archive. zipfile makes no links, and removes `..` and a leading slash from each name."""
    with zipfile.ZipFile(archive) as zip_file:
        members = zip_file.infolist()
        _check_limits(sum(member.file_size for member in members), len(members))
        zip_file.extractall(tree)


def _extract_tar(archive: Path, tree: Path) -> None:
    """Extract the regular files, and the symbolic links that stay inside `tree`."""
    size, links = 0, {}
    with tarfile.open(archive) as tar:
        for count, member in enumerate(tar):
            size += member.size
            _check_limits(size, count)
            if member.isfile():
                tar.extract(member, tree, filter="data")
            elif member.issym() and ".." not in Path(member.name).parts and not Path(member.name).is_absolute():
                links[tree / member.name] = member.linkname
    # Links come last, so that nothing is written through one. A later link can change where an earlier one leads.
    for link in links:
        link.parent.mkdir(parents=True, exist_ok=True)
    made = [(link, target) for link, target in links.items() if not link.exists()]
    for link, target in made:
        link.symlink_to(target)
    for link in [link for link, _ in made if not real_path(link).is_relative_to(real_path(tree))]:
        link.unlink()
