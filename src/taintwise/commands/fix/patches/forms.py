"""Builds a patch in each format: kubectl, Kustomize, Helm values, add-on settings, and the plain list.

All these tools replace a list as a whole, so every patch holds the complete list of tolerations. The one exception is
the policy's `inject` entry, which holds only the tolerations to add.

A *draft* holds a workload's tolerations and `nodeTaintsPolicy` settings as the fix would leave them.
"""

import json
from pathlib import Path
from typing import Any

from taintwise.catalog.addons import addons_of
from taintwise.commands.fix.plan.draft import Draft
from taintwise.commands.fix.result import Form, Patch
from taintwise.formats.boundary import Boundary
from taintwise.model.origins import FieldPath, OriginKind, format_field_path
from taintwise.model.policy import POLICY_VERSION
from taintwise.model.taints import Tolerations
from taintwise.model.workloads import Replacement, Workload
from taintwise.sources.helm.values import with_value
from taintwise.sources.kustomize.kustomizations import Kustomization

_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions")
# These platforms undo changes to their add-ons.
_LOCKING_PLATFORMS = ("aks", "doks", "gke", "k3s")
# For each Calico component, the field of the Installation resource that overrides its pod template.
_CALICO_OVERRIDES = {
    "calico-typha": "typhaDeployment",
    "calico-node": "calicoNodeDaemonSet",
    "calico-kube-controllers": "calicoKubeControllersDeployment",
    "calico-node-windows": "calicoNodeWindowsDaemonSet",
    "csi-node-driver": "csiNodeDriverDaemonSet",
}


def _toleration_manifests(draft: Draft) -> list[dict[str, Any]]:
    return [toleration.manifest() for toleration in draft.tolerations]


def _json_pointer(path: FieldPath) -> str:
    """Return a path in the notation of JSON Patch, such as `/spec/tolerations`."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def _json_patch(workload: Workload, draft: Draft) -> list[dict[str, Any]]:
    """Return the JSON Patch operations that apply the draft to the workload."""
    operations = []
    written = workload.template.shape.tolerations
    pointer = _json_pointer(workload.place("tolerations").path)
    if draft.tolerations != written:
        if written and workload.origin.kind is OriginKind.LIVE:
            # If someone has changed the list since it was read, this test makes the patch fail and erase nothing.
            operations.append({"op": "test", "path": pointer, "value": [entry.manifest() for entry in written]})
        operations.append({"op": "add", "path": pointer, "value": _toleration_manifests(draft)})
    for path in draft.taint_policy_paths(workload):
        operations.append({"op": "add", "path": _json_pointer(path), "value": "Honor"})
    return operations


def is_made_by_operator(workload: Workload) -> bool:
    """Return whether an operator created this built-in object. The operator would undo any edit to the object."""
    return bool(workload.advice) and workload.ref.group in _BUILT_IN_GROUPS


def kubectl_patch(workload: Workload, draft: Draft) -> Patch | None:
    """Return a `kubectl patch` command, or None if the API server would reject the patch or an owner would undo it."""
    ref = workload.ref
    is_immutable = workload.is_admitted or ref.kind == "Job" or workload.replacement is Replacement.NEVER
    is_exact_object = workload.origin.kind not in (OriginKind.CATALOG, OriginKind.TEMPLATE)
    operations = _json_patch(workload, draft)
    if is_immutable or is_made_by_operator(workload) or not is_exact_object or not operations:
        return None
    resource = f"{ref.kind.lower()}.{ref.group}".rstrip(".")
    command = ["kubectl", "patch", f"{resource}/{ref.name}"]
    if ref.namespace:
        command.append(f"--namespace={ref.namespace}")
    command += ["--type=json", "--patch", json.dumps(operations)]
    return Patch(
        Form.KUBECTL, "Run this command, and make the same change in the object's manifest:", operations, tuple(command)
    )


def kustomize_patch(workload: Workload, draft: Draft) -> Patch:
    """Return an entry for `patches` in the kustomization that the workload was rendered from."""
    text = ""
    for operation in _json_patch(workload, draft):
        value = operation["value"]
        if isinstance(value, list) and value:
            value_text = "".join(f"\n  - {json.dumps(entry)}" for entry in value)
        else:
            value_text = f" {value}"  # `Honor`, or `[]` for an empty list
        text += f"- op: {operation['op']}\n  path: {json.dumps(operation['path'])}\n  value:{value_text}\n"
    content = {"patches": [{"target": _kustomize_target(workload), "patch": text}]}
    return Patch(Form.KUSTOMIZE, f"Add this patch to the kustomization in {workload.origin.root}:", content)


def _kustomize_target(workload: Workload) -> dict[str, str]:
    """Return the `target` that selects the workload in a Kustomize patch."""
    ref, folder = workload.ref, Path(workload.origin.root)
    name, namespace = ref.name, ref.namespace
    # Kustomize applies patches before it adds the kustomization's own prefix, suffix and namespace.
    if kustomization := Kustomization.at(folder, Boundary.around(folder)):
        name = name.removeprefix(str(kustomization.get("namePrefix") or ""))
        name = name.removesuffix(str(kustomization.get("nameSuffix") or ""))
        if kustomization.get("namespace"):
            namespace = ""
    # A target's name is a regular expression, so its dots are escaped.
    target = {"group": ref.group, "kind": ref.kind, "name": name.replace(".", r"\."), "namespace": namespace}
    return {key: value for key, value in target.items() if value}


def helm_values(subject: str, key: FieldPath, tolerations: Tolerations) -> Patch:
    """Return Helm values that set `key` to these tolerations. `subject` names the release or the chart."""
    content = with_value({}, key, [toleration.manifest() for toleration in tolerations])
    return Patch(Form.HELM, f"Set these Helm values for {subject}:", content)


def addon_patch(workload: Workload, draft: Draft, platform: str) -> Patch | None:
    """Return the patch for a platform's add-on, such as CoreDNS on EKS, or None for any other workload."""
    addon = None
    if workload.ref.namespace == "kube-system":
        # Some add-ons have a version in their name, such as `metrics-server-v1.30`.
        name = workload.ref.name.partition("-v")[0]
        for known in addons_of(workload.managed_by or platform):
            if known.name == name:
                addon = known
                break
    manager = workload.labels.get("app.kubernetes.io/managed-by", "")
    is_managed = workload.managed_by or manager.lower() == "eks"
    if addon and addon.platform == "eks" and is_managed and not draft.honoured_spreads:
        key = (addon.values_key, "tolerations") if addon.values_key else ("tolerations",)
        instruction = f"Set these configuration values on the EKS add-on {addon.installed_as}:"
        return Patch(Form.EKS_ADDON, instruction, with_value({}, key, _toleration_manifests(draft)))
    is_reverted = workload.labels.get("addonmanager.kubernetes.io/mode") == "Reconcile"
    if workload.managed_by or is_reverted or (addon and addon.platform in _LOCKING_PLATFORMS):
        return _inject_entry(workload, draft) or plain_list(
            workload,
            draft,
            "The platform provider manages this add-on, and only the provider can change its tolerations.",
        )
    return None


def calico_override(workload: Workload, draft: Draft) -> Patch | None:
    """Return an override for Calico's Installation, or None unless Calico's operator manages the workload."""
    if workload.ref.kind == "Installation":
        component = workload.component
    elif workload.advice and workload.ref.namespace == "calico-system":
        component = workload.ref.name
    else:
        return None
    field = _CALICO_OVERRIDES.get(component)
    if field is None or draft.honoured_spreads:
        return None
    spec = with_value({}, (field, "spec", "template", "spec", "tolerations"), _toleration_manifests(draft))
    header = {"apiVersion": "operator.tigera.io/v1", "kind": "Installation", "metadata": {"name": "default"}}
    return Patch(Form.CALICO, "Merge this into Calico's Installation:", header | {"spec": spec})


def _inject_entry(workload: Workload, draft: Draft) -> Patch | None:
    """Return an `inject` entry for the policy, or None if the fix does more than add tolerations."""
    written, labels = workload.template.shape.tolerations, workload.template.labels
    added = [entry.manifest() for entry in draft.tolerations if entry not in written]
    if not added or draft.honoured_spreads or not set(written) <= set(draft.tolerations):
        return None
    match = {"namespace": workload.ref.namespace}
    if labels:
        match["labels"] = ",".join(f"{key}={value}" for key, value in labels.items())
    else:
        match["name"] = workload.ref.name
    entry = {"match": match, "tolerations": added}
    instruction = (
        "The platform provider undoes edits to this add-on. Add this inject entry to your policy, "
        "and install taintwise's webhook, which adds the tolerations to new pods:"
    )
    return Patch(Form.INJECT, instruction, {"apiVersion": POLICY_VERSION, "kind": "Policy", "inject": [entry]})


def plain_list(workload: Workload, draft: Draft, why: str) -> Patch:
    """Return only the list of tolerations. `why` is a sentence on why there is no better format."""
    instruction = (
        f"{why} The workload needs these tolerations at {format_field_path(workload.place('tolerations').path)}"
    )
    if workload.is_admitted:
        instruction = f"{why} The pods need these tolerations"
    for position in sorted(draft.honoured_spreads):
        instruction += f", and nodeTaintsPolicy: Honor in {format_field_path(('topologySpreadConstraints', position))}"
    return Patch(Form.LIST, f"{instruction}:", {"tolerations": _toleration_manifests(draft)})
