"""Infer EKS Fargate profiles from the pods that run on Fargate.

A Fargate profile is not a Kubernetes object, so a live cluster or a dump shows a profile only through its pods.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from taintwise.catalog.providers import is_fargate
from taintwise.model.cluster import Cluster
from taintwise.model.frozen import FrozenMap
from taintwise.model.nodes import Node
from taintwise.model.origins import FieldRef
from taintwise.model.pools import Autoscaler, LabelValues, PodSelector, Pool
from taintwise.model.shapes import FARGATE_SCHEDULER
from taintwise.model.workloads import ObjectRef, Workload

_UNSEEN = (
    "a Fargate profile may select this pod, because the cluster runs pods on Fargate, but the profiles are not in "
    "the input"
)


def with_fargate_profiles(cluster: Cluster) -> Cluster:
    """Return the cluster with pools for its inferred Fargate profiles, unless the input defines profiles.

    A workload with a pod on Fargate has a profile. A workload whose pods run elsewhere has no profile. For a workload
    without pods, the answer is unknown.
    """
    nodes = [node for node in cluster.nodes if is_fargate(node.labels)]
    if not nodes or any(pool.pod_selectors is not None for pool in cluster.pools):
        return cluster
    node_names = {node.name for node in nodes}
    on_fargate, never_run = [], []
    for workload in cluster.workloads:
        if workload.is_agent:
            continue
        if any(
            pod.node in node_names or pod.template.shape.scheduler_name == FARGATE_SCHEDULER for pod in workload.pods
        ):
            on_fargate.append(workload)
        elif not any(pod.phase for pod in workload.pods):
            never_run.append(workload)
    pools = (
        _profile("fargate-profile", on_fargate, nodes),
        _profile("unseen-fargate-profile", never_run, nodes, _UNSEEN),
    )
    return replace(cluster, pools=(*cluster.pools, *(pool for pool in pools if pool.pod_selectors)))


def _profile(name: str, workloads: Iterable[Workload], nodes: list[Node], unknown_cause: str = "") -> Pool:
    """Return a pool that selects these workloads, and has the labels of the existing Fargate nodes."""
    values: dict[str, set[str]] = {}
    for node in nodes:
        for key, value in node.labels.items():
            values.setdefault(key, set()).add(value)
    selectors = [PodSelector(workload.ref.namespace, workload.template.labels) for workload in workloads]
    return Pool(
        name=name,
        ref=ObjectRef("FargateProfile", "", name),
        place=FieldRef(nodes[0].origin),
        labels=FrozenMap({key: LabelValues.one_of(key, *sorted(choices)) for key, choices in values.items()}),
        min_size=0,
        autoscaler=Autoscaler.CLUSTER_AUTOSCALER,
        runs_daemons=False,
        pod_selectors=tuple(dict.fromkeys(selectors)),
        unknown_selection=unknown_cause,
    )
