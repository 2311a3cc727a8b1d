"""Checks that the values of a chart in the repository can give tolerations to each of the chart's workloads.

Most charts have `tolerations: []`, so their default rendering never runs the template code for tolerations. The chart
is therefore rendered once more, with a probe toleration under each `tolerations` value. That rendering is skipped if
the templates' text already gives the answer, which it does for a chart that `helm create` made.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from taintwise.decode.objects.contents import ObjectSet
from taintwise.formats.documents import Document, dig
from taintwise.formats.text import decode_leniently
from taintwise.model.cluster import SourceError
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldError, FieldPath, FieldRef, Origin, OriginKind, format_field_path
from taintwise.model.text import join_words
from taintwise.model.workloads import ObjectRef
from taintwise.sources.helm.installed_chart import InstalledChart, InstalledSourceMap
from taintwise.sources.helm.template import HelmError, hook_events
from taintwise.sources.helm.value_lists import toleration_keys
from taintwise.sources.helm.values import Values, keys_ending_in, merge
from taintwise.sources.rendering.redaction import PROBE_KEY, PROBE_PREFIX

_RULE = "tolerations-not-configurable"
_CONTAINERS = re.compile(r"^( *)containers:", re.MULTILINE)
_USUAL_TOLERATIONS = re.compile(
    r"^ *\{\{- with \$?\.Values\.(?P<key>[\w.]+) \}\}\n(?P<indent> +)tolerations:\n"
    r" *\{\{- toYaml \. \| nindent (?P<list_indent>[0-9]{1,2}) \}\}\n *\{\{- end \}\}",
    re.MULTILINE,
)
_ADD_TO_TEMPLATE = (
    "Add `tolerations: {{ toJson .Values.tolerations }}` to its pod spec, and `tolerations: []` to values.yaml."
)


class _OwnWorkload(NamedTuple):
    """A workload that one of the chart's own templates renders."""

    ref: ObjectRef
    spec: FieldRef  # the pod spec
    document: Document
    template: str  # the text of the template file


def chart_errors(contents: ObjectSet) -> list[SourceError]:
    """Return the mistakes in how a chart passes tolerations to its workloads. `contents` is the rendered chart."""
    installed, workloads = _own_workloads(contents)
    if installed is None:
        return []
    list_keys: set[FieldPath] = set()  # the values that become a pod's list of tolerations
    unproven = []
    for workload in workloads:
        if key := _key_in_usual_form(workload.template):
            list_keys.add(key)
        else:
            unproven.append(workload)
    errors = list(_probe_errors(installed, unproven, list_keys)) if unproven else []
    return errors + list(_mapping_defaults(installed, list_keys))


def _own_workloads(contents: ObjectSet) -> tuple[InstalledChart | None, list[_OwnWorkload]]:
    """Return the chart and its workloads, without tests, subcharts, and workloads that already have an error."""
    rendered: list[tuple[ObjectRef, FieldRef]] = []
    for declared in contents.declared:
        if not declared.workload.field_errors:
            rendered.append((declared.workload.ref, declared.workload.place()))
    for pod, origin, field_errors in contents.lone_pods:
        if not field_errors:
            rendered.append((ObjectRef("Pod", pod.template.namespace, pod.name), FieldRef(origin, ("spec",))))
    installed, workloads = None, []
    for ref, spec in rendered:
        locator = spec.origin.locator
        if spec.origin.release or not isinstance(locator, InstalledSourceMap):
            continue
        # An app of apps is rendered once for each values file. One of those renderings is enough.
        if installed not in (None, locator.installed):
            continue
        built = locator.installed.built
        path = Path(os.path.relpath(spec.origin.file, built.chart.folder)).as_posix()
        is_test = any(event.startswith("test") for event in hook_events(locator.document))
        if path.startswith("templates/") and path in built.contents and not is_test:
            installed = locator.installed
            workloads.append(_OwnWorkload(ref, spec, locator.document, decode_leniently(built.contents[path])))
    return installed, workloads


def _key_in_usual_form(template: str) -> FieldPath | None:
    """Return the values key if the template has one pod spec, which takes tolerations as `helm create` writes it."""
    containers, usual = list(_CONTAINERS.finditer(template)), _USUAL_TOLERATIONS.search(template)
    if len(containers) != 1 or usual is None or not usual["key"].lower().endswith("tolerations"):
        return None
    indent = containers[0][1]
    if usual["indent"] != indent or int(usual["list_indent"]) < len(indent):
        return None
    # The two keys must be in the same mapping, and the tolerations must not be under a further condition.
    start, end = sorted((containers[0].start(), usual.start()))
    between = template[start:end]
    for line in between.splitlines():
        if line.strip() and not line.lstrip().startswith(("{{", "#")) and not line.startswith(indent):
            return None
    opened = len(re.findall(r"\{\{-? *(?:if|with|range)\b", between))
    if opened != len(re.findall(r"\{\{-? *end\b", between)):
        return None
    return tuple(usual["key"].split("."))


def _probe_errors(
    installed: InstalledChart, workloads: list[_OwnWorkload], list_keys: set[FieldPath]
) -> Iterator[SourceError]:
    """Yield an error for each workload that gets no probe toleration. Add the keys that work to `list_keys`."""
    values = merge(installed.built.defaults, installed.values.merged)
    keys = toleration_keys(installed)
    key_by_marker = {f"{PROBE_PREFIX}{number}": key for number, key in enumerate(keys)}
    template_text = _all_templates(installed)
    documents = [workload.document for workload in workloads]
    if "olerations" in template_text or "tolerations" in str(values).lower():
        overrides = {key: [{"key": marker, "operator": "Exists"}] for marker, key in key_by_marker.items()}
        try:
            documents = installed.documents(installed.values.overridden(overrides))
        except InputError as error:
            yield from _rendering_failure(error, workloads)
            return
    probed = {_identity(document): document.data for document in documents}

    # A value that is a string or a filled mapping cannot be probed, and may be what sets a workload's tolerations.
    written_keys = keys_ending_in("tolerations", values)
    has_other_values = any(key not in keys for key in written_keys)
    arrived = {key_by_marker.get(marker) for marker in PROBE_KEY.findall(str(list(probed.values())))}
    never_read = [key for key in written_keys if key not in arrived and not _may_be_read(key, template_text)]
    for workload in workloads:
        data = probed.get(_identity(workload.document))
        if data is None:
            continue
        tolerations = dig(data, *workload.spec.path, "tolerations")
        markers = [str(dig(entry, "key")) for entry in tolerations] if isinstance(tolerations, list) else []
        if working_keys := [key_by_marker[marker] for marker in markers if marker in key_by_marker]:
            list_keys.update(working_keys)
        elif misplaced := next(_marker_paths(data, ()), None):
            if key := key_by_marker.get(misplaced[1]):
                yield from _misplaced(workload, key, misplaced[0])
        elif not (has_other_values or _takes_whole_pod_spec(workload.template) or _tolerates_everything(tolerations)):
            yield _not_configurable(workload, never_read)


def _all_templates(installed: InstalledChart) -> str:
    """Return the text of every template, including those of library charts and subcharts."""
    contents = installed.built.contents
    return "\n".join(decode_leniently(contents[path]) for path in contents if "templates/" in path)


def _identity(document: Document) -> tuple[str, str]:
    """Return the object's kind and name, which find the same object in another rendering of the chart."""
    return document.kind, str(dig(document.data, "metadata", "name"))


def _may_be_read(key: FieldPath, template_text: str) -> bool:
    """Return whether a template may read this value, perhaps in a part of the chart that is turned off."""
    if format_field_path(key) in template_text.replace("tolerations:", ""):
        return True
    # `with .Values.worker`, and then `.tolerations`.
    return len(key) > 1 and re.search(r"[\s(]\$?\w*\.tolerations\b", template_text) is not None


def _takes_whole_pod_spec(template: str) -> bool:
    """Return whether the template copies a mapping from the values into the pod spec, which may hold tolerations."""
    for containers in _CONTAINERS.finditer(template):
        width = len(containers[1])
        # A list may have the same indentation as its key, so a line that follows a key does not count.
        if re.search(rf"[^:\s]\s*\n *\{{\{{-? *(?:tpl \()?toYaml [^}}\n]*indent {width}\b", template):
            return True
    return False


def _tolerates_everything(tolerations: object) -> bool:
    return isinstance(tolerations, list) and {"operator": "Exists"} in tolerations


def _marker_paths(data: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    """Yield the path of each probe toleration in an object, with the probe's key."""
    if isinstance(data, dict):
        if PROBE_KEY.fullmatch(str(data.get("key"))):
            yield path, data["key"]
        for key, value in data.items():
            yield from _marker_paths(value, (*path, key))
    elif isinstance(data, list):
        for position, value in enumerate(data):
            yield from _marker_paths(value, (*path, position))


def _misplaced(workload: _OwnWorkload, key: FieldPath, path: FieldPath) -> Iterator[SourceError]:
    """Yield the error for a template that writes the tolerations where Kubernetes does not read them."""
    found = format_field_path(path[:-1] if path and isinstance(path[-1], int) else path)
    wanted = format_field_path((*workload.spec.path, "tolerations"))
    message = (
        f"If the value {format_field_path(key)} is set, the template writes it to {found}, where it has no effect."
    )
    place = _template_line(workload, "olerations")
    yield SourceError(workload.ref, FieldError("unknown-field", place, message, f"Write it to {wanted}, as a list."))


def _not_configurable(workload: _OwnWorkload, never_read: list[FieldPath]) -> SourceError:
    """Return the error for a workload whose tolerations no Helm value can set.

    `never_read` holds the `tolerations` keys that the values have but no template reads. Without such a key, the error
    is only a note.
    """
    message = "No value of the chart sets its tolerations, so the chart's users cannot run it on tainted nodes."
    hint = _ADD_TO_TEMPLATE
    if never_read:
        keys = [format_field_path(key) for key in never_read]
        message += f" The values have {join_words(keys)}, which no template reads."
        hint = f"Add `tolerations: {{{{ toJson .Values.{keys[0]} }}}}` to its pod spec."
    return SourceError(workload.ref, FieldError(_RULE, workload.spec, message, hint), is_note=not never_read)


def _rendering_failure(error: InputError, workloads: list[_OwnWorkload]) -> Iterator[SourceError]:
    """Yield an error if tolerations make a template's YAML invalid. Any other failure may be the probe's own fault."""
    if not (isinstance(error, HelmError) and "YAML parse error" in error.cause):
        return
    for workload in workloads:
        if workload.spec.origin.file == error.file:
            message = "The template renders invalid YAML as soon as the values have a toleration."
            hint = "Check the indentation of the list. `toYaml` needs `nindent`, and `toJson` needs nothing."
            yield SourceError(workload.ref, FieldError(_RULE, _template_line(workload, "olerations"), message, hint))
            return


def _template_line(workload: _OwnWorkload, text: str) -> FieldRef:
    """Return the first line of the workload's template that contains `text`, or else the place of the pod spec."""
    for number, line in enumerate(workload.template.splitlines(), start=1):
        if text in line:
            return FieldRef(Origin(OriginKind.HELM, workload.spec.origin.file, number))
    return workload.spec


def _mapping_defaults(installed: InstalledChart, list_keys: set[FieldPath]) -> Iterator[SourceError]:
    """Yield a note for each default such as `tolerations: {}`, where the pod needs a list."""
    chart = installed.built.chart
    defaults = Values(chart.values)
    for key in sorted(list_keys):
        if dig(defaults.merged, *key) == {}:
            name = format_field_path(key)
            message = f"The default of {name} is a mapping, but the API server accepts only a list of tolerations."
            place = FieldRef(Origin(OriginKind.FILE, defaults.locate(key).file, locator=defaults), key)
            error = FieldError(_RULE, place, message, f"Write `{key[-1]}: []`.")
            yield SourceError(ObjectRef("Chart", "", chart.name), error, is_note=True)
