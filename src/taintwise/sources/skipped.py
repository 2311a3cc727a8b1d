"""Reports the folders and files that a scan left out without being told to."""

from collections.abc import Collection, Iterator
from pathlib import Path

from taintwise.formats.boundary import Boundary
from taintwise.formats.files import TERRAFORM_SUFFIXES, real_path
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.origins import Location
from taintwise.model.text import join_words
from taintwise.model.unread import Unread, UnreadKind
from taintwise.sources.foreign import may_define_pods_or_nodes
from taintwise.sources.manifests import leading_text
from taintwise.sources.scan import MANIFEST_SUFFIXES, Scan


def skipped_notes(scan: Scan, boundary: Boundary) -> Iterator[Assumption]:
    """Yield notes that name the skipped fixtures and `.gitignore` matches that hold manifests or Terraform files."""
    if folders := [str(folder) for folder in scan.fixtures if any(_inputs_in(folder, boundary))]:
        yield Assumption(
            AssumptionKind.FIXTURES,
            (
                "taintwise skips folders that look like vendored code or test fixtures, unless you name them on the "
                f"command line: {join_words(folders)}."
            ),
        )
    if paths := [str(path) for path in scan.ignored_without_git if any(_inputs_in(path, boundary))]:
        cause = "This folder is not a git work tree, so taintwise skips every path that .gitignore matches"
        yield Assumption(
            AssumptionKind.GITIGNORE, f"{cause}, unless you name the path on the command line: {join_words(paths)}."
        )


def skipped_unread(scan: Scan, boundary: Boundary, checked_as_parts: Collection[Path]) -> Iterator[Unread]:
    """Yield each skipped folder that may define a pod or a node, and each submodule that is not checked out.

    `checked_as_parts` holds the paths that were already checked through another source.
    """
    for folder in scan.fixtures:
        for file in _inputs_in(folder, boundary):
            real = real_path(file)
            is_checked = any(place in checked_as_parts for place in (real, *real.parents))
            if not is_checked and _may_define_pods_or_nodes(file, boundary):
                yield Unread(
                    kind=UnreadKind.FILE,
                    location=Location(str(folder)),
                    cause="the folder is named like vendored code or test fixtures, and may define pods or nodes",
                    hint=(
                        "If you deploy the folder, name the folder on the command line. If not, leave it out with "
                        "--exclude."
                    ),
                )
                break
    for folder in scan.empty_submodules:
        yield Unread(
            kind=UnreadKind.FILE,
            location=Location(str(folder)),
            cause="the git submodule is not checked out",
            hint="Run `git submodule update --init`, or leave the folder out with --exclude.",
        )


def _inputs_in(path: Path, boundary: Boundary) -> Iterator[Path]:
    """Yield the manifests and Terraform files at or below a path."""
    suffixes = MANIFEST_SUFFIXES + TERRAFORM_SUFFIXES
    if not boundary.is_folder(path):
        if path.name.lower().endswith(suffixes):
            yield path
        return
    try:
        for folder, _, names in boundary.walk(path):
            yield from (folder / name for name in names if name.lower().endswith(suffixes))
    except InputError:
        yield path  # a folder that cannot be listed may hold anything


def _may_define_pods_or_nodes(file: Path, boundary: Boundary) -> bool:
    """Guess from a skipped file's first lines whether it defines pods or nodes. An unreadable file might."""
    try:
        return may_define_pods_or_nodes(leading_text(boundary.read(file)))
    except InputError:
        return True
