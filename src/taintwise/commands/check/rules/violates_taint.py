"""Rule `violates-taint`: a pod runs on a node with a taint that the pod does not tolerate.

For example, someone added `dedicated=db:NoSchedule` to a node that already ran a web pod. The pod keeps running, but
its replacement could not be scheduled on that node.
"""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from taintwise.catalog.taints import TaintClass
from taintwise.commands.check.causes import in_pools
from taintwise.commands.check.rules.rule import Diagnostic, Rule, describe_nodes_and_pools
from taintwise.commands.common.advice import mistaken_toleration
from taintwise.model.findings import Severity
from taintwise.model.taints import Taint, Tolerations
from taintwise.model.text import join_words, plural
from taintwise.model.workloads import Workload
from taintwise.scheduling.tolerations import untolerated
from taintwise.state.cluster import ClusterState


def _check_workload(state: ClusterState, workload: Workload) -> Iterator[Diagnostic]:
    """Yield one diagnostic for all of the workload's pods that their nodes would now reject."""
    # A pod that names its node, or a static one, comes back whatever NoSchedule taints the node has.
    if workload.template.shape.node_name or (workload.is_agent and not workload.makes_pods):
        return
    pods = []
    nodes = []
    taints: dict[Taint, None] = {}  # an ordered set
    # This loop visits every pod of the cluster. Replicas share a template, so compare tolerations once per template.
    for template, template_pods in groupby(workload.pods, attrgetter("template")):
        refusing = state.cached(_refusing_taints, template.shape.tolerations)
        if not refusing:
            continue
        for pod in template_pods:
            node = state.initial.tainted_nodes.get(pod.node)
            if node is None or refusing.isdisjoint(node.taints):
                continue
            if (pod.phase or pod.owner) and not (pod.is_finished or pod.terminating):
                pods.append(pod.key)
                nodes.append(node)
                taints |= dict.fromkeys(taint for taint in node.taints if taint in refusing)
    if pods:
        members = state.initial.index.named(*(node.name for node in nodes))
        places, names = describe_nodes_and_pools(state, members), join_words(taints)
        if len(pods) == 1:
            message = f"1 pod runs on {places}, but does not tolerate {names}."
        else:
            message = f"{plural(len(pods), 'pod')} run on {places}, but do not tolerate {names}."
        message += " A replacement pod could not be scheduled there."
        written = workload.template.shape.tolerations
        if miss := mistaken_toleration(state, state.admitted(workload), written, next(iter(taints))):
            message += f" The workload {miss.text}."
        hint = (
            "If the workload belongs there, add a toleration. If not, evict its pods. The policy's `evict` section "
            "can do that safely."
        )
        pools = tuple(sorted({node.pool for node in nodes}))
        yield Diagnostic(
            Severity.WARNING,
            workload.place("tolerations"),
            message,
            hint,
            members,
            pools,
            tuple(pods),
            causes=in_pools(taints, pools),
        )


def _refusing_taints(state: ClusterState, tolerations: Tolerations) -> frozenset[Taint]:
    """Return the permanent taints and problem taints in the cluster that these tolerations do not match."""
    taints = untolerated(tolerations, state.initial.index.by_taint)
    return frozenset(taint for taint in taints if state.classes.of(taint) in (TaintClass.LASTING, TaintClass.PROBLEM))


RULE = Rule(
    name="violates-taint",
    severity="warning",
    summary="A running pod does not tolerate its node's taint, so its replacement could not run on that node.",
    on_workload=_check_workload,
    needs_nodes=True,
)
