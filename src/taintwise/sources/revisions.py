"""Copies a git revision to a temporary folder, without touching the work tree or the index.

Blobs are read as they are stored. `git archive` would drop files marked export-ignore, and a checkout runs filters.
"""

import os
import posixpath
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from taintwise.formats.boundary import Boundary
from taintwise.formats.files import STDIN, is_file, real_path
from taintwise.formats.git import GIT, git_environment, git_output
from taintwise.model.cluster import Inventory
from taintwise.model.errors import InputError
from taintwise.model.origins import Location
from taintwise.model.unread import Unread, UnreadError, UnreadKind
from taintwise.policy.reading import DEFAULT_POLICY_FILE
from taintwise.sources.load import load

_SYMLINK, _SUBMODULE = "120000", "160000"


class GitTree(Struct, frozen=True):
    """A temporary copy of a git revision."""

    revision: str
    root: Path  # the copy of the whole repository, since an overlay or a module may reach outside its folder
    working_folder: Path  # the copy of the folder that the command runs in
    path: Path  # what was asked for
    submodules: tuple[str, ...]  # those under `path`; their files are not in the copy

    def shown(self, text: str) -> str:
        """Rewrite the temporary paths in a text as git writes them, for example `main:apps/web.yaml`."""
        return text.replace(f"{self.root}{os.sep}", f"{self.revision}:").replace(str(self.root), self.revision)


class _Entry(NamedTuple):
    """One line of `git ls-tree`."""

    mode: str
    blob: str
    path: PurePosixPath


@contextmanager
def copy_of_revision(name: str) -> Iterator[GitTree]:
    """Copy a revision to a temporary folder, which exists until the context ends.

    `name` is `REV`, for the working folder, or `REV:PATH`. As in git, PATH starts at the repository's root unless it
    begins with `./`.

    Raise InputError if git has no such revision, or if the revision has no such path.
    """
    revision, colon, wanted = name.partition(":")
    tree = _tree_of(revision)
    if tree is None:
        raise InputError(f"{name} is not a file, a folder or a git revision")
    prefix = (git_output("rev-parse", "--show-prefix") or "").removesuffix("\n")
    is_relative = not colon or wanted.partition("/")[0] in (".", "..")
    inside = PurePosixPath(posixpath.normpath(prefix + wanted if is_relative else wanted))
    entries = list(_entries(tree.strip()))
    if not any(entry.path.is_relative_to(inside) for entry in entries):
        raise InputError(f"the revision {revision} has no {inside if inside.parts else 'files'}")
    with tempfile.TemporaryDirectory(prefix="taintwise-") as folder:
        root = Path(folder).resolve()
        # Every file of a revision is tracked, so a `.gitignore` must hide none of them.
        _copy([entry for entry in entries if entry.mode != _SUBMODULE and entry.path.name != ".gitignore"], root)
        # This marks the top of the copy, and lets a release's source be compared with the repository's remotes.
        git_folder = git_output("rev-parse", "--absolute-git-dir") or ""
        (root / ".git").write_bytes(os.fsencode(f"gitdir: {git_folder}"))
        absent = (entry.path for entry in entries if entry.mode == _SUBMODULE and entry.path.is_relative_to(inside))
        yield GitTree(revision, root, root / prefix, root / inside, tuple(map(str, absent)))


def _entries(tree: str) -> Iterator[_Entry]:
    """Yield the files of a git tree, except paths that would leave the copy or write into `.git`."""
    for record in filter(None, (git_output("ls-tree", "-r", "-z", "--full-tree", tree) or "").split("\0")):
        facts, _, name = record.partition("\t")
        mode, _, blob = facts.split()
        path = PurePosixPath(name)
        if not path.is_absolute() and {"..", ".git"}.isdisjoint(part.lower() for part in path.parts):
            yield _Entry(mode, blob, path)


def _copy(entries: list[_Entry], root: Path) -> None:
    """Write the files and links of a revision below `root`."""
    links = []
    command = [*GIT, "cat-file", "--batch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=git_environment()) as git:
        for entry in entries:
            content, target = _blob(git, entry), root / entry.path
            target.parent.mkdir(parents=True, exist_ok=True)
            if entry.mode == _SYMLINK:
                links.append((target, content.decode(errors="surrogateescape")))
            else:
                target.write_bytes(content)
    # Links come last, so that nothing is written through one.
    for link, destination in links:
        with suppress(OSError):
            link.symlink_to(destination)


def _blob(git: "subprocess.Popen[bytes]", entry: _Entry) -> bytes:
    """Read one file's content from a running `git cat-file --batch`."""
    assert git.stdin is not None
    assert git.stdout is not None
    git.stdin.write(f"{entry.blob}\n".encode())
    git.stdin.flush()
    header = git.stdout.readline().split()
    if header[1:2] != [b"blob"]:
        raise InputError(f"git does not have the content of {entry.path}; fetch the revision in full")
    return git.stdout.read(int(header[2]) + 1)[:-1]


def at_same_path(name: str, other: str) -> str:
    """Return one side of a comparison, with the other side's path added if `name` is a revision without a path.

    For example, `HEAD` becomes `HEAD:apps` if the other side is the folder `apps`, or `main:apps`. Any other name is
    returned unchanged. Raise InputError if the other side is outside the repository, where a revision has no files.
    """
    if name == STDIN or os.path.lexists(name) or ":" in name:
        return name
    if other == STDIN or Path(other).is_fifo():
        return name
    if not os.path.lexists(other):
        _, colon, path = other.partition(":")
        return f"{name}:{path}" if colon else name
    top = git_output("rev-parse", "--show-toplevel")
    if top is None or _tree_of(name) is None:
        return name  # `load_version` reports that the name is not a revision
    root, other_path = real_path(Path(top.removesuffix("\n"))), real_path(Path(other))
    if not other_path.is_relative_to(root):
        raise InputError(
            f"{other} is outside the repository, so {name} has no such path; "
            f"write {name}:PATH to say which file or folder to compare, or {name}:. for the working folder"
        )
    return f"{name}:{other_path.relative_to(root).as_posix() if other_path != root else ''}"


def _tree_of(revision: str) -> str | None:
    """Return the ID of a revision's tree, or None if git has no such revision."""
    if not revision:
        return None
    return git_output("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{tree}}")


Loader = Callable[[str, list[str]], Inventory]


def load_version(name: str, loader: Loader = lambda path, policy: load(path, policy=policy)) -> Inventory:
    """Read a file or a folder or, if there is none of that name, the git revision `REV` or `REV:PATH`.

    `loader` is given the path to read, and a list that holds the revision's own taintwise.yaml if it has one.
    """
    if name == STDIN or os.path.lexists(name):
        return loader(name, [])
    with copy_of_revision(name) as export:
        policy = export.working_folder / DEFAULT_POLICY_FILE
        try:
            # The loader trusts the paths that it is given, but in a revision either one may be a link to outside.
            boundary = Boundary(export.root)
            own_policy = [str(boundary.require(policy))] if is_file(policy) else []
            inventory = loader(str(boundary.require(export.path)), own_policy)
        except InputError as error:
            raise _error_in_revision(error, export) from None
    submodules = [_unread_submodule(f"{export.revision}:{path}") for path in export.submodules]
    clusters = []
    for cluster in inventory.clusters:
        assumptions = tuple(replace(note, message=export.shown(note.message)) for note in cluster.assumptions)
        unread = [_unread_in_revision(entry, export) for entry in cluster.unread]
        clusters.append(replace(cluster, assumptions=assumptions, unread=(*unread, *submodules)))
    errors = tuple(_error_in_revision(error, export) for error in inventory.errors)
    return replace(inventory, clusters=tuple(clusters), errors=errors)


def _error_in_revision(error: InputError, export: GitTree) -> InputError:
    """Return the error with `REV:PATH` in place of the temporary paths."""
    if isinstance(error, UnreadError):
        return UnreadError(_unread_in_revision(error.unread, export))
    return InputError(export.shown(error.cause), export.shown(error.file), error.line)


def _unread_in_revision(unread: Unread, export: GitTree) -> Unread:
    """Return the unread entry with `REV:PATH` in place of the temporary paths."""
    location = replace(unread.location, file=export.shown(unread.location.file))
    return replace(unread, location=location, detail=export.shown(unread.detail), hint=export.shown(unread.hint))


def _unread_submodule(path: str) -> Unread:
    """Return the report entry for a git submodule that was not checked, because a revision lacks its files."""
    cause = "a git revision does not contain the files of its submodules"
    hint = "Check out both revisions with their submodules, and compare the two folders."
    return Unread(kind=UnreadKind.FILE, location=Location(path), cause=cause, hint=hint)
