"""The running controller: what it costs while nothing changes, and how soon a new taint is followed by an eviction."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from bench import bare_client
from bench.live import in_parallel
from bench.measuring import p99
from bench.processes import share_of_a_core, wait_until_idle
from bench.programs import NO_LIMITS, Controller
from bench.rows import WrongAnswerError, against, expect, under
from controlplane import manifests as m
from controlplane.process import Process

_TAINT = m.taint("example.com/sudden")
_IDLE_SECONDS = 60  # long enough for every watch to be renewed
_NODES = 100
_CHANGES = 100  # of other pods, each second
_PAUSE = 0.2  # seconds between one node's last eviction and the next node's taint


def rows(setting):
    cluster, truth = setting.live, setting.live.truth
    victims = {node: pods - truth.blanket_pods for node, pods in sorted(truth.pods_on.items())}
    victims = dict(itertools.islice(((node, it) for node, it in victims.items() if it), round(_NODES * setting.scale)))
    # No replacement ever comes here, so a limit for each owner would hold back the later nodes.
    evict = {"taints": [_TAINT["key"]], "maxPerOwner": None, "settleFor": "0s"}
    with Controller(setting.folder, cluster, evict=evict, limits=NO_LIMITS) as controller:
        wait_until_idle(controller)
        idle = share_of_a_core(controller, _IDLE_SECONDS * setting.scale)
        ours = _delays(cluster, victims, controller)
    command = bare_client.command(cluster.plane, "evict", _TAINT["key"])
    bare = Process(command, setting.folder / "bare.log", ready=lambda: "in sync" in bare.log())
    bare.start()
    theirs = _delays(cluster, victims, bare)
    work = f"taint to first eviction, p99 of {len(ours)} / a bare client"
    yield against(work, "ms", 1000 * p99(ours), 1000 * p99(theirs), 3)
    yield under("controller, idle: share of a core", "%", 100 * idle, 2)


def _delays(cluster, victims, evictor):
    """It stops the evictor, and puts the cluster back as it was."""
    taints = {node: cluster.client.get("Node", node)["spec"].get("taints", []) for node in victims}
    others = [pod for pod in cluster.pods.values() if pod["spec"].get("nodeName") not in (None, *victims)]
    wait_until_idle(cluster.plane.api_server)
    try:
        with _changing(cluster, others), cluster.watching("Pod") as watch:
            delays = [_until_first_eviction(cluster, watch, node, taints[node], pods) for node, pods in victims.items()]
    finally:
        evictor.stop()
    in_parallel(lambda node: cluster.client.patch("Node", node, _as_before(taints[node])), victims)
    expect("the pods evicted from tainted nodes", cluster.take_evicted(), itertools.chain(*victims.values()))
    return delays


@contextmanager
def _changing(cluster, pods):
    """Each change is to a field that the controller reads."""

    def change(pod):
        status = {"status": {"startTime": m.timestamp()}}
        cluster.client.patch("Pod", pod["metadata"]["name"], status, pod["metadata"]["namespace"], subresource="status")

    def schedule():
        start = time.perf_counter()
        for count, pod in enumerate(itertools.cycle(pods)):
            if is_over.wait(start + count / _CHANGES - time.perf_counter()):
                return
            sent.append(pool.submit(change, pod))

    is_over, sent = Event(), []
    with ThreadPoolExecutor(9) as pool:
        pool.submit(schedule)
        try:
            yield
        finally:
            is_over.set()
        if sum(not each.done() for each in sent) > _CHANGES:
            raise WrongAnswerError(f"the API server did not keep up with {_CHANGES} changes a second")
    for each in sent:
        each.result()


def _until_first_eviction(cluster, watch, node, taints, pods):
    time.sleep(_PAUSE)
    start = time.perf_counter()
    cluster.client.patch("Node", node, {"spec": {"taints": [*taints, _TAINT]}})
    evictions = watch.until_all((key.split("/")[1] for key in pods), lambda pod: "deletionTimestamp" in pod["metadata"])
    return evictions[0][0] - start


def _as_before(taints):
    return {"metadata": {"annotations": None}, "spec": {"taints": taints}}
