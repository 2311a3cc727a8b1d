"""Finds the kustomize patches that set tolerations, but whose `target` matches no object.

kustomize ignores such a patch without a warning. An example is a target that names the Deployment `web` after that
Deployment was renamed to `frontend`.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from taintwise.formats.documents import dig
from taintwise.model.cluster import SourceError
from taintwise.model.errors import InputError
from taintwise.model.origins import FieldError, FieldPath
from taintwise.model.text import join_words
from taintwise.model.workloads import ObjectRef
from taintwise.sources.helm.values import with_value
from taintwise.sources.kustomize.build import ChartObjects, run_build
from taintwise.sources.kustomize.kustomizations import Kustomization, kustomizations_under
from taintwise.sources.kustomize.source_map import Overlay, patches_of
from taintwise.sources.rendering.programs import Programs
from taintwise.sources.rendering.redaction import REDACTED_KINDS

# kustomize fails if it applies this JSON patch to any object.
_FAILING_PATCH = '[{"op": "test", "path": "/kind", "value": "no object has this kind"}]'


def unmatched_patches(
    programs: Programs, top: Kustomization, charts: ChartObjects, may_load_any: bool
) -> Iterator[SourceError]:
    """Yield a mistake for each patch that sets tolerations and matches no object.

    Call this only after a build that had all its objects, because a patch may be meant for an object that is missing.
    """
    tree = kustomizations_under(top)
    overlay = None
    for position, kustomization in enumerate(tree):
        for at, target in _toleration_patches(kustomization).items():
            # Most patches clearly match an object in the files. Only the other patches cost a run of kustomize.
            overlay = overlay or Overlay(top, chart_objects=charts.by_folder)
            if overlay.has_match(kustomization, at):
                continue
            assert kustomization.document is not None
            data = with_value(kustomization.document.data, at, {"patch": _FAILING_PATCH, "target": target})
            probe_tree = list(tree)
            probe_tree[position] = replace(
                kustomization, document=kustomization.document.with_data(data), is_edited=True
            )
            try:
                run_build(programs, probe_tree, charts, may_load_any, adapts_patches=bool(charts.by_folder))
            except InputError:  # kustomize applied the failing patch, so the target matches an object
                continue
            fields = join_words([f"{name} {value}" for name, value in target.items()])
            message = f"This patch sets tolerations, but changes nothing, because no object matches {fields}."
            hint = "Correct the patch's target, or remove the patch."
            error = FieldError("unused-value", kustomization.document.place(*at, "target"), message, hint)
            # A target without a name, such as every StatefulSet, may be there for objects that are added later.
            name = str(target.get("name") or "")
            ref = ObjectRef("Patch", "", name or str(target.get("kind") or "unnamed"))
            yield SourceError(ref, error, is_note=not name)


def _toleration_patches(kustomization: Kustomization) -> dict[FieldPath, dict[str, object]]:
    """Return the target of each patch that sets tolerations, by the patch's place, such as `("patches", 0)`.

    Patches that many builds share are left out, because such a patch need not match an object in every build.
    """
    is_pulled = kustomization.store is not None and kustomization.store.holds(str(kustomization.file))
    if is_pulled or kustomization.get("kind") == "Component":
        return {}
    targets = {}
    for patch in patches_of(kustomization):
        target = patch.target
        if not isinstance(target, dict) or not target or target.get("kind") in REDACTED_KINDS:
            continue
        # One parent often gives the same general patch to all its Flux Kustomizations.
        if kustomization.is_edited and not dig(target, "name"):
            continue
        if _sets_tolerations(patch.document.data):
            targets[patch.at] = target
    return targets


def _sets_tolerations(data: object) -> bool:
    """Return whether a strategic merge patch or a JSON patch adds or replaces tolerations."""
    if isinstance(data, list):
        return any(_sets_tolerations(entry) for entry in data)
    if not isinstance(data, dict):
        return False
    if data.get("op") in ("add", "replace") and "tolerations" in str(data.get("path")).split("/"):
        return True
    return bool(data.get("tolerations")) or any(_sets_tolerations(value) for value in data.values())
