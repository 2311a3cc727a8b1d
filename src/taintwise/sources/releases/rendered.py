"""Converts a Rendering to an ObjectSet: the decoded objects, or the reason why the release is unread.

An *unread* release could not be checked, and the report lists the release with the cause.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from msgspec import structs

from taintwise.decode.objects.contents import ObjectSet
from taintwise.decode.objects.entries import read_tolerations, toleration_faults
from taintwise.decode.repeated_keys import repeated_key_errors
from taintwise.formats.documents import Document, dig
from taintwise.formats.templated import has_placeholder
from taintwise.formats.yaml_scalars import as_text
from taintwise.model.cluster import SourceError
from taintwise.model.errors import InputError
from taintwise.model.findings import Assumption, AssumptionKind
from taintwise.model.frozen import FrozenMap, Labels
from taintwise.model.origins import Location, Origin, OriginKind
from taintwise.model.releases import DeclaredRelease, UnrenderedTolerations
from taintwise.model.text import join_words
from taintwise.model.unread import Unread, UnreadError, UnreadKind
from taintwise.model.workloads import ROLE_ANNOTATION, WAIVER_PREFIX
from taintwise.sources.helm.template import HelmError
from taintwise.sources.helm.value_lists import toleration_lists
from taintwise.sources.helm.values import Values
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.release import Helm, Release
from taintwise.sources.releases.renderer import Rendering

Gather = Callable[[Iterable[Document]], ObjectSet | None]
_MAY_MAKE_NODES = re.compile(r"karpenter|node-?(?:pool|group)|machine-?(?:set|deployment|pool)", re.IGNORECASE)


def release_objects(rendering: Rendering, declaration: Document | None, gather: Gather) -> ObjectSet:
    """Decode a release's objects. A release that failed gives an unread entry instead.

    The role and waiver annotations of the declaration are copied to the workloads, because a chart may offer no way to
    set annotations.
    """
    release = rendering.release
    name = str(rendering.release.ref)
    annotations = _annotations(declaration)
    documents = (
        document.with_origin(structs.replace(document.origin, release=name)) for document in rendering.documents
    )
    try:
        contents, error = gather(documents) or ObjectSet(), rendering.error
    except InputError as refusal:
        contents, error = ObjectSet(), refusal
    if annotations:
        for position, declared in enumerate(contents.declared):
            merged = FrozenMap({**annotations, **declared.workload.annotations})
            workload = structs.replace(declared.workload, annotations=merged)
            contents.declared[position] = structs.replace(declared, workload=workload)
    if error:
        unread = _unread(rendering, error)
        is_from_chart = declaration and declaration.origin.kind is OriginKind.HELM
        lacks_path = isinstance(error, ObstacleError) and error.obstacle is Obstacle.PATH_MISSING
        if is_from_chart and (lacks_path or not isinstance(error, UnreadError)):
            unread = structs.replace(
                unread, hint="A chart declares this release. Pass that chart's real values with --values."
            )
        contents.unread.append(unread)
    elif release.unknown:
        message = f"{name} is checked without {join_words(release.unknown)}, which could change where its pods run."
        contents.assumptions.append(Assumption(AssumptionKind.UNKNOWN_VALUE, message))
    contents = add_release_record(contents, rendering, annotations, is_rendered=error is None)
    return ObjectSet.joined([contents, *_chart_records(rendering, declaration, gather)])


def kustomization_objects(rendering: Rendering, gather: Gather) -> ObjectSet | None:
    """Decode the objects of a kustomization that no release installs, with what was left out of the build."""
    contents = gather(rendering.documents)
    if not (rendering.left_out or rendering.helm_charts or rendering.mistakes):
        return contents
    records = _chart_records(rendering, None, gather)
    return ObjectSet.joined(
        [contents or ObjectSet(), ObjectSet(unread=rendering.left_out, source_errors=rendering.mistakes), *records]
    )


def _chart_records(rendering: Rendering, declaration: Document | None, gather: Gather) -> list[ObjectSet]:
    """Return what is known of each chart in a kustomization, without its objects, which the kustomization has."""
    records = []
    for chart in rendering.helm_charts:
        record = release_objects(replace(chart, documents=[]), declaration, gather)
        # kustomize gets the chart's objects after parsing, so its output no longer shows their repeated keys.
        for document in chart.documents:
            record.source_errors += [SourceError(chart.release.ref, error) for error in repeated_key_errors(document)]
        records.append(record)
    return records


def mark_overridable(document: Document) -> Document:
    """Return a copy of the document, marked to say that an unknown value or patch may override its fields."""
    return document.with_origin(_overridable_origin(document.origin))


def _overridable_origin(origin: Origin) -> Origin:
    return structs.replace(origin, may_be_overridden=True)


def mark_uncertain(contents: ObjectSet) -> ObjectSet:
    """Return a copy in which every workload, pod and custom resource is marked as possibly overridden."""
    marked = []
    for declared in contents.declared:
        workload = structs.replace(declared.workload, origin=_overridable_origin(declared.workload.origin))
        marked.append(structs.replace(declared, workload=workload))
    return replace(
        contents,
        declared=marked,
        lone_pods=[
            (pod, _overridable_origin(origin), field_errors) for pod, origin, field_errors in contents.lone_pods
        ],
        others=list(map(mark_overridable, contents.others)),
    )


def _may_have_unseen_tolerations(release: Release) -> bool:
    """Return whether a release's pods may get tolerations that its known values do not show, as from a Secret."""
    if release.unknown:
        return True
    helm = release.content
    if not isinstance(helm, Helm):
        return False
    # A values file may be missing, or may be inside the chart that was not pulled.
    if helm.obstacle or helm.chart_values_files:
        return True
    return any(renderer.may_contain(b"tolerations") for renderer in helm.post_renderers)


def add_release_record(contents: ObjectSet, rendering: Rendering, annotations: Labels, is_rendered: bool) -> ObjectSet:
    """Add the release's record, its missing dependencies and its assumptions to `contents`, and return `contents`."""
    release, lists = rendering.release, []
    for place, written in rendering.unrendered:
        # An entry with a template or a variable in it is not yet what the API server will see.
        entries = [None if has_placeholder(str(entry)) else entry for entry in written]
        tolerations = {}
        for position, toleration in enumerate(read_tolerations(entries)):
            if isinstance(entries[position], dict):
                tolerations[position] = toleration
        field_errors = tuple(toleration_faults(entries, place))
        lists.append(UnrenderedTolerations(place, FrozenMap(tolerations), field_errors, None in entries))
    layers = release.content.values.layers if isinstance(release.content, Helm) else ()
    declared = DeclaredRelease(
        ref=release.ref,
        location=release.location,
        is_rendered=is_rendered,
        annotations=annotations,
        values_at=() if is_rendered else tuple(layer.origin.locate() for layer in layers),
        unused=tuple(rendering.unused),
        unrendered=tuple(lists),
        unrendered_taints=tuple(rendering.unrendered_taints),
        unrendered_selectors=() if _may_have_unseen_tolerations(release) else tuple(rendering.unrendered_selectors),
    )
    contents.releases.append(declared)
    contents.unread += rendering.left_out
    contents.source_errors += rendering.mistakes
    contents.assumptions += rendering.assumptions
    add_facts_about_values(contents, rendering)
    return contents


def add_facts_about_values(contents: ObjectSet, rendering: Rendering) -> None:
    """Add to `contents` an error for each repeated key in a Helm release's values, and the toleration lists in use.

    A list counts as in use unless the rendering showed that the chart ignores the list.
    """
    release = rendering.release
    if not isinstance(release.content, Helm):
        return
    layers = [layer for layer in rendering.chart_values if isinstance(layer.data, dict)]
    layers += release.content.values.layers
    for layer in layers:
        contents.source_errors += [SourceError(release.ref, error) for error in repeated_key_errors(layer)]
    unused_keys = {value.key for value in rendering.unused}
    for place, _ in toleration_lists(Values(layers, release.content.values.assignments)):
        if place.path not in unused_keys:
            contents.used_value_lists.append(place)


def _unread(rendering: Rendering, error: InputError) -> Unread:
    """Return the unread entry of a failed release.

    The entry points to the release, and its text names the cause's line.
    """
    release = rendering.release
    location = release.location
    if isinstance(error, UnreadError):
        unread, at = error.unread, error.unread.location
    else:
        unread = Obstacle.FAILS.unread(location, error.cause)
        at = Location(error.file, error.line)
    is_elsewhere = at.file and at.file != location.file and not isinstance(error, HelmError)
    return structs.replace(
        unread,
        kind=UnreadKind.RELEASE,
        location=location,
        object=str(release.ref),
        detail=f"{unread.detail} ({at.file}:{at.line})".lstrip() if is_elsewhere else unread.detail,
        may_define_nodes=_MAY_MAKE_NODES.search(f"{release.ref.name} {unread.detail}") is not None,
    )


def _annotations(declaration: Document | None) -> Labels:
    """Return the taintwise role and waiver annotations of a declaration."""
    written = dig(declaration.data, "metadata", "annotations") if declaration else None
    entries = written.items() if isinstance(written, dict) else ()
    return FrozenMap(
        {key: as_text(value) for key, value in entries if key == ROLE_ANNOTATION or key.startswith(WAIVER_PREFIX)}
    )
