"""The running controller: what it costs while nothing changes, and how soon a new taint is followed by an eviction."""

import time

from bench.live import in_parallel
from bench.measuring import p99
from bench.programs import NO_LIMITS, Controller
from bench.rows import expect, under
from controlplane import manifests as m

_TAINT = m.taint("example.com/sudden")
_IDLE_SECONDS = 60  # long enough for every watch to be renewed
_NODES = 100


def rows(setting):
    cluster, truth = setting.live, setting.live.truth
    victims = {node: pods - truth.blanket_pods for node, pods in sorted(truth.pods_on.items())}
    chosen = [node for node, pods in victims.items() if pods][: round(_NODES * setting.scale)]
    taints = {node: cluster.client.get("Node", node)["spec"].get("taints", []) for node in chosen}
    # No replacement ever comes here, so a limit for each owner would hold back the later nodes.
    evict = {"taints": [_TAINT["key"]], "maxPerOwner": None}
    with Controller(setting.folder, cluster, evict=evict, limits=NO_LIMITS) as controller:
        idle = _share_of_a_core(controller, _IDLE_SECONDS * setting.scale)
        with cluster.watching("Pod") as watch:
            delays = [_until_first_eviction(cluster, watch, node, taints[node], victims[node]) for node in chosen]
    in_parallel(lambda node: cluster.client.patch("Node", node, _as_before(taints[node])), chosen)
    expect("the pods evicted from tainted nodes", cluster.take_evicted(), (pod for n in chosen for pod in victims[n]))
    yield under(f"controller, taint to first eviction: p99 of {len(delays)}", "ms", 1000 * p99(delays), 1000)
    yield under("controller, idle: share of a core", "%", 100 * idle, 2)


def _share_of_a_core(controller, seconds):
    time.sleep(2)  # for its first look at every node
    before = controller.cpu_seconds()
    time.sleep(seconds)
    return (controller.cpu_seconds() - before) / seconds


def _until_first_eviction(cluster, watch, node, taints, pods):
    start = time.perf_counter()
    cluster.client.patch("Node", node, {"spec": {"taints": [*taints, _TAINT]}})
    evictions = watch.until_all((key.split("/")[1] for key in pods), lambda pod: "deletionTimestamp" in pod["metadata"])
    return evictions[0][0] - start


def _as_before(taints):
    return {"metadata": {"annotations": None}, "spec": {"taints": taints}}
