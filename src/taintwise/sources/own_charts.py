"""Checks that the values of a chart in the repository can give tolerations to each of the chart's workloads.

Most charts have `tolerations: []`, so their default rendering never runs the template code for tolerations. The chart
is therefore rendered once more, with a probe toleration under each `tolerations` value. That rendering is skipped if
the templates' text already gives the answer, which it does for a chart that `helm create` made.

Two more renderings cover what the first probe cannot reach: the workloads that are turned off by default, and the
template code that falls back on a value that all workloads share, such as `global.tolerations`.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from taintwise.decode.objects.contents import ObjectSet
from taintwise.formats.documents import Document, dig
from taintwise.formats.text import decode_leniently
from taintwise.model.cluster import SourceError
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldError, FieldPath, FieldRef, Origin, OriginKind, format_field_path
from taintwise.model.text import join_words
from taintwise.model.workloads import WAIVER_PREFIX, ObjectRef
from taintwise.sources.helm.installed_chart import InstalledChart, InstalledSourceMap
from taintwise.sources.helm.template import HelmError, hook_events
from taintwise.sources.helm.value_lists import toleration_keys
from taintwise.sources.helm.value_references import (
    may_be_read,
    own_templates,
    switches_of,
    text_that_may_read_values,
)
from taintwise.sources.helm.values import keys_ending_in, merge
from taintwise.sources.own_chart_values import (
    CHART_RULE,
    condition_errors,
    ignored_value_errors,
    mapping_default_errors,
)
from taintwise.sources.rendering.redaction import PROBE_KEY, PROBE_PREFIX

_CONTAINERS = re.compile(r"^( *)containers:", re.MULTILINE)
_USUAL_TOLERATIONS = re.compile(
    r"^ *\{\{- with \$?\.Values\.(?P<key>[\w.]+) \}\}\n(?P<indent> +)tolerations:\n"
    r" *\{\{- toYaml \. \| nindent (?P<list_indent>[0-9]{1,2}) \}\}\n *\{\{- end \}\}",
    re.MULTILINE,
)
_GLOBAL_KEY = ("global", "tolerations")
_SHARED_KEYS: tuple[FieldPath, ...] = (("tolerations",), _GLOBAL_KEY)
_POD_SPEC_PATHS: dict[str, FieldPath] = {
    "Deployment": ("spec", "template", "spec"),
    "StatefulSet": ("spec", "template", "spec"),
    "DaemonSet": ("spec", "template", "spec"),
    "Job": ("spec", "template", "spec"),
    "CronJob": ("spec", "jobTemplate", "spec", "template", "spec"),
}
_MOST_SEPARATE_RENDERINGS = 8
_ADD_TO_TEMPLATE = (
    "Add `tolerations: {{ toJson .Values.tolerations }}` to the workload's pod spec, and `tolerations: []` to "
    "values.yaml."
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
    errors = _workload_errors(installed, workloads, list_keys)
    for turned_on, optional_workloads in _optional_workloads(installed, contents, workloads):
        for error in _workload_errors(turned_on, optional_workloads, list_keys):
            if not _is_waived(error, optional_workloads):
                errors.append(error)
    mismatches = list(condition_errors(installed))
    # A value that no template reads is often the other half of a workload's warning, and is not reported twice.
    if all(error.is_note for error in errors):
        errors += ignored_value_errors(installed)
    return errors + mismatches + list(mapping_default_errors(installed, list_keys))


def _workload_errors(
    installed: InstalledChart, workloads: list[_OwnWorkload], list_keys: set[FieldPath]
) -> list[SourceError]:
    """Return an error for each workload that does not take tolerations. Add the keys that work to `list_keys`."""
    unproven = []
    for workload in workloads:
        if key := _key_in_usual_form(workload.template):
            list_keys.add(key)
        else:
            unproven.append(workload)
    errors = list(_probe_errors(installed, unproven, list_keys)) if unproven else []
    reported = {error.object for error in errors}
    for error in _shared_value_errors(installed, workloads, unproven):
        if error.object not in reported:
            errors.append(error)
    return errors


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
        if workload := _own_workload(locator.installed, ref, spec, locator.document):
            installed = locator.installed
            workloads.append(workload)
    return installed, workloads


def _own_workload(installed: InstalledChart, ref: ObjectRef, spec: FieldRef, document: Document) -> _OwnWorkload | None:
    """Pair a rendered workload with its template. Return None for a test, and for a subchart's workload."""
    built = installed.built
    path = Path(os.path.relpath(spec.origin.file, built.chart.folder)).as_posix()
    is_test = any(event.startswith("test") for event in hook_events(document))
    if is_test or not path.startswith("templates/") or path not in built.contents:
        return None
    return _OwnWorkload(ref, spec, document, decode_leniently(built.contents[path]))


def _optional_workloads(
    installed: InstalledChart, contents: ObjectSet, rendered: list[_OwnWorkload]
) -> Iterator[tuple[InstalledChart, list[_OwnWorkload]]]:
    """Turn on the workloads that are off by default. Yield the chart with the changed values, and the new workloads."""
    values = merge(installed.built.defaults, installed.values.merged)
    rendered_templates = {workload.template for workload in rendered}
    switch_lists: list[list[FieldPath]] = []
    all_switches: list[FieldPath] = []
    for template in own_templates(installed.built).values():
        if template in rendered_templates or not _CONTAINERS.search(template) or _key_in_usual_form(template):
            continue
        switches = switches_of(template, values)
        if switches and switches not in switch_lists:
            switch_lists.append(switches)
            all_switches += switches
    known = {(declared.workload.ref.kind, declared.workload.ref.name) for declared in contents.declared}
    if all_switches and (together := _turn_on(installed, all_switches, known)):
        yield together
    elif len(switch_lists) > 1:
        # One part may need a value that only the chart's user has, such as a password. The other parts can still work.
        for switches in switch_lists[:_MOST_SEPARATE_RENDERINGS]:
            if alone := _turn_on(installed, switches, known):
                yield alone


def _turn_on(
    installed: InstalledChart, switches: list[FieldPath], known: set[tuple[str, str]]
) -> tuple[InstalledChart, list[_OwnWorkload]] | None:
    """Render the chart with these values set to true. Return that chart and its new workloads, or None if helm fails.

    `known` holds the kind and name of each workload that is not new. The new workloads are added to `known`.
    """
    turned_on = replace(installed, values=installed.values.overridden(dict.fromkeys(switches, True)), reached={})
    try:
        documents = turned_on.documents()
    except InputError:
        return None
    workloads = []
    for document in documents:
        kind, name = _identity(document)
        if document.group not in ("apps", "batch") or kind not in _POD_SPEC_PATHS or (kind, name) in known:
            continue
        known.add((kind, name))
        namespace = str(dig(document.data, "metadata", "namespace") or installed.options.namespace)
        ref = ObjectRef(kind, namespace, name, document.group)
        if workload := _own_workload(turned_on, ref, FieldRef(document.origin, _POD_SPEC_PATHS[kind]), document):
            workloads.append(workload)
    return turned_on, workloads


def _is_waived(error: SourceError, optional_workloads: list[_OwnWorkload]) -> bool:
    """Return whether an annotation waives the error. The rules cannot see the annotations of an optional workload."""
    annotation = WAIVER_PREFIX + error.error.rule
    for workload in optional_workloads:
        if workload.ref == error.object:
            return dig(workload.document.data, "metadata", "annotations", annotation) is not None
    return False


def _key_in_usual_form(template: str) -> FieldPath | None:
    """Return the values key if the template has one pod spec, which takes tolerations as `helm create` writes it."""
    containers, usual = list(_CONTAINERS.finditer(template)), _USUAL_TOLERATIONS.search(template)
    if len(containers) != 1 or usual is None or not usual["key"].lower().endswith("tolerations"):
        return None
    if template.count("tolerations:") > 1:
        return None  # the other block may be wrong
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
    key_by_marker = _markers(keys)
    template_text = text_that_may_read_values(installed.built)
    documents = [workload.document for workload in workloads]
    if "olerations" in template_text or "tolerations" in str(values).lower():
        try:
            documents = _render_with_probes(installed, key_by_marker)
        except InputError as error:
            yield from _rendering_failure(error, workloads)
            return
    probed = {_identity(document): document.data for document in documents}

    # A value that is a string or a filled mapping cannot be probed, and may be what sets a workload's tolerations.
    written_keys = keys_ending_in("tolerations", values)
    has_other_values = any(key not in keys for key in written_keys)
    arrived = {key_by_marker.get(marker) for marker in PROBE_KEY.findall(str(list(probed.values())))}
    never_read = [key for key in written_keys if key not in arrived and not may_be_read(key, template_text)]
    for workload in workloads:
        data = probed.get(_identity(workload.document))
        if data is None:
            continue
        tolerations = dig(data, *workload.spec.path, "tolerations")
        if working_keys := _keys_in(tolerations, key_by_marker):
            list_keys.update(working_keys)
        elif misplaced := next(_marker_paths(data, ()), None):
            if key := key_by_marker.get(misplaced[1]):
                yield from _misplaced(workload, key, misplaced[0])
        elif isinstance(tolerations, str) or PROBE_KEY.search(str(tolerations)):
            yield _written_as_text(workload)
        elif not (has_other_values or _takes_whole_pod_spec(workload.template) or _tolerates_everything(tolerations)):
            yield _not_configurable(workload, never_read)


def _shared_value_errors(
    installed: InstalledChart, workloads: list[_OwnWorkload], unproven: list[_OwnWorkload]
) -> Iterator[SourceError]:
    """Probe only `tolerations` and `global.tolerations`, and yield an error for each workload that mishandles them.

    Many charts use a shared value only if the workload's own value is empty. A probe of all values misses that code.
    """
    has_global = len(workloads) > 2 and dig(installed.built.defaults, *_GLOBAL_KEY) is not None
    if not (has_global or unproven):
        return
    keys = toleration_keys(installed)
    template_text = text_that_may_read_values(installed.built)
    shared = [key for key in keys if key in _SHARED_KEYS and f".Values.{format_field_path(key)}" in template_text]
    if not shared or all(key in _SHARED_KEYS for key in keys):
        return
    key_by_marker = _markers(shared)
    try:
        probed = {_identity(document): document.data for document in _render_with_probes(installed, key_by_marker)}
    except InputError as error:
        yield from _rendering_failure(error, workloads)
        return
    with_global, without_tolerations = [], []
    for workload in workloads:
        data = probed.get(_identity(workload.document))
        tolerations = dig(data, *workload.spec.path, "tolerations")
        if _GLOBAL_KEY in _keys_in(tolerations, key_by_marker):
            with_global.append(workload)
        elif data is None or tolerations:
            continue  # a list of the workload's own may replace the shared list on purpose
        elif misplaced := next(_marker_paths(data, ()), None):
            if key := key_by_marker.get(misplaced[1]):
                yield from _misplaced(workload, key, misplaced[0])
        else:
            without_tolerations.append(workload)
    if len(with_global) > len(without_tolerations):
        for workload in without_tolerations:
            message = (
                f"The value global.tolerations reaches {len(with_global)} other workloads of the chart, "
                "but not this workload."
            )
            hint = "Use the shared value as a default in the template: `| default .Values.global.tolerations`."
            error_in_template = FieldError(CHART_RULE, _template_line(workload, "olerations"), message, hint)
            yield SourceError(workload.ref, error_in_template, is_note=True)


def _markers(keys: list[FieldPath]) -> dict[str, FieldPath]:
    """Give each values key a marker, which is the `key` of its probe toleration. Return the keys by marker."""
    return {f"{PROBE_PREFIX}{number}": key for number, key in enumerate(keys)}


def _render_with_probes(installed: InstalledChart, key_by_marker: dict[str, FieldPath]) -> list[Document]:
    """Render the chart with one probe toleration under each of these keys. Raise InputError if helm fails."""
    overrides = {key: [{"key": marker, "operator": "Exists"}] for marker, key in key_by_marker.items()}
    return installed.documents(installed.values.overridden(overrides))


def _keys_in(tolerations: object, key_by_marker: dict[str, FieldPath]) -> list[FieldPath]:
    """Return the values keys whose probe is in a pod's rendered tolerations."""
    markers = [str(dig(entry, "key")) for entry in tolerations] if isinstance(tolerations, list) else []
    return [key_by_marker[marker] for marker in markers if marker in key_by_marker]


def _identity(document: Document) -> tuple[str, str]:
    """Return the object's kind and name, which find the same object in another rendering of the chart."""
    return document.kind, str(dig(document.data, "metadata", "name"))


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
    message = (
        "No value of the chart sets this workload's tolerations, so the chart's users cannot run the workload on "
        "tainted nodes."
    )
    hint = _ADD_TO_TEMPLATE
    if never_read:
        keys = [format_field_path(key) for key in never_read]
        message += f" The values have {join_words(keys)}, which no template reads."
        hint = f"Add `tolerations: {{{{ toJson .Values.{keys[0]} }}}}` to the workload's pod spec."
    return SourceError(workload.ref, FieldError(CHART_RULE, workload.spec, message, hint), is_note=not never_read)


def _written_as_text(workload: _OwnWorkload) -> SourceError:
    """Return the error for a template that turns the list of tolerations into a string."""
    message = (
        "If the values have a toleration, the template writes the tolerations as text, which the API server rejects."
    )
    hint = "Pass the list through `toYaml` or `toJson` exactly once."
    return SourceError(workload.ref, FieldError(CHART_RULE, _template_line(workload, "olerations"), message, hint))


def _rendering_failure(error: InputError, workloads: list[_OwnWorkload]) -> Iterator[SourceError]:
    """Yield an error if a list of tolerations breaks a template. Other failures may be the probe's own fault."""
    if not isinstance(error, HelmError):
        return
    if "YAML parse error" in error.cause:
        message = "The template renders invalid YAML as soon as the values have a toleration."
        hint = "Check the indentation of the list. `toYaml` needs `nindent`, but `toJson` does not."
    elif "can't evaluate field Values in type []interface" in error.cause:
        message = "The template fails as soon as the values have a toleration, because `with` hides `.Values`."
        hint = "Inside the `with` block, write `.` for the list, or `$.Values` for the values."
    else:
        return
    for workload in workloads:
        if workload.spec.origin.file == error.file:
            yield SourceError(
                workload.ref, FieldError(CHART_RULE, _template_line(workload, "olerations"), message, hint)
            )
            return


def _template_line(workload: _OwnWorkload, text: str) -> FieldRef:
    """Return the first line of the workload's template that contains `text`, or else the place of the pod spec."""
    for number, line in enumerate(workload.template.splitlines(), start=1):
        if text in line:
            return FieldRef(Origin(OriginKind.HELM, workload.spec.origin.file, number))
    return workload.spec
