"""`export admission`: turn `restrict` and `inject` into admission policies that the API server enforces itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from taintwise.model.errors import InputError
from taintwise.model.policy import Policy
from taintwise.model.text import join_words
from taintwise.model.units import minor_version
from taintwise.policy.cel.manifests import inject_manifests, restrict_manifests
from taintwise.policy.cel.refusals import WebhookDifference, export_refusals, keys_plugins_may_tolerate
from taintwise.policy.reading import DEFAULT_POLICY_FILE, load_policy


class AdmissionExport(Struct, frozen=True, kw_only=True):
    """The exported manifests, or the reasons why there are none."""

    manifests: Sequence[dict[str, Any]] = ()
    warnings: Sequence[str] = ()
    # Each way in which the manifests would act differently from the webhook, and that the user has not accepted.
    refusals: Sequence[InputError] = ()


def export_admission(
    policy_files: Sequence[str],
    *,
    kubernetes_version: str,
    only: Literal["restrict", "inject"] | None,
    own_namespace: str,
    accept: Sequence[WebhookDifference],
) -> AdmissionExport:
    """Return the admission policies for the policy in these files, or in taintwise.yaml if no file is given.

    `only` limits the export to one section of the policy. `accept` lists the differences from the webhook's behavior
    that the user accepts. If any other difference exists, the result has `refusals` and no manifests.

    Raises InputError if the version is invalid, if there is no policy, or if the policy has nothing to export.
    """
    version = minor_version(kubernetes_version)
    if not version:
        raise InputError(f"--kubernetes-version: {kubernetes_version!r} is not a Kubernetes version such as 1.34")
    if not (policy_files or Path(DEFAULT_POLICY_FILE).is_file()):
        raise InputError(f"there is no policy. Pass --policy FILE, or create {DEFAULT_POLICY_FILE}")
    loaded = load_policy(policy_files or [DEFAULT_POLICY_FILE])
    policy = loaded.policy

    manifests: list[dict[str, Any]] = []
    exports_restrict = bool(policy.restrict) and only != "inject"
    if exports_restrict:
        manifests += restrict_manifests(policy, version, own_namespace)
    if policy.inject and only != "restrict":
        manifests += inject_manifests(policy, version)
    if not manifests:
        raise InputError(f"the policy has no {only or 'restrict or inject'} section, so there is nothing to export")

    errors = []
    for refusal in export_refusals(policy, restrict=exports_restrict):
        if refusal.difference not in accept:
            remedy = f"Use the webhook instead, or pass --accept {refusal.difference} to {refusal.consequence}."
            errors.append(loaded.error(f"{refusal.cause}. {remedy}", refusal.path))
    if errors:
        return AdmissionExport(refusals=errors)
    warnings = [*loaded.warnings, *_export_warnings(policy, manifests, exports_restrict)]
    return AdmissionExport(manifests=manifests, warnings=warnings)


def _export_warnings(policy: Policy, manifests: list[dict[str, Any]], exports_restrict: bool) -> list[str]:
    """Return what the cluster needs for these manifests, and which parts of the policy they leave out."""
    warnings = []
    for kind, api_version in dict.fromkeys((manifest["kind"], manifest["apiVersion"]) for manifest in manifests):
        # An alpha or beta API is off by default.
        if kind.endswith("Policy") and not api_version.endswith("/v1"):
            warnings.append(f"the API server needs --feature-gates={kind}=true and --runtime-config={api_version}=true")
    keys = keys_plugins_may_tolerate(policy) if exports_restrict else None
    if keys:
        warnings.append(
            f"some platforms add a toleration for {join_words(keys, 'or')} to pods, "
            "and the exported policy would deny those pods. "
            "Set cluster.platform or cluster.admissionPlugins in the policy, so that such tolerations are allowed"
        )
    dry_run_entries = [f"inject[{position}]" for position, entry in enumerate(policy.inject) if entry.dry_run]
    if dry_run_entries:
        warnings.append(
            f"a MutatingAdmissionPolicy has no dry run, so the export leaves out {join_words(dry_run_entries)}"
        )
    if policy.gates:
        warnings.append(
            "gates are not exported. If you do not run the webhook, add each gate's taint to your node pools, "
            "so that new nodes start with the taint"
        )
    return warnings
