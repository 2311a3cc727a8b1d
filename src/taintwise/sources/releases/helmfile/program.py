"""Runs the user's helmfile program to fill in a template. A release's secrets are not decrypted."""

import os
import shutil
from pathlib import Path
from typing import Any

from msgspec import Struct

from taintwise.formats.documents import Document, dig
from taintwise.formats.files import real_path
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, Location, Origin, OriginKind
from taintwise.processes.guards import temporary_folder
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.rendering.programs import as_yaml, rendered_documents, run_trusted, shorten_error


class _FixedLocator(Struct, frozen=True):
    """Locates every field at one line, because a template's output has no lines in the user's files."""

    location: Location

    def locate(self, path: FieldPath) -> Location:
        return self.location


def document_at_line(data: Any, location: Location) -> Document:
    """Return a document whose fields are all located at one line."""
    return Document.of_data(
        data, Origin(OriginKind.TEMPLATE, location.file, location.line, locator=_FixedLocator(location))
    )


def built_states(file: Path) -> list[dict[str, Any]]:
    """Run `helmfile build`. Return one state for the file, and one for each helmfile that the file includes."""
    return _run_helmfile(file.parent, [f"--file={real_path(file)}", "build"])


def built_values(file: Path, release: dict[str, Any], state_values: dict[str, Any], folder: Path) -> Any:
    """Fill in one `.gotmpl` values file for a release, through a temporary helmfile that has only that release."""
    identity = {key: release[key] for key in ("name", "namespace", "labels", "version") if release.get(key)}
    only_release = {**identity, "chart": "unused/unused", "values": [str(real_path(file))]}
    name = os.environ.get("HELMFILE_ENVIRONMENT") or "default"
    environments = {name: {"values": [state_values] if state_values else []}}
    with temporary_folder() as scratch:
        helmfile = Path(scratch, "helmfile.yaml")
        helmfile.write_bytes(b"environments: %b---\nreleases:\n- %b" % (as_yaml(environments), as_yaml(only_release)))
        return dig(
            _run_helmfile(folder, [f"--file={helmfile}", "build", "--embed-values"]), 0, "releases", 0, "values", 0
        )


def _run_helmfile(folder: Path, arguments: list[str]) -> list[dict[str, Any]]:
    """Run helmfile in a folder, and return the states that it prints."""
    program = shutil.which("helmfile")
    if program is None:
        raise ObstacleError(Obstacle.PROGRAM_MISSING, "helmfile is not on PATH")
    outcome = run_trusted([str(Path(program).absolute()), "--quiet", *arguments], folder)
    if outcome.stderr:
        raise InputError(f"helmfile cannot build the file: {shorten_error(outcome.stderr)}")
    return [document.data for document in rendered_documents(outcome.text, "") if isinstance(document.data, dict)]
