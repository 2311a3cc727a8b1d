"""Rule `autoscaler-mismatch`: cluster-autoscaler's node template disagrees with a pool's taints or labels.

For example, an Auto Scaling group's nodes register with `gpu=true:NoSchedule`, but the group has no
`node-template/taint/gpu` tag. At zero nodes, the autoscaler adds a node for a pod that cannot run on that node. And
without a `node-template/label/` tag, the autoscaler adds no node for a pod that selects that label.
"""

from collections.abc import Iterator

from taintwise.commands.check.rules.rule import Diagnostic, Rule
from taintwise.model.findings import Severity
from taintwise.model.origins import FieldRef
from taintwise.model.pools import NodeTemplate, Pool, TemplateSource
from taintwise.model.taints import Taint
from taintwise.model.text import join_words, named
from taintwise.model.workloads import ObjectRef
from taintwise.scheduling.filters.pool import pool_verdict
from taintwise.state.cluster import ClusterState
from taintwise.state.cluster_autoscaler.tags import as_tagged, label_entry, labels_in_the_way


def _check_pools(state: ClusterState) -> Iterator[tuple[ObjectRef, Diagnostic]]:
    """Yield the diagnostics for each pool that has a node template."""
    for pool in state.pools:
        if not pool.node_template:
            continue
        for place, message, hint, taints in _mismatches(state, pool, pool.node_template):
            causes = tuple(map(str, taints))
            yield pool.ref, Diagnostic(Severity.WARNING, place, message, hint, pools=(pool.name,), causes=causes)
        if pool.scales_from_zero:
            for diagnostic in _missing_labels(state, pool, pool.node_template):
                yield pool.ref, diagnostic


def _missing_labels(state: ClusterState, pool: Pool, template: NodeTemplate) -> Iterator[Diagnostic]:
    """Yield a diagnostic if a workload fits the pool's real nodes, but not the autoscaler's template of them.

    Only labels are at fault here. With the pool at zero nodes, the autoscaler adds no node for such a workload.
    """
    tagged_pool = as_tagged(pool, template)
    workloads, keys = [], set()
    for workload in state.cluster.workloads:
        pod = state.admitted(workload)
        if workload.is_agent or not (wrong_keys := labels_in_the_way(pod, pool, template)):
            continue
        if pool_verdict(pod, tagged_pool, ()).blockers and not state.match_labels_and_taints(pod, pool).blockers:
            workloads.append(workload.ref.title)
            keys.update(wrong_keys)
    if workloads:
        message = (
            f"cluster-autoscaler's node template does not have the pool's {named('label', sorted(keys))}. When the "
            f"pool has zero nodes, the autoscaler adds no node for {join_words(workloads)}."
        )
        hint = f"Add {join_words(label_entry(pool, template, key) for key in sorted(keys))}."
        yield Diagnostic(
            Severity.WARNING, template.place, message, hint, pools=(pool.name,), causes=tuple(sorted(keys))
        )


def _mismatches(
    state: ClusterState, pool: Pool, template: NodeTemplate
) -> Iterator[tuple[FieldRef, str, str, list[Taint]]]:
    """Yield the location, message, hint and taints for each difference between a pool and its template."""
    permanent = [taint for taint in state.classes.dedicated(pool.taints) if taint.is_hard]
    missing = [taint for taint in permanent if taint not in template.taints and template.is_only_source]
    entries = join_words(_template_entry(template, taint) for taint in missing)
    # Entries that the autoscaler cannot parse.
    for taint, place in template.ignored.items():
        if any(missing_taint.key == taint.key for missing_taint in missing):
            message = (
                f"cluster-autoscaler ignores the node template's entry for {taint.key}, because the entry has no "
                "valid taint effect."
            )
            yield place, message, f"Replace the entry with {entries}.", [taint]
    # Taints that the template has, but the nodes do not.
    for taint, place in template.taints.items():
        if taint.is_hard and taint not in pool.taints and not pool.unknown_taints:
            message = (
                f"cluster-autoscaler's node template has the taint {taint}, but the pool's nodes do not. When the "
                "pool has zero nodes, the autoscaler adds no node for a pod that does not tolerate this taint."
            )
            next_step = f"and add {entries}" if missing else "or add the taint to the pool"
            yield place, message, f"Remove the taint from the node template, {next_step}.", [taint]
    # Taints that the nodes have, but the template does not.
    if missing and (pool.scales_from_zero or template.taints):
        message = (
            f"cluster-autoscaler's node template does not have the pool's {named('taint', missing)}. When the pool "
            "has zero nodes, the autoscaler adds a node even for a pod without a matching toleration, and that pod "
            "stays Pending."
        )
        yield pool.taint_places.get(missing[0], template.place), message, f"Add {entries}.", missing


def _template_entry(template: NodeTemplate, taint: Taint) -> str:
    """Describe the tag or annotation that declares the taint to the autoscaler."""
    if template.source is TemplateSource.ASG_TAGS:
        return f'the tag {template.source}{taint.key}: "{taint.value}:{taint.effect}"'
    return f"{taint} in the annotation {template.source}"


RULE = Rule(
    name="autoscaler-mismatch",
    severity="warning",
    summary="cluster-autoscaler's node template does not match a pool's real taints or labels.",
    on_cluster=_check_pools,
    needs_nodes=True,
)
