"""Puts a scenario before the real scheduler, and reports what it did with each pod.

An extender is handed exactly the nodes that passed the scheduler's filters. Ours notes them and passes them all, which
gives the true feasible set without touching the pod or the cluster. The back-off is so long that each pod gets one
attempt, in the order of creation, so the cluster that a pod met is the final one without the pods that came after it.
"""

import contextlib
import itertools
import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from controlplane import ControlPlane, kubernetes_version, wait_until
from controlplane import manifests as m
from proof.placement_scenarios import NAMESPACES, REQUIRED, fixtures

ANCHOR = "anchor"


class Outcome(NamedTuple):
    feasible: list
    node: str
    message: str


class _Extender(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.passed[asked["Pod"]["metadata"]["uid"]] = sorted(asked["NodeNames"])
        reply = json.dumps({"NodeNames": asked["NodeNames"]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def open_bench():
    with tempfile.TemporaryDirectory() as folder, ThreadingHTTPServer(("127.0.0.1", 0), _Extender) as extender:
        extender.passed = {}
        config = Path(folder, "scheduler.json")
        flags = [f"--config={config}"]
        if int(kubernetes_version().split(".")[1]) >= 33:  # else an idle scheduler cuts the back-off short
            flags.append("--feature-gates=SchedulerPopFromBackoffQ=false")
        plane = ControlPlane(scheduler=True, scheduler_flags=flags, api_server_flags=["--event-ttl=10s"])
        config.write_text(json.dumps(_configuration(plane.kubeconfig(), extender.server_port)))
        threading.Thread(target=extender.serve_forever, daemon=True).start()
        try:
            with plane:
                yield Bench(plane, extender.passed)
        finally:
            extender.shutdown()


def _configuration(kubeconfig, port):
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(kubeconfig), "qps": 1000, "burst": 2000},
        "leaderElection": {"leaderElect": False},
        "podInitialBackoffSeconds": 3600,
        "podMaxBackoffSeconds": 3600,
        "extenders": [
            {
                "urlPrefix": f"http://127.0.0.1:{port}",
                "filterVerb": "filter",
                "nodeCacheCapable": True,
                "httpTimeout": "2m",
            }
        ],
    }


class Bench:
    def __init__(self, plane, passed):
        self.version = plane.version
        self.kubeconfig = plane.kubeconfig()
        self._client = plane.client
        self._passed = passed
        self._serials = itertools.count()
        for manifest in fixtures():
            self._client.create(manifest)

    def run(self, scenario):
        """The outcome for each probe. The objects stay until the next run, so that they can be read back."""
        self._clear()
        self._client.create_all(scenario.nodes)
        for resident in scenario.residents:
            metadata = self._create(resident)
            if grace := resident["metadata"].get("deletionGracePeriodSeconds"):
                self._client.delete("Pod", metadata["name"], metadata["namespace"], grace=grace)
        self._let_the_scheduler_catch_up()
        return self._outcomes([self._create(probe) for probe in scenario.probes])

    def _create(self, pod):
        # Not strict: an older API server drops the fields that it does not know, and the pod is judged as stored.
        return self._client.create(pod, strict=False)["metadata"]

    def _clear(self):
        for namespace in NAMESPACES:
            self._client.request("DELETE", f"/api/v1/namespaces/{namespace}/pods", {"gracePeriodSeconds": 0})
        self._client.request("DELETE", "/api/v1/nodes")
        self._passed.clear()

    def _let_the_scheduler_catch_up(self):
        """Its watches keep their order, so it has seen everything once a pod that needs the last of each kind fits."""
        mark, namespace = {ANCHOR: str(next(self._serials))}, list(NAMESPACES)[-1]
        node = m.node(ANCHOR, taints=[m.taint(ANCHOR)], pods=2)
        node["metadata"]["labels"] = mark
        self._client.create(node)
        self._create(m.pod(ANCHOR, namespace, labels=mark, node=ANCHOR))
        near = {"labelSelector": {"matchLabels": mark}, "namespaceSelector": {"matchLabels": NAMESPACES[namespace]}}
        spec = {
            "nodeSelector": mark,
            "tolerations": [m.toleration()],
            "affinity": {"podAffinity": {REQUIRED: [{"topologyKey": ANCHOR, **near}]}},
        }
        claims = [{"name": "v", "persistentVolumeClaim": {"claimName": "anywhere"}}]

        def fits():
            pod = m.pod(f"{ANCHOR}-{next(self._serials)}", namespace, volumes=claims, **spec)
            return self._outcomes([self._create(pod)])[0].node

        wait_until(fits, timeout=300)

    def _outcomes(self, created):
        last = created[-1]
        wait_until(lambda: _decided(self._client.get("Pod", last["name"], last["namespace"])), 300, interval=0.02)

        def all_decided():
            by_uid = {pod["metadata"]["uid"]: pod for pod in self._client.list("Pod")}
            pods = [by_uid[metadata["uid"]] for metadata in created]
            return all(map(_decided, pods)) and pods

        return [
            Outcome(self._passed.get(pod["metadata"]["uid"], []), pod["spec"].get("nodeName", ""), _message(pod))
            for pod in wait_until(all_decided, timeout=300)
        ]


def _message(pod):
    conditions = pod["status"].get("conditions", [])
    return next((each.get("message", "") for each in conditions if each["type"] == "PodScheduled"), "")


def _decided(pod):
    return bool(pod["spec"].get("nodeName") or _message(pod))
