"""taintwise and descheduler, run against a loaded cluster at the same rate limit."""

import http.client
import json

from bench.measuring import TAINTWISE, run
from controlplane import free_port
from controlplane.process import Process

_QPS, _BURST = 1000, 2000
_STRATEGY = "RemovePodsViolatingNodeTaints"
NO_LIMITS = {"maxDisruptedNodes": "100%", "maxDisruptedNodesPerHour": "100%"}


def descheduler_policy(folder, evictor=None, strategy=None, **settings):
    arguments = {"DefaultEvictor": evictor or {}, _STRATEGY: strategy or {}}
    profile = {
        "name": "taints",
        "pluginConfig": [{"name": name, "args": args} for name, args in arguments.items()],
        "plugins": {"deschedule": {"enabled": [_STRATEGY]}},
    }
    policy = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": [profile], **settings}
    path = folder / "descheduler.json"
    path.write_text(json.dumps(policy))
    return path


def descheduler_pass(binary, cluster, policy):
    flags = [f"--client-connection-qps={_QPS}", f"--client-connection-burst={_BURST}", "--secure-port=0"]
    return run(binary, f"--kubeconfig={cluster.kubeconfig}", f"--policy-config-file={policy}", *flags)


def taintwise_pass(cluster, policy):
    return run(*_taintwise_run(cluster, policy), "--once")


def _taintwise_run(cluster, policy):
    limits = [f"--kube-api-qps={_QPS}", f"--kube-api-burst={_BURST}"]
    return [*TAINTWISE, "run", f"--kubeconfig={cluster.kubeconfig}", f"--policy={policy}", *limits]


class Controller(Process):
    """Use it as `with`: it is in sync on entry."""

    def __init__(self, folder, cluster, *flags, **sections):
        self._port = free_port()
        policy = folder / "policy.json"
        policy.write_text(json.dumps({"apiVersion": "taintwise.dev/v1alpha1", "kind": "Policy", **sections}))
        command = [*_taintwise_run(cluster, policy), f"--listen=127.0.0.1:{self._port}", *flags]
        super().__init__(command, folder / f"controller-{self._port}.log", ready=self._has_started)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def is_in_sync(self):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    def records(self, message):
        return [record for record in map(json.loads, self.log().splitlines()) if record["message"] == message]

    def _has_started(self):
        return '"in sync"' in self.log() and self.is_in_sync()
