"""Finds tolerations in the Helm values that are passed to a Terraform module whose source is not in the input.

Modules that install add-ons take Helm values as YAML text, such as `cert-manager = { extra_values = <<EOT ... }`.
Without the module, the workloads are unknown. But `check` can still validate the tolerations, and `diff` can compare
them, as they do for a Helm release whose chart was not pulled.
"""

from collections.abc import Iterator
from typing import cast

from msgspec.structs import replace

from taintwise.decode.custom_resources.config_maps import ParsedValueLocator
from taintwise.decode.objects.contents import ObjectSet
from taintwise.formats.documents import Document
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


def module_call_record(call: Document) -> DeclaredRelease:
    """Return the record of a call to a missing module, with the tolerations in the YAML text of its arguments."""
    ref = ObjectRef("module", "", cast(BlockSource, call.origin.locator).address.removeprefix("module."))
    lists = []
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
