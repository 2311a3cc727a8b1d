"""Reads a Flux HelmRelease."""

import hashlib
import re
from collections.abc import Iterator
from functools import partial

from taintwise.decode.pools.fields import Field
from taintwise.formats.documents import Document, dig
from taintwise.formats.embedded_yaml import parse_embedded_yaml
from taintwise.model.origins import FieldPath, FieldRef
from taintwise.sources.helm.template import HelmOptions, hook_events
from taintwise.sources.helm.values import SetValue, Values
from taintwise.sources.kustomize.source_map import KustomizeSourceMap
from taintwise.sources.obstacles import Obstacle, ObstacleError
from taintwise.sources.releases.context import Context
from taintwise.sources.releases.flux.sources import (
    chart_of,
    describe_reference,
    is_encrypted,
    oci_chart,
    referenced_object,
)
from taintwise.sources.releases.release import (
    UNKNOWN,
    AbsentChart,
    ChartSource,
    Helm,
    Release,
    as_patches,
    non_empty_fields,
    ref_of,
)
from taintwise.sources.rendering.programs import source_documents

_LONGEST_NAME = 53


def read_helm_release(document: Document, context: Context) -> Iterator[Release]:
    """Yield the release that a HelmRelease declares, with the name and namespace that Flux would give it."""
    ref = ref_of(document)
    spec = Field.at(document, "spec").as_document()
    unknown = list[str]()
    target = Field.at(spec, "targetNamespace").raw_text()
    name = Field.at(spec, "releaseName").raw_text() or (f"{target}-{ref.name}" if target else ref.name)
    # Flux shortens a name that helm would reject in this same way.
    if len(name) > _LONGEST_NAME:
        name = f"{name[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    chart, template = _chart(spec, ref.namespace, context)
    files = [
        Field.at(template, "valuesFile").raw_text(),
        *(Field.at(template, "valuesFiles").raw_texts()),
    ]
    has_tests = dig(spec.data, "test", "enable") is True
    post_renders_hooks = dig(spec.data, "postRenderStrategy") != "nohooks"
    helm = Helm(
        chart=chart,
        values=_values(spec, ref.namespace, context, unknown),
        options=HelmOptions(
            name=name, namespace=target or ref.namespace, has_tests=has_tests, post_renders_hooks=post_renders_hooks
        ),
        values_place=spec.place("values") if dig(spec.data, "values") else document.place(),
        post_renderers=[
            _post_renderer(Field.at(entry, "kustomize").as_document())
            for entry in Field.at(spec, "postRenderers").item_documents()
        ],
        chart_values_files=list(filter(None, files)),
        files_replace_defaults=True,
        may_lack_files=dig(template.data, "ignoreMissingValuesFiles") is True,
    )
    destination = Field.at(spec, "kubeConfig", "secretRef", "name").raw_text()
    is_applied = partial(_is_applied, spec)
    yield Release(ref, document.place(), helm, unknown=unknown, destination=destination, is_applied=is_applied)


def _is_applied(spec: Document, document: Document) -> bool:
    """Return whether helm creates the object. A hook is not created if `disableHooks` is set for all its actions."""
    events = hook_events(document)
    for event in events:
        action = event.removeprefix("pre-").removeprefix("post-")
        if dig(spec.data, "uninstall" if action == "delete" else action, "disableHooks") is not True:
            return True
    return not events


def _chart(spec: Document, namespace: str, context: Context) -> tuple[ChartSource, Document]:
    """Return the chart that `chart` or `chartRef` names, and the HelmChart spec that may list values files."""
    template = Field.at(spec, "chart", "spec").as_document()
    reference = Field.at(spec, "chartRef").as_document()
    if not reference.data:
        return chart_of(template, namespace, context), template
    source = referenced_object(reference, namespace, context)
    if source and source.kind == "OCIRepository":
        return oci_chart(source), template
    if source and source.kind == "HelmChart":
        template = Field.at(source, "spec").as_document()
        return chart_of(template, Field.at(reference, "namespace").raw_text() or namespace, context), template
    is_known = Field.at(reference, "kind").raw_text() in ("OCIRepository", "HelmChart")
    error = ObstacleError(
        Obstacle.SOURCE_MISSING if is_known else Obstacle.SOURCE_NOT_SUPPORTED, describe_reference(reference)
    )
    return AbsentChart(Field.at(reference, "name").raw_text(), error), template


def _values(spec: Document, namespace: str, context: Context, unknown: list[str]) -> Values:
    """Return the release's values, and add to `unknown` each `valuesFrom` source that cannot be read.

    `values` overrides `valuesFrom`, but an entry with a `targetPath` overrides `values` and the earlier entries.
    """
    layers: list[Document] = []
    assignments: list[SetValue] = []
    for reference in Field.at(spec, "valuesFrom").item_documents():
        source = referenced_object(reference, namespace, context)
        target = Field.at(reference, "targetPath").raw_text()
        key = Field.at(reference, "valuesKey").raw_text() or "values.yaml"
        is_optional = dig(reference.data, "optional") is True
        text = dig(source.data, "data", key) if source and not is_encrypted(source) else None
        if source and isinstance(text, str):
            if target:
                assignments.append(_assignment(target, text, source.place("data", key), reference))
            else:
                later = _layers(source, key, text)
                layers += later
                for layer in later:
                    if layer.data is None:
                        continue
                    assignments = [earlier for earlier in assignments if not _overwrites(layer.data, earlier.path)]
        elif source and not is_encrypted(source) and is_optional:
            continue
        elif target:
            assignments.append(SetValue(target, UNKNOWN, reference.place(), "set-literal"))
        else:
            unknown.append(describe_reference(reference))
    return Values([*layers, Field.at(spec, "values").as_document()], assignments)


def _overwrites(values: object, path: FieldPath) -> bool:
    """Return whether merging these values replaces what is at the path. Only mappings merge, so a list replaces."""
    for step in path:
        if not isinstance(values, dict):
            return True
        if step not in values:
            return False
        values = values[step]
    return True


def _assignment(target: str, text: str, place: FieldRef, reference: Document) -> SetValue:
    """Convert a `valuesFrom` entry with a `targetPath` to the helm flag that has the same effect."""
    if dig(reference.data, "literal") is True:
        return SetValue(target, re.sub(r"([\\,\[\]{}])", r"\\\1", text), place, "set-string")
    is_quoted = text[:1] in ("'", '"') and text.endswith(text[0])
    return SetValue(target, text.strip("'\""), place, "set-string") if is_quoted else SetValue(target, text, place)


def _layers(config_map: Document, key: str, text: str) -> list[Document]:
    """Parse the values in a ConfigMap key. If a generator made the key from a file, findings point to that file."""
    layers = parse_embedded_yaml(config_map.place("data", key), text)
    source_map = config_map.origin.locator
    if isinstance(source_map, KustomizeSourceMap) and (file := source_map.generated_from(key)):
        originals = source_documents(file, source_map.boundary)
        if len(originals) == len(layers):
            return [layer.with_origin(original.origin) for layer, original in zip(layers, originals, strict=True)]
    return layers


def _post_renderer(kustomize: Document) -> Document:
    """Return a post-renderer's `patches` and `images`, with the two older kinds of patch converted to `patches`."""
    patches = [entry.data for entry in Field.at(kustomize, "patches").item_documents()]
    merge_patches = [entry.data for entry in Field.at(kustomize, "patchesStrategicMerge").item_documents()]
    json_patches = [entry.data for entry in Field.at(kustomize, "patchesJson6902").item_documents()]
    patches += as_patches(merge_patches, json_patches)
    return non_empty_fields({"patches": patches, "images": dig(kustomize.data, "images")}, kustomize)
