"""Finds tolerations in the Helm values that are passed to a Terraform module whose source is not in the input.

Modules that install add-ons take Helm values as YAML text, such as `cert-manager = { extra_values = <<EOT ... }`.
Other modules take a list in HCL, such as `tolerations = [{ key = "gpu" }]`.

Without the module, the workloads are unknown. But `check` can still validate the tolerations, and `diff` can compare
them, as they do for a Helm release whose chart was not pulled.
"""

import re
from collections.abc import Iterator
from typing import cast

from msgspec.structs import replace

from taintwise.decode.custom_resources.config_maps import ParsedValueLocator
from taintwise.decode.objects.contents import ObjectSet
from taintwise.formats.documents import Document
from taintwise.formats.yaml_scalars import as_text
from taintwise.model.frozen import EMPTY
from taintwise.model.origins import FieldPath, FieldRef
from taintwise.model.releases import DeclaredRelease
from taintwise.model.workloads import ObjectRef
from taintwise.sources.helm.value_lists import WrittenList, toleration_lists
from taintwise.sources.helm.values import Values
from taintwise.sources.releases.release import Manifests, Release
from taintwise.sources.releases.rendered import add_release_record
from taintwise.sources.releases.renderer import Rendering
from taintwise.sources.releases.terraform import decoded_argument
from taintwise.terraform.documents import BlockSource

# The fields of a toleration, by the names that a module may use for them.
_TOLERATION_FIELDS = {name: name for name in ("key", "operator", "value", "effect", "tolerationSeconds")}
_TOLERATION_FIELDS["toleration_seconds"] = "tolerationSeconds"


def module_call_record(call: Document) -> DeclaredRelease:
    """Return the record of a call to a missing module, with the tolerations in its arguments."""
    ref = ObjectRef("module", "", cast(BlockSource, call.origin.locator).address.removeprefix("module."))
    lists = list(_hcl_lists(call, call.data, ()))
    for argument in _texts_with_tolerations(call, call.data, ()):
        for values in decoded_argument(call, argument, []) or ():
            if not isinstance(values.data, dict):
                continue
            origin = replace(values.origin, locator=ParsedValueLocator(call.origin, argument, values.origin))
            for place, entries in toleration_lists(Values([values], [])):
                lists.append(WrittenList(FieldRef(origin, (*argument, *place.path)), entries))
    rendering = Rendering(Release(ref, call.place(), Manifests([])), unrendered=lists)
    return add_release_record(ObjectSet(), rendering, EMPTY, is_rendered=False).releases[0]


def _texts_with_tolerations(call: Document, value: object, path: FieldPath) -> Iterator[FieldPath]:
    """Yield the path of each string in the arguments that mentions tolerations, even if a part of it is unknown."""
    if path[-1:] == ("configuration_values",):  # an EKS add-on's settings are checked with the add-on's workload
        return
    if isinstance(value, dict | list):
        for step, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts_with_tolerations(call, entry, (*path, step))
        return
    if value is None and (outline := cast(BlockSource, call.origin.locator).outline(path)):
        value = outline.text
    if isinstance(value, str) and "tolerations" in value.lower():
        yield path


def _hcl_lists(call: Document, value: object, path: FieldPath) -> Iterator[WrittenList]:
    """Yield each HCL list of objects in the arguments whose name ends in `tolerations`, such as `dns_tolerations`."""
    if isinstance(value, dict):
        for name, entry in value.items():
            yield from _hcl_lists(call, entry, (*path, name))
    elif isinstance(value, list) and str(path[-1]).lower().endswith("tolerations"):
        if not any(isinstance(entry, dict) for entry in value):
            return
        block = cast(BlockSource, call.origin.locator)
        entries = [_as_toleration(block, entry, (*path, position)) for position, entry in enumerate(value)]
        if block.unknown_cause(path):
            entries.append(None)  # the list may have more entries, as in `concat([...], var.unset)`
        yield WrittenList(call.place(*path), entries)
    elif isinstance(value, list):
        for position, entry in enumerate(value):
            yield from _hcl_lists(call, entry, (*path, position))


def _as_toleration(block: BlockSource, entry: object, path: FieldPath) -> dict[str, object] | None:
    """Return an HCL object as a Kubernetes toleration, or None if the object cannot be checked.

    An object cannot be checked if a value is unknown, or if it has a field whose meaning only the module knows.
    """
    if not isinstance(entry, dict) or block.unknown_cause(path):
        return None
    toleration: dict[str, object] = {}
    for name, value in entry.items():
        field = _TOLERATION_FIELDS.get(name)
        if field is None or block.unknown_cause((*path, name)) or isinstance(value, dict | list):
            return None
        # Terraform converts between strings, numbers and booleans to fit the type of the module's variable.
        if field == "tolerationSeconds" and isinstance(value, str):
            if value:
                toleration[field] = int(value) if re.fullmatch(r"-?[0-9]{1,18}", value) else value
        elif value is not None:
            toleration[field] = value if field == "tolerationSeconds" else as_text(value)
    return toleration
