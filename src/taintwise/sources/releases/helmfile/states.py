"""Reads a helmfile with its bases, its release templates and its default environment."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from taintwise.decode.pools.fields import Field
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import is_file, real_path
from taintwise.formats.yaml_documents import yaml_documents
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, Location
from taintwise.sources.helm.values import merge
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.context import Context
from taintwise.sources.releases.helmfile.program import built_states, document_at_line
from taintwise.sources.repository import join_path

TEMPLATE_SUFFIX = ".gotmpl"
_DIRECTIVE = re.compile(r"^\s*\{\{", re.MULTILINE)
_MOST_LEVELS = 20


@dataclass
class State:
    """One helmfile with its bases. helmfile calls this a state."""

    folder: Path  # relative paths start here
    parts: list[Document] = field(default_factory=list)  # the YAML documents, with the bases first
    files: list[Path] = field(default_factory=list)
    is_built: bool = False  # true for the output of `helmfile build`, where `{{` is only text
    parent_values: list[dict[str, Any]] = field(default_factory=list)  # from the helmfile that includes this file
    release_entries: list[Document] = field(default_factory=list)  # `releases` as written, before templates

    def entries(self, key: str) -> list[Document]:
        """Return the entries of a top-level list, such as `releases`, from all documents."""
        entries = []
        for part in self.parts:
            entries += Field.at(part, key).item_documents()
        return entries

    def last(self, *path: str) -> Document:
        """Return a setting from the last document that sets it. The result's data is None if no document does."""
        for part in reversed(self.parts):
            if dig(part.data, *path) is not None:
                return Field.at(part, *path).as_document()
        return Document.of_data(None)

    def values(self, context: Context) -> dict[str, Any]:
        """Return the values of the default environment, or of the environment that helmfile was run with."""
        if values := Field.of(self.last("renderedvalues")).raw_mapping():
            return values
        entries = self.entries("values")
        for part in self.parts:
            entries += Field.at(part, "environments", "default", "values").item_documents()
        for layer in (*self.read_values(entries, context), *self.parent_values):
            values = merge(values, layer)
        return values

    def read_values(self, entries: list[Document], context: Context) -> list[dict[str, Any]]:
        """Return the values that a list gives. Each entry is a mapping, or the name of a file."""
        layers = []
        for entry in entries:
            documents = [entry]
            if isinstance(entry.data, str):
                if entry.data.endswith(TEMPLATE_SUFFIX):
                    raise ObstacleError(Obstacle.TEMPLATED_HELMFILE, entry.data)
                documents = context.repository.documents(context.repository.existing(self.folder, entry.data))
            layers += [Field.of(document).raw_mapping() for document in documents]
        return layers

    def releases(self) -> list[Document]:
        """Return the releases, each with the fields that it inherits from templates."""
        names = self.last("defaultInherit").data
        if isinstance(names, str):
            names = [names]
        defaults = [{"template": name} for name in names] if isinstance(names, list) else []
        return [self._inheriting(release, defaults, 0) for release in self.release_entries]

    def _inheriting(self, release: Document, defaults: list[Any], level: int) -> Document:
        """Merge a release with its templates, as helmfile does.

        The templates come first, in order, and then the release. Lists such as `values` and `set` are joined in that
        order, and `labels` are merged. For any other field the last value wins.
        """
        holders: list[tuple[Document, Any]] = []  # each with the fields that are not inherited from it
        for entry in [*defaults, *(holder.data for holder in Field.at(release, "inherit").item_documents())]:
            template = self.last("templates", str(dig(entry, "template")))
            if template.data is None or level > _MOST_LEVELS:
                raise release.error(f"there is no usable template {dig(entry, 'template')}", ("inherit",))
            holders.append((self._inheriting(template, [], level + 1), dig(entry, "except") or ()))
        holders.append((release, ()))

        data: dict[str, Any] = {}
        locator = _PerFieldLocator(release)
        for holder, excepted in holders:
            for key, value in Field.of(holder).raw_mapping().items():
                if key in excepted or value is None or value == "":
                    continue
                locator.fields[key] = holder
                if isinstance(value, list) and isinstance(data.setdefault(key, []), list):
                    data[key] = [*data[key], *value]
                    locator.items.setdefault(key, []).extend((holder, position) for position in range(len(value)))
                elif isinstance(value, dict) and isinstance(data.get(key), dict):
                    data[key] = data[key] | value
                else:
                    data[key] = value
        return Document.of_data(data, replace(release.origin, locator=locator))


@dataclass
class _PerFieldLocator:
    """Locates each field of a release in the release or template that set the field."""

    release: Document
    fields: dict[str, Document] = field(default_factory=dict)
    items: dict[str, list[tuple[Document, int]]] = field(default_factory=dict)  # where each item of a list came from

    def locate(self, path: FieldPath) -> Location:
        """Return the file and line of the field, in the release or the template that set the field."""
        match path:
            case (str(key), int(position), *rest) if position < len(self.items.get(key, ())):
                holder, own_position = self.items[key][position]
                return holder.origin.locate((key, own_position, *rest))
        holder = self.fields.get(str(path[0]), self.release) if path else self.release
        return holder.origin.locate(path)


def read_states(file: Path, context: Context) -> list[State]:
    """Read a helmfile. Run the helmfile program only if the file needs it and --run-helmfile allows it."""
    state = State(file.parent)
    try:
        state.release_entries = _add_file(state, file, context, 0)
        if not (context.may_run_helmfile and _has_templates(state)):
            return [state]
    except ObstacleError as error:
        if error.obstacle is not Obstacle.TEMPLATED_HELMFILE or not context.may_run_helmfile:
            raise
    return [_as_built(data, file, context) for data in built_states(file)]


def _has_templates(state: State) -> bool:
    """Return whether the helmfile program could give another result than reading the YAML does."""
    texts = (str({**release.data, "hooks": None}) for release in state.releases())
    has_values = any(part.data.keys() & {"environments", "values"} for part in state.parts)
    return any("{{" in text for text in texts) or has_values


def _add_file(state: State, file: Path, context: Context, level: int) -> list[Document]:
    """Add a file's documents to the state, after their bases, and return the file's `releases`.

    A document's releases are joined with those of its bases, but replace those of the earlier documents.
    Raise ObstacleError if the file is a template.
    """
    text = context.repository.text(file)
    state.files.append(file)
    try:
        documents = [] if file.suffix == TEMPLATE_SUFFIX and "{{" in text else list(yaml_documents(text, str(file)))
    except InputError:
        if "{{" not in text:
            raise
        documents = []
    if "{{" in text and (not documents or _DIRECTIVE.search(re.sub(r"(?ms)^\s*hooks:.*", "", text))):
        raise ObstacleError(Obstacle.TEMPLATED_HELMFILE, str(file) if level else "")
    releases: list[Document] = []
    for document in documents:
        own_releases = []
        for base in Field.at(document, "bases").item_documents():
            if level > _MOST_LEVELS:
                raise base.error("the bases include each other in a cycle")
            base_file = context.repository.existing(state.folder, Field.of(base).raw_text())
            own_releases += _add_file(state, base_file, context, level + 1)
        if Field.of(document).raw_mapping():
            state.parts.append(document)
        own_releases += Field.at(document, "releases").item_documents()
        releases = own_releases or releases
    return releases


def _as_built(data: dict[str, Any], top: Path, context: Context) -> State:
    """Convert one state of `helmfile build`. Each release is located at the line with its name, or at line 1."""
    file = _source_of(data, top)
    # helmfile may have included a file from anywhere, such as its own cache.
    lines = context.repository.text(file).splitlines() if context.repository.holds(file) else []
    parts = [
        document_at_line({**data, "releases": None, "templates": None, "defaultInherit": None}, Location(str(file), 1))
    ]
    for release in data.get("releases") or ():
        named = re.compile(rf"""\bname:\s*["']?{re.escape(str(release.get("name")))}["']?\s*(?:[,}}#]|$)""")
        number, text = _first_matching_line(named, lines)
        parts.append(
            document_at_line({"releases": [{**release, "inherit": None}]}, Location(str(file), number, text.strip()))
        )
    state = State(file.parent, parts, [file], is_built=True)
    state.release_entries = state.entries("releases")
    return state


def _first_matching_line(pattern: re.Pattern[str], lines: list[str]) -> tuple[int, str]:
    """Return the number and the text of the first line that matches, or line 1 with no text."""
    for number, line in enumerate(lines, 1):
        if pattern.search(line):
            return number, line
    return 1, ""


def _source_of(data: dict[str, Any], top: Path) -> Path:
    """Return the file that a built state came from, or `top` if that file does not exist."""
    path = real_path(top.parent / str(data.get("filepath")))
    return join_path(top.parent, os.path.relpath(path, real_path(top.parent))) if is_file(path) else top
