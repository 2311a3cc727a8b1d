"""The controller's memory over an hour in which every pod, workload and node that comes is a new one."""

import itertools
import time

from bench.gates import AGENT, GATE, JOINING
from bench.generator import Generator, Size
from bench.live import LoadedCluster
from bench.processes import megabytes
from bench.programs import NO_LIMITS, Controller
from bench.rows import against, expect
from controlplane import ControlPlane, wait_until
from controlplane import manifests as m

_SECONDS, _WARM_UP = 3600, 1 / 6
_STEP = 2  # seconds between new nodes
_KEPT = 20  # of the new nodes at a time
_REPLICAS = 5
_RETIRED = m.taint("example.com/retired")
_POLICY = {
    "gates": [GATE],
    "evict": {"taints": [_RETIRED["key"]], "maxPerOwner": None, "settleFor": "0s"},
    "limits": NO_LIMITS | {"maxDisruptedNodesPerHour": _SECONDS},  # more nodes go in an hour than the cluster has
}


def rows(setting):
    with ControlPlane() as plane:
        cluster = LoadedCluster(plane, Generator(Size(100, 3000)).objects())
        cluster.load()
        agent, seconds, early = cluster.client.apply(AGENT), _SECONDS * setting.scale, None
        with Controller(setting.folder, cluster, **_POLICY) as controller:
            start = time.monotonic()
            for number in itertools.takewhile(lambda _: time.monotonic() - start < seconds, itertools.count()):
                _join(cluster.client, f"new-{number}", agent)
                if number >= _KEPT:
                    _retire(cluster.client, f"new-{number - _KEPT}")
                if early is None and time.monotonic() - start > seconds * _WARM_UP:
                    early = megabytes(controller)
                time.sleep(max(start + _STEP * (number + 1) - time.monotonic(), 0))
            late = megabytes(controller)
    work = f"memory after {seconds / 60:.0f} min and {number + 1:,} nodes / after {seconds * _WARM_UP / 60:.0f} min"
    yield against(work, "MB", late, early, 1.1)


def _join(client, name, agent):
    """A node with its agent, and a Deployment of its own shape."""
    client.create(m.node(name, labels=JOINING))
    spec = {"node": name, "status": m.running()}
    client.create(m.pod(name, owner=agent, labels={"app": "agent"}, tolerations=[m.toleration()], **spec))
    client.create(m.deployment(name, replicas=_REPLICAS))
    labels, owner = {"app": name, "pod-template-hash": "x"}, m.replicaset(f"{name}-x")
    for replica in range(_REPLICAS):
        tolerations = [m.toleration(f"example.com/{name}")]
        client.create(m.pod(f"{name}-x-{replica}", owner=owner, labels=labels, tolerations=tolerations, **spec))


def _retire(client, name):
    def staying():
        pods = client.list("Pod", "default", fields=f"spec.nodeName={name}")
        return [pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    expect(f"the taints of {name}", map(str, client.get("Node", name)["spec"].get("taints", ())), ())
    client.patch("Node", name, {"spec": {"taints": [_RETIRED]}})
    wait_until(lambda: staying() == [name], timeout=120)
    for pod in (name, *(f"{name}-x-{replica}" for replica in range(_REPLICAS))):
        client.delete("Pod", pod, grace=0)
    client.delete("Deployment", name)
    client.delete("Node", name)
