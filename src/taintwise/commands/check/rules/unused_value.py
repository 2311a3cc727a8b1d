"""Rule `unused-value`: Helm values set tolerations that reach no pod of the release.

For example, the values have a top-level `tolerations`, but the chart reads `controller.tolerations`. Helm ignores the
unknown key without a warning.
"""

from collections.abc import Iterator

from taintwise.commands.check.causes import error_cause
from taintwise.commands.check.rules.rule import Diagnostic, Rule, source_diagnostics
from taintwise.model.findings import Severity
from taintwise.model.origins import format_field_path
from taintwise.model.releases import UnusedValue, is_misspelt_tolerations
from taintwise.model.text import join_words
from taintwise.model.workloads import ObjectRef, Workload
from taintwise.state.cluster import ClusterState


def _hint(value: UnusedValue) -> str:
    """Say where the tolerations should go, based on the keys that the chart really reads."""
    free = [
        format_field_path(key) for key in value.free_keys
    ]  # keys that the chart reads, and that the values do not set
    used = [format_field_path(key) for key in value.used_keys]  # keys that the chart reads, and that the values set
    if value.alias:
        return (
            f"Chart.yaml gives the subchart {value.key[0]} the alias {value.alias}. Move the tolerations to the key "
            f"{free[0]}."
        )
    if value.is_documented:
        others = (
            f" The pods that the chart renders get their tolerations from {join_words([*used, *free])}."
            if used or free
            else ""
        )
        return (
            "The chart has this key, so the component that uses the key is probably disabled. Enable that component, "
            f"or remove the tolerations.{others}"
        )
    if free:
        hint = f"Move the tolerations to the key {free[0]}."
        if len(free) > 1:
            hint += f" The chart also reads {join_words(free[1:])}."
        return hint
    if used:
        return f"The chart reads {join_words(used)}. Move the tolerations there, or remove them."
    return (
        "taintwise found no value in this chart that sets tolerations. Patch the rendered manifests, or use the "
        "policy's `inject`."
    )


def _check_releases(state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield a diagnostic for each unused toleration list. The lists were found when the chart was rendered."""
    for release in state.cluster.releases:
        for value in release.unused:
            key = format_field_path(value.key)
            message = f"The tolerations under {key} reach no pod, because the chart does not use this value."
            yield (
                release.ref,
                Diagnostic(
                    Severity.WARNING, value.place, message, _hint(value), causes=(format_field_path(value.key),)
                ),
            )


def _check_unrendered_releases(state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield a diagnostic for each list under a misspelt key, in the values of a chart that could not be rendered."""
    for release in state.cluster.releases:
        for written in release.unrendered:
            name, key = str(written.place.path[-1]), format_field_path(written.place.path)
            if is_misspelt_tolerations(name):
                message = f"The tolerations under {key} probably reach no pod, because the key is misspelt."
                hint = f"Rename {name} to tolerations. To see which keys the chart reads, run `taintwise pull`."
                # A few charts really name their value `toleration`.
                severity = Severity.NOTE if name == "toleration" else Severity.WARNING
                yield release.ref, Diagnostic(severity, written.place, message, hint, causes=(key,))


def _check_cluster(state: ClusterState) -> Iterator[tuple[Workload | ObjectRef, Diagnostic]]:
    """Yield the unused tolerations of Helm releases and patches, and the unused taints of Terraform modules."""
    yield from _check_releases(state)
    yield from _check_unrendered_releases(state)
    yield from source_diagnostics("unused-value", state)
    for pool in state.cluster.pools:
        for error in pool.field_errors:
            if error.rule == "unused-value":
                pools, causes = (pool.name,), (error_cause(error),)
                diagnostic = Diagnostic(
                    Severity.WARNING, error.place, error.message, error.hint, pools=pools, causes=causes
                )
                yield pool.ref, diagnostic


RULE = Rule(
    name="unused-value",
    severity="warning",
    summary="Tolerations in Helm values or a patch reach no pod, or a Terraform module's taints reach no pool.",
    on_cluster=_check_cluster,
)
