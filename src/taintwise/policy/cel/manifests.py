"""Build the admission policies and their bindings, in the API versions that a given Kubernetes version serves."""

from collections.abc import Iterator
from typing import Any

from taintwise.model.errors import InputError
from taintwise.model.policy import Policy
from taintwise.policy.cel.inject import mutating_spec
from taintwise.policy.cel.restrict import validating_spec

Release = tuple[int, ...]
VALIDATING, MUTATING = "ValidatingAdmissionPolicy", "MutatingAdmissionPolicy"
# The first Kubernetes version that serves each API version, newest first. Before v1, the API and its feature gate are
# off by default.
_VERSIONS = {
    VALIDATING: {(1, 30): "v1", (1, 29): "v1beta1"},
    # 1.32 has v1alpha1 too, but with this policy in force it dropped the connection that created a pod.
    MUTATING: {(1, 36): "v1", (1, 34): "v1beta1", (1, 33): "v1alpha1"},
}
_ALL_RUNTIME_CLASSES = {"selector": {}, "parameterNotFoundAction": "Allow"}


def api_version(kind: str, release: Release) -> str:
    """Return the newest apiVersion of `kind` in this Kubernetes version. Raise an error if there is none."""
    for first, version in _VERSIONS[kind].items():
        if release >= first:
            return f"admissionregistration.k8s.io/{version}"
    major, minor = min(_VERSIONS[kind])
    hint = ". Use the webhook for inject, and export with --only restrict" if kind == MUTATING else ""
    raise InputError(f"a {kind} needs Kubernetes {major}.{minor} or later{hint}")


def restrict_manifests(policy: Policy, release: Release, own_namespace: str) -> Iterator[dict[str, Any]]:
    """Yield two ValidatingAdmissionPolicies, one that denies and one that warns, with their bindings.

    Each policy has one binding for pods without a RuntimeClass, and one binding that passes each RuntimeClass as
    `params`.

    taintwise's own pods in `own_namespace` are exempt. Raises InputError if the Kubernetes version `release` is too
    old.
    """
    version = api_version(VALIDATING, release)
    for action in ("deny", "warn"):
        name = f"taintwise-restrict-{action}"
        binding = {"policyName": name, "validationActions": [action.title()]}
        yield _manifest(version, VALIDATING, name, validating_spec(policy, action, own_namespace))
        yield _manifest(version, f"{VALIDATING}Binding", name, binding)
        with_classes = {**binding, "paramRef": _ALL_RUNTIME_CLASSES}
        yield _manifest(version, f"{VALIDATING}Binding", f"{name}-runtime-class", with_classes)


def inject_manifests(policy: Policy, release: Release) -> Iterator[dict[str, Any]]:
    """Yield the MutatingAdmissionPolicy and its binding.

    Raises InputError if the Kubernetes version `release` is too old.
    """
    version, name = api_version(MUTATING, release), "taintwise-inject"
    yield _manifest(version, MUTATING, name, mutating_spec(policy, is_alpha=version.endswith("alpha1")))
    yield _manifest(version, f"{MUTATING}Binding", name, {"policyName": name})


def _manifest(version: str, kind: str, name: str, spec: dict[str, Any]) -> dict[str, Any]:
    """Return a manifest with this spec, labelled as managed by taintwise. `version` is its apiVersion."""
    metadata = {"name": name, "labels": {"app.kubernetes.io/managed-by": "taintwise"}}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}
