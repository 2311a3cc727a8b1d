"""Rule `agent-gap`: a DaemonSet selects nodes whose permanent taints it does not tolerate.

For example, a log collector has no nodeSelector and no tolerations, and a pool has the taint `gpu=true:NoSchedule`. The
GPU nodes get no log collector, but the DaemonSet's status looks healthy.
"""

from collections import defaultdict
from collections.abc import Iterator

from taintwise.catalog.taints import CONTROL_PLANE_KEYS
from taintwise.commands.check.causes import in_pools
from taintwise.commands.check.rules.rule import Diagnostic, Rule, describe_groups, pool_names, with_fix_command
from taintwise.commands.common.advice import mistaken_toleration
from taintwise.model.findings import Severity
from taintwise.model.taints import Toleration
from taintwise.model.text import join_words, named
from taintwise.model.workloads import Replacement, Workload
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each set of taints that keeps the DaemonSet off nodes that it selects."""
    if workload.replacement is not Replacement.SAME_NODE or not workload.replicas:
        return
    template = state.admitted(workload)
    gaps = defaultdict(list)
    for group, nodes in state.selected_groups(template, certain_only=True):
        if group.runs_daemons and (taints := untolerated(template.shape.tolerations, group.dedicated)):
            gaps[tuple(taints)].append((group, nodes))
    for missing, groups in gaps.items():
        message = (
            f"The DaemonSet does not run on {describe_groups(state, groups)}, because it does not tolerate "
            f"{join_words(missing)}."
        )
        for taint in missing:
            miss = mistaken_toleration(state, template, workload.template.shape.tolerations, taint)
            if miss:
                # A toleration almost matches, so the author meant the DaemonSet to run there.
                severity = Severity.WARNING
                place = workload.place("tolerations", miss.position, miss.field)
                message += f" The DaemonSet {miss.text}."
                hint = with_fix_command(f"Change the toleration to {miss.corrected}", workload)
                break
        else:
            # Many agents stay off the control plane on purpose.
            is_control_plane = any(taint.key in CONTROL_PLANE_KEYS for taint in missing)
            severity = Severity.NOTE if is_control_plane else Severity.WARNING
            place = workload.place("tolerations")
            hint = (
                f"If the DaemonSet should run there, add the {named('toleration', map(Toleration.of, missing))}. If "
                "not, "
                "exclude those nodes with a nodeSelector or node affinity."
            )
        nodes = sum(members for _, members in groups)
        pools = pool_names(group for group, _ in groups)
        yield Diagnostic(severity, place, message, hint, nodes, pools, pods=(), causes=in_pools(missing, pools))


RULE = Rule(
    name="agent-gap",
    severity="warning",
    summary="A DaemonSet does not run on some nodes that it selects, because it does not tolerate their taints.",
    on_workload=_check_workload,
    needs_nodes=True,
)
