"""Writes the files that the user asks for by name: a report, a baseline or a first policy."""

import os
from pathlib import Path

from taintwise.formats.boundary import Boundary, git_top
from taintwise.model.errors import InputError


def write_output(path: Path, text: str) -> None:
    """Write the text to the file, or raise InputError."""
    refuse_planted_link(path)
    try:
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write {path}: {(error.strerror or str(error)).lower()}") from None


def refuse_planted_link(path: Path) -> None:
    """Raise InputError if a symbolic link in a repository would send the write to another file.

    The user chose the name `out.sarif`, but a pull request can add a link of that name that leads to `~/.bashrc`.
    Links that are not in a repository, such as `/dev/stdout`, are the user's own and are followed.
    """
    absolute = path.absolute()
    for step in (absolute, *absolute.parents):
        if not os.path.islink(step):  # noqa: PTH114 (Path.is_symlink raises if a folder may not be searched)
            continue
        repository = _repository_holding(step.parent)
        # A link to another folder of the same repository is harmless, because the file keeps its name.
        if repository and (step == absolute or not repository.holds(step)):
            raise InputError(
                f"cannot write {path}: {step.name} is a symbolic link in the repository. Remove the link, or write "
                "to the link's target directly"
            )


def _repository_holding(folder: Path) -> Boundary | None:
    """Return the boundary of the repository that contains the folder, or None if there is no such repository."""
    if top := git_top(folder):
        return Boundary(top)
    # Some CI systems unpack the repository without `.git`. A container may start in `/`, which is no repository.
    working_folder = Path.cwd()
    if working_folder != working_folder.parent and Boundary(working_folder).holds(folder):
        return Boundary(working_folder)
    return None
