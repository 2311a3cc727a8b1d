"""The server on its own, with certificate files: bad requests, rotation and flags."""

import base64
import json
import shutil
import socket
import ssl

import pytest

from chart.release import chart_token, exchange, unverified
from controlplane import ControlPlane, free_port, wait_until
from controlplane import manifests as m
from controlplane.process import Process
from support.cli import TAINTWISE, taintwise

POLICY = {
    "apiVersion": "taintwise.dev/v1alpha1",
    "kind": "Policy",
    "gates": [{"name": "net", "daemonSets": ["default/agent"], "taint": m.taint("example.com/net")}],
    "inject": [{"match": {"namespace": "shop"}, "tolerations": [m.toleration("pool")]}],
    "restrict": [{"taint": {"key": "gpu"}, "action": "deny"}],
}


class Server(Process):
    def __init__(self, plane, folder, token):
        self.port = free_port()
        self.files = (folder / "tls.crt", folder / "tls.key")
        self._trusting = ssl.create_default_context(cafile=plane.ca.file)
        for source, target in zip(plane.ca.issue("webhook"), self.files, strict=True):
            shutil.copy(source, target)
        (folder / "policy.json").write_text(json.dumps(POLICY))
        flags = [f"--policy={folder / 'policy.json'}", f"--kubeconfig={plane.kubeconfig(token)}", "--own-namespace=own"]
        flags += ["--webhook-host=127.0.0.1", f"--webhook-port={self.port}"]
        flags += [f"--tls-cert-file={self.files[0]}", f"--tls-private-key-file={self.files[1]}"]
        super().__init__([*TAINTWISE, "run", *flags], folder / "log", ready=self.readiness)

    def readiness(self):
        try:
            return exchange(self.port, "GET", "/readyz", tls=self._trusting)[0]
        except OSError:
            return None

    def post(self, path, body):
        body = body if isinstance(body, bytes) else json.dumps(body)
        return exchange(self.port, "POST", path, body, tls=self._trusting)

    def answer(self, path, body):
        status, reply = self.post(path, body)
        assert status == 200, reply
        return json.loads(reply)["response"]

    def certificate(self):
        return ssl.get_server_certificate(("127.0.0.1", self.port))


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        plane.client.create(m.daemonset("agent", tolerations=[m.toleration()]))
        yield plane


@pytest.fixture(scope="module")
def server(plane, tmp_path_factory):
    runtimes = [m.rule("runtimeclasses", "list watch", "node.k8s.io")]
    chart_token(plane)
    made = Server(plane, tmp_path_factory.mktemp("server"), plane.service_account_token("taintwise", rules=runtimes))
    made.start()
    wait_until(lambda: made.readiness() == 200)
    yield made
    made.stop()
    assert "Traceback" not in made.log()


def review(manifest, **fields):
    group, _, version = manifest["apiVersion"].rpartition("/")
    kind = {"group": group, "version": version, "kind": manifest["kind"]}
    request = {"uid": "1", "kind": kind, "operation": "CREATE", "object": manifest, **fields}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}


POD = m.pod("a", "shop", tolerations=[m.toleration("gpu")])
BAD = {
    "nothing": (b"", 400),
    "not JSON": (b"<html>", 400),
    "not UTF-8": (b'{"apiVersion": "\xff"}', 400),
    "cut short": (json.dumps(review(POD)).encode()[:-9], 400),
    "a list": ([], 400),
    "no request": ({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}, 400),
    "another version": (review(POD) | {"apiVersion": "admission.k8s.io/v1beta1"}, 400),
    "no uid": (review(POD, uid=""), 400),
    "no object": (review(POD, object=None), 400),
    "a spec of the wrong type": (review(POD | {"spec": 5}), 400),
    "metadata of the wrong type": (review(POD | {"metadata": []}, namespace="shop"), 400),
    "endless nesting": (b'{"request": {"object": {"a": ' + b"[" * 200_000, 400),
    "too large": (b" " * (7 << 20) + b"{}", 413),
}


@pytest.mark.parametrize("path", ["/mutate", "/validate"])
@pytest.mark.parametrize(("body", "status"), BAD.values(), ids=BAD)
def test_a_bad_review_gets_a_4xx_and_the_server_goes_on(server, path, body, status):
    assert server.post(path, body)[0] == status
    assert server.answer("/validate", review(POD))["allowed"] is False


def test_what_is_not_https_does_no_harm(server):
    for wrap in (lambda plain: plain, unverified().wrap_socket):
        with wrap(socket.create_connection(("127.0.0.1", server.port))) as connection:
            connection.sendall(b"\x00 no protocol at all\r\n\r\n")
    assert server.post("/elsewhere", review(POD))[0] == 404
    assert server.readiness() == 200


NOT_OURS = {
    "a subresource": review(POD, subResource="status"),
    "a deletion": review(POD, operation="DELETE", object=None, oldObject=POD),
    "an update that keeps the tolerations": review(POD, operation="UPDATE", oldObject=POD),
    "a node's update": review(m.node("a"), operation="UPDATE", oldObject=m.node("a")),
    "a scale": review(m.manifest("autoscaling/v1", "Scale", "a"), operation="UPDATE"),
    "a Pod of another group": review(POD | {"apiVersion": "example.com/v1"}),
    "our own pod": review(m.pod("a", "own", labels={"app.kubernetes.io/name": "taintwise"}, **POD["spec"])),
}


@pytest.mark.parametrize("path", ["/mutate", "/validate"])
@pytest.mark.parametrize("body", NOT_OURS.values(), ids=NOT_OURS)
def test_a_configuration_that_sends_too_much_does_no_harm(server, path, body):
    assert server.answer(path, body) == {"uid": "1", "allowed": True}


def test_a_pod_with_no_list_and_no_namespace_of_its_own_gets_a_list(server):
    patch = server.answer("/mutate", review(m.pod("a", None), namespace="shop"))["patch"]
    wanted = [{"op": "add", "path": "/spec/tolerations", "value": [m.toleration("pool")]}]
    assert json.loads(base64.b64decode(patch)) == wanted


def test_a_pod_whose_runtime_class_is_not_known_yet_is_only_warned_about(server):
    answer = server.answer("/validate", review(m.pod("a", runtimeClassName="new", **POD["spec"])))
    assert answer["allowed"]
    assert "forbidden-toleration" in answer["warnings"][0]


def test_a_rotated_certificate_is_served_once_both_files_agree(plane, server):
    old = server.certificate()
    certificate, key = plane.ca.issue("webhook")
    shutil.copy(certificate, server.files[0])
    wait_until(lambda: "still serving the last valid certificate" in server.log())
    assert server.certificate() == old
    shutil.copy(key, server.files[1])
    wait_until(lambda: server.certificate() == certificate.read_text())
    assert server.readiness() == 200


def test_a_replica_that_has_not_listed_the_daemon_sets_is_unready_and_lets_a_node_register_as_it_is(plane, tmp_path):
    blind = Server(plane, tmp_path, plane.service_account_token("blind", rules=[m.rule("nodes pods")]))
    blind.start()
    try:
        assert blind.answer("/mutate", review(m.node("a"))) == {"uid": "1", "allowed": True}
        assert blind.readiness() == 503
    finally:
        blind.stop()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--webhook-port=9443", "needs either --tls-cert-file"),
        ("--tls-self-issue=a", "need --webhook-port"),
        ("--webhook-port=9443 --tls-cert-file=gone --tls-private-key-file=gone", "cannot read gone"),
        ("--webhook-port=9443 --tls-cert-file=policy --tls-private-key-file=policy", "expected a PEM certificate"),
    ],
)
def test_bad_flags_get_one_line(plane, tmp_path, flags, complaint):
    (tmp_path / "policy").write_text(json.dumps(POLICY))
    where = ("--policy=policy", f"--kubeconfig={plane.kubeconfig()}", "--webhook-host=127.0.0.1", "--log-level=error")
    done = taintwise("run", *where, *flags.split(), cwd=tmp_path)
    assert (done.code, len(done.err.splitlines())) == (2, 1)
    assert complaint in done.err
