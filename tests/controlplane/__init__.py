"""A real Kubernetes control plane on loopback, for tests and the benchmark.

    from controlplane import manifests as m, wait_until

    def test_a_pod_leaves_a_dead_node(private_plane):
        cluster = private_plane(scheduler=True, controller_manager=True, kubelet=True, grace=10)
        cluster.add_nodes(m.node("a"), m.node("b"))
        cluster.client.create(m.pod("web", node="a", tolerations=[m.toleration(m.UNREACHABLE, seconds=0)]))
        cluster.kubelet.go_silent("a")
        wait_until(lambda: not cluster.client.find("Pod", "web"))

Fixtures (tests/conftest.py). Each gives a `ControlPlane`, and the shared ones are emptied after every test.

    api_server          shared: etcd and kube-apiserver
    scheduled_cluster   shared: also kube-scheduler. Nothing runs pods or touches taints
    cluster             shared: also kube-controller-manager and a `Kubelet`
    private_plane       a factory that takes `ControlPlane`'s arguments, for other flags

ControlPlane        .client  .kubelet  .url  .ca  .version  add_nodes()  kubeconfig()  service_account_token()  reset()
                    .api_server, .scheduler and .controller_manager have stop, start, restart, frozen and log
Client              create  create_all  apply  get  find  list  patch  replace  delete  request; raises `ApiError`
Kubelet             go_silent  come_back  set_ready  set_condition  reboot  restart_containers  hold  release
manifests           builders of plain dicts; they need no cluster
tool("helm")        the path of a program; also kustomize, kubectl and actionlint
wait_until(probe)   polls until `probe()` is true, and returns its value; `stays(probe, seconds)` is the opposite

It differs from a default cluster in these ways: a silent node is unreachable only after `grace` (600 s), so that a
busy machine loses none by accident. NoExecute taints land on ten nodes a second, and pods need no ServiceAccount.
Without a controller manager, new nodes get no not-ready taint. The zone rules are real, so keep most nodes healthy if
a failed one is to get NoExecute.

Outside pytest: `with ControlPlane(scheduler=True) as plane: ...`. KUBERNETES_VERSION picks the minor release.
"""

from controlplane import manifests
from controlplane.binaries import MissingToolError, kubernetes_version, tool
from controlplane.client import ApiError, Client
from controlplane.kubelet import Kubelet
from controlplane.plane import ControlPlane
from controlplane.process import free_port
from controlplane.waiting import stays, wait_until

__all__ = [
    "ApiError",
    "Client",
    "ControlPlane",
    "Kubelet",
    "MissingToolError",
    "free_port",
    "kubernetes_version",
    "manifests",
    "stays",
    "tool",
    "wait_until",
]
