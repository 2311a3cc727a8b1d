"""Finds out how a chart or a kustomization can be told to give a workload other tolerations."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from taintwise.inputs.custom_resources import with_custom_resources
from taintwise.inputs.objects.templates import Templates
from taintwise.inputs.policies import LoadedPolicy
from taintwise.inputs.reading import gather
from taintwise.inputs.rendering.charts import Chart
from taintwise.inputs.rendering.helm import render_chart
from taintwise.inputs.rendering.kustomizations import Kustomization
from taintwise.inputs.rendering.programs import source_documents
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldPath, dotted
from taintwise.model.taints import Tolerations
from taintwise.model.workloads import ObjectRef

_MARKER = "taintwise.dev/probe-"


class Slot(Struct, frozen=True):
    """A key of the values, and the entries that the template itself puts around that key's list."""

    key: FieldPath
    above: Tolerations
    below: Tolerations


def helm_slots(
    folder: Path, values: Sequence[str], set_values: Sequence[str]
) -> dict[tuple[ObjectRef, str], list[Slot]]:
    """By workload and component. The chart is rendered with a marker in each likely key, to see where each lands."""
    files = [folder / "values.yaml", *map(Path, values)]
    keys = [("tolerations",), *(key for file in files for key in _keys_in(file, ()))]
    keys += [key for name, at in Chart(folder).unpacked().items() for key in _keys_in(at / "values.yaml", (name,))]
    by_marker = {f"{_MARKER}{number}": key for number, key in enumerate(dict.fromkeys(keys))}
    probe: dict[Any, Any] = {}
    for marker, key in by_marker.items():
        holder = probe
        for step in key[:-1]:
            holder = holder.setdefault(step, {})
        holder[key[-1]] = [{"key": marker, "operator": "Exists"}]
    kept = [each for each in set_values if not each.startswith(tuple(map(dotted, keys)))]
    with tempfile.TemporaryDirectory(prefix="taintwise-") as scratch:
        Path(scratch, "probe.json").write_text(json.dumps(probe))
        try:
            contents = gather(render_chart(folder, [*values, f"{scratch}/probe.json"], kept), Templates(), strict=False)
            declared = with_custom_resources(contents, LoadedPolicy()).declared if contents else []
        except InputError:  # a key that takes something else than a list
            return {}
    lists = {
        (each.workload.ref, each.workload.component): each.workload.template.shape.tolerations for each in declared
    }
    return {
        name: [
            Slot(by_marker[it.key], entries[:at], entries[at + 1 :])
            for at, it in enumerate(entries)
            if it.key in by_marker
        ]
        for name, entries in lists.items()
    }


def _keys_in(file: Path, prefix: FieldPath) -> Iterator[FieldPath]:
    def search(data: object, path: FieldPath) -> Iterator[FieldPath]:
        for key, value in data.items() if isinstance(data, dict) else ():
            if not key.lower().endswith("tolerations"):
                yield from search(value, (*path, key))
            elif isinstance(value, list) or value in (None, {}):
                yield (*path, key)

    for document in source_documents(file):
        yield from search(document.data, prefix)


def kustomize_target(folder: Path, ref: ObjectRef) -> dict[str, str]:
    """A kustomization's patches are applied before its own prefix, suffix and namespace."""
    top = Kustomization.at(folder)
    prefix, suffix, namespace = (str((top and top.get(key)) or "") for key in ("namePrefix", "nameSuffix", "namespace"))
    name = re.sub(r"\.", r"\\.", ref.name.removeprefix(prefix).removesuffix(suffix))  # a target's name is a pattern
    target = {"group": ref.group, "kind": ref.kind, "name": name, "namespace": "" if namespace else ref.namespace}
    return {key: value for key, value in target.items() if value}
