"""Chooses the pods that a simulation tracks.

These are the pods on the target nodes, and one *assumed* pod for each workload that has no pods in the input, such as a
Deployment from a manifest.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from taintwise.commands.simulate.simulated_cluster import SimulatedCluster
from taintwise.commands.simulate.tracked_pod import TrackedPod
from taintwise.model.findings import AssumptionKind
from taintwise.model.workloads import DETACHED_ANNOTATION, Pod, Replacement, Workload
from taintwise.scheduling.budgets import is_healthy


class PodNames:
    """Makes unique names for pods that are not in the input. Two workloads may share a name, but two pods may not."""

    def __init__(self, suffix: str) -> None:
        self._suffix = suffix
        self._used: Counter[tuple[str, str]] = Counter()

    def next_for(self, workload: Workload) -> str:
        """Return an unused pod name for the workload, such as `web-assumed`, and then `web-assumed-2`."""
        ref = workload.ref
        name = ref.name if workload.replacement is Replacement.NEVER else f"{ref.name}-{self._suffix}"
        self._used[ref.namespace, name] += 1
        count = self._used[ref.namespace, name]
        return name if count == 1 else f"{name}-{count}"


def track_resident_pods(cluster: SimulatedCluster) -> None:
    """Start tracking the pods that are on the target nodes."""
    for name in cluster.targets:
        for workload, pod in cluster.state.initial.pods_by_node.get(name, ()):
            # A Terminating pod has been replaced already, unless its owner waits for it to go.
            if pod.terminating and workload.replacement is not Replacement.ONCE_GONE:
                continue
            tracked = TrackedPod(workload, pod, pod.key, pod.template, name, is_healthy(pod))
            tracked.is_detached = DETACHED_ANNOTATION in pod.annotations
            cluster.track(tracked)
            if pod.terminating:
                cluster.evict(tracked, "the pod is already Terminating")


def track_podless_workloads(cluster: SimulatedCluster, workloads: Iterable[Workload]) -> None:
    """Give each of these workloads an assumed pod on the first target where the workload can run."""
    names = PodNames("assumed")
    for workload in workloads:
        for target in cluster.targets.values():
            if target.can_run(cluster.state, workload):
                track_assumed_pod(cluster, workload, target.node.name, names.next_for(workload))
                break


def track_assumed_pod(
    cluster: SimulatedCluster, workload: Workload, node: str, name: str, is_reported: bool = True
) -> None:
    """Put a Ready pod of the workload on the node, and start tracking that pod.

    An assumed pod stands for a workload that has no pods in the input. If `is_reported` is false, the pod takes part in
    the simulation but is left out of the results. Unless the workload runs on every node, its replica count in the
    simulation becomes 1.
    """
    # Drop pod affinity, because the pods that this pod must be near may be missing from the input too.
    template = cluster.state.admitted(workload).with_shape(affinity=())
    kind = "DaemonSet" if workload.replacement is Replacement.SAME_NODE else workload.ref.kind
    pod = Pod(
        name=name,
        template=template,
        node=node,
        owner=None if workload.replacement is Replacement.NEVER else replace(workload.ref, kind=kind),
        ready=True,
        is_static=workload.replacement is Replacement.STATIC,
        started=0,
        annotations=workload.annotations,
    )
    tracked = TrackedPod(workload, pod, pod.key, template, node, is_ready=True, is_assumed=True)
    cluster.track(tracked, is_reported)
    cluster.store_pod(tracked)
    if not workload.is_agent:  # so that a PodDisruptionBudget does not count the other replicas as missing
        cluster.state.put_workload(workload.ref, replace(workload, replicas=1))
    cluster.assume(
        AssumptionKind.ASSUMED_POD,
        "If a workload has no pods in the input, one of its pods is assumed to run on the chosen node. Its other "
        "replicas are assumed to be Ready and to use no resources.",
    )
