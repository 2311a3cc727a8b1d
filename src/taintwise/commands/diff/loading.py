"""Read the two versions that `diff` compares."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from taintwise.formats.files import STDIN, read_typed_path
from taintwise.model.cluster import Inventory
from taintwise.sources.revisions import at_same_path, load_version


def load_versions(
    old: str, new: str, shared_paths: Sequence[str], load: Callable[[list[str], list[str]], Inventory]
) -> tuple[Inventory, Inventory]:
    """Read the old and the new version, each together with the shared paths of -f.

    `load` gets the paths to read, and a list that holds the version's own taintwise.yaml if it has one.
    """
    # All of a revision against one folder would show every other workload as removed.
    old, new = at_same_path(old, new), at_same_path(new, old)
    with tempfile.TemporaryDirectory(prefix="taintwise-") as folder:
        # A pipe would be empty for the second version, so its content is copied to a file.
        copies = {}
        for position, path in enumerate(shared_paths):
            if path not in copies and (path == STDIN or Path(path).is_fifo()):
                copy = Path(folder, f"piped-{position}")
                copy.write_bytes(read_typed_path(path))
                copies[path] = os.fspath(copy)
        readable_paths = [copies.get(path, path) for path in shared_paths]

        def load_with_shared_paths(path: str, version_policy: list[str]) -> Inventory:
            return load([path, *readable_paths], version_policy)

        return load_version(old, load_with_shared_paths), load_version(new, load_with_shared_paths)
