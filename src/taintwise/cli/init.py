"""`taintwise init`: the flags, and where the policy goes."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from taintwise.cli.console import emit, style_for
from taintwise.cli.options import Exclude
from taintwise.commands.init import find_clusters, policy_draft, written_text
from taintwise.model.errors import InputError
from taintwise.policy.reading import DEFAULT_POLICY_FILE


def init(
    path: Annotated[str, Argument(metavar="PATH", help="The top folder of the repository.")] = ".",
    exclude: Exclude = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the policy instead of writing the file.")] = False,
) -> None:
    """Write a first taintwise.yaml that lists the clusters found in a repository.

    The list is a guess, so read the file and correct it.

    \b
    Examples:
      # Write taintwise.yaml in the current folder.
      taintwise init
      # Only print the file.
      taintwise init --dry-run
    """
    file = str(Path(path, DEFAULT_POLICY_FILE))
    if os.path.lexists(file) and not dry_run:
        raise InputError(f"{file} already exists. To print a new policy without writing it, use --dry-run")
    discovery = find_clusters(path, exclude=exclude or ())
    draft = policy_draft(discovery, exclude or ())
    if dry_run:
        emit(draft)
    else:
        emit(draft, file)
        emit(style_for().fit(written_text(discovery, file, path)))
