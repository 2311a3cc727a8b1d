"""Take the things that a drain only has to wait for out of the cluster that is rehearsed.

The rehearsal plays only the drain. In the rehearsal no Job finishes, and no controller gives a slot back. So these
things are treated as over before the rehearsal starts, and each function also returns a note for the user.

A *rehearsal* is a simulated run of the drain. A *slot* is one of the limited number of nodes that the policy allows to
be disrupted at the same time.
"""

from msgspec.structs import replace

from taintwise.model.cluster import Cluster
from taintwise.model.frozen import FrozenMap
from taintwise.model.text import join_words, named
from taintwise.reconcile.drain.request import DrainRequest
from taintwise.reconcile.eviction.expectations import FOLLOWED_FOR
from taintwise.reconcile.node_record import RECORD_ANNOTATION, record_of


def with_jobs_finished(cluster: Cluster, request: DrainRequest) -> tuple[Cluster, list[str]]:
    """Return the cluster without the pods that `--wait-for-jobs` lets finish, and notes that name those pods."""
    finishing = set()
    workloads = []
    for workload in cluster.workloads:
        keys = {pod.key for pod in workload.pods if pod.node in request.nodes and request.lets_finish(pod)}
        finishing |= keys
        other_pods = tuple(pod for pod in workload.pods if pod.key not in keys)
        workloads.append(replace(workload, pods=other_pods) if keys else workload)
    if not finishing:
        return cluster, []
    names = join_words(sorted(finishing), most=8)
    note = f"The drain waits for these Job pods to finish, and does not evict them: {names}."
    return replace(cluster, workloads=tuple(workloads)), [note]


def with_replacements_ready(cluster: Cluster, request: DrainRequest) -> tuple[Cluster, list[str]]:
    """Return the cluster as if every pod that the controller evicted had a Ready replacement, and notes for the user.

    The notes name the nodes that the real drain might have to wait for.
    """
    holders = []
    nodes = []
    for node in cluster.nodes:
        record = record_of(node)
        if not record.awaited:
            nodes.append(node)
            continue
        # The node still counts against the hourly limit.
        evicted_at = record.disrupted_at or max(awaited.until for awaited in record.awaited) - FOLLOWED_FOR
        freed = replace(record, awaited=(), disrupted_at=evicted_at)
        nodes.append(replace(node, annotations=FrozenMap(node.annotations | {RECORD_ANNOTATION: freed.encode()})))
        if node.name not in request.nodes and not freed.is_disrupted:
            holders.append(node.name)
    notes = []
    if holders:
        notes.append(
            "The drain may have to wait because of maxDisruptedNodes. The controller has evicted pods from "
            f"{named('node', holders)}, and their replacements are not Ready yet."
        )
    return replace(cluster, nodes=tuple(nodes)), notes
