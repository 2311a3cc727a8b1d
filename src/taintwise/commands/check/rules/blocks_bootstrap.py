"""Rule `blocks-bootstrap`: a workload that a node needs in order to boot cannot be scheduled on a booting node.

For example, a network operator does not tolerate `node.kubernetes.io/not-ready`. When every node is new, no node is
Ready until the operator runs, and the operator cannot run until a node is Ready.
"""

from collections import defaultdict
from collections.abc import Iterator

from taintwise.commands.check.causes import in_pools
from taintwise.commands.check.rules.rule import Diagnostic, Rule, pool_names
from taintwise.commands.common.cold_start import BlockedWorkload, ColdStart, removed_boot_taint_keys
from taintwise.model.findings import Severity
from taintwise.model.taints import Toleration
from taintwise.model.text import join_words, named
from taintwise.model.workloads import Workload
from taintwise.scheduling.node_states import NETWORK_UNAVAILABLE, NOT_READY
from taintwise.state.cluster import ClusterState
from taintwise.state.roles import RoleSource


def _check_cold_start(state: ClusterState) -> Iterator[tuple[Workload, Diagnostic]]:
    """Yield a diagnostic for each workload that starts a deadlock when every node is new."""
    cycles = defaultdict(list)
    for cycle in ColdStart(state).deadlocks():
        cycles[cycle[0].workload].append(cycle)
    for workload, workload_cycles in cycles.items():
        missing = list(dict.fromkeys(cycle[0].taint for cycle in workload_cycles))
        groups = dict.fromkeys(cycle[0].group for cycle in workload_cycles if cycle[0].group.pool_name)
        message = f"The pod cannot be scheduled on a booting node, because it does not tolerate {join_words(missing)}. "
        message += _describe_cycle(state, workload_cycles[0])
        entries = (Toleration(taint.key, "Exists", "", taint.effect) for taint in missing)
        # Only some clouds set this condition, so it is an error only if the role is declared.
        is_rare = missing == [NETWORK_UNAVAILABLE] and NETWORK_UNAVAILABLE not in state.initial.index.by_taint
        is_declared = state.admission_chain.role(workload).source is RoleSource.DECLARED
        severity = Severity.WARNING if is_rare and not is_declared else Severity.ERROR
        pools = pool_names(groups)
        diagnostic = Diagnostic(
            severity=severity,
            place=workload.place("tolerations"),
            message=message,
            hint=f"Add the {named('toleration', entries)}.",
            nodes=sum(group.nodes for group in groups),
            pools=pools,
            causes=in_pools(missing, pools),
        )
        yield workload, diagnostic


def _describe_cycle(state: ClusterState, cycle: list[BlockedWorkload]) -> str:
    """Return a sentence that says what waits for what in the deadlock."""
    first = cycle[0]
    if first.taint in first.group.dedicated:
        stuck_keys = [
            taint.key for taint in first.group.startup if taint.key in removed_boot_taint_keys(state, first.workload)
        ]
        if not stuck_keys:
            return f"As a result, the nodes of pool {first.group.pool_name} never become Ready."
        return (
            f"As a result, nothing removes the {named('taint', stuck_keys)} from the nodes of pool "
            f"{first.group.pool_name}."
        )
    steps = []
    # Each workload waits for the next workload of the cycle, and the last waits for the first.
    for blocked, awaited in zip(cycle, [*cycle[1:], first], strict=True):
        if blocked.for_network:
            wait = "the pod network works, and the network does not work"
        elif blocked.taint.key == NOT_READY.key:
            wait = "the node is Ready, and the node is not Ready"
        else:
            wait = f"the taint {blocked.taint.key} is removed, and that taint stays"
        steps.append(f"{blocked.workload.ref.name} cannot run until {wait} until {awaited.workload.ref.name} runs")
    return f"Deadlock: {'; '.join(steps)}."


RULE = Rule(
    name="blocks-bootstrap",
    severity="error",
    summary="A workload that new nodes need in order to start cannot be scheduled on a new node.",
    on_cluster=_check_cold_start,
    for_managed=True,
)
