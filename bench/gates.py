"""200 nodes join a large cluster, and then their agents turn Ready.

The controller is paused while each burst is made, so that it meets all 200 changes at once and the clock holds only its
own work. A bare client then sends the patches that the controller sent.
"""

import statistics
import time

from bench.live import in_parallel
from bench.programs import Controller
from bench.rows import against, expect
from controlplane import manifests as m

_NODES = 200
_WRITES_AT_ONCE = 32  # as the controller
JOINING = {"joining": "true"}
AGENT = m.daemonset("agent", tolerations=[m.toleration()], nodeSelector=JOINING)
GATE = {
    "name": "net",
    "daemonSets": ["default/agent"],
    "nodeSelector": "joining=true",
    "taint": m.taint("example.com/net"),
    "stableFor": "0s",
}


def rows(setting):
    cluster = setting.live
    agent = cluster.client.apply(AGENT)
    names = [f"joining-{number:03}" for number in range(_NODES)]
    rounds = [_round(setting, agent, names) for _ in range(setting.rounds)]
    cluster.client.delete("DaemonSet", "agent")
    gated, opened, bare_gated, bare_opened = map(statistics.median, zip(*rounds, strict=True))
    yield against(f"{_NODES} nodes join, until all are gated / bare patches", "s", gated, bare_gated, 2)
    yield against("their agents are Ready, until all are open / bare patches", "s", opened, bare_opened, 2)


def _round(setting, agent, names):
    cluster, client = setting.live, setting.live.client

    def join(name):
        client.create(m.node(name, labels=JOINING))
        client.create(m.pod(name, node=name, owner=agent, labels={"app": "agent"}, tolerations=[m.toleration()]))

    def turn_ready(name):
        client.patch("Pod", name, {"status": m.running()}, subresource="status")

    with Controller(setting.folder, cluster, gates=[GATE]) as controller:
        gating, gated = _by_controller(cluster, controller, names, join, _is_gated)
        time.sleep(2)  # for its Events
        expect("the gated nodes", (node["metadata"]["name"] for node in client.list("Node") if _is_gated(node)), names)
        opening, opened = _by_controller(cluster, controller, names, turn_ready, lambda node: not _is_gated(node))
    bare = _by_bare_client(cluster, gated, _is_gated), _by_bare_client(cluster, opened, lambda n: not _is_gated(n))
    in_parallel(lambda name: (client.delete("Pod", name, grace=0), client.delete("Node", name)), names)
    return gating, opening, *bare


def _by_controller(cluster, controller, names, change, is_done):
    with cluster.watching("Node") as watch:
        with controller.frozen():
            in_parallel(change, names)
            start = time.perf_counter()
        seen = watch.until_all(names, is_done)
    return seen[-1][0] - start, [node for _, node in seen]


def _by_bare_client(cluster, nodes, is_done):
    def patch(node):
        metadata, spec = {"annotations": node["metadata"].get("annotations")}, {"taints": node["spec"].get("taints")}
        cluster.client.patch("Node", node["metadata"]["name"], {"metadata": metadata, "spec": spec})

    with cluster.watching("Node") as watch:
        start = time.perf_counter()
        in_parallel(patch, nodes, _WRITES_AT_ONCE)
        return watch.until_all((node["metadata"]["name"] for node in nodes), is_done)[-1][0] - start


def _is_gated(node):
    return GATE["taint"] in node["spec"].get("taints", [])
