"""Renders a kustomization with `kustomize build` or `kubectl kustomize`. Nothing is fetched, and no plugin runs.

kustomize gets a copy of the files. In that copy, a remote base is a path to the pulled files, and `helmCharts` is a
file with the objects that taintwise has already rendered.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from taintwise.formats.boundary import Boundary
from taintwise.formats.documents import Document, dig
from taintwise.formats.files import KUSTOMIZATION_FILES, is_file, is_folder, real_path
from taintwise.formats.limits import MAX_STAGED_BYTES
from taintwise.formats.streams import documents_in
from taintwise.formats.text import decode_leniently
from taintwise.formats.yaml_reader import read_yaml
from taintwise.model.errors import InputError
from taintwise.model.origins import Location, Origin, OriginKind
from taintwise.sources.helm.values import with_value
from taintwise.sources.kustomize.kustomizations import (
    Kustomization,
    Reference,
    Remote,
    is_chart_generator,
    kustomizations_under,
)
from taintwise.sources.kustomize.patches import with_optional_patches
from taintwise.sources.kustomize.source_map import KustomizeSourceMap, Overlay
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.rendering.programs import (
    Programs,
    StagedFiles,
    as_yaml,
    inline_documents,
    read_for_staging,
    rendered_documents,
    shorten_error,
)
from taintwise.sources.rendering.redaction import REDACTED_KINDS

_PROGRAMS = ("kustomize", "kubectl")
# Stands for a generator's file that is not there. The line is valid in an `envs` file, and shows in the ConfigMap.
_MISSING_KEY = "TAINTWISE_MISSING_FILE"
_CHART_OBJECTS_FILE = ".helm-charts.yaml"
_ANCHOR = re.compile(rb"&(?<![^\s\[,{]&)[\w-]+\s")
_BLOCKED_BY_SANDBOX = re.compile(r"\bdial (?:tcp|udp)|no 'git' program on path")


@dataclass
class ChartObjects:
    """What the `helmCharts` of all the kustomizations in one build have rendered."""

    by_folder: dict[Path, list[Document]] = field(default_factory=dict)  # by the kustomization's real folder
    first_error: InputError | None = None  # why a chart's objects are missing


def check_buildable(programs: Programs, top: Kustomization) -> list[Reference]:
    """Raise ObstacleError if the kustomization cannot be built. Return the remote resources that are not pulled.

    The build can go on without those, because an entry of `resources` only adds objects and changes no other object.

    A remote resource is *pulled* once `taintwise pull` has downloaded it into the cache.
    """
    advice = _advice(top)
    tree = kustomizations_under(top)
    # Listing a reference looks it up in the cache. All are listed first, so that `pull` learns of them together.
    references = [kustomization.all_references() for kustomization in tree]
    not_pulled = []
    for kustomization, its_references in zip(tree, references, strict=True):
        not_pulled += [reference for reference in its_references if _is_left_out(reference)]
        _refuse_unsafe_references(kustomization, its_references, advice)
        # Such a folder can patch a plugin's path into an address, which only the sandbox would stop.
        if kustomization.plugin_folders() and programs.find(*_PROGRAMS).sandbox is None:
            detail = (
                "the kustomization builds a plugin's configuration from a folder, and kustomize cannot run in a "
                "sandbox here"
            )
            raise ObstacleError(Obstacle.PLUGIN, detail, Location(str(kustomization.file), 1), advice)
    return not_pulled


def build_kustomization(
    programs: Programs, top: Kustomization, charts: ChartObjects, not_pulled: Sequence[Reference], may_load_any: bool
) -> list[Document]:
    """Build a kustomization that `check_buildable` has accepted, and return its objects.

    `not_pulled` is the result of `check_buildable`. With `may_load_any`, a kustomization is allowed to load files from
    outside its own folder, as under Flux, but only from the folders that taintwise is allowed to read. Raise InputError
    if the build fails.
    """
    missing = charts.first_error
    if not_pulled:
        missing = ObstacleError(Obstacle.REMOTE_NOT_PULLED, at=not_pulled[0].location)
    tree = kustomizations_under(top)

    def build(adapts_patches: bool) -> list[Document]:
        """Stage the kustomization's files, run kustomize, and return the rendered objects.

        With `adapts_patches`, patches that may have no object to apply to are dropped or made optional.
        """
        text = run_build(programs, tree, charts, may_load_any, adapts_patches, lacks_objects=missing is not None)
        return list(_documents(text, Overlay(top, chart_objects=charts.by_folder), str(top.folder)))

    try:
        return build(adapts_patches=False)
    except InputError as error:
        if isinstance(error, ObstacleError) or not (missing or charts.by_folder):
            raise
    try:
        return build(adapts_patches=True)
    except InputError as error:
        # Something else needs the missing objects, such as a replacement.
        raise (_as_unread(missing) if missing else error) from None


def run_build(
    programs: Programs,
    tree: Sequence[Kustomization],
    charts: ChartObjects,
    may_load_any: bool,
    adapts_patches: bool,
    lacks_objects: bool = False,
) -> str:
    """Copy the files of these kustomizations, build the first one, and return kustomize's output."""
    top = tree[0]
    stage = _Stage(charts.by_folder, may_load_any)
    for kustomization in reversed(tree):
        stage.add(kustomization, adapts_patches, lacks_objects)
    files, root = stage.files()
    return _run(programs, [f"./{_staged_path(real_path(top.folder), root)}"], files, _advice(top))


def _as_unread(error: InputError) -> InputError:
    """Convert the reason for missing objects to an ObstacleError.

    The report then lists the kustomization as not checked, and does not call the kustomization broken.
    """
    if isinstance(error, ObstacleError):
        return error
    return ObstacleError(Obstacle.FAILS, error.cause, Location(error.file, error.line))


def _advice(top: Kustomization) -> str:
    """Return the hint that tells the user how to build the kustomization by hand and check the output."""
    return (
        f"Build the kustomization yourself, and check the output: kustomize build {shlex.quote(str(top.folder))} | "
        "taintwise check -"
    )


def _is_left_out(reference: Reference) -> bool:
    """Return whether a reference is a remote resource that is not pulled, so that the build goes on without it."""
    return (
        reference.remote is Remote.NOT_PULLED and reference.field in ("resources", "bases") and len(reference.at) == 2
    )


def apply_post_renderer(programs: Programs, text: str, given: Sequence[Document], fields: Document) -> list[Document]:
    """Apply a post-renderer's patches to helm's output. Only inline patches are applied, and no file is read.

    `text` is helm's output, `given` holds the same objects parsed, and `fields` has `patches` and `images`. Return the
    patched objects.
    """
    # A skipped patch stays in the list as None, so that the other patches keep their positions and lines.
    patches = [patch if _is_applicable(patch) else None for patch in fields.data.get("patches", ())]
    kept = []
    for patch in filter(None, patches):
        kept.append({key: patch[key] for key in ("patch", "target", "options") if key in patch})
    manifest = {"resources": ["all.yaml"], "patches": kept, "images": fields.data.get("images", [])}
    files = StagedFiles({KUSTOMIZATION_FILES[0]: as_yaml(manifest), "all.yaml": text.encode()})
    listed = Document.of_data({"patches": [patch and {**patch, "path": None} for patch in patches]}, fields.origin)
    overlay = Overlay(Kustomization(Path(), Path(fields.origin.file), listed, Boundary(), is_edited=True), given)
    return list(_documents(_run(programs, ["."], files, ""), overlay, ""))


def lacks_a_file(generated: Document) -> bool:
    """Return whether a ConfigMap was generated without one of its files, so that its content is not known."""
    data = dig(generated.data, "data")
    if not isinstance(data, dict):
        return False
    return any(str(text).startswith(_MISSING_KEY) for text in (*data.keys(), *data.values()))


def _missing_file(number: int) -> bytes:
    """Return a stand-in for a missing file. It is numbered because kustomize rejects a key that two files set."""
    return f"{_MISSING_KEY}_{number}=\n".encode()


def _is_applicable(patch: object) -> bool:
    """Return whether a patch can be applied. Secrets and CRDs were removed from the output, and cannot be patched.

    Raise ObstacleError if the patch has no inline text.
    """
    if not isinstance(text := dig(patch, "patch"), str):
        raise ObstacleError(Obstacle.INVALID, "a post-renderer's patch has no text")
    kinds = (
        [dig(patch, "target", "kind")]
        if dig(patch, "target")
        else [document.kind for document in inline_documents(text, "")]
    )
    return not any(kind in REDACTED_KINDS for kind in kinds)


def _run(programs: Programs, arguments: list[str], files: StagedFiles, advice: str) -> str:
    """Run kustomize, or `kubectl kustomize`, and return its output. `advice` is the hint for a refused build."""
    verb = "kustomize" if Path(programs.find(*_PROGRAMS).path).stem == "kubectl" else "build"
    outcome = programs.render(_PROGRAMS, [verb, *arguments], files)
    if _BLOCKED_BY_SANDBOX.search(outcome.stderr):  # the address is left out, since it may hold a token
        raise ObstacleError(Obstacle.REMOTE_FILE, hint=advice)
    if "is not in or below" in outcome.stderr:
        detail = (
            "the kustomization loads a file from outside its folder, which needs --load-restrictor LoadRestrictionsNone"
        )
        raise ObstacleError(Obstacle.FAILS, detail, hint=advice)
    if outcome.stderr:
        raise InputError(f"kustomize cannot build the kustomization: {shorten_error(outcome.stderr)}")
    return outcome.text


def _documents(text: str, overlay: Overlay, root: str) -> Iterator[Document]:
    """Parse kustomize's output, and give each object an origin in the user's files."""
    for document in rendered_documents(text, overlay.start.file):
        locator = KustomizeSourceMap(overlay, document)
        start = locator.start
        origin = Origin(OriginKind.KUSTOMIZE, start.file, start.line, document.origin.document, (), locator, root)
        yield document.with_origin(origin)


class _Stage:
    """Collects the files that kustomize needs for one build.

    kustomize's load restriction always stays on. With `may_load_any`, a file from another folder is instead copied into
    the kustomization's folder, and the reference is rewritten.
    """

    def __init__(self, chart_objects: Mapping[Path, list[Document]], may_load_any: bool) -> None:
        self._chart_objects, self._may_load_any = chart_objects, may_load_any
        self._contents: dict[Path, bytes] = {}
        self._links: dict[Path, Path] = {}
        self._highest_folders = set[Path]()  # a reference may climb out of a folder and come back
        self._byte_count = 0

    def add(self, kustomization: Kustomization, adapts_patches: bool, lacks_objects: bool) -> None:
        """Add a kustomization's own file, and the files that it refers to.

        With `adapts_patches`, patches for Secrets and CRDs are dropped. If `lacks_objects` is true too, the other
        patches are allowed to match no object.
        """
        folder = real_path(kustomization.folder)
        written: Any = kustomization.document.data if kustomization.document else None
        data, left_out = written, []
        for number, reference in enumerate(kustomization.all_references()):
            if _is_left_out(reference):
                left_out.append(reference.at)
            elif reference.field != "helmcharts" and (path := self._add_reference(kustomization, reference, number)):
                # The text may have a prefix, as in a generator's `key=file`.
                data = with_value(data, reference.at, dig(data, *reference.at).removesuffix(reference.text) + path)
        # taintwise has rendered the generators' charts, so kustomize must not run those generators.
        for generator_position in kustomization.chart_generators():
            left_out.append((kustomization.spelling("generators"), generator_position))
        for key, position in reversed(left_out):
            data = {**data, key: [entry for at, entry in enumerate(data[key]) if at != position]}
        if folder in self._chart_objects:
            data = self._with_chart_objects(kustomization, data)
        if adapts_patches and isinstance(data, dict):
            data = with_optional_patches(kustomization, data, lacks_objects)
        if kustomization.is_edited or data is not written:
            content = as_yaml(data)
        else:
            content = self._read(kustomization.file, kustomization.boundary)
        self._contents[folder / kustomization.file.name] = content

    def files(self) -> tuple[StagedFiles, Path]:
        """Return the collected files, and the folder that contains them all."""
        paths = (*self._contents, *self._links, *self._links.values())
        root = Path(os.path.commonpath([*self._highest_folders, *(path.parent for path in paths)]))
        contents = {_staged_path(path, root): content for path, content in self._contents.items()}
        links = {_staged_path(path, root): _staged_path(target, root) for path, target in self._links.items()}
        return StagedFiles(contents, links), root

    def _add_reference(self, kustomization: Kustomization, reference: Reference, number: int) -> str:
        """Add the file that a reference names. Return the path to write in its place, or "" to keep the reference."""
        folder, real = real_path(kustomization.folder), real_path(reference.path)
        if reference.remote and is_folder(real):
            return f"./{os.path.relpath(real, folder)}"
        named = real if reference.remote else Path(os.path.normpath(folder / reference.text))
        if not reference.remote:
            steps_up = [step for step in Path(reference.text).parts if step == ".."]
            self._highest_folders.add(Path(os.path.normpath(folder.joinpath(*steps_up))))
        if is_file(real) or (reference.feeds_generator and not is_folder(real)):
            content = self._read(reference.path, reference.boundary) if is_file(real) else _missing_file(number)
            if not reference.feeds_generator:
                _refuse_alias_bomb(content, reference.path)
            is_own = reference.document is kustomization.document
            if reference.remote or (self._may_load_any and is_own and not real.is_relative_to(folder)):
                # A generator takes a ConfigMap's key from the file's name.
                name = (
                    Path(os.path.normpath("/" + reference.text.partition("?")[0])).name
                    if reference.remote
                    else named.name
                )
                copy = f".copies/{number}/{name}"
                self._contents.setdefault(folder / copy, content)
                return copy
            self._contents.setdefault(real, content)
        if named != real:
            self._links[named] = real
        return ""

    def _with_chart_objects(self, kustomization: Kustomization, data: dict[str, Any]) -> dict[str, Any]:
        """Return the kustomization's data with a file of rendered objects in place of `helmCharts`."""
        folder = real_path(kustomization.folder)
        self._contents[folder / _CHART_OBJECTS_FILE] = as_yaml_stream(self._chart_objects[folder])
        edited = {key: value for key, value in data.items() if key.casefold() not in ("helmcharts", "helmglobals")}
        key = kustomization.spelling("resources")
        resources = edited.get(key) or []
        if isinstance(resources, list):  # kustomize reports any other value
            edited[key] = [*resources, _CHART_OBJECTS_FILE]
        return edited

    def _read(self, file: Path, boundary: Boundary) -> bytes:
        """Read one file for kustomize. Raise InputError once the files together pass the size limit."""
        content = read_for_staging(file, boundary)
        self._byte_count += len(content)
        if self._byte_count > MAX_STAGED_BYTES:
            raise InputError(f"the kustomization refers to more than {MAX_STAGED_BYTES // 2**20} MiB of files")
        return content


def as_yaml_stream(documents: Sequence[Document]) -> bytes:
    """Return the objects as one YAML stream."""
    return b"".join(b"---\n" + as_yaml(document.data) for document in documents)


def _refuse_alias_bomb(content: bytes, file: Path) -> None:
    """Raise InputError if a file's YAML aliases expand past the limit. kustomize reports any other fault itself."""
    if not _ANCHOR.search(content):
        return
    try:
        list(read_yaml(decode_leniently(content), str(file)))
    except InputError as error:
        if "aliases expand" in error.cause:
            raise


def _staged_path(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix()


def _refuse_unsafe_references(kustomization: Kustomization, references: list[Reference], advice: str) -> None:
    """Raise ObstacleError if a build would use the network, a plugin or a path outside the boundary."""
    file, boundary = str(kustomization.file), kustomization.boundary
    if not boundary.holds(kustomization.file):
        raise ObstacleError(Obstacle.OUTSIDE, file)
    if kustomization.document is None:
        # A file that cannot be parsed may refer to anything. Reading it raises the cause, unless it is empty.
        list(documents_in(boundary.read(kustomization.file), file))
        return
    for reference in references:
        # A message leaves out an address, since the address may hold a token.
        if reference.remote is Remote.NOT_SUPPORTED:
            raise ObstacleError(Obstacle.REMOTE_FILE, at=reference.location, hint=advice)
        if reference.remote is Remote.NOT_PULLED:
            if _is_left_out(reference):
                continue
            raise ObstacleError(Obstacle.REMOTE_NOT_PULLED, at=reference.location)
        if not reference.boundary.holds(reference.path):
            raise ObstacleError(Obstacle.OUTSIDE, "" if reference.remote else reference.text, reference.location)
        if reference.remote and not (is_file(reference.path) or kustomization.inner(reference)):
            raise ObstacleError(Obstacle.PATH_MISSING, "the remote base has no kustomization", reference.location)
    _refuse_plugins(kustomization, advice)


def _refuse_plugins(kustomization: Kustomization, advice: str) -> None:
    """Raise ObstacleError if kustomize would run a plugin, or would have to run helm itself."""
    file = str(kustomization.file)
    if kustomization.document and kustomization.get("helmChartInflationGenerator"):
        at = kustomization.document.origin.locate((kustomization.spelling("helmChartInflationGenerator"),))
        raise ObstacleError(
            Obstacle.PLUGIN, "the kustomization uses helmChartInflationGenerator instead of helmCharts", at, advice
        )
    plugins = kustomization.plugins()
    for plugin in plugins:
        if plugin.api_version != "builtin":
            detail = f"the kustomization uses the plugin {plugin.kind}"
            raise ObstacleError(Obstacle.PLUGIN, detail, Location(file, 1), advice)
    if sum(map(is_chart_generator, plugins)) > sum(map(len, kustomization.chart_generators().values())):
        detail = (
            "the kustomization has a HelmChartInflationGenerator in a folder, in a remote file, or in a file with "
            "other plugins"
        )
        raise ObstacleError(Obstacle.PLUGIN, detail, Location(file, 1), advice)
