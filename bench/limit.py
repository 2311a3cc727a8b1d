"""The controller at Kubernetes' own limit of 5,000 nodes and 150,000 pods, on a real API server."""

import time
from contextlib import ExitStack

from bench import bare_client
from bench.generator import RETIRING, Size
from bench.measuring import Cost, run, side_by_side
from bench.processes import megabytes, wait_until_idle
from bench.programs import Controller
from bench.rows import against, expect, under

_LISTED = ("/api/v1/nodes", "/api/v1/pods", "/api/v1/namespaces", "/apis/apps/v1/deployments")
_POLICY = {"evict": {"taints": [RETIRING["key"]], "dryRun": True, "maxPerOwner": None, "settleFor": "0s"}}


def rows(setting):
    with ExitStack() as stack:
        cluster = setting.load(Size(), stack)
        nodes, pods = len(cluster.truth.zones), len(cluster.pods)

        def controller():
            wait_until_idle(cluster.plane.api_server)
            start = time.perf_counter()
            with Controller(setting.folder, cluster, **_POLICY) as running:
                seconds = time.perf_counter() - start
                (synced,) = running.records("in sync")
                expect("the nodes and pods that it holds", [(synced["nodes"], synced["pods"])], [(nodes, pods)])
                wait_until_idle(running)
                judged = (each["pod"] for each in running.records("action") if "pod" in each)
                expect("the pods that it would evict or holds back", judged, cluster.truth.violators)
                return Cost(seconds, megabytes(running, "VmHWM"))

        def bare():
            wait_until_idle(cluster.plane.api_server)
            return run(*bare_client.command(cluster.plane, "list", *_LISTED))

        ours, listed = side_by_side(setting.rounds, controller, bare)
    work = f"run, {nodes:,} nodes and {pods:,} pods"
    yield against(f"{work}: ready / a bare list", "s", ours.seconds, listed.seconds, 1.3)
    yield under(f"{work}: memory", "MB", ours.megabytes, 400)
